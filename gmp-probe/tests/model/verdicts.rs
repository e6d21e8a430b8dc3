//! Verdicts on timings that no real program can be made to repeat.

use crate::script::{
    COLLECTOR, SYSMON, Script, TARGET, TICK, running, stack, time, with_runnext, woken, worker,
};
use gmp_probe::{
    event::{
        Absence, Counters, Coverage, Frame, GcState, Neighbour, Origin, Proc, Quota, Sighting,
        Sleep, SleepsSeen, Stack, Throttling, Tick, What,
    },
    model::{Kind, StepKind},
    report::{Culprit, Report, Severity},
};
use gmp_probe_common::{
    ids::{Address, PId, Pid, Syscall, Turn},
    kinds::{Activity, Occasion, Role, SleepReason},
    time::Nanos,
};
use std::sync::Arc;

const MS: u64 = 1000;
const END: u64 = 30_000 * MS;

fn verdicts(report: &Report) -> Vec<(Kind, Severity, u64)> {
    report
        .findings
        .iter()
        .map(|finding| (finding.kind, finding.severity, finding.episodes))
        .collect()
}

fn culprits(report: &Report) -> Vec<&str> {
    let names = report.findings.iter().map(|finding| match finding.culprit.as_ref().unwrap() {
        Culprit::Code { frame, .. } => frame.function.as_str(),
        Culprit::Process { process, .. } => process,
    });
    names.collect()
}

fn ticks(from: u64, to: u64) -> impl Iterator<Item = u64> {
    (from..to).step_by(TICK as usize)
}

/// P0, once `passed` goroutines have gone through its queue.
fn thirty_queued(passed: u32) -> Proc {
    let (queue_head, queue_tail, oldest) = (passed, passed + 30, Address(0xe000));
    Proc { queue_head, queue_tail, oldest, schedtick: passed, ..running(0) }
}

/// Worker 0 is woken 10 ms after `start`, and gets a CPU 60 ms later.
fn wait_for_cpu(script: &mut Script, start: u64, occupant: Option<Pid>) {
    let process = |pid| Neighbour { pid: Some(pid), name: "batch".into() };
    let (woken_at, end) = (start + 10 * MS, start + 70 * MS);
    let seen = ticks(end - 30 * MS, end)
        .filter_map(|at| Some(Sighting { at: time(at), process: process(occupant?) }));
    script.at(end, What::Neighbours { tid: worker(0), sightings: seen.collect() });
    script.at(end, What::Resume(woken(worker(0), SleepReason::Netpoll, start + MS, woken_at)));
}

#[test]
fn work_beside_an_idle_p_that_nobody_looks_for_is_a_lost_wakeup() {
    let stall = |spinning| {
        let mut script = Script::new(2);
        (script.sched.idle_procs, script.sched.spinning) = (1, spinning);
        let idle = Proc { id: PId(1), ..Proc::default() };
        ticks(TICK, 80 * MS)
            .for_each(|at| script.tick(at, "main.loop", &[with_runnext(running(0), 7), idle]));
        script.tick(80 * MS, "main.loop", &[running(0), idle]);
        script.report(END)
    };
    let report = stall(0);
    assert_eq!(verdicts(&report), [(Kind::LostWakeup, Severity::Problem, 1)]);
    assert_eq!(culprits(&report), ["main.loop"]);
    assert_eq!(report.findings[0].broken_link, Some(StepKind::Startm));

    let report = stall(1);
    assert_eq!(
        (verdicts(&report), report.delay.explained_share),
        (vec![(Kind::UnexplainedDelay, Severity::Problem, 1)], Some(0.0))
    );
}

