//! A thread's sleeps, wakes and waits for a CPU.

use super::Stack;
use gmp_probe_common::{
    ids::{Address, MId, PId, Pid, Syscall, Tid},
    kinds::{SleepReason, WakeCause},
    time::{Nanos, Timestamp},
};
use std::sync::Arc;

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
    /// It ended between two glimpses, and the event's time is halfway.
    pub end_is_guessed: bool,
}

/// Since the thread's last such event, without the absences that had events of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub tid: Tid,
    pub running: Nanos,
    pub run_queue: Nanos,
    pub sleeps: u64,
    /// The rest of the time.
    pub asleep: Nanos,
    pub new_thread: bool,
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
    pub name: Arc<str>,
}
