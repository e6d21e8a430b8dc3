//! Joins waits into stalls, and has each blamed once all its evidence is in.

mod blame;
mod cause;
mod charge;
mod journal;
mod overruling;
mod retelling;
mod stall;
mod step;
mod suspects;

pub(super) use blame::Evidence;
pub use cause::{Cause, Kind};
pub use stall::{Stall, Sysmon};
pub use step::{Step, StepKind};
pub use suspects::{Suspect, Suspects};

use super::{Interval, Wait, Work};
use gmp_probe_common::time::{Nanos, Timestamp};
use journal::Journal;
use retelling::Retelling;

/// A process that is always saturated would otherwise have one stall, with one cause, at the end.
const LONGEST_STALL: Nanos = Nanos::from_secs(1);
/// A stall is judged this long after its end, when the waits for a CPU that overlap it have ended
/// and the cgroup's counters have been read.
const VERDICT_DELAY: Nanos = Nanos::from_millis(150);
/// How much history is kept, unless an older wait is still open.
pub(super) const MEMORY: Nanos = Nanos::from_secs(2);
/// One endless wait must not hold back every verdict, or keep all history.
const LONGEST_MEMORY: Nanos = Nanos::from_secs(60);
/// A loss this near to a stall may have hidden its start or its cause.
const NEAR_A_LOSS: Nanos = Nanos::from_millis(50);

/// A stall that may still grow.
#[derive(Clone, Debug)]
pub(super) struct Draft {
    during: Interval,
    longest: Wait,
    /// Of the work that is in no run queue, since the queues' lengths tell of the rest.
    waiting_apart: Nanos,
    /// The end of the stalls before it.
    counted_until: Timestamp,
}

impl Draft {
    fn new(longest: Wait, from: Timestamp) -> Self {
        let is_queued = matches!(longest.work, Work::Goroutine | Work::Descriptor);
        Self {
            during: Interval::new(from, longest.during.to),
            waiting_apart: if is_queued { Nanos::ZERO } else { longest.during.len() },
            counted_until: Timestamp::NEVER,
            longest,
        }
    }

    fn belongs_with(&self, other: &Self) -> bool {
        self.longest.during.touches(other.longest.during)
            || self.during.touches(other.during)
                && self.during.hull(other.during).len() <= LONGEST_STALL
    }
}

pub(super) struct Stalls {
    pub journal: Journal,
    drafts: Vec<Draft>,
    threshold: Nanos,
    settled_at: Timestamp,
    counted_until: Timestamp,
}

impl Stalls {
    pub fn new(started_at: Timestamp, threshold: Nanos) -> Self {
        let (journal, drafts) = Default::default();
        Self { journal, drafts, threshold, settled_at: started_at, counted_until: started_at }
    }

    /// Long waits are one stall if short ones fill a gap between them of no more than this.
    pub fn longest_bridge(&self) -> Nanos {
        (self.threshold * 2).min(VERDICT_DELAY)
    }

    /// Overlapping waits are one stall, however many Ps or goroutines they are on.
    /// `backlog_from` is since when shorter waits have led up to this one without a break.
    pub fn add(&mut self, wait: Wait, backlog_from: Timestamp) {
        let mut draft = Draft::new(wait, backlog_from);
        while let Some(index) = self.drafts.iter().rposition(|other| other.belongs_with(&draft)) {
            let mut other = self.drafts.remove(index);
            draft.during = draft.during.hull(other.during);
            draft.waiting_apart += other.waiting_apart;
            if other.longest.during.len() >= draft.longest.during.len() {
                std::mem::swap(&mut draft.longest, &mut other.longest);
            }
            if draft.longest.waiter.is_none() && draft.longest.work == other.longest.work {
                draft.longest.waiter = other.longest.waiter;
            }
        }
        self.drafts.push(draft);
    }

    /// The longest of the drafts and the `open` waits, if that has not ended.
    pub fn ongoing(&self, open: impl Iterator<Item = Wait>, evidence: &Evidence) -> Option<Stall> {
        let pending = self.drafts.iter().map(|draft| draft.longest.clone()).chain(open);
        let longest = pending.max_by_key(|wait| wait.during.len()).filter(|wait| wait.ongoing)?;
        let from = longest.during.from;
        Some(self.conclude(Draft::new(longest, from), evidence))
    }

    pub fn settled_at(&self) -> Timestamp {
        self.settled_at
    }

    /// A draft that ended before this can no longer grow, given the oldest wait that is still open.
    pub fn settled_before(&self, open_since: Option<Timestamp>, now: Timestamp) -> Timestamp {
        (open_since.unwrap_or(now) - self.longest_bridge())
            .min(now - VERDICT_DELAY)
            .max(now - LONGEST_MEMORY)
    }

    pub fn unsettled_since(&self, open_since: Option<Timestamp>, now: Timestamp) -> Timestamp {
        let starts = self.drafts.iter().map(|draft| draft.longest.during.from);
        starts.chain(open_since).fold(now, Timestamp::min)
    }

    /// No evidence from before this is needed any more.
    pub fn horizon(&self, open_since: Option<Timestamp>, now: Timestamp) -> Timestamp {
        self.unsettled_since(open_since, now).min(now - MEMORY).max(now - LONGEST_MEMORY)
    }

    pub fn take_ended_before(&mut self, horizon: Timestamp, now: Timestamp) -> Vec<Draft> {
        self.settled_at = now;
        let mut ended: Vec<_> = self.drafts.extract_if(.., |it| it.during.to < horizon).collect();
        ended.sort_by_key(|draft| draft.during.from);
        for draft in &mut ended {
            draft.counted_until = self.counted_until;
            self.counted_until = self.counted_until.max(draft.during.to);
        }
        ended
    }

    pub fn conclude(&self, draft: Draft, evidence: &Evidence) -> Stall {
        let Draft { during, longest, waiting_apart, counted_until } = draft;
        let fresh = Interval::new(during.from.max(counted_until), during.to);
        let (charge, waited) = (evidence.blame(&longest), longest.during);
        let pauses = evidence.scheduler.world.pauses_during(waited);
        let pause = pauses.max_by_key(|pause| pause.during.overlap(waited));
        let pause = pause.filter(|_| charge.cause == Cause::Found(Kind::SlowStopTheWorld));
        Stall {
            during,
            time: fresh.len(),
            waiting: (waiting_apart + evidence.scheduler.world.time_queued(fresh)).max(fresh.len()),
            cause: charge.cause,
            procs: charge.procs.len(),
            pause: pause.cloned(),
            sysmon: evidence.sysmon_during(waited),
            steps: Retelling { evidence }.steps(&longest, pause, &charge),
            unsure: evidence.sight.lost_events_during(during.widened(NEAR_A_LOSS)),
            suspects: charge.suspects,
            longest,
        }
    }
}