#[test]
fn stalls_are_a_problem_if_one_is_long_or_they_take_a_fiftieth_of_ten_seconds() {
    for (starts, length, severity) in [
        (&[1_000][..], 49, Severity::Note),
        (&[1_000], 50, Severity::Problem),
        (&[1_000, 2_000], 20, Severity::Note),
        (&[1_000, 3_000, 6_000, 9_000], 7, Severity::Note),
        (&[1_000, 3_000, 5_000, 7_000, 9_000], 45, Severity::Problem),
        (&[1_000, 7_000, 13_000, 19_000, 25_000], 45, Severity::Note),
    ] {
        let mut script = Script::new(1);
        starts.iter().for_each(|start| script.stall(start * MS, length * MS, "main.block"));
        let expected = (Kind::PHeldInRawSyscall, severity, starts.len() as u64);
        assert_eq!(verdicts(&script.report(END)), [expected], "{starts:?} x {length} ms");
    }
}

#[test]
fn two_faulty_calls_are_two_findings_and_stray_ones_are_judged_together() {
    let mut script = Script::new(1);
    script.stall(100 * MS, 60 * MS, "main.bad");
    script.stall(300 * MS, 90 * MS, "main.worse");
    for (start, function) in [(500, "main.a"), (600, "main.b"), (700, "main.c")] {
        script.stall(start * MS, start * 20, function);
    }
    assert_eq!(culprits(&script.report(END)), ["main.worse", "main.bad", "main.c"]);
}

#[test]
fn several_ps_held_at_once_are_one_stall() {
    let mut script = Script::new(3);
    script.sample(MS - 10, SYSMON, Occasion::SwitchOut, &[0, 1, 2].map(running));
    (0..3).for_each(|p| {
        script.hold(MS + u64::from(p), SleepReason::Cgo, "main.call", with_runnext(running(p), 0))
    });
    (0..3).for_each(|p| {
        script.release(MS + u64::from(p), 61 * MS + 20 * u64::from(p), SleepReason::Cgo, p)
    });
    let report = script.report(END);
    assert_eq!(verdicts(&report), [(Kind::PHeldInCgo, Severity::Problem, 1)]);
    assert_eq!(report.findings[0].delay.total.as_millis_f64().round(), 60.0);
}

#[test]
fn many_short_page_faults_in_one_copy_are_one_hold() {
    let mut script = Script::new(1);
    for at in (MS..61 * MS).step_by(500) {
        script.hold(at, SleepReason::PageFault, "main.copy", with_runnext(running(0), 0));
        script.at(at + 100, What::Resume(woken(worker(0), SleepReason::PageFault, at, at + 100)));
    }
    script.tick(61 * MS, "main.copy", &[running(0)]);
    assert_eq!(verdicts(&script.report(END)), [(Kind::PHeldInPageFault, Severity::Problem, 1)]);
}

#[test]
fn a_glimpsed_hold_makes_a_stall_only_by_the_time_that_it_surely_took() {
    for (end_is_guessed, stalls) in [(false, 1), (true, 0)] {
        let mut script = Script::new(1);
        script.at(0, What::Coverage(Coverage { sleeps: SleepsSeen::Glimpsed, scheduler: true }));
        let (tid, reason, p) = (worker(0), SleepReason::RawSyscall, Some(PId(0)));
        let sleep = Sleep { tid, reason, syscall: None, p, stack: stack("main.block") };
        script.at(20 * MS, What::Sleep(sleep));
        script.sample(22 * MS, SYSMON, Occasion::SwitchOut, &[with_runnext(running(0), 0)]);
        let absence = Absence { end_is_guessed, ..woken(tid, reason, 20 * MS, 27 * MS) };
        script.at(27 * MS, What::Resume(absence));
        script.sample(32 * MS, SYSMON, Occasion::SwitchOut, &[running(0)]);
        let report = script.report(END);
        assert_eq!(report.findings.len(), stalls);
        assert!(report.scheduler.long_calls.is_empty(), "the call's length was not seen");
    }
}

