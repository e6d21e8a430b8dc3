//! What a thread is, and why it sleeps. The BPF programs ask at a switch-out, and the collector asks
//! of a thread that is asleep already.

use crate::{
    ids::Address,
    kinds::{Activity, Role, SleepReason},
    layout::RuntimeCode,
};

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
