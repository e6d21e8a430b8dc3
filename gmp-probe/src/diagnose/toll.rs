//! Adds up the harm of stalls, and says when it makes a problem.

use crate::{
    event::Criteria,
    model::Stall,
    report::{Harm, Severity},
};
use gmp_probe_common::time::Nanos;
use std::collections::VecDeque;

/// Work that waits for this share of the time is a problem.
pub const PROBLEM_SHARE: f64 = 0.02;
/// So is one wait of this many thresholds.
pub const GRAVE_FACTOR: u64 = 10;
/// Fewer stalls than this may all be of one hiccup.
const FEWEST_STALLS: u64 = 3;
/// The harm's variation is that from one of these to the next.
const SLICE: Nanos = Nanos::from_millis(500);
/// A long capture is judged by its worst ten seconds.
const SLICES_JUDGED: u64 = 20;

#[derive(Clone, Copy)]
struct Slice {
    number: u64,
    time: Nanos,
    waiting: Nanos,
}

#[derive(Clone, Default)]
pub struct Toll {
    stalls: u64,
    longest: Nanos,
    time: Nanos,
    waiting: Nanos,
    /// Of the slices' waiting, in seconds.
    sum_of_squares: f64,
    recent: VecDeque<Slice>,
    most_time_judged: Nanos,
}

impl Toll {
    pub fn time(&self) -> Nanos {
        self.time
    }

    pub fn add(&mut self, stall: &Stall) {
        (self.stalls, self.longest) = (self.stalls + 1, self.longest.max(stall.delay()));
        self.time += stall.time;
        self.waiting += stall.waiting;
        let last = stall.during.to.0 / SLICE.0;
        let count = stall.time.0.div_ceil(SLICE.0).clamp(1, SLICES_JUDGED);
        for number in (last + 1).saturating_sub(count)..=last {
            self.add_to_slice(Slice {
                number,
                time: stall.time / count,
                waiting: stall.waiting / count,
            });
        }
    }

    fn add_to_slice(&mut self, part: Slice) {
        let before = self.recent.pop_back_if(|last| last.number >= part.number);
        let before = before.unwrap_or(Slice { time: Nanos::ZERO, waiting: Nanos::ZERO, ..part });
        let slice = Slice {
            time: before.time + part.time,
            waiting: before.waiting + part.waiting,
            ..before
        };
        self.sum_of_squares +=
            slice.waiting.as_secs_f64().powi(2) - before.waiting.as_secs_f64().powi(2);
        self.recent.retain(|it| it.number + SLICES_JUDGED > slice.number);
        self.recent.push_back(slice);
        self.most_time_judged =
            self.most_time_judged.max(self.recent.iter().map(|it| it.time).sum());
    }

    pub fn merge(&mut self, other: &Self) {
        (self.stalls, self.longest) = (self.stalls + other.stalls, self.longest.max(other.longest));
        self.time += other.time;
        self.waiting += other.waiting;
        self.sum_of_squares += other.sum_of_squares;
        self.most_time_judged = self.most_time_judged.max(other.most_time_judged);
    }

    pub fn harm(&self, span: Nanos) -> Harm {
        let (slices, waiting) = (span.share_of(SLICE).max(1.0), self.waiting.as_secs_f64());
        let spread = (self.sum_of_squares - waiting.powi(2) / slices).max(0.0).sqrt();
        Harm {
            share_of_time: self.time.share_of(span).min(1.0),
            mean_waiting: self.waiting.share_of(span),
            mean_waiting_error: spread / span.max(SLICE).as_secs_f64(),
        }
    }

    pub fn severity(&self, span: Nanos, criteria: Criteria) -> Severity {
        let share =
            self.time.share_of(span).max(self.most_time_judged.share_of(SLICE * SLICES_JUDGED));
        let grave = criteria.threshold * GRAVE_FACTOR;
        let is_grave = self.longest >= criteria.trigger.map_or(grave, |it| it.min(grave));
        let is_lasting = self.stalls >= FEWEST_STALLS || self.time >= grave;
        if is_grave || is_lasting && share >= PROBLEM_SHARE {
            Severity::Problem
        } else {
            Severity::Note
        }
    }
}
