//! The pauses and blocking calls that reach the threshold, whether or not anybody waited.

use crate::model::{Interval, Observer, Pause, SleepKind, Thread, ThreadState, is_call};
use gmp_probe_common::{ids::Tid, time::Nanos};

const MOST_KEPT: usize = 1000;

pub struct LongEvents {
    threshold: Nanos,
    pub pauses: Vec<Pause>,
    pub calls: Vec<(Tid, Interval, SleepKind)>,
}

impl LongEvents {
    pub fn new(threshold: Nanos) -> Self {
        Self { threshold, pauses: Vec::new(), calls: Vec::new() }
    }
}

impl Observer for LongEvents {
    #[inline]
    fn thread_span(&mut self, thread: &Thread, during: Interval, state: ThreadState) {
        if let ThreadState::Asleep(kind) = state
            && is_call(kind.reason)
            && during.len() >= self.threshold
            && self.calls.len() < MOST_KEPT
        {
            self.calls.push((thread.tid, during, kind));
        }
    }

    fn pause(&mut self, pause: &Pause) {
        if pause.during.len() >= self.threshold && self.pauses.len() < MOST_KEPT {
            self.pauses.push(pause.clone());
        }
    }
}