#[test]
fn a_long_call_is_listed_although_later_ones_are_only_glimpsed() {
    let mut script = Script::new(1);
    script.stall(100 * MS, 60 * MS, "main.seen");
    let glimpsed = Coverage { sleeps: SleepsSeen::Glimpsed, scheduler: true };
    script.at(200 * MS, What::Coverage(glimpsed));
    script.stall(300 * MS, 90 * MS, "main.glimpsed");
    let calls = script.report(END).scheduler.long_calls;
    assert_eq!(calls.iter().map(|it| it.duration).collect::<Vec<_>>(), [Nanos::from_millis(60)]);
}

#[test]
fn a_p_that_a_c_thread_took_unseen_and_left_held_is_not_the_hosts_delay() {
    for (exits, kinds) in [(true, &[Kind::PHeldInCgo][..]), (false, &[])] {
        let mut script = Script::new(1);
        let idle = Proc { timer: time(102 * MS), ..Proc::default() };
        (script.sched.idle_procs, script.sched.polling) = (1, true);
        script.sample(100 * MS, SYSMON, Occasion::SwitchOut, &[idle]);
        if exits {
            script.at(101 * MS, What::Exit { tid: worker(7) });
        }
        (script.sched.idle_procs, script.sched.polling) = (0, false);
        script.sample(114 * MS, SYSMON, Occasion::Wake, &[idle]);
        script.sample(115 * MS, worker(0), Occasion::SwitchOut, &[running(0)]);
        let findings = script.report(END).findings;
        assert_eq!(findings.iter().map(|it| it.kind).collect::<Vec<_>>(), kinds);
    }
}

#[test]
fn a_collector_just_over_the_line_is_a_problem_only_if_enough_stacks_show_it() {
    for (ticks_per_stack, kinds) in [(1, &[Kind::GcPressure][..]), (20, &[])] {
        let mut script = Script::new(2);
        script.sched.idle_procs = 1;
        let (paused, gogc, memory_limit) = (Nanos::ZERO, Some(100), None);
        let state = GcState { cycles: 0, paused, gogc, memory_limit, live_heap: 1, heap_goal: 2 };
        script.at(0, What::Gc(Box::new(state)));
        for (index, at) in ticks(TICK, 2_000 * MS).enumerate() {
            script.tick(at, "main.work", &[running(0)]);
            if let Some(What::Tick(tick)) = script.events.last_mut().map(|it| &mut it.what) {
                tick.stack_is_borrowed = index % ticks_per_stack != 0;
                if index < 220 {
                    let frame = Frame::clone(&stack("runtime.gcBgMarkWorker").unwrap().frames()[0]);
                    let frame = Frame { origin: Origin::Library, ..frame };
                    tick.stack = Stack::new(vec![Arc::new(frame)]);
                }
            }
        }
        script.at(2_000 * MS, What::Gc(Box::new(GcState { cycles: 100, ..state })));
        let findings = script.report(2_001 * MS).findings;
        assert_eq!(findings.iter().map(|it| it.kind).collect::<Vec<_>>(), kinds);
    }
}

#[test]
fn ticks_that_meet_assists_across_many_cycles_are_no_long_assist() {
    for (cycles, stalls) in [(1, 1), (100, 0)] {
        let mut script = Script::new(2);
        script.sched.idle_procs = 1;
        let (paused, gogc, memory_limit) = (Nanos::ZERO, Some(100), None);
        let state = GcState { cycles: 0, paused, gogc, memory_limit, live_heap: 1, heap_goal: 2 };
        script.at(0, What::Gc(Box::new(state)));
        let frames = ["runtime.gcAssistAlloc", "main.decode"].map(|function| {
            let origin = if function == "main.decode" { Origin::Program } else { Origin::Library };
            Arc::new(Frame { origin, ..Frame::clone(&stack(function).unwrap().frames()[0]) })
        });
        for at in ticks(10 * MS, 70 * MS) {
            script.tick(at, "", &[running(0)]);
            if let Some(What::Tick(tick)) = script.events.last_mut().map(|it| &mut it.what) {
                tick.stack = Stack::new(frames.to_vec());
            }
        }
        script.at(100 * MS, What::Gc(Box::new(GcState { cycles, ..state })));
        let findings = script.report(END).findings;
        assert_eq!(findings.iter().map(|it| it.episodes).sum::<u64>(), stalls, "{cycles} cycles");
    }
}

