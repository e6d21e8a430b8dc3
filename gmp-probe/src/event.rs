//! All that the model learns of one process. A replay of these equals the live run.

use crate::{
    architecture::Architecture,
    frame::Stack,
    latency::LatencyBucket,
    meter::Meter,
    target::process::{Container, CpuLimit, Throttling},
};
use gmp_probe_common::{
    ids::{Address, MId, PId, Pid, Syscall, Tid},
    kinds::{Activity, Role, SleepReason, Step, WakeCause},
    maps::Sums,
    records::{Proc, Sched, Turn},
    time::{Nanos, Timestamp},
    vocabulary,
};
use serde::Serialize;

/// One thread's events are in order. Those of different threads may be a few microseconds apart
/// from it, and the model takes any order without harm to its accounts.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub at: Timestamp,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq)]
pub enum What {
    /// Always the first event.
    Start(Box<Host>),
    /// The process runs this Go program: at attach, and again after an exec.
    Program(Box<Program>),
    /// The process has called exec; until the next `Program` it has no Ps.
    Exec,
    /// A thread exists, or has a new role. It is running unless a `Sleep` follows.
    Thread {
        tid: Tid,
        m: Option<M>,
        role: Role,
    },
    Sleep(Sleep),
    /// A sleep that was under way at attach. It is read from /proc a moment later, so the thread's
    /// own events overrule it.
    AsleepAtStart(Sleep),
    Wake(Wake),
    /// A thread is back on a CPU.
    Resume(Absence),
    /// A thread has been off its CPU for some time, whether or not that was reported.
    StillAway(Absence),
    /// Who ran on a CPU that this thread waited for. It precedes the thread's `Resume`.
    Rivals {
        tid: Tid,
        sightings: Box<[Sighting]>,
    },
    Tick(Tick),
    Sample(Box<Sample>),
    /// Where a goroutine that may be waiting is blocked.
    Waiter {
        goroutine: Address,
        stack: Stack,
    },
    Step {
        tid: Tid,
        step: Step,
    },
    /// Short absences since the thread's last `Sums`, which have no events of their own.
    Sums {
        tid: Tid,
        sums: Box<Sums>,
    },
    Exit {
        tid: Tid,
    },
    /// Records were lost between `since` and this event.
    Lost {
        since: Timestamp,
        count: u64,
    },
    Quota(Box<Quota>),
    /// What the runtime added to its `sched.timeToRun` histogram since the last such event.
    Latencies(Box<[LatencyBucket]>),
    Meter(Box<Meter>),
    /// Nothing has happened up to now.
    Clock,
    /// Always the last event.
    End(Ending),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub pid: Pid,
    pub name: String,
    pub container: Option<Container>,
    pub architecture: Architecture,
    pub kernel: String,
    /// The CPUs that the process may run on.
    pub allowed_cpus: u32,
    pub collector: Pid,
    pub tick_period: Nanos,
    /// The wall clock at this event, since the Unix epoch.
    pub unix_time: Nanos,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub name: String,
    pub go_version: String,
    pub go_version_tested: bool,
    pub gomaxprocs: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct M {
    pub id: MId,
    pub address: Address,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sleep {
    pub tid: Tid,
    pub reason: SleepReason,
    pub syscall: Option<Syscall>,
    /// The P that it takes to sleep with it.
    pub p: Option<PId>,
    pub stack: Option<Stack>,
}

/// A wake by one of the process's own threads.
#[derive(Clone, Debug, PartialEq)]
pub struct Wake {
    pub waker: Tid,
    pub woken: Tid,
    pub cause: WakeCause,
    /// The P passed with it.
    pub p: Option<PId>,
    pub new_thread: bool,
    pub stack: Option<Stack>,
}

/// A whole spell off the CPU, which needs no earlier event to be understood.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Absence {
    pub tid: Tid,
    /// Never, if it left before the capture or is new.
    pub left_at: Timestamp,
    /// When it began to want a CPU. Never, if it has not or that was not seen.
    pub runnable_at: Timestamp,
    pub preempted: bool,
    pub new_thread: bool,
    pub reason: SleepReason,
    pub syscall: Option<Syscall>,
    pub cause: WakeCause,
    pub waker: Option<Tid>,
    pub p: Option<PId>,
}

/// A tick found this process on the CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub at: Timestamp,
    pub process: Neighbour,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Neighbour {
    /// None if it is outside our pid namespace.
    pub pid: Option<Pid>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tick {
    pub tid: Tid,
    pub p: Option<PId>,
    pub activity: Activity,
    pub turn: Turn,
    pub preempt_requested: bool,
    pub stack: Option<Stack>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// The thread whose hook took it.
    pub tid: Tid,
    pub sched: Sched,
    pub procs: Vec<Proc>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    pub limit: Option<CpuLimit>,
    /// False if the process's cgroup cannot be read, so that a limit cannot be ruled out.
    pub visible: bool,
    /// Only differences between readings mean anything.
    pub throttling: Throttling,
}

vocabulary! {
    #[derive(Serialize)]
    #[serde(rename_all = "snake_case")]
    Ending {
        TimeUp = "time_up",
        Interrupted = "interrupted",
        TargetExited = "target_exited",
        /// A stall reached the length that `--until` waited for.
        Triggered = "triggered",
    }
}
