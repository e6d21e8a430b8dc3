//! A thread is woken or created: by whom, why, and with which P.

use super::switch;
use crate::{
    context::{Context, routine},
    go::{runtime, sample, sites, stack},
    kernel::{
        arch::{FUTEX, Registers},
        task::Task,
    },
    meter::Hit,
    scratch::Window,
};
use gmp_probe_common::{
    ids::{Address, PId, Tid},
    kinds::{Occasion, RecordKind, Role, SleepReason, WakeCause},
    layout::RuntimeCode,
    records::Wake,
    time::Nanos,
};

const FUTEX_COMMAND: u64 = 0x7f;
const FUTEX_WAKE: u64 = 1;
/// From `clone` to `wakep`; from the futex call it is fewer.
const WAKE_FRAMES: usize = 10;

#[inline(always)]
pub fn is_futex_wake(registers: Registers) -> bool {
    registers.syscall() == FUTEX && registers.argument::<1>() & FUTEX_COMMAND == FUTEX_WAKE
}

#[inline(always)]
pub fn sleeper(hit: &Hit, task: Task) {
    let Some(woken) = Context::while_hooked(hit, task) else { return };
    let absence = &mut woken.thread.absence;
    (absence.runnable_at, absence.waker, absence.p) = (hit.now, Tid::NONE, PId::NONE);
    let Some((current, registers)) = futex_waker(&woken) else {
        woken.thread.absence.cause = outside_cause(&woken);
        return;
    };
    let Some(mut waker) = switch::on_cpu(hit, current) else { return };
    let (layout, absence) = (waker.layout(), &mut woken.thread.absence);
    absence.waker = waker.thread.tid;
    let will_be_summed = hit.now - absence.left_at < waker.config.sampling.sum_below;
    absence.cause = if layout.code.futex.contains(registers.pc()) {
        recall_cause(&mut waker, registers, will_be_summed)
    } else {
        WakeCause::CallReturn
    };
    let passes_p = !matches!(absence.cause, WakeCause::Runtime | WakeCause::CallReturn);
    let mut p = Address::NULL;
    if passes_p && (!will_be_summed || waker.thread.identity.role == Role::Sysmon) {
        let m = Address(registers.argument::<0>().wrapping_sub(layout.m.park.0.into()));
        let block = &mut waker.scratch.block;
        if block.fill(m, waker.config.m_bytes)
            && block.get::<u64>(layout.m.procid) == u64::from(woken.thread.inner_tid)
        {
            p = block.get(layout.m.nextp);
        }
    }
    absence.p = runtime::p_id(layout, p);
    let wake =
        Wake { woken: woken.thread.tid, p: absence.p, cause: absence.cause, new_thread: false };
    core::hint::black_box(announce(&mut waker, &wake, p));
}

/// The current task, if it is of the same process and is waking the futex that `woken` sleeps on.
/// In an interrupt the current task is a bystander with stale registers.
#[inline(always)]
fn futex_waker(woken: &Context) -> Option<(Task, Registers)> {
    let current = Task::current();
    if current.kernel_tgid() != woken.task.kernel_tgid() || !woken.layout_holds() {
        return None;
    }
    let registers = current.registers();
    (is_futex_wake(registers)
        && registers.argument::<0>() == woken.task.registers().argument::<0>())
    .then_some((current, registers))
}

/// Sends the wake, with a sample or the waker's stack where the limits allow, and says whether it did.
/// Without a result that is used, `wake` can be left in the result's register, which Linux 6.1 refuses.
#[inline(never)]
fn announce(waker: &mut Context, wake: &Wake, p: Address) -> bool {
    let (now, sampling) = (waker.now, &waker.config.sampling);
    // These end a stall, so this is the last chance to see who waited.
    let ends_a_hold =
        waker.thread.identity.role == Role::Sysmon || wake.cause == WakeCause::WorldRestart;
    if ends_a_hold && waker.state.suspect_samples.allows(now, sampling.suspect_gap) {
        sample::take(waker, p, Occasion::Wake);
    } else if wake.cause == WakeCause::Ready
        && waker.state.ordinary_stacks.allows(now, sampling.ordinary_gap)
    {
        runtime::read_own(waker);
        stack::send_own(waker);
    } else if waker.is_summing() {
        return false;
    }
    waker.emit(RecordKind::Wake, *wake);
    true
}

