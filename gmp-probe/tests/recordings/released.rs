//! Recordings of every released format version must open for ever. Never replace one of `data/`.

use crate::{
    CRITERIA, Scratch, decode, encode,
    script::{Script, diagnose, time},
    support::released,
};
use anyhow::Result;
use gmp_probe::{
    event::{
        Architecture, Container, Cost, CpuLimit, Frame, LatencyBucket, Level, Meter, Origin, Proc,
        Sched, Stack, Throttling, *,
    },
    recording::{Reader, Replayed, Window},
};
use gmp_probe_common::{
    ids::{Address, MId, PId, Pid, Syscall, Tid, Turn},
    kinds::{Activity, Hook, Occasion, PStatus, Role, SleepReason, Stage, WakeCause},
    sums::{Sum, Sums},
    time::Nanos,
};
use std::{fs, sync::Arc, time::Duration};
use xtask::{
    fixture::{self, Mode},
    go::Version,
    harness::Fixture,
};

pub fn read(name: &str) -> Vec<u8> {
    fs::read(released(name)).unwrap()
}

/// Ties a code to its name, so that two codes cannot change places unnoticed.
fn digest(name: &str) -> u32 {
    name.bytes().fold(0, |digest, byte| (digest * 31 + u32::from(byte)) % 1_000_003)
}

fn stack() -> Option<Stack> {
    let origins = [Origin::C, Origin::Generated, Origin::Library, Origin::Program];
    let frame = |(origin, line)| {
        Arc::new(Frame {
            function: format!("f{line}"),
            file: "/src/a.go".into(),
            line,
            origin,
            dependency: false,
        })
    };
    Stack::new(origins.into_iter().zip(1..).map(frame).collect())
}

/// Every event and code. No two fields of a type have the same value throughout.
pub fn specimen() -> Vec<Event> {
    let mut script = Script::new(2);
    if let What::Start(host) = &mut script.events[0].what {
        let (name, pod) = (Some("name".into()), Some("pod".into()));
        host.container =
            Some(Container { id: "id".into(), name, pod, namespace: Some("namespace".into()) });
        host.architecture = Architecture::Arm64;
    }
    let all = thread_events().into_iter().chain(samples()).chain(process_events());
    all.for_each(|what| script.at(100_000, what));
    script.at(200_000, What::End(Ending::Triggered));
    script.events
}

fn thread_events() -> Vec<What> {
    let (tid, p, syscall) = (|name| Tid(digest(name)), Some(PId(1)), Some(Syscall(63)));
    let mut all = Vec::new();
    for role in Role::ALL {
        let m = Some(M { id: MId(7), address: Address(0xc000_1000) });
        all.push(What::Thread { tid: tid(role.name()), m, role });
    }
    for reason in SleepReason::ALL {
        let sleep = Sleep { tid: tid(reason.name()), reason, syscall, p, stack: stack() };
        all.extend([What::AsleepAtStart(sleep.clone()), What::Sleep(sleep)]);
    }
    for cause in WakeCause::ALL {
        let (waker, tid) = (Tid(5), tid(cause.name()));
        all.push(What::Wake(Wake {
            waker,
            woken: tid,
            cause,
            p,
            new_thread: true,
            stack: stack(),
        }));
        let (left_at, runnable_at, reason) = (time(10), time(20), SleepReason::Cgo);
        let (waker, preempted, new_thread) = (Some(waker), false, true);
        let absence = Absence {
            tid,
            left_at,
            runnable_at,
            preempted,
            new_thread,
            reason,
            syscall,
            cause,
            waker,
            p,
            end_is_guessed: false,
        };
        all.extend([
            What::StillAway(Absence { preempted: true, ..absence }),
            What::Resume(absence),
            What::Resume(Absence { end_is_guessed: true, ..absence }),
        ]);
    }
    for activity in Activity::ALL {
        let (tid, turn) = (tid(activity.name()), Turn(0xc000_2001));
        all.push(What::Tick(Tick {
            stack_is_borrowed: false,
            tid,
            p,
            activity,
            turn,
            preempt_requested: true,
            stack: stack(),
        }));
    }
    all.extend(Stage::ALL.map(|stage| What::Stage { tid: tid(stage.name()), stage }));
    let mut sums = Sums { preemptions: Sum { count: 1, total: Nanos(2) }, ..Sums::default() };
    sums.sleeps[SleepReason::Netpoll as usize] = Sum { count: 3, total: Nanos(4) };
    sums.wakes[WakeCause::Timer as usize] = Sum { count: 5, total: Nanos(6) };
    let process = Neighbour { pid: Some(Pid(9)), name: "rival".into() };
    all.extend([
        What::Sums { tid: Tid(5), sums: Box::new(sums) },
        What::Neighbours { tid: Tid(5), sightings: [Sighting { at: time(30), process }].into() },
        What::Exit { tid: Tid(5) },
    ]);
    all
}

