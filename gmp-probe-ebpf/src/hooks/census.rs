//! The kernel's own totals of each thread, which cost nothing between two readings.

use crate::{
    context::send,
    kernel::task::Task,
    maps::{self, PROCESSES, STATES},
    meter::Hit,
};
use gmp_probe_common::{
    kinds::RecordKind,
    maps::TargetState,
    records::{Header, Record},
};

/// Needs no state of the thread's, which one that never wakes does not have. Returns the header
/// and its process's state, unless it is a bystander.
#[inline(always)]
pub fn report(hit: &Hit, task: Task) -> Option<(Header, &'static mut TargetState)> {
    let slot = *maps::value(PROCESSES.get_ptr_mut(&task.process().0))?;
    let state = maps::value(STATES.get_ptr_mut(slot.0.into()))?;
    let header = Header {
        at: hit.now,
        tid: task.thread().tid(),
        slot,
        kind: RecordKind::Counters,
        urgent: false,
    };
    let record = Record { header, body: task.totals() };
    send(state, &raw const record.header, size_of_val(&record));
    Some((header, state))
}