#[test]
fn a_hold_is_still_blamed_after_a_flood_of_wakes() {
    let mut script = Script::new(1);
    script.stall(MS, 60 * MS, "main.block");
    for at in (62 * MS..300 * MS).step_by(10) {
        script.sleep(at, worker(0), SleepReason::Idle);
        script.at(
            at + 5,
            What::Resume(Absence {
                p: Some(PId(0)),
                ..woken(worker(0), SleepReason::Idle, at, at + 2)
            }),
        );
    }
    assert_eq!(culprits(&script.report(300 * MS)), ["main.block"]);
}

#[test]
fn a_held_p_is_blamed_for_its_own_queue_while_another_comes_and_goes() {
    let mut script = Script::new(2);
    let held = with_runnext(running(0), 0);
    script.hold(MS, SleepReason::RawSyscall, "main.block", held);
    for (n, at) in ticks(2 * MS, 60 * MS).enumerate() {
        script.sched.idle_procs = u16::from(n % 4 != 0);
        script.sample(at, worker(1), Occasion::SwitchOut, &[held]);
    }
    script.release(MS, 60 * MS, SleepReason::RawSyscall, 0);
    assert_eq!(verdicts(&script.report(END)), [(Kind::PHeldInRawSyscall, Severity::Problem, 1)]);
}

#[test]
fn a_timer_that_falls_due_during_a_hold_waits_from_its_deadline() {
    let mut script = Script::new(1);
    script.hold(MS, SleepReason::Syscall, "main.read", Proc { timer: time(3 * MS), ..running(0) });
    script.release(MS, 12 * MS, SleepReason::Syscall, 0);
    assert_eq!(script.report(END).findings[0].delay.max.as_millis_f64().round(), 9.0);
}

#[test]
fn goroutines_that_pass_quickly_are_no_stall_even_when_a_turn_repeats() {
    let mut script = Script::new(1);
    for (n, at) in ticks(TICK, 2000 * MS).enumerate() {
        let (passed, sequence) = (n as u32 * 500, (n - usize::from(n % 20 == 19)) as u8);
        script.tick(at, "main.serve", &[with_runnext(thirty_queued(passed), sequence)]);
    }
    assert_eq!(script.report(2000 * MS).delay.explained_share, None);
}

#[test]
fn endless_saturation_is_a_problem_however_short_each_wait() {
    let mut script = Script::new(1);
    for (n, at) in ticks(TICK, 900 * MS).enumerate() {
        script.tick(at, "main.serve", &[thirty_queued(n as u32 * 10)]);
    }
    let report = script.report(900 * MS);
    assert_eq!(verdicts(&report), [(Kind::PShortage, Severity::Problem, 1)]);
    assert_eq!(report.findings[0].delay.median.as_millis_f64().round(), 12.0);
}

#[test]
fn a_descriptor_that_became_ready_proves_no_wait_if_the_p_may_have_polled_since() {
    let mut script = Script::new(1);
    for (n, at) in ticks(TICK, 400 * MS).enumerate() {
        script.sched.unpolled = Turn::new(Address(0xc000), n as u8);
        script.sched.descriptor_ready_at = time(at - TICK + 10);
        script.tick(at, "main.serve", &[Proc { schedtick: n as u32 * 500 + 1, ..running(0) }]);
    }
    assert_eq!(script.report(400 * MS).delay.explained_share, None);
}

