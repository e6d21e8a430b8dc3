//! The steps of a wake chain or of a stall.

use gmp_probe_common::{
    ids::{PId, Tid},
    time::Timestamp,
    vocabulary,
};
use serde::Serialize;

vocabulary! {
    #[derive(Serialize)]
    #[serde(rename_all = "snake_case")]
    StepKind {
        WorkWaits = "work_waits",
        EnterCgo = "enter_cgo",
        EnterSyscall = "enter_syscall",
        EnterRawSyscall = "enter_raw_syscall",
        PageFault = "page_fault",
        LockSleep = "lock_sleep",
        /// The thread that held a P lets go of it, or gets on with Go code.
        CallReturn = "call_return",
        Preemption = "preemption",
        StopTheWorld = "stop_the_world",
        WorldStopped = "world_stopped",
        WorldRestart = "world_restart",
        SysmonWake = "sysmon_wake",
        Poll = "poll",
        Retake = "retake",
        Handoffp = "handoffp",
        Startm = "startm",
        FutexWake = "futex_wake",
        NewThread = "new_thread",
        /// By an interrupt or another process.
        Woken = "woken",
        /// By the kernel.
        SwitchOut = "switch_out",
        SwitchIn = "switch_in",
        WorkRuns = "work_runs",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub kind: StepKind,
    pub at: Timestamp,
    pub tid: Option<Tid>,
    pub p: Option<PId>,
    /// The thread that is being woken.
    pub other: Option<Tid>,
    /// False if it is known to have happened, but its time is an estimate.
    pub timed: bool,
}

impl Step {
    pub fn new(kind: StepKind, at: Timestamp, tid: Option<Tid>, p: Option<PId>) -> Self {
        Self { kind, at, tid, p, other: None, timed: true }
    }

    pub fn estimated(self) -> Self {
        Self { timed: false, ..self }
    }
}
