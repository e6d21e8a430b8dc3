//! Timelines have no gap or overlap, and invent nothing, under any order or loss of events.

use crate::script::{Script, running, stack, time, with_runnext, woken, worker};
use gmp_probe::{
    event::{Absence, Event, Proc, Sleep, Tick, Wake, What},
    model::{Interval, Observer, ProcSpan, Thread, ThreadState},
};
use gmp_probe_common::{
    ids::{PId, Tid, Turn},
    kinds::{Activity, Occasion, PStatus, SleepReason, Stage, WakeCause},
    sums::{Sum, Sums},
    time::{Nanos, Timestamp},
};
use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};
use std::collections::BTreeMap;

const END: u64 = 400_000;
const PS: u16 = 3;

#[derive(Default)]
struct Spans {
    /// By tid and birth, since a tid can be used again.
    threads: BTreeMap<(Tid, Timestamp), Vec<(Interval, ThreadState)>>,
    procs: BTreeMap<PId, Vec<Interval>>,
}

impl Observer for Spans {
    fn thread_span(&mut self, thread: &Thread, during: Interval, state: ThreadState) {
        self.threads.entry((thread.tid, thread.born)).or_default().push((during, state));
    }

    fn proc_span(&mut self, p: PId, during: Interval, _: &ProcSpan) {
        self.procs.entry(p).or_default().push(during);
    }
}

/// The end of spans that follow on from `start` without gap or overlap.
fn unbroken_end(start: Timestamp, spans: impl IntoIterator<Item = Interval>) -> Option<Timestamp> {
    spans
        .into_iter()
        .try_fold(start, |end, span| (span.from == end && !span.is_empty()).then_some(span.to))
}

fn any_time() -> impl Strategy<Value = Timestamp> {
    prop_oneof![1 => Just(Timestamp::NEVER), 9 => (0..END).prop_map(time)]
}

fn any_absence(tid: Tid, p: Option<PId>, reason: SleepReason) -> impl Strategy<Value = Absence> {
    (any_time(), any_time(), any::<[bool; 2]>()).prop_map(
        move |(left_at, runnable_at, [preempted, new_thread])| Absence {
            left_at,
            runnable_at,
            preempted,
            new_thread,
            p,
            ..woken(tid, reason, 0, 0)
        },
    )
}

fn any_sample(tid: Tid) -> impl Strategy<Value = What> {
    let proc = (0..PS, select(&PStatus::ALL[..]), 0..3_u8, any_time(), [0..3_u32, 0..3_u32])
        .prop_map(|(p, status, sequence, timer, [queue_head, queue_tail])| Proc {
            status,
            timer,
            queue_head,
            queue_tail,
            ..with_runnext(running(p), sequence)
        });
    (vec(proc, 0..3), 0..2_u16, any::<bool>()).prop_map(
        move |(procs, idle_procs, world_stopping)| {
            let mut script = Script::new(PS);
            (script.sched.idle_procs, script.sched.world_stopping) = (idle_procs, world_stopping);
            script.sample(0, tid, Occasion::SwitchOut, &procs);
            script.events.pop().unwrap().what
        },
    )
}

/// Events that need not make any sense together.
fn any_event() -> impl Strategy<Value = Event> {
    let p = option::of((0..PS).prop_map(PId));
    let what = ((0..PS).prop_map(worker), p, select(&SleepReason::ALL[..])).prop_flat_map(
        |(tid, p, reason)| {
            let sleep = Sleep { tid, reason, syscall: None, p, stack: stack("main.f") };
            let wake = Wake {
                waker: tid,
                woken: worker(0),
                cause: WakeCause::Handoff,
                p,
                new_thread: false,
                stack: None,
            };
            let tick = Tick {
                stack_is_borrowed: false,
                tid,
                p,
                activity: Activity::Cgo,
                turn: Turn::NONE,
                preempt_requested: true,
                stack: None,
            };
            prop_oneof![
                4 => Just(What::Sleep(sleep.clone())),
                1 => Just(What::AsleepAtStart(sleep)),
                2 => Just(What::Wake(wake)),
                4 => any_absence(tid, p, reason).prop_map(What::Resume),
                1 => any_absence(tid, p, reason).prop_map(What::StillAway),
                2 => Just(What::Tick(tick)),
                4 => any_sample(tid),
                1 => any_time().prop_map(|since| What::Lost { since, count: 1 }),
                1 => select(vec![What::Exit { tid }, What::Exec, What::Clock]),
            ]
        },
    );
    (any_time(), what).prop_map(|(at, what)| Event { at, what })
}