#[inline(always)]
fn outside_cause(woken: &Context) -> WakeCause {
    let absence = &woken.thread.absence;
    if woken.task.has_signal() {
        return WakeCause::Signal;
    }
    if !woken.thread.off_cpu {
        return WakeCause::Unknown;
    }
    match absence.reason {
        SleepReason::Netpoll => {
            // A negative timeout, which means none, reads as weeks.
            let timeout =
                Nanos(u64::from(woken.task.registers().argument::<3>() as u32) * 1_000_000);
            if woken.now - absence.left_at + TIMER_HEAD_START >= timeout {
                WakeCause::Timer
            } else {
                WakeCause::Poller
            }
        }
        SleepReason::Sysmon
        | SleepReason::StealBackoff
        | SleepReason::StopTheWorld
        | SleepReason::Runtime => WakeCause::Timer,
        SleepReason::Syscall
        | SleepReason::Cgo
        | SleepReason::RawSyscall
        | SleepReason::PageFault => WakeCause::CallReturn,
        SleepReason::Stopped => WakeCause::Signal,
        _ => WakeCause::Unknown,
    }
}

/// The kernel starts a timeout a little before it switches the thread out.
const TIMER_HEAD_START: Nanos = Nanos::from_micros(50);

#[inline(always)]
fn recall_cause(waker: &mut Context, registers: Registers, will_be_summed: bool) -> WakeCause {
    if will_be_summed
        && let Some(cause) =
            sites::recall(&mut waker.thread.wake_sites, registers.sp(), &WakeCause::ALL)
    {
        return cause;
    }
    let cause = cause_on_stack(waker, registers, WakeCause::Runtime);
    sites::note(&mut waker.thread.wake_sites, registers.sp(), cause as u8);
    cause
}

#[inline(always)]
fn cause_on_stack(waker: &mut Context, registers: Registers, otherwise: WakeCause) -> WakeCause {
    waker.scratch.cause = otherwise;
    find_cause(waker, registers.fp());
    waker.scratch.cause
}

routine!(fn find_cause(fp) = walk_for_cause);

#[inline(always)]
fn walk_for_cause(waker: &mut Context, fp: Address) {
    let (code, scratch) = (&waker.layout().code, &mut *waker.scratch);
    scratch.cause = nearest_cause(code, scratch.window.clear(), fp, scratch.cause);
}

#[inline(always)]
fn nearest_cause(
    code: &RuntimeCode,
    window: &mut Window,
    mut fp: Address,
    otherwise: WakeCause,
) -> WakeCause {
    for _ in 0..WAKE_FRAMES {
        let link = window.link(fp);
        let pc = link.return_address;
        if code.wakep.contains(pc) {
            return why_wakep(code, window.link(link.caller).return_address);
        } else if code.handoffp.contains(pc) {
            return WakeCause::Handoff;
        } else if code.startlockedm.contains(pc) {
            return WakeCause::LockedGoroutine;
        } else if code.injectglist.contains(pc) {
            return WakeCause::Poller;
        } else if code.start_the_world.contains(pc) {
            return WakeCause::WorldRestart;
        }
        fp = link.caller;
        if fp.is_null() {
            break;
        }
    }
    otherwise
}

#[inline(always)]
fn why_wakep(code: &RuntimeCode, caller: Address) -> WakeCause {
    if code.resetspinning.contains(caller) {
        WakeCause::WorkSearch
    } else if code.wake_net_poller.contains(caller) {
        WakeCause::Timer
    } else if code.gosched.contains(caller) {
        WakeCause::Yield
    } else if code.injectglist.contains(caller) {
        WakeCause::Poller
    } else if code.start_the_world.contains(caller) {
        WakeCause::WorldRestart
    } else {
        WakeCause::Ready
    }
}

#[inline(always)]
pub fn new_thread(hit: &Hit, task: Task) {
    let Some(created) = Context::while_hooked(hit, task) else { return };
    let absence = &mut created.thread.absence;
    (absence.runnable_at, absence.new_thread) = (hit.now, true);
    let current = Task::current();
    let Some(mut creator) = switch::on_cpu(hit, current) else { return };
    if creator.layout_holds() {
        // `pthread_create` breaks the chain of frames, but sysmon starts threads to hand off Ps.
        let by_sysmon = creator.thread.identity.role == Role::Sysmon;
        let otherwise = if by_sysmon { WakeCause::Handoff } else { WakeCause::Unknown };
        absence.cause = cause_on_stack(&mut creator, current.registers(), otherwise);
    }
    absence.waker = creator.thread.tid;
    let wake =
        Wake { woken: created.thread.tid, p: PId::NONE, cause: absence.cause, new_thread: true };
    creator.emit(RecordKind::Wake, wake);
}