#[test]
fn a_wait_for_a_cpu_goes_to_whoever_had_it() {
    let report = |occupant| {
        let mut script = Script::new(1);
        wait_for_cpu(&mut script, 0, occupant);
        script.report(END)
    };
    let (waited, neighbour) = (Nanos::from_millis(60), report(Some(Pid(7))));
    assert_eq!(verdicts(&neighbour), [(Kind::CpuContention, Severity::Problem, 1)]);
    assert_eq!(
        neighbour.findings[0].culprit,
        Some(Culprit::Process { process: "batch".into(), pid: Some(Pid(7)) })
    );
    let (collector, hypervisor) = (report(Some(COLLECTOR)), report(None));
    assert_eq!((verdicts(&collector), collector.delay.collector), (vec![], waited));
    assert_eq!((verdicts(&hypervisor), hypervisor.delay.host), (vec![], waited));
}

#[test]
fn a_process_does_not_crowd_itself_if_its_neighbours_together_took_more() {
    let culprit = |occupants: [u32; 8]| {
        let mut script = Script::new(1);
        for (second, pid) in (0..).zip(occupants) {
            wait_for_cpu(&mut script, second * 1000 * MS, Some(Pid(pid)));
        }
        match script.report(END).findings.remove(0).culprit {
            Some(Culprit::Process { pid, .. }) => pid.unwrap(),
            other => panic!("{other:?}"),
        }
    };
    let [own, other] = [TARGET.0, 7];
    assert_eq!(culprit([own, own, own, own, own, other, other, 8]), TARGET);
    assert_eq!(culprit([own, own, own, other, other, 8, 9, 10]), Pid(other));
}

#[test]
fn threads_that_fill_a_pool_at_once_are_a_note_and_threads_that_keep_coming_a_problem() {
    for (threads, gap, severity) in
        [(64, MS, Severity::Note), (64, 20 * MS, Severity::Problem), (250, 500, Severity::Problem)]
    {
        let mut script = Script::new(1);
        for n in 1..=threads {
            let (tid, at) = (worker(n), u64::from(n) * gap);
            let first_run = woken(tid, SleepReason::Unknown, at, at);
            script.at(at + 10, What::Resume(Absence { new_thread: true, ..first_run }));
            let (reason, stack) = (SleepReason::Syscall, stack("main.read"));
            script.at(at + 20, What::Sleep(Sleep { tid, reason, syscall: None, p: None, stack }));
        }
        let report = script.report(END);
        assert_eq!(verdicts(&report), [(Kind::ThreadGrowth, severity, u64::from(threads) - 1)]);
        assert_eq!(culprits(&report), ["main.read"]);
    }
}

#[test]
fn a_locked_threads_counted_sleeps_are_handoffs_only_if_ticks_find_it_handing_off() {
    for (usual, expected) in [(Activity::Scheduler, 1), (Activity::Syscall, 0)] {
        let (mut script, tid) = (Script::new(1), worker(9));
        script.at(0, What::Coverage(Coverage { sleeps: SleepsSeen::Glimpsed, scheduler: true }));
        script.at(0, What::Thread { tid, m: None, role: Role::Locked });
        for (n, activity) in (1..).zip([usual; 20].into_iter().chain([Activity::Scheduler])) {
            let (turn, stack) = (Turn::new(Address(0xd000), 0), stack("main.poll"));
            let (preempt_requested, stack_is_borrowed) = (false, false);
            let tick =
                Tick { tid, p: None, activity, turn, preempt_requested, stack_is_borrowed, stack };
            script.at(n * TICK, What::Tick(tick));
        }
        script
            .at(1000 * MS, What::Counters(Counters { tid, sleeps: 10_000, ..Counters::default() }));
        assert_eq!(script.report(1000 * MS).findings.len(), expected, "{usual}");
    }
}