/// One worker that runs, sleeps and waits for a CPU for the given times, over and over. Also returns
/// when it slept.
fn life(rounds: &[[u64; 3]]) -> (Vec<Event>, Vec<Interval>) {
    let (mut script, mut sleeps, mut now) = (Script::new(1), Vec::new(), 0);
    let preamble = script.events.len();
    for [run, sleep, wait] in rounds {
        let (left, runnable) = (now + run, now + run + sleep);
        script.sleep(left, worker(0), SleepReason::Idle);
        now = runnable + wait;
        script.at(now, What::Resume(woken(worker(0), SleepReason::Idle, left, runnable)));
        sleeps.push(Interval::new(time(left), time(runnable)));
    }
    (script.events.split_off(preamble), sleeps)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn timelines_have_no_gap_or_overlap(mut events in vec(any_event(), 0..60), in_order: bool) {
        if in_order {
            events.sort_by_key(|event| event.at);
        }
        let (mut script, mut spans) = (Script::new(PS), Spans::default());
        script.events.extend(events);
        let report = script.observed(END, &mut spans);

        prop_assert_eq!(spans.procs.len(), usize::from(PS));
        for spans in spans.procs.into_values() {
            prop_assert_eq!(unbroken_end(time(0), spans), Some(time(END)));
        }
        let mut drawn = Nanos::ZERO;
        for ((_, born), spans) in spans.threads {
            // A tid's next thread can be born at the same instant as its last.
            for life in spans.chunk_by(|_, next| next.0.from != born) {
                let end = unbroken_end(born, life.iter().map(|(during, _)| *during));
                prop_assert!(end.is_some_and(|end| end <= time(END)), "{life:?}");
                drawn += end.unwrap() - born;
            }
        }
        prop_assert_eq!(drawn, report.threads.iter().map(|thread| thread.observed).sum());
        for thread in &report.threads {
            let times = &thread.times;
            prop_assert_eq!(times.running + times.run_queue + times.unknown + times.sleeps.all.total, thread.observed);
        }
    }

    #[test]
    fn a_gap_is_never_shown_as_a_sleep_or_a_stall(
        rounds in vec([1..9000_u64, 1..9000_u64, 1..400_u64], 2..20),
        (first, count) in (0..40_usize, 1..40_usize),
    ) {
        let (mut events, sleeps) = life(&rounds);
        let first = first % events.len();
        let lost: Vec<_> = events.drain(first..events.len().min(first + count)).collect();
        let at = events.get(first).map_or(time(END), |next| next.at);
        events.insert(first, Event { at, what: What::Lost { since: lost[0].at, count: lost.len() as u64 } });
        let (mut script, mut spans) = (Script::new(1), Spans::default());
        script.events.extend(events);
        let report = script.observed(END, &mut spans);

        prop_assert_eq!(report.capture.lost_events, lost.len() as u64);
        prop_assert_eq!(report.delay.explained_share, None);
        for (during, state) in &spans.threads[&(worker(0), time(0))] {
            if let ThreadState::Asleep(_) = state {
                prop_assert!(sleeps.contains(during), "{during:?} is no sleep");
            }
        }
    }

    #[test]
    fn a_switch_in_makes_good_a_lost_switch_out(rounds in vec([1..9000_u64, 1..9000_u64, 1..400_u64], 1..20)) {
        let (events, sleeps) = life(&rounds);
        let mut script = Script::new(1);
        script.events.extend(events.into_iter().filter(|event| matches!(event.what, What::Resume(_))));
        let report = script.report(END);
        let slept = report.threads.iter().find(|thread| thread.tid == worker(0)).unwrap().times.sleeps.all;
        prop_assert_eq!(slept.count, sleeps.len() as u64);
        prop_assert_eq!(slept.total, sleeps.iter().map(|sleep| sleep.len()).sum());
    }
}

#[test]
fn sleeps_summed_in_the_kernel_are_taken_out_of_the_running_time() {
    let (mut script, mut sums) = (Script::new(1), Sums::default());
    sums.sleeps[SleepReason::Netpoll as usize] =
        Sum { count: 1000, total: Nanos::from_millis(300) };
    sums.wakes[WakeCause::Poller as usize] = Sum { count: 1000, total: Nanos::from_millis(20) };
    script.at(END, What::Sums { tid: worker(0), sums: Box::new(sums) });
    let report = script.report(END);
    let times = &report.threads.iter().find(|thread| thread.tid == worker(0)).unwrap().times;
    assert_eq!((times.running, times.run_queue), (Nanos::from_millis(80), Nanos::from_millis(20)));
    assert_eq!(times.sleeps.by_reason[&SleepReason::Netpoll].count, 1000);
    assert_eq!(report.wakes.by_cause[0].count, 1000);
}

#[test]
fn a_wake_after_a_gap_does_not_inherit_the_stages_of_one_before_it() {
    let (mut script, [waker, tid], cause) = (Script::new(2), [0, 1].map(worker), WakeCause::Ready);
    script.at(10, What::Stage { tid: waker, stage: Stage::FutexWake });
    script.at(
        11,
        What::Wake(Wake { waker, woken: tid, cause, p: None, new_thread: false, stack: None }),
    );
    script.at(300_000, What::Lost { since: time(12), count: 2 });
    let absence = woken(tid, SleepReason::Idle, 299_000, 300_000);
    script.at(300_020, What::Resume(Absence { cause, waker: Some(waker), ..absence }));
    assert_eq!(script.report(END).wakes.by_cause[0].latency.max, Nanos::from_micros(20));
}

#[test]
fn threads_that_come_and_go_are_folded_together_and_still_counted() {
    let mut script = Script::new(1);
    for n in 0..3000 {
        let (tid, at) = (Tid(1000 + n), u64::from(n) * 100);
        script.sleep(at, tid, SleepReason::Syscall);
        script.at(at + 50, What::Resume(woken(tid, SleepReason::Syscall, at, at + 50)));
        script.at(at + 60, What::Exit { tid });
    }
    let report = script.report(END);
    let unlisted = report.unlisted_threads.unwrap();
    let listed: u64 = report.threads.iter().map(|thread| thread.times.sleeps.all.count).sum();
    assert!(report.threads.len() < 1010);
    assert_eq!(listed + unlisted.times.sleeps.all.count, 3000);
}
