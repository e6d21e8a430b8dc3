//! Writes event streams by hand. Times are microseconds from the start of the capture.

use gmp_probe::{
    diagnose::Diagnosis,
    event::{
        Absence, Architecture, Coverage, Criteria, Ending, Event, Frame, Host, M, Origin, Proc,
        Program, Sample, Sched, Sleep, SleepsSeen, Stack, Tick, What,
    },
    model::Observer,
    pipeline::Pipeline,
    report::Report,
};
use gmp_probe_common::{
    ids::{Address, MId, PId, Pid, Tid, Turn},
    kinds::{Activity, Occasion, PStatus, Role, SleepReason, WakeCause},
    time::{Nanos, Timestamp},
};
use std::sync::Arc;

pub const TARGET: Pid = Pid(100);
pub const COLLECTOR: Pid = Pid(200);
pub const SYSMON: Tid = Tid(99);
pub const TICK: u64 = 4000;

pub fn time(micros: u64) -> Timestamp {
    Timestamp(1_000_000_000) + Nanos::from_micros(micros)
}

/// Worker `n` has M`n`, and P`n` when it has any.
pub fn worker(n: u16) -> Tid {
    Tid(100 + u32::from(n))
}

fn m_address(tid: Tid) -> Address {
    Address(u64::from(tid.0) << 12)
}

pub fn stack(function: &str) -> Option<Stack> {
    let frame = Frame {
        function: function.into(),
        file: "main.go".into(),
        line: 1,
        origin: Origin::Program,
        dependency: false,
    };
    Stack::new(vec![Arc::new(frame)])
}

pub fn running(p: u16) -> Proc {
    Proc { id: PId(p), status: PStatus::Running, m: m_address(worker(p)), ..Proc::default() }
}

pub fn with_runnext(proc: Proc, sequence: u8) -> Proc {
    Proc { runnext: Turn::new(Address(0xc000), sequence), ..proc }
}

pub fn woken(tid: Tid, reason: SleepReason, left: u64, runnable: u64) -> Absence {
    Absence {
        tid,
        left_at: time(left),
        runnable_at: time(runnable),
        preempted: false,
        new_thread: false,
        reason,
        syscall: None,
        cause: WakeCause::Timer,
        waker: None,
        p: None,
        end_is_guessed: false,
    }
}

pub struct Script {
    pub events: Vec<Event>,
    pub sched: Sched,
}

impl Script {
    /// No P is idle until `sched` says so.
    pub fn new(gomaxprocs: u16) -> Self {
        let mut script =
            Self { events: Vec::new(), sched: Sched { gomaxprocs, ..Sched::default() } };
        let host = Host {
            pid: TARGET,
            name: "service".into(),
            container: None,
            architecture: Architecture::Amd64,
            kernel: "6.1".into(),
            allowed_cpus: 8,
            collector: COLLECTOR,
            tick_period: Nanos::from_micros(TICK),
            unix_time: Nanos::from_secs(1_800_000_000),
        };
        script.at(0, What::Start(Box::new(host)));
        let program = Program {
            name: "service".into(),
            go_version: "go1.26.3".into(),
            go_version_tested: true,
            gomaxprocs,
            other_runtimes: [].into(),
        };
        script.at(0, What::Program(Box::new(program)));
        script.at(0, What::Coverage(Coverage { sleeps: SleepsSeen::All, scheduler: true }));
        for (tid, role) in
            (0..gomaxprocs).map(|n| (worker(n), Role::Worker)).chain([(SYSMON, Role::Sysmon)])
        {
            script.at(
                0,
                What::Thread { tid, m: Some(M { id: MId(tid.0), address: m_address(tid) }), role },
            );
        }
        script
    }

    pub fn at(&mut self, micros: u64, what: What) {
        self.events.push(Event { at: time(micros), what });
    }

    pub fn sample(&mut self, micros: u64, tid: Tid, occasion: Occasion, procs: &[Proc]) {
        let sample = Sample { tid, sched: Sched { occasion, ..self.sched }, procs: procs.into() };
        self.at(micros, What::Sample(Box::new(sample)));
    }

    /// The holder of the first of `procs` is running `function`.
    pub fn tick(&mut self, micros: u64, function: &str, procs: &[Proc]) {
        let (p, tid) = (procs[0].id, worker(procs[0].id.0));
        self.sample(micros, tid, Occasion::Tick, procs);
        let (activity, turn) = (Activity::Goroutine, Turn::new(Address(0xd000), 0));
        let tick = Tick {
            stack_is_borrowed: false,
            tid,
            p: Some(p),
            activity,
            turn,
            preempt_requested: false,
            stack: stack(function),
        };
        self.at(micros, What::Tick(tick));
    }

    pub fn sleep(&mut self, micros: u64, tid: Tid, reason: SleepReason) {
        self.at(micros, What::Sleep(Sleep { tid, reason, syscall: None, p: None, stack: None }));
    }

    /// The holder of `proc` takes it to sleep in `function`.
    pub fn hold(&mut self, micros: u64, reason: SleepReason, function: &str, proc: Proc) {
        let tid = worker(proc.id.0);
        self.sample(micros, tid, Occasion::SwitchOut, &[proc]);
        self.at(
            micros,
            What::Sleep(Sleep {
                tid,
                reason,
                syscall: None,
                p: Some(proc.id),
                stack: stack(function),
            }),
        );
    }

    /// Worker `p` comes back from a hold, and runs all that waited.
    pub fn release(&mut self, from: u64, to: u64, reason: SleepReason, p: u16) {
        self.at(to, What::Resume(woken(worker(p), reason, from, to)));
        self.sample(to + 10, worker(p), Occasion::SwitchOut, &[running(p)]);
    }

    /// A goroutine waits on P0 throughout a raw syscall in `function`.
    pub fn stall(&mut self, from: u64, length: u64, function: &str) {
        self.sample(from - 10, worker(0), Occasion::SwitchOut, &[running(0)]);
        self.hold(from, SleepReason::RawSyscall, function, with_runnext(running(0), 0));
        self.release(from, from + length, SleepReason::RawSyscall, 0);
    }

    pub fn observed(mut self, end: u64, observer: &mut impl Observer) -> Report {
        self.at(end, What::End(Ending::TimeUp));
        diagnose(
            &self.events,
            Criteria { threshold: Nanos::from_millis(5), trigger: None },
            observer,
        )
    }

    pub fn report(self, end: u64) -> Report {
        self.observed(end, &mut ())
    }
}

pub fn diagnose(events: &[Event], criteria: Criteria, observer: &mut impl Observer) -> Report {
    let mut pipeline = Pipeline::new(criteria.threshold, (Diagnosis::new(criteria), observer));
    events.iter().for_each(|event| pipeline.apply(event));
    let (model, (diagnosis, _)) = pipeline.parts().expect("the events have a start");
    diagnosis.report(model).expect("the events have a program")
}