#[test]
fn a_stop_of_the_world_behind_a_raw_syscall_is_that_calls_echo() {
    let mut script = Script::new(1);
    (1..=3).for_each(|second| script.stall(second * 1000 * MS, 100 * MS, "main.read"));
    script.sched.world_stopping = true;
    script.hold(4000 * MS, SleepReason::RawSyscall, "main.read", with_runnext(running(0), 0));
    script.sample(4199 * MS, SYSMON, Occasion::SwitchOut, &[with_runnext(running(0), 0)]);
    script.sched.world_stopping = false;
    script.release(4000 * MS, 4200 * MS, SleepReason::RawSyscall, 0);
    let report = script.report(END);
    assert_eq!(verdicts(&report), [(Kind::PHeldInRawSyscall, Severity::Problem, 3)]);
    assert_eq!(report.findings[0].echoes[0].kind, Kind::SlowStopTheWorld);
}

#[test]
fn the_quota_is_blamed_and_not_the_neighbour_that_ran_meanwhile() {
    let quota = |millis| {
        let throttling =
            Throttling { throttled_time: Nanos::from_millis(millis), ..Throttling::default() };
        What::Quota(Box::new(Quota { limit: None, visible: true, throttling }))
    };
    let mut script = Script::new(1);
    script.at(0, quota(500));
    wait_for_cpu(&mut script, 0, Some(Pid(7)));
    script.at(100 * MS, quota(560));
    assert_eq!(verdicts(&script.report(END)), [(Kind::CpuThrottled, Severity::Problem, 1)]);
}

#[test]
fn time_that_stood_still_is_not_charged_to_go_code() {
    let nanosleep = Some(Syscall(35));
    for (reason, syscall) in [(SleepReason::Stopped, None), (SleepReason::Sysmon, nanosleep)] {
        let mut script = Script::new(1);
        script.stall(10 * MS, 500 * MS, "main.innocent");
        script.at(
            511 * MS,
            What::Resume(Absence { syscall, ..woken(SYSMON, reason, 12 * MS, 511 * MS) }),
        );
        let report = script.report(END);
        assert_eq!(verdicts(&report), [], "{reason}");
        assert!(
            report.remarks.iter().any(|remark| remark.contains("stood still")),
            "{:?}",
            report.remarks
        );
    }
}

#[test]
fn a_loss_cuts_a_stall_short_and_marks_it_unsure() {
    let mut script = Script::new(1);
    let waiting = with_runnext(running(0), 0);
    script.hold(MS, SleepReason::Cgo, "main.call", waiting);
    script.sample(11 * MS, SYSMON, Occasion::SwitchOut, &[waiting]);
    script.at(900 * MS, What::Lost { since: time(12 * MS), count: 50 });
    script.sample(900 * MS, SYSMON, Occasion::SwitchOut, &[waiting]);
    script.release(899 * MS, 901 * MS, SleepReason::Cgo, 0);
    let report = script.report(END);
    assert_eq!(verdicts(&report), [(Kind::PHeldInCgo, Severity::Note, 1)]);
    assert!(report.findings[0].unsure && report.findings[0].delay.max < Nanos::from_millis(11));
}

#[test]
fn a_stall_that_never_ends_is_reported_with_a_sleeping_sysmon() {
    let mut script = Script::new(1);
    script.sched.sysmon_asleep = true;
    script.hold(MS, SleepReason::Cgo, "main.hang", with_runnext(running(0), 0));
    let finding = &script.report(END).findings[0];
    assert!(
        finding
            .worst
            .as_ref()
            .is_some_and(|worst| worst.ongoing && worst.delay >= Nanos::from_secs(29))
    );
    assert!(
        finding.evidence.iter().any(|line| line.contains("sysmon, was asleep")),
        "{:?}",
        finding.evidence
    );
}

#[test]
fn the_text_report_reads_as_it_should() {
    let mut script = Script::new(1);
    (1..4).for_each(|n| script.stall(n * 1000 * MS, n * 20 * MS, "main.block"));
    let mut text = anstream::StripStream::new(Vec::new());
    gmp_probe::output::text::write(&script.report(5000 * MS), &mut text).unwrap();
    insta::assert_snapshot!(String::from_utf8(text.into_inner()).unwrap());
}
