//! The kernel side: filter, read, emit. It knows no Go or kernel version; offsets arrive as data.

#![no_std]
#![no_main]
#![expect(internal_features, reason = "`core` offers no atomic add for BPF")]
#![feature(core_intrinsics)]

mod context;
mod go;
mod hooks;
mod kernel;
mod maps;
mod meter;
mod scratch;

use aya_ebpf::{
    macros::{btf_tracepoint, perf_event, raw_tracepoint, uprobe},
    programs::{BtfTracePointContext, PerfEventContext, ProbeContext, RawTracePointContext},
};
use gmp_probe_common::{
    ids::Address,
    kinds::{Hook, Stage},
    maps::SWITCHES_PER_ALARM,
};
use go::poller;
use hooks::{census, detail, glimpse, lifecycle, neighbours, switch, tick, wake};
use kernel::task::{self, Task};
use meter::Run;

#[btf_tracepoint(function = "sched_switch")]
fn sched_switch(hook: BtfTracePointContext) {
    let (prev, next) = (Task::argument(&hook, 1), Task::argument(&hook, 2));
    let Some(run) = Run::begin(Hook::SchedSwitch) else { return };
    poller::glance();
    let (leaving, arriving) = (prev.may_be_watched(), next.may_be_watched());
    if !(leaving || arriving) {
        return;
    }
    let hit = run.hit();
    if hit.is_one_in(SWITCHES_PER_ALARM) {
        context::raise_alarm(hit.now);
    }
    if leaving {
        switch::leave(&hit, prev, hook.arg::<u64>(0) & 1 != 0);
    }
    if arriving {
        switch::arrive(&hit, next);
    }
}

#[btf_tracepoint(function = "sched_waking")]
fn sched_waking(hook: BtfTracePointContext) {
    let task = Task::argument(&hook, 0);
    if let Some(hit) = Run::about(Hook::SchedWaking, task) {
        wake::sleeper(&hit, task);
    }
}

#[btf_tracepoint(function = "sched_wakeup_new")]
fn sched_wakeup_new(hook: BtfTracePointContext) {
    let task = Task::argument(&hook, 0);
    if let Some(hit) = Run::about(Hook::SchedWakeupNew, task) {
        wake::new_thread(&hit, task);
    }
}

#[btf_tracepoint(function = "sched_migrate_task")]
fn sched_migrate_task(hook: BtfTracePointContext) {
    let task = Task::argument(&hook, 0);
    if let Some(hit) = Run::about(Hook::SchedMigrateTask, task) {
        neighbours::report_before_move(&hit, task);
    }
}

#[btf_tracepoint(function = "sched_process_exit")]
fn sched_process_exit(hook: BtfTracePointContext) {
    let task = Task::argument(&hook, 0);
    if let Some(hit) = Run::about(Hook::SchedProcessExit, task) {
        lifecycle::exit(&hit, task);
    }
}

#[btf_tracepoint(function = "sched_process_exec")]
fn sched_process_exec(hook: BtfTracePointContext) {
    let task = Task::argument(&hook, 0);
    if let Some(hit) = Run::about(Hook::SchedProcessExec, task) {
        lifecycle::exec(&hit, task, hook.arg(1));
    }
}

/// The tick rides on the kernel's own timer interrupts. A perf event on each thread would
/// reprogram the timer hardware at every context switch.
#[btf_tracepoint(function = "hrtimer_expire_exit")]
fn hrtimer_expire_exit(_: BtfTracePointContext) {
    if let Some(run) = Run::begin(Hook::Tick) {
        poller::glance();
        tick::on_timer(run);
    }
}

/// A thread is about to sleep with a timeout.
#[btf_tracepoint(function = "hrtimer_setup")]
fn hrtimer_setup(_: BtfTracePointContext) {
    let task = Task::current();
    if let Some(hit) = Run::about(Hook::TimedSleep, task) {
        glimpse::on_timed_sleep(&hit, task);
    }
}

#[perf_event]
fn major_fault(event: PerfEventContext) {
    let task = Task::current();
    if let Some(hit) = Run::about(Hook::MajorFault, task) {
        // SAFETY: the kernel passes the event's data.
        lifecycle::major_fault(&hit, task, Address(unsafe { (*event.ctx).addr }));
    }
}

/// The arguments are the iterator's own state and a task, which is null after the last.
#[unsafe(link_section = "iter/task")]
#[unsafe(no_mangle)]
extern "C" fn census(arguments: *const *const u8) -> i32 {
    // SAFETY: the verifier checks the access.
    let task = Task(unsafe { arguments.add(1).read() });
    if !task.0.is_null()
        && !task.is_exiting()
        && let Some(hit) = Run::about(Hook::Census, task)
    {
        census::report(&hit, task);
    }
    0
}

/// Attached to a cpu-clock event only to cause timer interrupts, where the kernel's are too rare.
#[perf_event]
fn extra_tick(_: PerfEventContext) {}

/// Packets arrive in a softirq, which on an idle CPU switches no task.
#[btf_tracepoint(function = "softirq_exit")]
fn softirq_exit(_: BtfTracePointContext) {
    if Run::begin(Hook::SoftirqExit).is_some() {
        poller::glance();
    }
}

#[btf_tracepoint(function = "signal_generate")]
fn signal_generate(hook: BtfTracePointContext) {
    let task = Task::argument(&hook, 2);
    if let Some(hit) = Run::about(Hook::SignalGenerate, task) {
        lifecycle::signal(&hit, task, hook.arg(0));
    }
}

#[btf_tracepoint(function = "sys_enter")]
fn sys_enter(hook: BtfTracePointContext) {
    if let Some(hit) = detail::futex_call(Hook::FutexEnter, &hook) {
        detail::futex_enter(&hit);
    }
}

#[btf_tracepoint(function = "sys_exit")]
fn sys_exit(hook: BtfTracePointContext) {
    if let Some(hit) = detail::futex_call(Hook::FutexExit, &hook) {
        detail::futex_exit(&hit, hook.arg(1));
    }
}

#[uprobe]
fn stopm(_: ProbeContext) {
    detail::runtime_call(Hook::Stopm, Stage::Stopm);
}

#[uprobe]
fn startm(_: ProbeContext) {
    detail::runtime_call(Hook::Startm, Stage::Startm);
}

#[uprobe]
fn handoffp(_: ProbeContext) {
    detail::runtime_call(Hook::Handoffp, Stage::Handoffp);
}

/// Never attached: the collector runs it directly, with a descriptor of `/proc/PID`.
#[raw_tracepoint]
fn identify(hook: RawTracePointContext) {
    task::identify(hook.arg(0));
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses any program that can reach this loop.
    loop {}
}
