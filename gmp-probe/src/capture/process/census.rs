//! Follows the kernel's running totals of each thread from one census to the next.

use crate::event::{Counters, Sleep, What};
use gmp_probe_common::{
    ids::Tid,
    kinds::SleepReason,
    records::Totals,
    time::{Nanos, Timestamp},
};
use rustc_hash::FxHashMap;

#[derive(Default)]
struct Known {
    totals: Totals,
    /// What events have told since, which must not count twice.
    sleeps_told: u64,
    waits_told: Nanos,
}

#[derive(Default)]
pub struct Census {
    threads: FxHashMap<Tid, Known>,
    /// When the last whole census was taken. Never, while hooks count the sleeps instead.
    taken_at: Timestamp,
    arrivals: u64,
}

impl Census {
    /// Of all the threads, since the last call.
    pub fn take_arrivals(&mut self) -> u64 {
        std::mem::take(&mut self.arrivals)
    }

    /// A whole census has been passed on. The next counts from it.
    pub fn close(&mut self, at: Timestamp) {
        self.taken_at = at;
    }

    pub fn forget(&mut self, tid: Tid) {
        self.threads.remove(&tid);
    }

    pub fn note_told(&mut self, what: &What, at: Timestamp) {
        if let What::Resume(absence) = what
            && let Some(known) = self.threads.get_mut(&absence.tid)
        {
            known.sleeps_told += u64::from(!absence.preempted);
            known.waits_told += at - absence.runnable_at.known().unwrap_or(at);
        }
    }

    /// Nothing if the thread has not moved, or if this is the first census.
    pub fn events(&mut self, tid: Tid, totals: Totals, at: Timestamp) -> [Option<What>; 2] {
        let before = self.threads.insert(tid, Known { totals, ..Known::default() });
        let new_thread = before.is_none();
        let Known { totals: before, sleeps_told, waits_told } = before.unwrap_or_default();
        if self.taken_at == Timestamp::NEVER || totals == before {
            return [None, None];
        }
        self.arrivals += totals.arrivals.saturating_sub(before.arrivals);
        let (running, run_queue) =
            (totals.running - before.running, totals.run_queue - before.run_queue);
        let counters = Counters {
            tid,
            running,
            run_queue: run_queue - waits_told,
            sleeps: totals.sleeps.saturating_sub(before.sleeps).saturating_sub(sleeps_told),
            // A new thread began at any time since the last census.
            asleep: (at - self.taken_at) / (1 + u64::from(new_thread)) - running - run_queue,
            new_thread,
        };
        let stop = Sleep { tid, reason: SleepReason::Stopped, syscall: None, p: None, stack: None };
        [Some(What::Counters(counters)), totals.is_stopped.then_some(What::Sleep(stop))]
    }
}
