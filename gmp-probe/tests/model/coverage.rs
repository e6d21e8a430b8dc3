//! Nothing is claimed or drawn for a time at which nothing looked.

use crate::script::{SYSMON, Script, TICK, running, time, woken, worker};
use gmp_probe::{
    event::{Coverage, Proc, Sleep, SleepsSeen, What},
    model::{Gap, ProcState, ThreadState},
    output::text,
    report::{Report, Verdict},
    views::timeline::{Lane, State, Timeline},
};
use gmp_probe_common::{
    ids::PId,
    kinds::{Occasion, PStatus, SleepReason},
    time::Nanos,
};

const MS: u64 = 1000;
const END: u64 = 10_000 * MS;
const EVERYTHING: Coverage = Coverage { sleeps: SleepsSeen::All, scheduler: true };

fn detached_for(length: u64) -> Report {
    let mut script = Script::new(1);
    script.at(MS, What::Coverage(Coverage::NOTHING));
    script.at(MS + length, What::Coverage(EVERYTHING));
    script.report(END)
}

fn drawn(lane: &Lane, is_it: impl Fn(State) -> bool) -> Nanos {
    lane.0.iter().filter(|span| is_it(span.state)).map(|span| span.during.len()).sum()
}

#[test]
fn an_all_clear_names_the_time_and_the_waits_that_it_covers() {
    let mut written = anstream::StripStream::new(Vec::new());
    text::write(&detached_for(500 * MS), &mut written).unwrap();
    let written = String::from_utf8(written.into_inner()).unwrap();
    assert!(
        written.contains("No work waited 10 ms or more for the scheduler in the 9.5 s watched"),
        "{written}"
    );
    assert!(written.contains("Stalls could not be seen for 500 ms"), "{written}");
}

#[test]
fn a_long_gap_leaves_no_all_clear_and_rules_nothing_out() {
    let report = detached_for(2000 * MS);
    assert_eq!((report.verdict, report.ruled_out), (Verdict::Unsure, vec![]));
    assert_eq!(report.capture.coverage.unseen, [(Gap::Detached, Nanos::from_secs(2))].into());
}

#[test]
fn a_wait_does_not_last_through_a_gap() {
    let mut script = Script::new(1);
    script.hold(MS, SleepReason::Cgo, "main.call", crate::script::with_runnext(running(0), 0));
    script.at(2 * MS, What::Coverage(Coverage::NOTHING));
    script.at(3000 * MS, What::Coverage(EVERYTHING));
    script.sample(3001 * MS, worker(0), Occasion::SwitchOut, &[running(0)]);
    assert_eq!(script.report(END).findings, []);
}

#[test]
fn timers_that_could_not_be_read_leave_no_all_clear() {
    let mut script = Script::new(1);
    let late = Proc { buried_timer: time(2 * MS), timers_unread: true, ..running(0) };
    script.hold(MS, SleepReason::RawSyscall, "main.hold", late);
    script.release(MS, 100 * MS, SleepReason::RawSyscall, 0);
    let report = script.report(END);
    assert_eq!(report.verdict, Verdict::Unsure);
    assert!(report.capture.coverage.unseen.contains_key(&Gap::UnreadTimers));
}

#[test]
fn while_sleeps_are_summed_a_p_is_drawn_as_busy_as_the_report_says() {
    let mut script = Script::new(1);
    script.at(0, What::Coverage(Coverage { sleeps: SleepsSeen::Notable, ..EVERYTHING }));
    for at in (TICK..END).step_by(20 * TICK as usize) {
        script.tick(at, "main.serve", &[running(0)]);
        script.at(at + MS, What::Clock);
    }
    let mut timeline = Timeline::default();
    let report = script.observed(END, &mut timeline);
    let running = drawn(&timeline.procs[&PId(0)], |state| state == State::Proc(ProcState::Running));
    assert_eq!(running, Nanos::from_millis(500));
    assert!((report.scheduler.procs[0].busy - 0.05).abs() < 0.001, "{:?}", report.scheduler.procs);
    let lane = &timeline.thread(worker(0)).unwrap().lane;
    assert_eq!(drawn(lane, |state| state == State::Thread(ThreadState::Running)), Nanos::ZERO);
}

#[test]
fn a_thread_that_parked_for_a_stop_is_idle_once_the_world_runs() {
    let mut script = Script::new(2);
    let stopped = |p| Proc { status: PStatus::Stopped, ..running(p) };
    script.sched.world_stopping = true;
    script.sample(MS, worker(1), Occasion::SwitchOut, &[stopped(1), stopped(0)]);
    let reason = SleepReason::StopTheWorld;
    script
        .at(MS, What::Sleep(Sleep { tid: worker(1), reason, syscall: None, p: None, stack: None }));
    script.sched.world_stopping = false;
    script.sample(2 * MS, SYSMON, Occasion::SwitchOut, &[running(0)]);
    script.at(501 * MS, What::Resume(woken(worker(1), reason, MS, 501 * MS)));
    let report = script.report(END);
    let thread = report.threads.iter().find(|it| it.tid == worker(1)).unwrap();
    let slept = |reason| thread.times.sleeps.by_reason[&reason].total.as_millis_f64().round();
    assert!(slept(reason) <= 1.0 && slept(SleepReason::Idle) >= 499.0, "{thread:?}");
}

#[test]
fn a_process_whose_threads_are_all_held_is_stopped_and_rules_nothing_out() {
    let mut script = Script::new(1);
    [worker(0), SYSMON].into_iter().for_each(|tid| script.sleep(MS, tid, SleepReason::Stopped));
    let report = script.report(END);
    assert_eq!((report.verdict, report.ruled_out), (Verdict::Stopped, vec![]));
}
