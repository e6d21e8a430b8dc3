//! One stretch of a P's timeline.

use crate::event::Stack;
use gmp_probe_common::{
    ids::{Tid, Turn},
    kinds::SleepReason,
    time::Timestamp,
    vocabulary,
};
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
    /// Unless its holder is asleep.
    pub(super) fn is_on_cpu(self) -> bool {
        matches!(self, Self::Running | Self::Cgo | Self::Syscall | Self::RawSyscall)
    }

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
    pub(in crate::model) asleep: bool,
    pub(in crate::model) turn: Turn,
    pub(in crate::model) preempt_requested: bool,
    pub(in crate::model) schedtick: u32,
    pub(in crate::model) queue_len: u32,
}
