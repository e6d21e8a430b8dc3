//! The runtime's rules that both sides need: what a thread is, and why it sleeps. The BPF programs
//! ask at a switch-out, and the collector asks of a thread that is asleep already.

use crate::{
    ids::Address,
    kinds::{Activity, PStatus, Role, SleepReason},
    layout::{GoLayout, RuntimeCode},
};

/// Whether new work would find no P.
#[inline(always)]
pub fn is_crowded(idle_procs: u32, world_stopping: bool) -> bool {
    idle_procs == 0 || world_stopping
}

/// Before Go 1.26 a call clears `m.p`, and `m.oldp` stays set even after a retake. `read` takes an
/// address to the word there.
#[inline(always)]
pub fn still_holds(
    layout: &GoLayout,
    m: Address,
    old_p: Address,
    read: impl Fn(Address) -> u32,
) -> bool {
    read(old_p.field(layout.p.status)) == PStatus::Syscall as u32
        && read(old_p.field(layout.p.syscalltick)) == read(m.field(layout.m.syscalltick))
}

/// A sleeping thread. The answers cost reads of its memory, so each is asked for only if it matters.
pub trait Sleeper {
    fn role(&self) -> Role;
    fn pc(&self) -> Address;
    fn is_in_syscall(&self) -> bool;
    /// On the futex of its own `m.park`.
    fn is_parked(&self) -> bool;
    /// On the runtime's own epoll descriptor.
    fn is_polling(&mut self) -> bool;
    fn activity(&mut self) -> Activity;
    /// What [`RuntimeCode::why_parked`] says of the nearest caller that it knows.
    fn park_reason(&mut self) -> Option<SleepReason>;
    /// The same for [`RuntimeCode::why_on_futex`].
    fn futex_reason(&mut self) -> Option<SleepReason>;
}

impl RuntimeCode {
    /// Of an M, whose `mstartfn` is `start`.
    #[inline(always)]
    pub fn role(&self, start: Address, is_extra: bool, is_locked: bool) -> Role {
        if self.sysmon.contains(start) {
            Role::Sysmon
        } else if self.template_thread.contains(start) {
            Role::Template
        } else if is_extra {
            Role::Extra
        } else if is_locked {
            Role::Locked
        } else {
            Role::Worker
        }
    }

    #[inline(always)]
    pub fn sleep_reason(&self, thread: &mut impl Sleeper) -> SleepReason {
        if thread.role() == Role::Sysmon {
            return SleepReason::Sysmon;
        } else if thread.is_parked() {
            return thread.park_reason().unwrap_or(SleepReason::Idle);
        } else if thread.is_polling() {
            return SleepReason::Netpoll;
        } else if self.usleep.contains(thread.pc()) {
            return SleepReason::StealBackoff;
        }
        let activity = thread.activity();
        let has_m = thread.role() != Role::CThread;
        match activity {
            _ if !has_m && thread.is_in_syscall() => SleepReason::Syscall,
            Activity::Cgo if has_m => SleepReason::Cgo,
            Activity::Syscall => SleepReason::Syscall,
            _ if !thread.is_in_syscall() => SleepReason::PageFault,
            _ if thread.role() == Role::Template => SleepReason::Idle,
            _ if self.futex.contains(thread.pc()) => {
                thread.futex_reason().unwrap_or(SleepReason::Runtime)
            }
            Activity::Goroutine => SleepReason::RawSyscall,
            _ => SleepReason::Runtime,
        }
    }

    /// Callers beyond `findRunnable` tell of an earlier sleep, so it ends this search and the next.
    #[inline(always)]
    pub fn why_parked(&self, caller: Address) -> Option<SleepReason> {
        if self.stoplockedm.contains(caller) {
            Some(SleepReason::LockedGoroutine)
        } else if self.gcstopm.contains(caller) {
            Some(SleepReason::StopTheWorld)
        } else if self.exitsyscall_no_p.contains(caller) {
            Some(SleepReason::NoP)
        } else {
            self.find_runnable.contains(caller).then_some(SleepReason::Idle)
        }
    }

    #[inline(always)]
    pub fn why_on_futex(&self, caller: Address) -> Option<SleepReason> {
        if self.lock2.contains(caller) {
            Some(SleepReason::RuntimeLock)
        } else if self.stop_the_world.contains(caller) || self.for_each_p.contains(caller) {
            Some(SleepReason::StopTheWorld)
        } else {
            self.find_runnable.contains(caller).then_some(SleepReason::Runtime)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::CodeRange;

    const FUTEX: Address = Address(0x100);
    const USLEEP: Address = Address(0x200);

    #[derive(Clone, Copy, Default)]
    struct Given {
        role: Role,
        pc: Address,
        faulted: bool,
        parked: bool,
        polling: bool,
        activity: Activity,
        callers_say: Option<SleepReason>,
    }

    impl Sleeper for Given {
        fn role(&self) -> Role {
            self.role
        }
        fn pc(&self) -> Address {
            self.pc
        }
        fn is_in_syscall(&self) -> bool {
            !self.faulted
        }
        fn is_parked(&self) -> bool {
            self.parked
        }
        fn is_polling(&mut self) -> bool {
            self.polling
        }
        fn activity(&mut self) -> Activity {
            self.activity
        }
        fn park_reason(&mut self) -> Option<SleepReason> {
            self.callers_say
        }
        fn futex_reason(&mut self) -> Option<SleepReason> {
            self.callers_say
        }
    }

    #[test]
    fn each_way_to_sleep_has_its_reason() {
        use SleepReason as Reason;
        let range = |start| CodeRange { start, len: 16 };
        let code =
            RuntimeCode { futex: range(FUTEX), usleep: range(USLEEP), ..RuntimeCode::default() };
        let worker = Given { role: Role::Worker, ..Given::default() };
        let (no_p, lock) = (Some(Reason::NoP), Some(Reason::RuntimeLock));
        for (mut thread, expected) in [
            (Given { role: Role::Sysmon, pc: USLEEP, ..worker }, Reason::Sysmon),
            (Given { parked: true, ..worker }, Reason::Idle),
            (Given { parked: true, callers_say: no_p, ..worker }, Reason::NoP),
            (Given { polling: true, ..worker }, Reason::Netpoll),
            (Given { pc: USLEEP, ..worker }, Reason::StealBackoff),
            (Given { activity: Activity::Cgo, faulted: true, ..worker }, Reason::Cgo),
            (Given { activity: Activity::Cgo, role: Role::CThread, ..worker }, Reason::Syscall),
            (Given { activity: Activity::Syscall, ..worker }, Reason::Syscall),
            (Given { faulted: true, ..worker }, Reason::PageFault),
            (Given { pc: FUTEX, callers_say: lock, ..worker }, Reason::RuntimeLock),
            (Given { pc: FUTEX, ..worker }, Reason::Runtime),
            (worker, Reason::RawSyscall),
        ] {
            assert_eq!(code.sleep_reason(&mut thread), expected);
        }
    }

    #[test]
    fn a_p_that_was_retaken_and_entered_another_call_is_no_longer_held() {
        let mut layout = GoLayout::default();
        (layout.p.syscalltick.0, layout.m.syscalltick.0) = (1, 2);
        let holds = |status: PStatus, p_tick| {
            still_holds(&layout, Address(0), Address(0), |at| {
                [status as u32, p_tick, 7][at.0 as usize]
            })
        };
        assert!(holds(PStatus::Syscall, 7));
        assert!(!holds(PStatus::Syscall, 8) && !holds(PStatus::Idle, 7));
    }
}
