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
    /// None if it has begun since the last census.
    totals: Option<Totals>,
    /// What events have told and no census has yet counted, which must not count twice.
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
        if let What::Resume(absence) = what {
            let known = self.threads.entry(absence.tid).or_default();
            known.sleeps_told += u64::from(!absence.preempted);
            known.waits_told += at - absence.runnable_at.known().unwrap_or(at);
        }
    }

    /// Nothing if the thread has not moved, or if this is the first census.
    pub fn events(&mut self, tid: Tid, totals: Totals, at: Timestamp) -> [Option<What>; 2] {
        let known = self.threads.entry(tid).or_default();
        let before = known.totals.replace(totals);
        let (new_thread, before) = (before.is_none(), before.unwrap_or_default());
        if self.taken_at == Timestamp::NEVER {
            (known.sleeps_told, known.waits_told) = Default::default();
            return [None, None];
        } else if totals == before {
            return [None, None];
        }
        // The kernel counts a sleep as it begins, and an event tells it as it ends.
        let sleeps = totals.sleeps.saturating_sub(before.sleeps);
        let told = known.sleeps_told.min(sleeps);
        known.sleeps_told -= told;
        self.arrivals += totals.arrivals.saturating_sub(before.arrivals);
        let (running, run_queue) =
            (totals.running - before.running, totals.run_queue - before.run_queue);
        let counters = Counters {
            tid,
            running,
            run_queue: run_queue - std::mem::take(&mut known.waits_told),
            sleeps: sleeps - told,
            // A new thread began at any time since the last census.
            asleep: (at - self.taken_at) / (1 + u64::from(new_thread)) - running - run_queue,
            new_thread,
        };
        let stop = Sleep { tid, reason: SleepReason::Stopped, syscall: None, p: None, stack: None };
        [Some(What::Counters(counters)), totals.is_stopped.then_some(What::Sleep(stop))]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{capture::process::glimpses::wait_for_cpu, event::Absence};

    const TID: Tid = Tid(7);

    /// The sleeps that each census reports, given how many were told before it and the kernel's total.
    fn counted(steps: &[(u64, u64)]) -> Vec<u64> {
        let (mut census, at) = (Census::default(), Timestamp(1));
        census.close(at);
        let count = |&(told, sleeps): &(u64, u64)| {
            let resume = What::Resume(Absence { preempted: false, ..wait_for_cpu(TID, at) });
            (0..told).for_each(|_| census.note_told(&resume, at));
            match census.events(TID, Totals { sleeps, ..Totals::default() }, at) {
                [Some(What::Counters(counters)), _] => counters.sleeps,
                _ => 0,
            }
        };
        steps.iter().map(count).collect()
    }

    #[test]
    fn a_sleep_that_was_glimpsed_counts_once_even_in_a_new_thread_or_across_a_census() {
        assert_eq!(counted(&[(30, 100)]), [70]);
        assert_eq!(counted(&[(0, 10), (1, 10), (0, 15)]), [10, 0, 4]);
    }
}
