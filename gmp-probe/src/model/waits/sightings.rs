//! When sightings of the same work amount to a wait.
//!
//! A wait's ends each lie between two samples. Each is put where it is likeliest, but less than
//! a tick from a sighting, so a gap in the samples cannot make a wait long.

use super::{Wait, Work, waiters::Waiters};
use crate::{event::Stack, model::Interval};
use gmp_probe_common::{
    ids::{Address, PId},
    time::{Nanos, Timestamp},
};

/// A turn's number wraps, so where goroutines pass this fast two sightings can be a coincidence.
const CHURN_WINDOW: Nanos = Nanos::from_millis(100);
const CHURN_PASSERS: u32 = 3;

/// A wait that may not be over.
#[derive(Clone, Debug)]
pub(super) struct Open {
    pub wait: Wait,
    /// Null if unknown.
    pub goroutine: Address,
    /// When a sample first had this work in it, which for a timer is before it waits.
    pub first_seen: Timestamp,
    /// A turn, a deadline or a place in a queue.
    pub key: u64,
    /// It has certainly waited from here to the end of `wait.during`.
    pub certain_from: Timestamp,
    /// How many more sightings it takes to believe in it.
    pub doubts: u32,
}

impl Open {
    pub fn new(
        work: Work,
        key: u64,
        goroutine: Address,
        p: Option<PId>,
        from: Timestamp,
        certain: Interval,
    ) -> Self {
        let wait = Wait { p, ..Wait::of_thread(work, Interval::new(from, certain.to), None) };
        Self { wait, goroutine, first_seen: certain.to, key, certain_from: certain.from, doubts: 0 }
    }

    /// The wait so far, with its goroutine's stack.
    pub fn described(&self, waiters: &Waiters) -> Wait {
        let own = waiters.stack_of(self.goroutine, self.first_seen);
        // What sysmon queues is taken to come from its poll, unless the stack shows otherwise.
        let polls = |stack: &Stack| stack.find(&["internal/poll.runtime_pollWait"]).is_some();
        let work = match self.wait.work {
            Work::Descriptor if own.as_ref().is_some_and(|it| !polls(it)) => Work::Goroutine,
            work => work,
        };
        Wait { work, waiter: own.or_else(|| self.wait.waiter.clone()), ..self.wait.clone() }
    }

    pub fn sight(&mut self, at: Timestamp) {
        self.doubts = self.doubts.saturating_sub(1);
        self.wait.during.to = self.wait.during.to.max(at);
    }
}

/// Counts the goroutines that were seen in one place only once.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Churn {
    passers: u32,
    last: Timestamp,
}

impl Churn {
    pub fn note(&mut self, gone: &Open) {
        if gone.wait.during.to - gone.certain_from < Nanos::from_millis(1) {
            let at = gone.wait.during.to;
            self.passers =
                if at - self.last < CHURN_WINDOW { self.passers.saturating_add(1) } else { 1 };
            self.last = at;
        }
    }

    pub fn doubts(&self, now: Timestamp) -> u32 {
        if self.passers >= CHURN_PASSERS && now - self.last < CHURN_WINDOW { 2 } else { 0 }
    }
}

/// Decides which waits count, and collects them.
#[derive(Debug)]
pub(super) struct Judge {
    pub threshold: Nanos,
    pub tick_period: Nanos,
    pub ended: Vec<Open>,
}

impl Judge {
    /// An estimate must reach the threshold, and sightings must prove most of it.
    pub fn counts(&self, open: &Open, to: Timestamp) -> bool {
        let certain = open.wait.during.to - open.certain_from;
        open.doubts == 0
            && to - open.wait.during.from >= self.threshold
            && certain * 4 >= self.threshold * 3
    }

    /// It was gone by `gone_at`, and probably after `share` of the gap.
    pub fn close(&mut self, open: &Open, gone_at: Timestamp, share: (u32, u32)) {
        let last_seen = open.wait.during.to;
        let to = last_seen + self.part(gone_at - last_seen, share);
        if self.counts(open, to) {
            self.ended.push_mut(open.clone()).wait.during.to = to;
        }
    }

    fn part(&self, gap: Nanos, (numerator, denominator): (u32, u32)) -> Nanos {
        gap.min(self.tick_period) * numerator.into() / denominator.into()
    }

    /// When the last of `count` things that happened unseen in `gap` probably did.
    pub fn last_of(&self, count: u32, gap: Interval) -> Timestamp {
        gap.to - self.part(gap.len(), (1, count + 1))
    }
}