fn samples() -> Vec<What> {
    let sched = Sched {
        global_head: Turn(1),
        followed: Turn(2),
        unpolled: Turn(3),
        descriptor_ready_at: time(4),
        global_len: 5,
        gomaxprocs: 6,
        idle_procs: 7,
        spinning: 8,
        ..Sched::default()
    };
    let proc = Proc {
        m: Address(1),
        runnext: Turn(2),
        oldest: Address(3),
        timer: time(4),
        timer_goroutine: Address(5),
        schedtick: 6,
        syscalltick: u32::MAX,
        queue_head: 8,
        queue_tail: 9,
        id: PId(1),
        ..Proc::default()
    };
    let sample = |name, sched, proc| {
        let procs = vec![Proc::default(), proc];
        What::Sample(Box::new(Sample { tid: Tid(digest(name)), sched, procs }))
    };
    let mut all = vec![
        sample("", Sched { world_stopping: true, ..sched }, proc),
        sample("polling", Sched { polling: true, ..sched }, proc),
        sample("asleep", Sched { sysmon_asleep: true, ..sched }, proc),
    ];
    let buried = Proc { buried_timer: time(10), ..proc };
    all.push(sample("added", Sched { descriptors_unread: true, ..sched }, buried));
    all.push(sample("unread", sched, Proc { timers_unread: true, ..proc }));
    all.extend(Occasion::ALL.map(|it| sample(it.name(), Sched { occasion: it, ..sched }, proc)));
    all.extend(PStatus::ALL.map(|it| sample(it.name(), sched, Proc { status: it, ..proc })));
    all
}

fn process_events() -> Vec<What> {
    let meter = |name, level, hook| {
        let [bpf, dispatch, traps, collector, bystanders] = [1, 2, 3, 4, 5].map(Nanos);
        What::Meter(Box::new(Meter {
            span: Nanos(digest(name).into()),
            level,
            ceiling: Level::Full,
            budget: Some(0.01),
            cost: Cost { bpf, dispatch, traps, collector, bystanders },
            target_cpu: Nanos(6),
            host_cpus: 7,
            hits: vec![(hook, 8)],
            preempt_signals: 9,
        }))
    };
    let limit = Some(CpuLimit { quota: Nanos(1), period: Nanos(2), cgroup: "/a".into() });
    let throttling = Throttling { periods: 3, throttled_periods: 4, throttled_time: Nanos(5) };
    let mut all = vec![
        What::Waiter { goroutine: Address(0xc000_3000), stack: stack().unwrap() },
        What::Lost { since: time(40), count: 2 },
        What::Quota(Box::new(Quota { limit, visible: true, throttling })),
        What::Latencies([LatencyBucket { lower: Nanos(1), upper: Nanos(2), count: 3 }].into()),
        What::Gc(Box::new(GcState {
            cycles: 1,
            paused: Nanos(2),
            gogc: Some(3),
            memory_limit: Some(4),
            live_heap: 5,
            heap_goal: 6,
        })),
        What::Memory(Box::new(MemoryState {
            cgroup: "/a".into(),
            limit: 1,
            is_soft: true,
            usage: 2,
            swap: 3,
            limit_hits: 4,
            major_faults: 5,
        })),
        What::MajorFault { mapping: "mapping".into() },
        What::KernelStack { tid: Tid(6), functions: ["inner".into(), "outer".into()].into() },
        What::Counters(Counters {
            tid: Tid(6),
            running: Nanos(1),
            run_queue: Nanos(2),
            sleeps: 3,
            asleep: Nanos(4),
            new_thread: true,
        }),
        What::Coverage(Coverage { sleeps: SleepsSeen::Glimpsed, scheduler: true }),
        What::Exec,
        What::Coverage(Coverage::NOTHING),
        What::Coverage(Coverage { sleeps: SleepsSeen::Notable, scheduler: false }),
        What::Clock,
        goroutines(),
    ];
    all.extend(Level::ALL.map(|level| meter(level.name(), level, Hook::Tick)));
    all.extend(Hook::ALL.map(|hook| meter(hook.name(), Level::Base, hook)));
    all
}

