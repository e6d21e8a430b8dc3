//! A thread leaves its CPU, and comes back.

use super::{kernel_stack, neighbours};
use crate::{
    context::{Context, routine},
    go::{reason, runtime, sample, stack},
    kernel::{arch::Registers, task::Task},
    maps,
    meter::Hit,
};
use gmp_probe_common::{
    ids::{Address, PId, Syscall, Tid},
    kinds::{Occasion, RecordKind, SleepReason, WakeCause},
    maps::{Sampling, TargetState, ThreadTrace},
    records::Sleep,
    sums::Sum,
    time::{Nanos, Timestamp},
};

/// A wake may overtake the switch-out that it ends, but not by more than this.
const EARLY_WAKE: Nanos = Nanos::from_micros(200);

/// While a P is free, stalls begin with a tick or a held P, which bring their own samples.
const CALM_GAP: Nanos = Nanos::from_millis(8);
const FOLLOW_UPS: u32 = 2;

#[inline(always)]
pub fn leave(hit: &Hit, task: Task, preempted_in_kernel: bool) {
    let Some(mut context) = on_cpu(hit, task).filter(|it| !it.is_glimpsing()) else { return };
    let (now, thread) = (context.now, &mut *context.thread);
    let switches = task.voluntary_switches();
    let voluntary = match core::mem::replace(&mut thread.voluntary_switches, switches) {
        ThreadTrace::SWITCHES_UNKNOWN => !preempted_in_kernel && !task.is_runnable(),
        before => before != switches,
    };
    let absence = &mut thread.absence;
    thread.woken_early = voluntary && now - absence.runnable_at <= EARLY_WAKE;
    if !thread.woken_early {
        (absence.cause, absence.waker, absence.p) = (WakeCause::Unknown, Tid::NONE, PId::NONE);
    }
    absence.runnable_at = if voluntary && !task.is_runnable() { Timestamp::NEVER } else { now };
    (absence.left_at, absence.preempted) = (now, !voluntary);
    (absence.reason, absence.syscall) = (SleepReason::Unknown, Syscall::NONE);
    (thread.off_cpu, thread.reported) = (true, false);
    thread.is_in_kernel_wait = task.is_uninterruptible();
    report(&mut context);
}

routine!(fn report() = report_absence);

#[inline(always)]
fn report_absence(context: &mut Context) {
    context.scratch.own.forget_p();
    context.scratch.wants_stack = false;
    if !context.thread.absence.preempted {
        reason::classify(context);
    }
    if context.layout_holds() {
        look_around(context);
    }
    let (absence, p) = (&context.thread.absence, context.scratch.own.p);
    let matters =
        p != PId::NONE || absence.reason == SleepReason::Stopped || context.scratch.wants_stack;
    if !absence.preempted && (matters || !context.is_summing()) {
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
        // Busy servers sleep briefly on runtime locks all the time; that must not use up the samples.
        sample = match context.thread.absence.reason {
            SleepReason::RuntimeLock => state.ordinary_samples.allows(now, sampling.ordinary_gap),
            _ => state.suspect_samples.allows(now, sampling.suspect_gap),
        };
        stack = core::mem::replace(&mut context.thread.last_site, site) != site || sample;
        context.scratch.same_stack = !stack;
    } else {
        sample = wants_ordinary_sample(state, context.thread, sampling, now);
        stack = has_telling_stack(context.thread) && {
            // A thread that leaks may never sleep again, so no limit applies to its first time.
            !core::mem::replace(&mut context.thread.has_told_a_stack, true)
                || state.sleep_stacks.allows(now, sampling.ordinary_gap)
        };
    }
    context.scratch.wants_stack = stack;
    if sample {
        sample::take(context, context.scratch.own.p_address, Occasion::SwitchOut);
    }
    if holds_p && context.state.crowded != 0 && context.state.sampled_at == now {
        context.state.follow_ups = FOLLOW_UPS;
    }
    if core::hint::black_box(&context.scratch).wants_stack {
        send_sleep_stack(context);
    }
}

#[inline(always)]
fn wants_ordinary_sample(
    state: &mut TargetState,
    thread: &ThreadTrace,
    sampling: &Sampling,
    now: Timestamp,
) -> bool {
    let reason = thread.absence.reason;
    // The poller, or a thread back from a call, may just have queued work and found no P for it.
    if state.follow_ups > 0 && matches!(reason, SleepReason::Idle | SleepReason::NoP) {
        state.follow_ups -= 1;
        return true;
    }
    if state.crowded != 0 || matches!(reason, SleepReason::NoP | SleepReason::StopTheWorld) {
        state.ordinary_samples.allows(now, sampling.ordinary_gap)
    } else {
        now - state.sampled_at >= CALM_GAP
    }
}

#[inline(always)]
fn has_telling_stack(thread: &ThreadTrace) -> bool {
    use SleepReason::{Cgo, LockedGoroutine, PageFault, Syscall};
    matches!(thread.absence.reason, LockedGoroutine | Syscall | Cgo | PageFault)
}

#[inline(always)]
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

#[inline(always)]
pub fn arrive(hit: &Hit, task: Task) {
    let Some(mut context) = Context::while_hooked(hit, task) else { return };
    context.thread.voluntary_switches = task.voluntary_switches();
    if context.thread.is_in_kernel_wait {
        kernel_stack::report_if_long(&mut context);
    }
    end_absence(&mut context);
}

/// The context of the current thread. Now and then a switch-in passes without its tracepoint; the
/// thread then counts as having run from its wake, which keeps the sleep and invents no wait.
#[inline(always)]
pub fn on_cpu(hit: &Hit, task: Task) -> Option<Context> {
    let mut context = Context::of(hit, task)?;
    if context.thread.off_cpu {
        let absence = &context.thread.absence;
        context.now =
            absence.runnable_at.known().unwrap_or(hit.now - task.stint()).max(absence.left_at);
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
    // That wake may equally have ended an earlier attempt to sleep, so it must not start a long wait.
    if thread.woken_early
        && absence.runnable_at == Timestamp::NEVER
        && now - absence.left_at <= EARLY_WAKE
    {
        absence.runnable_at = absence.left_at;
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
