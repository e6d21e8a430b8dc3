//! A thread leaves its CPU, and comes back.

use crate::{
    arch::{EPOLL_PWAIT, FUTEX, Registers},
    context::{Context, routine},
    maps,
    memory::user,
    meter::Hit,
    neighbours, runtime, sample, sites,
    stack::{self, Window},
    task::Task,
};
use gmp_probe_common::{
    ids::{Address, PId, Syscall, Tid},
    kinds::{Activity, Occasion, RecordKind, Role, SleepReason, WakeCause},
    layout::{CodeRange, GoLayout},
    maps::{Sum, ThreadState},
    records::Sleep,
    time::{Nanos, Timestamp},
};

/// A wake may overtake the switch-out that it ends, but not by more than this.
const EARLY_WAKE: Nanos = Nanos::from_micros(200);
/// How far above the futex call the function that says why can be.
const SLEEP_FRAMES: usize = 5;

#[inline(always)]
pub fn leave(hit: &Hit, task: Task, preempted_in_kernel: bool) {
    let Some(mut context) = on_cpu(hit, task) else { return };
    let (now, thread) = (context.now, &mut *context.thread);
    let switches = task.voluntary_switches();
    let voluntary = match core::mem::replace(&mut thread.voluntary_switches, switches) {
        ThreadState::SWITCHES_UNKNOWN => !preempted_in_kernel && !task.is_runnable(),
        before => before != switches,
    };
    let absence = &mut thread.absence;
    if !voluntary || now - absence.runnable_at > EARLY_WAKE {
        (absence.cause, absence.waker, absence.p) = (WakeCause::Unknown, Tid::NONE, PId::NONE);
        absence.runnable_at = if voluntary && !task.is_runnable() { Timestamp::NEVER } else { now };
    }
    (absence.left_at, absence.preempted) = (now, !voluntary);
    (absence.reason, absence.syscall) = (SleepReason::Unknown, Syscall::NONE);
    (thread.off_cpu, thread.reported) = (true, false);
    report(&mut context);
}

routine!(fn report() = report_absence);
routine!(fn classify() = classify_sleep);

#[inline(always)]
fn classify_sleep(context: &mut Context) {
    let registers = context.task.registers();
    context.thread.absence.syscall = registers.syscall();
    context.thread.absence.reason = sleep_reason(context, registers);
}

#[inline(always)]
fn report_absence(context: &mut Context) {
    let own = &mut context.scratch.own;
    (own.p, own.p_address) = (PId::NONE, Address::NULL);
    if !context.thread.absence.preempted {
        classify(context);
    }
    if context.layout_holds() {
        look_around(context);
    }
    let (absence, p) = (&context.thread.absence, context.scratch.own.p);
    let summing = context.is_summing();
    if !absence.preempted && (!summing || p != PId::NONE || absence.reason == SleepReason::Stopped)
    {
        let (syscall, reason, same_stack) =
            (absence.syscall, absence.reason, context.scratch.same_stack);
        context.thread.reported = true;
        context.emit(RecordKind::Sleep, Sleep { p, syscall, reason, same_stack, reserved: [0; 2] });
    }
}

/// Sends a sample and a stack, as far as the limits allow.
#[inline(always)]
fn look_around(context: &mut Context) {
    let (now, sampling, state) = (context.now, &context.config.sampling, &mut *context.state);
    let holds_p = context.scratch.own.p != PId::NONE;
    context.scratch.same_stack = false;
    let (sample, stack);
    if holds_p {
        // Any of these sleeps may be the long one, so each must have a stack: its own or the last.
        let site = site(context.task.registers());
        sample = state.suspect_samples.allows(now, sampling.suspect_gap);
        stack = core::mem::replace(&mut context.thread.last_site, site) != site || sample;
        context.scratch.same_stack = !stack;
    } else {
        sample = state.ordinary_samples.allows(now, sampling.ordinary_gap);
        stack = has_telling_stack(context.thread)
            && state.ordinary_stacks.allows(now, sampling.ordinary_gap);
    }
    context.scratch.wants_stack = stack;
    if sample {
        sample::take(context, context.scratch.own.p_address, Occasion::SwitchOut);
    }
    if core::hint::black_box(&context.scratch).wants_stack {
        send_sleep_stack(context);
    }
}

#[inline(always)]
fn has_telling_stack(thread: &ThreadState) -> bool {
    use SleepReason::{Cgo, LockedGoroutine, PageFault, Syscall};
    matches!(thread.absence.reason, LockedGoroutine | Syscall | Cgo | PageFault)
}

#[inline(never)]
fn send_sleep_stack(context: &mut Context) {
    if context.thread.absence.reason == SleepReason::LockedGoroutine {
        runtime::read_own(context);
        stack::send_parked(context, context.scratch.own.locked_goroutine, Address::NULL);
    } else {
        stack::send_own(context);
    }
}

/// The faults of one copy differ only in the low bits of the program counter.
#[inline(always)]
fn site(registers: Registers) -> u64 {
    (registers.pc().0 >> 8 << 32) ^ registers.sp().0 ^ registers.fp().0.rotate_left(16)
}

/// Leaves the P that the thread keeps, if any, in `scratch.own`.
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

#[inline(always)]
pub fn arrive(hit: &Hit, task: Task) {
    let Some(mut context) = Context::of(hit, task) else { return };
    context.thread.voluntary_switches = task.voluntary_switches();
    end_absence(&mut context);
}

/// The context of the current thread. Now and then a switch-in passes without its tracepoint; the
/// thread then counts as having run from its wake, which keeps the sleep and invents no wait.
#[inline(always)]
pub fn on_cpu(hit: &Hit, task: Task) -> Option<Context> {
    let mut context = Context::of(hit, task)?;
    if context.thread.off_cpu
        && let Some(runnable_at) = context.thread.absence.runnable_at.known()
    {
        context.now = runnable_at;
        end_absence(&mut context);
        context.now = hit.now;
    }
    Some(context)
}

#[inline(never)]
fn end_absence(context: &mut Context) {
    report_return(context);
    context.thread.off_cpu = false;
    let absence = &mut context.thread.absence;
    (absence.runnable_at, absence.new_thread) = (Timestamp::NEVER, false);
}

#[inline(always)]
fn report_return(context: &mut Context) {
    let (now, thread) = (context.now, &mut *context.thread);
    let absence = &mut thread.absence;
    if !thread.off_cpu {
        absence.left_at = Timestamp::NEVER;
    }
    if now - absence.left_at < context.config.sampling.sum_below && !thread.reported {
        let runnable_at = absence.runnable_at.known().unwrap_or(now).max(absence.left_at);
        let sums = &mut thread.sums;
        if absence.preempted {
            add(Some(&mut sums.preemptions), now - runnable_at);
        } else {
            add(
                maps::element(&mut sums.sleeps, absence.reason as usize),
                runnable_at - absence.left_at,
            );
            add(maps::element(&mut sums.wakes, absence.cause as usize), now - runnable_at);
        }
        return;
    }
    let absence = *absence;
    neighbours::report_if_waited(context, None);
    context.emit(RecordKind::Resume, absence);
}

#[inline(always)]
fn add(sum: Option<&mut Sum>, span: Nanos) {
    if let Some(sum) = sum {
        sum.count += 1;
        sum.total.0 += span.0;
    }
}
