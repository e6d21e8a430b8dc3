//! What a thread's long absence says: that it waited for a CPU, or that time stood still.

use super::{
    Interval, Model, Thread, ThreadState, Wait, Work,
    cpu::{CpuWait, Rival},
};
use crate::event::{Absence, Sighting};
use gmp_probe_common::{
    ids::Tid,
    kinds::{Role, SleepReason, WakeCause},
    time::{Nanos, Timestamp},
};

/// Shorter waits for a CPU are part of any wake.
pub(super) const NOTABLE_WAIT: Nanos = Nanos::from_micros(500);
/// sysmon never asks for a longer nap, so a longer one means that time stood still for the process.
const LONGEST_NAP: Nanos = Nanos::from_millis(10);
const MAX_SIGHTINGS: usize = 64;

fn does_work(thread: &Thread) -> bool {
    matches!(thread.role, Role::Worker | Role::Locked | Role::Extra)
}

/// Such a thread may find none. If there is any, the samples show it waiting.
fn only_looks_for_work(absence: &Absence) -> bool {
    matches!(absence.cause, WakeCause::Ready | WakeCause::WorkSearch | WakeCause::Yield)
        || absence.reason == SleepReason::StealBackoff
}

impl Model {
    pub(super) fn note_rivals(&mut self, tid: Tid, sightings: &[Sighting], at: Timestamp) {
        let rivals = &mut self.threads.entry(tid, at).rivals;
        rivals.drain(..rivals.len().saturating_sub(MAX_SIGHTINGS));
        rivals.extend_from_slice(sightings);
    }

    /// A stop, or one of sysmon's naps.
    pub(super) fn note_long_absence(&mut self, absence: &Absence, at: Timestamp) {
        let left_at = absence.left_at.known().unwrap_or(self.started_at);
        let away = Interval::new(left_at, absence.runnable_at.known().unwrap_or(at));
        let napped = || self.syscall_name(absence.syscall) == Some("nanosleep");
        if absence.reason == SleepReason::Stopped {
            self.totals.standstill += self.cpus.note_standstill(away);
        } else if away.len() > LONGEST_NAP + self.threshold && napped() {
            self.totals.standstill +=
                self.cpus.note_standstill(Interval::new(away.from + LONGEST_NAP / 2, away.to));
        } else if away.len() >= NOTABLE_WAIT && self.world.is_crowded() {
            self.journal.note_sysmon_wake(at, absence.tid);
        }
    }

    /// `ended` is the absence that it was part of, unless it goes on.
    pub(super) fn note_wait_for_cpu(
        &mut self,
        tid: Tid,
        during: Interval,
        ended: Option<&Absence>,
    ) {
        let (preempted, ongoing) = (ended.is_some_and(|it| it.preempted), ended.is_none());
        let thread = self.threads.entry(tid, during.from);
        let rival = Rival::among(&mut std::mem::take(&mut thread.rivals), during, &self.host);
        let (does_work, is_sysmon) = (does_work(thread), thread.role == Role::Sysmon);
        if does_work && rival != Rival::Collector {
            self.totals.longest_cpu_wait = self.totals.longest_cpu_wait.max(during.len());
        }
        self.cpus.note_wait(CpuWait { tid, during, rival, preempted, does_work, is_sysmon });
        if does_work && during.len() >= self.threshold && !ended.is_some_and(only_looks_for_work) {
            self.drafts.add(
                Wait { ongoing, ..Wait::of_thread(Work::Thread, during, Some(tid)) },
                during.from,
            );
        }
    }

    pub(super) fn end_waits_for_cpu(&mut self) {
        let waiting =
            self.threads.live().filter(|thread| thread.state == ThreadState::WaitingForCpu);
        let mut waiting: Vec<_> = waiting.map(|thread| (thread.tid, thread.since)).collect();
        waiting.sort();
        for (tid, since) in waiting {
            self.note_wait_for_cpu(tid, Interval::new(since, self.now), None);
        }
    }
}
