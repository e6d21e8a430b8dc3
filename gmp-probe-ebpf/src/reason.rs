//! Why the current thread is going to sleep.

use crate::{
    arch::{EPOLL_PWAIT, FUTEX, Registers},
    context::{Context, routine},
    memory::user,
    runtime, sites,
    stack::Window,
};
use gmp_probe_common::{
    ids::{Address, PId, Syscall},
    kinds::{Activity, Role, SleepReason},
    layout::{CodeRange, GoLayout},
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
    context.thread.absence.reason = sleep_reason(context, registers);
}

#[inline(always)]
fn sleep_reason(context: &mut Context, registers: Registers) -> SleepReason {
    if context.task.is_stopped() {
        return SleepReason::Stopped;
    }
    if !context.layout_holds() {
        return SleepReason::Unknown;
    }
    let layout = context.layout();
    let (m, syscall) = (runtime::own_m(context), registers.syscall());
    let reason = if context.thread.identity.role == Role::Sysmon {
        SleepReason::Sysmon
    } else if syscall == FUTEX && registers.argument::<0>() == m.field(layout.m.park).0 {
        recall_park_reason(context, registers)
    } else if syscall == EPOLL_PWAIT && is_poller(context, registers.argument::<0>() as u32) {
        SleepReason::Netpoll
    } else if layout.code.usleep.contains(registers.pc()) {
        SleepReason::StealBackoff
    } else {
        runtime::read_own(context);
        return blocking_reason(context, registers);
    };
    (context.scratch.own.p, context.scratch.own.p_address) = (PId::NONE, Address::NULL);
    reason
}

#[inline(always)]
fn is_poller(context: &mut Context, descriptor: u32) -> bool {
    if context.state.poller != descriptor {
        context.state.poller = user(context.layout().epfd);
    }
    context.state.poller == descriptor
}

#[inline(always)]
fn recall_park_reason(context: &mut Context, registers: Registers) -> SleepReason {
    let (layout, summing) = (context.layout(), context.is_summing());
    let sites = &mut context.thread.park_sites;
    if summing && let Some(reason) = sites::recall(sites, registers.sp(), &SleepReason::ALL) {
        return reason;
    }
    let reason = park_reason(layout, context.scratch.window.clear(), registers.fp());
    sites::note(sites, registers.sp(), reason as u8);
    reason
}

#[inline(always)]
fn park_reason(layout: &GoLayout, window: &mut Window, fp: Address) -> SleepReason {
    let code = &layout.code;
    match first_caller(
        window,
        fp,
        [&code.stoplockedm, &code.gcstopm, &code.exitsyscall_no_p],
        &code.find_runnable,
    ) {
        Some(0) => SleepReason::LockedGoroutine,
        Some(1) => SleepReason::StopTheWorld,
        Some(2) => SleepReason::NoP,
        _ => SleepReason::Idle,
    }
}

#[inline(always)]
fn blocking_reason(context: &mut Context, registers: Registers) -> SleepReason {
    let code = &context.layout().code;
    let (identity, in_syscall) = (&context.thread.identity, registers.syscall() != Syscall::NONE);
    match context.scratch.own.activity {
        _ if identity.m.is_null() && in_syscall => SleepReason::Syscall,
        Activity::Cgo if !identity.m.is_null() => SleepReason::Cgo,
        Activity::Syscall => SleepReason::Syscall,
        _ if !in_syscall => SleepReason::PageFault,
        _ if identity.role == Role::Template => SleepReason::Idle,
        _ if code.futex.contains(registers.pc()) => {
            match first_caller(
                context.scratch.window.clear(),
                registers.fp(),
                [&code.lock2, &code.stop_the_world, &code.for_each_p],
                &code.find_runnable,
            ) {
                Some(0) => SleepReason::RuntimeLock,
                Some(_) => SleepReason::StopTheWorld,
                None => SleepReason::Runtime,
            }
        }
        Activity::Goroutine => SleepReason::RawSyscall,
        _ => SleepReason::Runtime,
    }
}

/// Which of `functions` is nearest on the stack, short of `limit`.
#[inline(always)]
fn first_caller(
    window: &mut Window,
    mut fp: Address,
    functions: [&CodeRange; 3],
    limit: &CodeRange,
) -> Option<usize> {
    for _ in 0..SLEEP_FRAMES {
        let link = window.link(fp);
        let found = functions.iter().position(|function| function.contains(link.return_address));
        if found.is_some() || limit.contains(link.return_address) {
            return found;
        }
        fp = link.caller;
    }
    None
}
