//! Exits, execs, signals and major faults.

use super::census;
use crate::{
    context::{Context, send},
    kernel::{atomic, memory, task::Task},
    maps,
    maps::THREADS,
    meter::Hit,
};
use gmp_probe_common::{
    ids::Address,
    kinds::RecordKind,
    records::{Header, Record},
    sums::Sums,
    time::{Nanos, Timestamp},
};

const SIGURG: u32 = 23;

/// Enough to tell which mappings they are in.
const FAULT_GAP: Nanos = Nanos::from_millis(10);

#[inline(always)]
pub fn exit(hit: &Hit, task: Task) {
    let Some((header, state)) = census::report(hit, task) else { return };
    // A C thread may just have taken the last P, and left it held, so the next sleep must sample.
    state.sampled_at = Timestamp::NEVER;
    if end_thread(hit, task, task.kernel_tid()).is_none() {
        let header = Header {
            kind: RecordKind::Exit,
            urgent: task.kernel_tid() == task.kernel_tgid(),
            ..header
        };
        send(state, &raw const header, size_of::<Header>());
    }
}

/// Ends the thread that is kept under `kernel_tid`, if there is one.
#[inline(always)]
fn end_thread(hit: &Hit, task: Task, kernel_tid: u32) -> Option<()> {
    let context = Context::with(hit, task, maps::value(THREADS.get_ptr_mut(&kernel_tid))?)?;
    let header = context.header(RecordKind::Exit);
    let record = &mut context.scratch.sums;
    record.header = Header { urgent: kernel_tid == task.kernel_tgid(), ..header };
    memory::copy(&mut record.body, &context.thread.sums);
    // First, or a tick that interrupts this program could report on the thread after its exit.
    // It can only fail if the entry is already gone.
    let _ = THREADS.remove(&kernel_tid);
    send(context.state, &raw const record.header, size_of::<Record<Sums>>());
    Some(())
}

/// The thread that execs takes over the leader's id, and every address that we knew is void.
#[inline(always)]
pub fn exec(hit: &Hit, task: Task, old_kernel_tid: u32) {
    if old_kernel_tid != task.kernel_tid() {
        end_thread(hit, task, old_kernel_tid);
    }
    let Some(context) = Context::of(hit, task) else { return };
    context.state.execs = context.state.execs.wrapping_add(1);
    context.state.poller = 0;
    let header = Header { urgent: true, ..context.header(RecordKind::Exec) };
    send(context.state, &raw const header, size_of::<Header>());
}

#[inline(always)]
pub fn signal(hit: &Hit, task: Task, signal: u32) {
    if signal == SIGURG
        && let Some(context) = Context::of(hit, task)
    {
        atomic::increment(&mut context.state.preempt_signals);
    }
}

#[inline(always)]
pub fn major_fault(hit: &Hit, task: Task, address: Address) {
    if let Some(mut context) = Context::of(hit, task)
        && context.state.major_faults.allows(hit.now, FAULT_GAP)
    {
        context.emit(RecordKind::MajorFault, address);
    }
}
