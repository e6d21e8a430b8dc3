//! Where one thread's time went.

use super::{SleepKind, ThreadState};
use crate::{event::Counters, model::Distribution};
use gmp_probe_common::{
    kinds::{SleepReason, WakeCause},
    sums::{Sum, Sums},
    time::Nanos,
};

/// Of the spans that have ended.
#[derive(Clone, Debug, Default)]
pub struct Accounts {
    running: Nanos,
    unknown: Nanos,
    /// The part of the two above that summed absences took.
    summed: Nanos,
    /// The part of the unknown time that the kernel's counters account for, and the running in it.
    counted: Nanos,
    counted_running: Nanos,
    pub run_queue: Nanos,
    pub sleeps: Vec<(SleepKind, Distribution)>,
    pub wakes: [u64; WakeCause::COUNT],
}

impl Accounts {
    pub fn running(&self) -> Nanos {
        self.running - self.summed + self.counted_running
    }

    pub fn unknown(&self) -> Nanos {
        self.unknown - (self.summed - self.running) - self.counted
    }

    #[inline]
    pub(super) fn book(&mut self, state: ThreadState, span: Nanos) {
        match state {
            ThreadState::Running => self.running += span,
            ThreadState::WaitingForCpu => self.run_queue += span,
            ThreadState::Asleep(kind) => self.sleeps_of(kind).record(span),
            ThreadState::Unknown => self.unknown += span,
        }
    }

    /// Adds to the time of a sleep that has been counted under another kind.
    pub(super) fn prolong(&mut self, kind: SleepKind, span: Nanos) {
        let sleeps = self.sleeps_of(kind);
        sleeps.total += span;
        sleeps.max = sleeps.max.max(span);
    }

    #[inline]
    fn sleeps_of(&mut self, kind: SleepKind) -> &mut Distribution {
        let index = self.sleeps.iter().position(|(known, _)| *known == kind).unwrap_or_else(|| {
            self.sleeps.reserve_exact(1);
            self.sleeps.push((kind, Distribution::default()));
            self.sleeps.len() - 1
        });
        &mut self.sleeps[index].1
    }

    pub(super) fn add_sums(&mut self, sums: &Sums) {
        for (reason, sum) in
            SleepReason::ALL.into_iter().zip(sums.sleeps).filter(|(_, it)| it.count > 0)
        {
            self.sleeps_of(SleepKind::new(reason, None)).record_sum(sum);
            self.summed += sum.total;
        }
        for (count, sum) in self.wakes.iter_mut().zip(sums.wakes) {
            *count = count.saturating_add(sum.count);
        }
        let waited = sums.cpu_wait();
        self.run_queue += waited;
        self.summed += waited;
    }

    pub(super) fn add_counters(&mut self, counters: &Counters) {
        let Counters { running, run_queue, sleeps, asleep, .. } = *counters;
        let asleep = if sleeps > 0 { asleep } else { Nanos::ZERO };
        if sleeps > 0 {
            let kind = SleepKind::new(SleepReason::Unknown, None);
            self.sleeps_of(kind).record_sum(Sum { count: sleeps, total: asleep });
        }
        self.run_queue += run_queue;
        self.counted_running += running;
        self.counted += running + run_queue + asleep;
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.running += other.running();
        self.unknown += other.unknown();
        self.run_queue += other.run_queue;
        other.sleeps.iter().for_each(|(kind, sleeps)| self.sleeps_of(*kind).merge(sleeps));
        self.wakes
            .iter_mut()
            .zip(other.wakes)
            .for_each(|(count, more)| *count = count.saturating_add(more));
    }
}
