//! A stretch of time.

use gmp_probe_common::time::{Nanos, Timestamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Interval {
    #[inline]
    pub fn new(from: Timestamp, to: Timestamp) -> Self {
        Self { from, to: to.max(from) }
    }

    pub fn len(self) -> Nanos {
        self.to - self.from
    }

    pub fn is_empty(self) -> bool {
        self.to <= self.from
    }

    pub fn contains(self, at: Timestamp) -> bool {
        self.from <= at && at <= self.to
    }

    pub fn touches(self, other: Self) -> bool {
        self.from <= other.to && other.from <= self.to
    }

    pub fn overlap(self, other: Self) -> Nanos {
        self.to.min(other.to) - self.from.max(other.from)
    }

    pub fn hull(self, other: Self) -> Self {
        Self { from: self.from.min(other.from), to: self.to.max(other.to) }
    }

    pub fn widened(self, margin: Nanos) -> Self {
        Self { from: self.from - margin, to: self.to + margin }
    }

    /// How much of this lies in at least one of `others`.
    pub fn covered_by(self, others: impl IntoIterator<Item = Self>) -> Nanos {
        let mut others: Vec<_> = others.into_iter().filter(|other| other.touches(self)).collect();
        others.sort_by_key(|other| other.from);
        let mut rest = self;
        let covered = others.into_iter().map(|other| {
            let part = rest.overlap(other);
            rest.from = rest.from.max(other.to);
            part
        });
        covered.sum()
    }

    pub fn is_mostly(self, part: Nanos) -> bool {
        part * 2 >= self.len()
    }
}
