//! Which stretches of a long capture keep every span, and how coarse the rest becomes.

use crate::model::Interval;
use gmp_probe_common::time::{Nanos, Timestamp};
use std::ops::RangeInclusive;

const FINEST_CELL: Nanos = Nanos::from_millis(1);
const MOST_CELLS: u64 = 1 << 19;

pub(super) struct Detail {
    /// Outside the kept stretches, what is shorter than this is merged.
    pub grain: Nanos,
    /// In order, without overlap.
    kept: Vec<Interval>,
}

impl Detail {
    pub fn keeps(&self, during: Interval) -> bool {
        self.next_kept(during.from) <= during.to
    }

    /// The start of the first kept stretch that has not ended by `at`.
    pub fn next_kept(&self, at: Timestamp) -> Timestamp {
        let next = self.kept.partition_point(|kept| kept.to < at);
        self.kept.get(next).map_or(Timestamp(u64::MAX), |kept| kept.from)
    }

    /// Slots are one grain long. The grain only ever doubles, so old slots lie inside new ones.
    pub fn end_of_slot(&self, at: Timestamp) -> Timestamp {
        at - Nanos(at.0 % self.grain.0) + self.grain
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    items: u32,
    is_kept: bool,
}

/// The capture in equal cells, each with the number of items that begin in it.
pub(super) struct Census {
    start: Timestamp,
    cell: Nanos,
    cells: Vec<Cell>,
}

impl Census {
    pub fn new(watched: Interval, items: impl Iterator<Item = Timestamp>) -> Self {
        let cell = (watched.len() / MOST_CELLS).max(FINEST_CELL);
        let cells = vec![Cell::default(); (watched.len().0 / cell.0) as usize + 1];
        let mut census = Self { start: watched.from, cell, cells };
        items.for_each(|at| {
            let index = census.index(at);
            census.cells[index].items += 1;
        });
        census
    }

    fn index(&self, at: Timestamp) -> usize {
        (((at - self.start).0 / self.cell.0) as usize).min(self.cells.len() - 1)
    }

    fn indices(&self, window: Interval) -> RangeInclusive<usize> {
        self.index(window.from)..=self.index(window.to)
    }

    /// Keeps `window` if `allowance` can pay for the items that this adds. Returns whether it could.
    pub fn keep(&mut self, window: Interval, allowance: &mut usize) -> bool {
        let indices = self.indices(window);
        let cells = &mut self.cells[indices];
        let added = cells.iter().filter(|cell| !cell.is_kept).map(|cell| cell.items as usize).sum();
        let Some(left) = allowance.checked_sub(added) else { return false };
        *allowance = left;
        cells.iter_mut().for_each(|cell| cell.is_kept = true);
        true
    }

    pub fn into_detail(self, grain: Nanos) -> Detail {
        let (mut kept, mut from) = (Vec::new(), self.start);
        for run in self.cells.chunk_by(|a, b| a.is_kept == b.is_kept) {
            let to = from + self.cell * run.len() as u64;
            kept.extend(run[0].is_kept.then_some(Interval::new(from, to)));
            from = to;
        }
        Detail { grain, kept }
    }
}
