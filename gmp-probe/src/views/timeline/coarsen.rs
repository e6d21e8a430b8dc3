//! Makes room in a full timeline, so that it covers a capture of any length in bounded memory.
//!
//! A quarter of the room is for the latest moments, whose stalls are yet to be judged, and a quarter
//! for the time around the worst stalls. Both keep everything. Elsewhere wakes are dropped, and short
//! spans are merged into ever longer ones until they fit in a third quarter.

use super::{Lane, Timeline, detail::Census, marks::put_worst_first};
use crate::model::{Interval, Model};
use gmp_probe_common::time::{Nanos, Timestamp};
use rustc_hash::FxHashSet;

const FINEST_GRAIN: Nanos = Nanos::from_millis(1);
/// What led to a stall that is yet to be judged lies within this of its start.
const LEAD_UP: Nanos = Nanos::from_millis(200);
/// A stall that is too long to keep whole keeps this much on both sides of its start and its end.
const AROUND_AN_EDGE: Nanos = Nanos::from_millis(10);
/// A lane cannot be merged away, so a process that keeps making threads needs a limit of its own.
const MOST_EXITED_LANES: usize = 20_000;

#[derive(Clone, Copy)]
pub(super) struct Coarseness {
    pub grain: Nanos,
    /// Nothing later has been touched.
    pub until: Timestamp,
}

impl Timeline {
    #[inline]
    pub(super) fn make_room(&mut self, model: &Model) {
        if self.threads.len() > MOST_EXITED_LANES + model.threads().live().len() {
            self.drop_exited_threads(model);
        }
        if self.items > self.room.0 {
            self.coarsen(model);
        }
    }

    #[cold]
    fn coarsen(&mut self, model: &Model) {
        let mut census = Census::new(model.watched(), self.item_times());
        let until = self.keep_latest(&mut census, model);
        self.keep_worst_stalls(&mut census);
        let mut detail = census.into_detail(self.coarseness.map_or(FINEST_GRAIN, |it| it.grain));

        self.arrows.retain(|arrow| detail.keeps(arrow.during));
        loop {
            self.lanes_mut().for_each(|lane| lane.coarsen(&detail));
            self.counts.all_mut().for_each(|series| series.coarsen(&detail));
            self.items = self.count_items();
            if self.items <= self.room.0 / 4 * 3 || detail.grain > model.watched().len() {
                break;
            }
            detail.grain = detail.grain * 2;
        }
        // What could not be merged at any grain would otherwise be tried again at every event.
        self.room.0 = self.room.0.max(self.items / 3 * 4);
        let until = self.coarseness.map_or(until, |before| before.until.max(until));
        self.coarseness = Some(Coarseness { grain: detail.grain, until });
    }

    /// Returns the start of what it keeps.
    fn keep_latest(&self, census: &mut Census, model: &Model) -> Timestamp {
        let (now, mut allowance) = (model.watched().to, self.room.0 / 4);
        let mut length = now - model.unsettled_since() + LEAD_UP;
        while !census.keep(Interval::new(now - length, now), &mut allowance) && length.0 > 0 {
            length = length / 2;
        }
        now - length
    }

    fn keep_worst_stalls(&mut self, census: &mut Census) {
        let mut allowance = self.room.0 / 4;
        put_worst_first(&mut self.stalls);
        for stall in &mut self.stalls {
            stall.is_detailed =
                stall.is_detailed && census.keep(stall.surroundings(), &mut allowance);
            if !stall.is_detailed && stall.during.len() > AROUND_AN_EDGE * 2 {
                for edge in [stall.during.from, stall.during.to] {
                    census.keep(Interval::new(edge, edge).widened(AROUND_AN_EDGE), &mut allowance);
                }
            }
        }
    }

    /// The shortest-lived go first, and those with a part in a stall last.
    #[cold]
    fn drop_exited_threads(&mut self, model: &Model) {
        let steps = self.stalls.iter().flat_map(|stall| &stall.steps);
        let in_stalls: FxHashSet<_> = steps.filter_map(|step| step.tid).collect();
        let exited = self.threads.iter().filter(|(tid, _)| model.threads().get(**tid).is_none());
        let lives = exited.map(|(tid, it)| (*tid, it.lane.extent().unwrap_or_default().len()));
        let mut exited: Vec<_> =
            lives.map(|(tid, life)| (in_stalls.contains(&tid), life, tid)).collect();
        exited.sort_unstable();
        exited.truncate(exited.len().saturating_sub(MOST_EXITED_LANES / 2));
        self.left_out.threads += exited.len() as u64;
        exited.iter().for_each(|(.., tid)| _ = self.threads.remove(tid));
        self.items = self.count_items();
    }

    fn count_items(&self) -> usize {
        let spans: usize = self.lanes().map(Lane::items).sum();
        spans + self.arrows.len() + self.counts.all().map(|series| series.0.len()).sum::<usize>()
    }

    fn item_times(&self) -> impl Iterator<Item = Timestamp> {
        let spans = self.lanes().flat_map(|lane| &lane.0).map(|span| span.during.from);
        let readings = self.counts.all().flat_map(|series| &series.0).map(|(at, _)| *at);
        spans.chain(readings).chain(self.arrows.iter().map(|arrow| arrow.during.from))
    }

    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.procs.values().chain(self.threads.values().map(|thread| &thread.lane))
    }

    fn lanes_mut(&mut self) -> impl Iterator<Item = &mut Lane> {
        self.procs.values_mut().chain(self.threads.values_mut().map(|thread| &mut thread.lane))
    }
}
