//! A number over time.

use super::detail::Detail;
use crate::model::Interval;
use gmp_probe_common::time::Timestamp;

type Reading = (Timestamp, u32);

/// Its changes, in order.
#[derive(Default)]
pub struct Series(pub Vec<Reading>);

impl Series {
    pub(super) fn latest(&self) -> u32 {
        self.0.last().map_or(0, |(_, value)| *value)
    }

    /// Returns how many readings that added: one if it is news.
    #[inline]
    pub(super) fn set(&mut self, at: Timestamp, value: u32) -> usize {
        let changed = self.0.is_empty() || value != self.latest();
        if changed {
            self.0.push((self.0.last().map_or(at, |(last, _)| at.max(*last)), value));
        }
        changed.into()
    }

    /// Of each slot's readings it keeps the highest, and the last, which holds until the next.
    pub(super) fn coarsen(&mut self, detail: &Detail) {
        let belong_together = |(a, _): &Reading, (b, _): &Reading| {
            *b < detail.end_of_slot(*a) && !detail.keeps(Interval::new(*a, *b))
        };
        let mut coarse = Self::default();
        for run in self.0.chunk_by(belong_together) {
            let (last_at, last) = run[run.len() - 1];
            coarse.set(run[0].0, run.iter().fold(0, |peak, (_, value)| peak.max(*value)));
            coarse.set(last_at, last);
        }
        *self = coarse;
    }
}
