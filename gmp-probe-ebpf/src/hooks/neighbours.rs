//! Who ran on each CPU lately, to name the cause of a long wait for one.

use crate::{
    context::{Context, send},
    kernel::{
        memory,
        task::{Task, kernel},
    },
    maps,
    maps::{CPUS, CpuHistory, Nap},
    meter::Hit,
};
use aya_ebpf::helpers::generated::bpf_get_smp_processor_id;
use gmp_probe_common::{
    kinds::RecordKind,
    records::{RECENT_SIGHTINGS, Record, Sightings},
    time::Timestamp,
};

#[inline(always)]
fn history(cpu: Option<u32>) -> Option<&'static mut CpuHistory> {
    // SAFETY: the helper has no preconditions.
    maps::value(CPUS.get_ptr_mut(cpu.unwrap_or_else(|| unsafe { bpf_get_smp_processor_id() })))
}

/// Notes the running task if this is the CPU's first timer in a new period, and says whether it was.
#[inline(always)]
pub fn note_tick(task: Task, now: Timestamp) -> bool {
    let Some(history) = history(None) else { return false };
    let period = now.0.checked_div(kernel!(tick_period).0).unwrap_or(0);
    let idle = task.kernel_tgid() == 0;
    if core::mem::replace(&mut history.last_period, period) == period || idle {
        return false;
    }
    let seen = &mut history.recent.0[period as usize % RECENT_SIGHTINGS];
    (seen.at, seen.pid, seen.name) = (now, task.process().pid(), task.process_name());
    true
}

/// The thread's on this CPU, or that of another with a like id.
#[inline(always)]
pub fn last_nap(task: Task) -> Option<&'static mut Nap> {
    Some(&mut history(None)?.naps[task.kernel_tid() as usize % maps::NAPPERS])
}

/// Reports who occupied `cpu`, or this one, if the thread has waited long enough to have met a tick.
#[inline(always)]
pub fn report_if_waited(context: &mut Context, cpu: Option<u32>) {
    let Some(since) = context.thread.absence.runnable_at.known() else { return };
    if context.now - since >= kernel!(tick_period) / 4 {
        report(context, cpu);
    }
}

#[inline(always)]
pub fn report(context: &mut Context, cpu: Option<u32>) {
    let Some(history) = history(cpu) else { return };
    let header = context.header(RecordKind::Sightings);
    let record = &mut context.scratch.sightings;
    record.header = header;
    memory::copy(&mut record.body, &history.recent);
    send(context.state, &raw const record.header, size_of::<Record<Sightings>>());
}

/// The load balancer is taking a waiting thread away from those who kept it waiting.
#[inline(always)]
pub fn report_before_move(hit: &Hit, task: Task) {
    if let Some(mut context) = Context::while_hooked(hit, task) {
        report_if_waited(&mut context, Some(task.cpu()));
    }
}
