//! All that the model learns of one process. A replay of these equals the live run.
//!
//! This is the contract between those who capture and those who judge, so it imports nothing from
//! either. `recording/format/schema.rs` gives each type its place in a file.

mod architecture;
mod cost;
mod coverage;
mod criteria;
mod frame;
pub mod goroutines;
pub mod latency;
mod memory;
mod process;
mod runtime_work;
mod scheduler;
mod stack;
mod threads;

pub use architecture::Architecture;
pub use cost::{BYSTANDER_BUDGET, Cost, Level, Meter};
pub use coverage::{Coverage, SleepsSeen};
pub use criteria::Criteria;
pub use frame::{Frame, Origin};
pub use latency::LatencyBucket;
pub use memory::{GcState, MemoryState};
pub use process::{Container, CpuLimit, Host, Program, Quota, Throttling};
pub use runtime_work::RuntimeWork;
pub use scheduler::{Proc, Sample, Sched, Tick};
pub use stack::Stack;
pub use threads::{Absence, Counters, M, Neighbour, Sighting, Sleep, Wake};

use gmp_probe_common::{
    ids::{Address, Tid},
    kinds::{Role, Stage},
    sums::Sums,
    time::Timestamp,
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
    /// What is looked at from now on. Before the first of these, nothing is.
    Coverage(Coverage),
    /// The process has called exec; until the next `Program` it has no Ps.
    Exec,
    /// A thread exists, or has a new role. `AsleepAtStart` follows if it was asleep.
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
    Neighbours {
        tid: Tid,
        sightings: Box<[Sighting]>,
    },
    Tick(Tick),
    Sample(Box<Sample>),
    /// It may come a few tenths of a second after later events.
    Goroutines(Box<goroutines::GoroutineSample>),
    /// Where a goroutine of the last sample is blocked.
    Waiter {
        goroutine: Address,
        stack: Stack,
    },
    Stage {
        tid: Tid,
        stage: Stage,
    },
    /// Short absences since the thread's last `Sums`, which have no events of their own.
    Sums {
        tid: Tid,
        sums: Box<Sums>,
    },
    /// What the kernel has counted of a thread while its sleeps were only glimpsed.
    Counters(Counters),
    /// Where in the kernel a thread slept long and could not be interrupted, innermost first. It
    /// precedes the thread's `Resume`.
    KernelStack {
        tid: Tid,
        functions: Box<[String]>,
    },
    /// One of some page faults that had to read from a disk, in the mapping of this name.
    MajorFault {
        mapping: String,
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
    /// Only of a process that has a memory limit.
    Memory(Box<MemoryState>),
    Gc(Box<GcState>),
    /// What the runtime added to its `sched.timeToRun` histogram since the last such event.
    Latencies(Box<[LatencyBucket]>),
    Meter(Box<Meter>),
    /// Nothing has happened up to now.
    Clock,
    /// Always the last event.
    End(Ending),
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
