//! The pauses and blocking calls that reach the threshold, whether or not anybody waited.

use crate::{
    event::{Event, SleepsSeen, What},
    model::{Interval, Model, Observer, Pause, SleepKind, Thread, ThreadState, is_call},
};
use gmp_probe_common::{ids::Tid, time::Nanos};

const MOST_KEPT: usize = 1000;

pub struct LongEvents {
    threshold: Nanos,
    /// A call is then seen only while it holds a P, so its length is not known.
    is_glimpsed: bool,
    pub pauses: Vec<Pause>,
    pub calls: Vec<(Tid, Interval, SleepKind)>,
}

impl LongEvents {
    pub fn new(threshold: Nanos) -> Self {
        Self { threshold, is_glimpsed: false, pauses: Vec::new(), calls: Vec::new() }
    }
}

impl Observer for LongEvents {
    #[inline]
    fn thread_span(&mut self, thread: &Thread, during: Interval, state: ThreadState) {
        if let ThreadState::Asleep(kind) = state
            && is_call(kind.reason)
            && !self.is_glimpsed
            && during.len() >= self.threshold
            && self.calls.len() < MOST_KEPT
        {
            self.calls.push((thread.tid, during, kind));
        }
    }

    #[inline]
    fn event(&mut self, event: &Event, _: &Model) {
        if let What::Coverage(coverage) = &event.what {
            self.is_glimpsed = coverage.sleeps == SleepsSeen::Glimpsed;
        }
    }

    fn pause(&mut self, pause: &Pause) {
        if pause.during.len() >= self.threshold && self.pauses.len() < MOST_KEPT {
            self.pauses.push(pause.clone());
        }
    }
}