fn goroutines() -> What {
    use goroutines::{Doing, Duty, GoroutineSample, Group, Holder, Resource};
    let group = |(doing, duty): (Doing, Duty)| Group {
        stack: stack().unwrap(),
        doing,
        endpoint: Some(format!("{doing} {duty}").into()),
        duty,
        count: 1.5,
        age: Nanos(2),
        resource: Some(0),
        keeps_thread: doing == Doing::CCall,
    };
    let groups = Doing::ALL.into_iter().zip(Duty::ALL.into_iter().cycle()).map(group).collect();
    let holders = vec![Holder { group: 3, frame: 1 }];
    let resources = vec![Resource {
        address: Address(0xc000_4000),
        holders,
        needs_all: true,
        all_examined: false,
    }];
    What::Goroutines(Box::new(GoroutineSample {
        span: Nanos(4),
        share_read: 0.25,
        groups,
        resources,
    }))
}

/// Later versions add codes, and so events to the specimen.
fn assert_among(bytes: &[u8], expected: &[Event], is_added: fn(&Event) -> bool) -> Result<()> {
    assert_eq!(Reader::open(bytes)?.criteria(), CRITERIA);
    let (events, replayed) = decode(bytes, Window::default())?;
    assert_eq!(replayed, Replayed::WHOLE);
    assert!(events.len() > 120, "{} events", events.len());
    for event in events.iter().filter(|event| !is_added(event)) {
        assert!(expected.contains(event), "changed: {event:?}");
    }
    Ok(())
}

#[test]
fn version_1_still_means_what_it_meant() -> Result<()> {
    let mut expected = specimen();
    if let What::Start(host) = &mut expected[0].what {
        host.container.as_mut().unwrap().namespace = None;
    }
    assert_among(&read("v1-specimen"), &expected, |event| matches!(event.what, What::Coverage(_)))
}

#[test]
fn version_2_still_means_what_it_meant() -> Result<()> {
    assert_among(&read("v2-specimen"), &specimen(), |_| false)
}

#[test]
fn a_real_recording_of_each_version_is_still_diagnosed_and_wholly_covered() -> Result<()> {
    for name in ["v1-real", "v2-real"] {
        let scratch = Scratch::new()?;
        fs::write(scratch.join("old.gmp"), read(name))?;
        let report = scratch.run("report old.gmp --format json")?.succeeded()?.json()?;
        assert_eq!(report["findings"][0]["kind"], "p_held_in_cgo");
        assert_eq!(report["findings"][0]["culprit"]["function"], "main.holdPInCgo");
        assert_eq!(report["capture"]["coverage"]["seen_ns"], report["capture"]["duration_ns"]);
    }
    Ok(())
}

/// In both, a goroutine stays at the head of the global queue for 76 ms.
#[test]
fn the_sweeper_of_a_version_1_recording_is_no_victim() -> Result<()> {
    for (name, findings) in [("v1-sweeper", 0), ("v1-handler", 1)] {
        let (events, _) = decode(&read(name), Window::default())?;
        assert_eq!(diagnose(&events, CRITERIA, &mut ()).findings.len(), findings, "{name}");
    }
    Ok(())
}

#[test]
#[ignore = "writes the recordings of a format version that has not been released"]
fn write_recordings() -> Result<()> {
    fs::write(released("v2-specimen"), encode(&specimen()))?;
    // A recording names source and object files, which should not be this checkout's.
    let (program, scratch) = (fixture::Fixture::incident("cgo_p_held").stripped(), Scratch::new()?);
    fs::copy(program.mode(Mode::Trimpath).build(Version::NEWEST)?, scratch.join("cgo_p_held"))?;
    let sick = Fixture::start(&scratch.join("cgo_p_held"), &[], Duration::from_secs(60))?;
    scratch.run(&format!("-p {} -d 2 --probes all -r new.gmp", sick.pid()))?.succeeded()?;
    Ok(fs::write(released("v2-real"), fs::read(scratch.join("new.gmp"))?)?)
}
