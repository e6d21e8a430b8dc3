//! All that the model learns of one process. A replay of these equals the live run.

use crate::{
    frame::Stack,
    target::process::{Container, CpuLimit, Throttling},
};
use gmp_probe_common::{
    ids::{Address, MId, PId, Pid, Syscall, Tid},
    kinds::{Activity, Hook, Role, SleepReason, Step, WakeCause},
    maps::Sums,
    records::{Proc, Sched, Turn},
    time::{Nanos, Timestamp},
    vocabulary,
};
use serde::{Deserialize, Serialize};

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    pub fn syscall_name(self, syscall: Syscall) -> Option<&'static str> {
        let number = usize::from(syscall.0);
        match self {
            Self::Amd64 => syscalls::x86_64::Sysno::new(number).map(|known| known.name()),
            Self::Arm64 => syscalls::aarch64::Sysno::new(number).map(|known| known.name()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    pub go_version: String,
    pub go_version_tested: bool,
    pub gomaxprocs: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    pub at: Timestamp,
    pub process: Neighbour,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The thread whose hook took it.
    pub tid: Tid,
    pub sched: Sched,
    pub procs: Vec<Proc>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub limit: Option<CpuLimit>,
    /// False if the process's cgroup cannot be read, so that a limit cannot be ruled out.
    pub visible: bool,
    /// Only differences between readings mean anything.
    pub throttling: Throttling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LatencyBucket {
    #[serde(rename = "lower_ns")]
    pub lower: Nanos,
    #[serde(rename = "upper_ns")]
    pub upper: Nanos,
    pub count: u64,
}

vocabulary! {
    /// How much is captured, most first. Each level sheds what the one before it did, and more.
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    Level {
        /// Both layers of probes.
        Full = "full",
        /// Without the uprobes and the futex hooks.
        Base = "base",
        /// With fewer stacks and samples at ordinary sleeps.
        Sparse = "sparse",
        /// With short ordinary sleeps summed in the kernel.
        Summed = "summed",
    }
}

/// The share of the host's CPUs that bystanders may pay.
pub const BYSTANDER_BUDGET: f64 = 0.005;

/// What capturing cost, by who did the work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    /// The BPF programs' run time for the targets.
    #[serde(rename = "bpf_ns")]
    pub bpf: Nanos,
    /// The kernel's time to call them.
    #[serde(rename = "dispatch_ns")]
    pub dispatch: Nanos,
    #[serde(rename = "trap_ns")]
    pub traps: Nanos,
    #[serde(rename = "collector_ns")]
    pub collector: Nanos,
    /// Paid by other processes, for being rejected.
    #[serde(rename = "bystander_ns")]
    pub bystanders: Nanos,
}

impl Cost {
    /// All that counts against the budget.
    pub fn own(&self) -> Nanos {
        self.bpf + self.dispatch + self.traps + self.collector
    }
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.bpf += other.bpf;
        self.dispatch += other.dispatch;
        self.traps += other.traps;
        self.collector += other.collector;
        self.bystanders += other.bystanders;
    }
}

/// The capture's own accounts for the `span` that ends at this event. They cover all the processes
/// that one collector watches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    pub span: Nanos,
    /// The lowest in the span.
    pub level: Level,
    /// The level asked for; the governor has shed what lies between the two.
    pub ceiling: Level,
    /// The share of CPU time that the governor keeps to; none if it is off.
    pub budget: Option<f64>,
    pub cost: Cost,
    pub target_cpu: Nanos,
    pub host_cpus: u32,
    /// For each hook that was attached in the span.
    pub hits: Vec<(Hook, u64)>,
    /// To this process alone.
    pub preempt_signals: u64,
}

vocabulary! {
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    Ending {
        TimeUp = "time_up",
        Interrupted = "interrupted",
        TargetExited = "target_exited",
        /// A stall reached the length that `--until` waited for.
        Triggered = "triggered",
    }
}
