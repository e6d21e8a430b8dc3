//! The colour of each state.

use crate::{
    model::{ProcState, ThreadState},
    views::timeline::State,
};
use gmp_probe_common::kinds::SleepReason;
use serde::Serialize;

/// The states, in as few groups as can be told apart by colour. page.css has a colour for each.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Shade {
    Running,
    Cpu,
    Cgo,
    Syscall,
    Kernel,
    Runtime,
    Handoff,
    Idle,
    Unknown,
}

impl Shade {
    pub fn of(state: State) -> Self {
        use ProcState as P;
        use SleepReason as R;
        use ThreadState as T;
        match state {
            State::Thread(T::Running) | State::Proc(P::Running) => Self::Running,
            State::Thread(T::WaitingForCpu) | State::Proc(P::OffCpu) => Self::Cpu,
            State::Thread(T::Unknown) | State::Summed | State::Proc(P::Unknown) => Self::Unknown,
            State::Proc(P::Idle) => Self::Idle,
            State::Proc(P::Handoff) => Self::Handoff,
            State::Proc(P::Cgo) => Self::Cgo,
            State::Proc(P::Syscall) => Self::Syscall,
            State::Proc(P::RawSyscall | P::PageFault) => Self::Kernel,
            State::Proc(P::RuntimeLock | P::Stopped) => Self::Runtime,
            State::Thread(T::Asleep(kind)) => match kind.reason {
                R::Cgo => Self::Cgo,
                R::Syscall => Self::Syscall,
                R::RawSyscall | R::PageFault => Self::Kernel,
                R::StopTheWorld | R::RuntimeLock | R::Stopped => Self::Runtime,
                R::Idle | R::NoP | R::LockedGoroutine | R::Netpoll | R::Sysmon => Self::Idle,
                R::StealBackoff | R::Runtime | R::Unknown => Self::Idle,
            },
        }
    }
}
