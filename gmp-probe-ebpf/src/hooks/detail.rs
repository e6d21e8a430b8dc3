//! The detail layer: the stages of a wake before the scheduler sees it. No verdict depends on it.

use super::wake;
use crate::{
    context::Context,
    kernel::{
        arch::{FUTEX, Registers},
        task::Task,
    },
    meter::{Hit, Run},
};
use aya_ebpf::programs::BtfTracePointContext;
use gmp_probe_common::{
    kinds::{Hook, RecordKind, Stage},
    records::Detail,
};

#[inline(always)]
fn report(context: &mut Context, stage: Stage) {
    context.emit(RecordKind::Detail, Detail { stage, reserved: [0; 7] });
}

#[inline(always)]
pub fn runtime_call(hook: Hook, stage: Stage) {
    let task = Task::current();
    if let Some(hit) = Run::about(hook, task)
        && let Some(mut context) = Context::of(&hit, task)
    {
        report(&mut context, stage);
    }
}

/// Every syscall on the host comes through here.
#[inline(always)]
pub fn futex_call(hook: Hook, arguments: &BtfTracePointContext) -> Option<Hit> {
    let run = Run::begin(hook)?;
    if !Task::current().may_be_watched() {
        return None;
    }
    if Registers(arguments.arg(0)).syscall() != FUTEX {
        run.count_other_syscall();
        return None;
    }
    Some(run.hit())
}

#[inline(always)]
pub fn futex_enter(hit: &Hit) {
    let task = Task::current();
    if wake::is_futex_wake(task.registers())
        && let Some(mut context) = Context::of(hit, task)
        && context.layout().code.futex.contains(task.registers().pc())
    {
        context.thread.waking_futex = true;
        report(&mut context, Stage::FutexWake);
    }
}

#[inline(always)]
pub fn futex_exit(hit: &Hit, sleepers_woken: u64) {
    if let Some(mut context) = Context::of(hit, Task::current())
        && core::mem::take(&mut context.thread.waking_futex)
        && sleepers_woken == 0
    {
        report(&mut context, Stage::NoSleeper);
    }
}
