//! One stretch of a P's timeline.

use crate::frame::Stack;
use gmp_probe_common::{ids::Tid, kinds::SleepReason, records::Turn, time::Timestamp, vocabulary};
use serde::Serialize;

vocabulary! {
    #[derive(Serialize)]
    #[serde(rename_all = "snake_case")]
    ProcState {
        Unknown = "unknown",
        Idle = "idle",
        /// On its way to a thread that has been woken or created.
        Handoff = "handoff",
        Running = "running",
        Cgo = "cgo",
        Syscall = "syscall",
        RawSyscall = "raw_syscall",
        PageFault = "page_fault",
        RuntimeLock = "runtime_lock",
        /// Its holder is waiting for a CPU.
        OffCpu = "off_cpu",
        /// Stopped with the world, or waiting for the other Ps to stop.
        Stopped = "stopped",
    }
}

impl ProcState {
    pub(super) fn held_in(reason: SleepReason) -> Self {
        match reason {
            SleepReason::Cgo => Self::Cgo,
            SleepReason::Syscall => Self::Syscall,
            SleepReason::RawSyscall => Self::RawSyscall,
            SleepReason::PageFault => Self::PageFault,
            SleepReason::RuntimeLock => Self::RuntimeLock,
            SleepReason::StopTheWorld => Self::Stopped,
            _ => Self::Unknown,
        }
    }
}

/// It lasts until the next one begins.
#[derive(Clone, Debug, PartialEq)]
pub struct ProcSpan {
    pub from: Timestamp,
    pub state: ProcState,
    pub holder: Option<Tid>,
    pub stack: Option<Stack>,
    /// The holder sleeps, so nothing can change on this P but by another thread's hand.
    pub(super) asleep: bool,
    pub(super) turn: Turn,
    pub(super) preempt_requested: bool,
    pub(super) schedtick: u32,
    pub(super) queue_len: u32,
}
