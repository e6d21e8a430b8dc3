//! For how much of the capture something looked. "OK" and "ruled out" rest on this.

use super::Interval;
use crate::event::{Coverage, SleepsSeen};
use gmp_probe_common::{
    time::{Nanos, Timestamp},
    vocabulary,
};
use serde::Serialize;
use std::{collections::VecDeque, mem};

const LOSSES_KEPT: usize = 4096;

vocabulary! {
    /// Why a stall could have gone unseen.
    #[derive(Serialize)]
    #[serde(rename_all = "snake_case")]
    Gap {
        LostEvents = "lost_events",
        /// After an exec.
        NotGo = "not_go",
        /// gmp-probe was held up, and took its probes off.
        Detached = "detached",
        UnreadTimers = "unread_timers",
        UnreadDescriptors = "unread_descriptors",
    }
}

#[derive(Default)]
pub struct Sight {
    coverage: Coverage,
    since: Timestamp,
    /// When the scheduler was first sampled. What ran before that was only a wrapper.
    began: Option<Timestamp>,
    ended_gaps: [Nanos; Gap::COUNT],
    /// So that gaps that overlap count once.
    last_gap_end: Timestamp,
    summed_until: Timestamp,
    glimpsed: Nanos,
    glimpsed_until: Timestamp,
    lost_events: u64,
    losses: VecDeque<Interval>,
}

impl Sight {
    pub fn coverage(&self) -> Coverage {
        self.coverage
    }

    pub fn lost_events(&self) -> u64 {
        self.lost_events
    }

    /// Whether short sleeps were summed at any time from `at` on.
    pub fn has_summed_since(&self, at: Timestamp) -> bool {
        self.coverage.sleeps.leaves_some_out() || self.summed_until > at
    }

    /// Whether the switches went unfollowed at any time from `at` on.
    pub fn has_glimpsed_since(&self, at: Timestamp) -> bool {
        self.coverage.sleeps == SleepsSeen::Glimpsed || self.glimpsed_until > at
    }

    /// For how long, up to `now`, no hook has followed the switches.
    pub fn glimpsed(&self, now: Timestamp) -> Nanos {
        let is_so = self.coverage.sleeps == SleepsSeen::Glimpsed;
        self.glimpsed + if is_so { now - self.since } else { Nanos::ZERO }
    }

    /// For how long, up to `now`, a stall would have been seen.
    pub fn seen(&self, now: Timestamp) -> Nanos {
        now - self.began.unwrap_or(now) - self.gaps(now).map(|(_, length)| length).sum::<Nanos>()
    }

    /// The total length of each kind of gap that there has been.
    pub fn gaps(&self, now: Timestamp) -> impl Iterator<Item = (Gap, Nanos)> {
        let mut gaps = self.ended_gaps;
        if let Some(gap) = self.open_gap() {
            gaps[gap as usize] += now - self.since.max(self.last_gap_end);
        }
        Gap::ALL.into_iter().zip(gaps).filter(|(_, length)| *length > Nanos::ZERO)
    }

    fn open_gap(&self) -> Option<Gap> {
        let gap = if self.coverage.sleeps == SleepsSeen::None { Gap::Detached } else { Gap::NotGo };
        (self.began.is_some() && !self.coverage.scheduler).then_some(gap)
    }

    /// Returns the coverage until now.
    pub(super) fn change(&mut self, coverage: Coverage, at: Timestamp) -> Coverage {
        if let Some(gap) = self.open_gap() {
            self.note_gap(gap, Interval::new(self.since, at));
        }
        self.glimpsed = self.glimpsed(at);
        if self.coverage.sleeps == SleepsSeen::Glimpsed {
            self.glimpsed_until = at;
        }
        if self.coverage.sleeps.leaves_some_out() {
            self.summed_until = at;
        }
        self.began = self.began.or(coverage.scheduler.then_some(at));
        self.since = at;
        mem::replace(&mut self.coverage, coverage)
    }

    pub(super) fn note_gap(&mut self, gap: Gap, during: Interval) {
        let Some(began) = self.began else { return };
        self.ended_gaps[gap as usize] += during.to - during.from.max(began).max(self.last_gap_end);
        self.last_gap_end = self.last_gap_end.max(during.to);
    }

    pub(super) fn note_loss(&mut self, during: Interval, count: u64) {
        self.lost_events = self.lost_events.saturating_add(count);
        self.note_gap(Gap::LostEvents, during);
        self.losses.retain_back(LOSSES_KEPT - 1);
        self.losses.push_back(during);
    }

    pub(super) fn lost_events_during(&self, window: Interval) -> bool {
        self.losses.iter().any(|loss| loss.touches(window))
    }
}
