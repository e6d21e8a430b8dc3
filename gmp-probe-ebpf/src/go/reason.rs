//! Why the current thread is going to sleep.

use super::{runtime, sites};
use crate::{
    context::{Context, routine},
    kernel::{
        arch::{EPOLL_PWAIT, FUTEX, Registers},
        memory::user,
    },
};
use gmp_probe_common::{
    ids::{Address, Syscall},
    kinds::{Activity, Role, SleepReason},
    rules::Sleeper,
};

/// How far above the futex call the function that says why can be.
const SLEEP_FRAMES: usize = 5;

routine! {
    /// Fills in the absence's reason, and leaves the P that the thread keeps, if any, in `scratch.own`.
    pub fn classify() = classify_sleep
}

#[inline(always)]
fn classify_sleep(context: &mut Context) {
    let registers = context.task.registers();
    context.thread.absence.syscall = registers.syscall();
    context.thread.absence.reason = if context.task.is_stopped() {
        SleepReason::Stopped
    } else if context.layout_holds() {
        let m = runtime::own_m(context);
        // A thread keeps a P only in the sleeps that ask for its activity.
        context.scratch.own.forget_p();
        context.layout().code.sleep_reason(&mut Leaving { context, registers, m })
    } else {
        SleepReason::Unknown
    };
}

routine! {
    /// The same for a thread that is asleep already, from `scratch.registers`.
    pub fn classify_sibling() = classify_from_copy
}

#[inline(always)]
fn classify_from_copy(context: &mut Context) {
    let (registers, m) =
        (Registers(context.scratch.registers.as_ptr().cast()), context.thread.identity.m);
    context.scratch.own.forget_p();
    context.thread.absence.syscall = registers.syscall();
    context.thread.absence.reason =
        context.layout().code.sleep_reason(&mut Leaving { context, registers, m });
}

struct Leaving<'a> {
    context: &'a mut Context,
    registers: Registers,
    m: Address,
}

impl Leaving<'_> {
    #[inline(always)]
    fn nearest(&mut self, why: impl Fn(Address) -> Option<SleepReason>) -> Option<SleepReason> {
        let (window, mut fp) = (self.context.scratch.window.clear(), self.registers.fp());
        for _ in 0..SLEEP_FRAMES {
            let link = window.link(fp);
            if let Some(reason) = why(link.return_address) {
                return Some(reason);
            }
            fp = link.caller;
        }
        None
    }
}

impl Sleeper for Leaving<'_> {
    #[inline(always)]
    fn role(&self) -> Role {
        self.context.thread.identity.role
    }

    #[inline(always)]
    fn pc(&self) -> Address {
        self.registers.pc()
    }

    #[inline(always)]
    fn is_in_syscall(&self) -> bool {
        self.registers.syscall() != Syscall::NONE
    }

    #[inline(always)]
    fn is_parked(&self) -> bool {
        self.registers.syscall() == FUTEX
            && self.registers.argument::<0>() == self.m.field(self.context.layout().m.park).0
    }

    #[inline(always)]
    fn is_polling(&mut self) -> bool {
        if self.registers.syscall() != EPOLL_PWAIT {
            return false;
        }
        let descriptor = self.registers.argument::<0>() as u32;
        if self.context.state.poller != descriptor {
            self.context.state.poller = user(self.context.layout().epfd);
        }
        self.context.state.poller == descriptor
    }

    #[inline(always)]
    fn activity(&mut self) -> Activity {
        runtime::read_own(self.context);
        self.context.scratch.own.activity
    }

    #[inline(always)]
    fn park_reason(&mut self) -> Option<SleepReason> {
        let (code, sp) = (&self.context.layout().code, self.registers.sp());
        if self.context.is_summing()
            && let Some(reason) =
                sites::recall(&mut self.context.thread.park_sites, sp, &SleepReason::ALL)
        {
            return Some(reason);
        }
        let reason = self.nearest(|caller| code.why_parked(caller)).unwrap_or(SleepReason::Idle);
        sites::note(&mut self.context.thread.park_sites, sp, reason as u8);
        Some(reason)
    }

    #[inline(always)]
    fn futex_reason(&mut self) -> Option<SleepReason> {
        let code = &self.context.layout().code;
        self.nearest(|caller| code.why_on_futex(caller))
    }
}
