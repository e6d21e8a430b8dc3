//! The last seconds of one process's events, in bounded memory.

use super::Baseline;
use crate::event::{Criteria, Ending, Event, What};
use gmp_probe_common::time::{Nanos, Timestamp};
use std::{
    collections::VecDeque,
    io::{self, Write},
    mem::size_of_val,
};

/// A stall needs the samples that lead up to it.
const LEAD_UP: Nanos = Nanos::from_millis(100);
/// In a flood of events, a stall that has yet to be judged may take this many times the room.
const OVERDRAFT: usize = 16;

pub struct FlightRecorder {
    span: Nanos,
    max_bytes: usize,
    bytes: usize,
    /// All that came before `recent`.
    baseline: Baseline,
    /// When the baseline holds.
    from: Timestamp,
    now: Timestamp,
    kept_from: Option<Timestamp>,
    recent: VecDeque<Event>,
}

impl FlightRecorder {
    /// Keeps the last `span`, or as much of it as fits in about `max_bytes`.
    pub fn new(span: Nanos, max_bytes: usize) -> Self {
        let (baseline, recent, never) = (Baseline::default(), VecDeque::new(), Timestamp::NEVER);
        Self {
            span,
            max_bytes,
            bytes: 0,
            baseline,
            from: never,
            now: never,
            kept_from: None,
            recent,
        }
    }

    #[inline]
    pub fn push(&mut self, event: Event) {
        self.now = self.now.max(event.at);
        self.bytes += footprint(&event);
        self.recent.push_back(event);
        let horizon = self.now - self.span;
        let is_needed = |event: &Event| self.kept_from.is_some_and(|from| event.at >= from);
        while let Some(old) = self.recent.pop_front_if(|old| {
            let room = if is_needed(old) { self.max_bytes * OVERDRAFT } else { self.max_bytes };
            old.at < horizon || self.bytes > room
        }) {
            self.bytes -= footprint(&old);
            self.from = self.from.max(old.at);
            self.baseline.fold(&old);
        }
    }

    /// Keeps a stall that began at `start` or later, even beyond the usual room.
    pub fn keep_stalls_from(&mut self, start: Timestamp) {
        self.kept_from = Some(start - LEAD_UP);
    }

    /// A capture that starts where the window does. It has an `End` only if one was pushed.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.baseline.events(self.from).chain(self.recent.iter().cloned())
    }

    /// Writes the window as a recording. `ending` applies unless the capture has had its own.
    pub fn save(&self, out: impl Write, criteria: Criteria, ending: Ending) -> io::Result<()> {
        let ended = matches!(self.recent.back(), Some(Event { what: What::End(_), .. }));
        let end = (!ended).then_some(Event { at: self.now, what: What::End(ending) });
        crate::recording::write(out, criteria, self.events().chain(end))
    }
}

/// Stacks are shared between events, and the boxes that are left out come once a second at most.
#[inline]
fn footprint(event: &Event) -> usize {
    size_of::<Event>()
        + match &event.what {
            What::Sample(sample) => size_of_val(&**sample) + size_of_val(&sample.procs[..]),
            What::Sums { sums, .. } => size_of_val(&**sums),
            What::Neighbours { sightings, .. } => size_of_val(&**sightings),
            What::Quota(quota) => size_of_val(&**quota),
            _ => 0,
        }
}
