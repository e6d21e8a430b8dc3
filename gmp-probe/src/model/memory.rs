//! The cgroup's memory limit, and when it forced the kernel to take pages back.

use super::{Interval, goroutines::Tally};
use crate::event::MemoryState;
use gmp_probe_common::time::{Nanos, Timestamp};
use std::collections::VecDeque;

/// A reading comes this soon after the limit was hit, and the pages are missed for as long again.
const REACH: Nanos = Nanos::from_millis(500);

#[derive(Default)]
pub struct Memory {
    pub latest: Option<MemoryState>,
    /// These count from the start of the capture.
    pub limit_hits: u64,
    pub major_faults: u64,
    /// Of the faults that were looked at.
    pub faults_by_mapping: Tally<String, 64>,
    /// When the limit was hit, and whether that hurt: pages were read back, or the limit throttles.
    hits: VecDeque<(Timestamp, bool)>,
}

impl Memory {
    pub(super) fn note_state(&mut self, state: &MemoryState, at: Timestamp) {
        let before = self.latest.replace(state.clone()).filter(|it| it.cgroup == state.cgroup);
        let Some(before) = before else { return };
        let faults = state.major_faults.saturating_sub(before.major_faults);
        self.major_faults = self.major_faults.saturating_add(faults);
        if state.limit_hits > before.limit_hits {
            self.limit_hits = self.limit_hits.saturating_add(state.limit_hits - before.limit_hits);
            self.hits.push_back((at, faults > 0 || state.is_soft));
        }
    }

    /// None if the limit was not hit near `window`, and otherwise whether that hurt.
    pub(super) fn was_short(&self, window: Interval) -> Option<bool> {
        let near = self.hits.iter().filter(|(at, _)| window.widened(REACH).contains(*at));
        near.map(|(_, has_hurt)| *has_hurt).max()
    }

    pub(super) fn forget_before(&mut self, horizon: Timestamp) {
        self.hits.retain(|(at, _)| *at + REACH >= horizon);
    }
}
