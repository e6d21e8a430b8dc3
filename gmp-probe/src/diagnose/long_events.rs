//! The pauses and blocking calls that reach the threshold, whether or not anybody waited.

use crate::event::Event;
use crate::model::{Interval, Model, Observer, Pause, SleepKind, Thread, ThreadState, is_call};
use gmp_probe_common::{ids::Tid, time::Nanos};

const MOST_KEPT: usize = 1000;

pub struct LongEvents {
    threshold: Nanos,
    pub pauses: Vec<Pause>,
    pub calls: Vec<(Tid, Interval, SleepKind)>,
    /// Those that the present event has ended.
    just_ended: Vec<(Tid, Interval, SleepKind)>,
}

impl LongEvents {
    pub fn new(threshold: Nanos) -> Self {
        Self { threshold, pauses: Vec::new(), calls: Vec::new(), just_ended: Vec::new() }
    }
}

impl Observer for LongEvents {
    #[inline]
    fn thread_span(&mut self, thread: &Thread, during: Interval, state: ThreadState) {
        if let ThreadState::Asleep(kind) = state
            && is_call(kind.reason)
            && during.len() >= self.threshold
        {
            self.just_ended.push((thread.tid, during, kind));
        }
    }

    #[inline]
    fn event(&mut self, _: &Event, model: &Model) {
        while let Some(call @ (_, during, _)) = self.just_ended.pop() {
            // A glimpsed call is seen only while it holds a P, so its length is not known.
            if !model.sight().has_glimpsed_since(during.from) && self.calls.len() < MOST_KEPT {
                self.calls.push(call);
            }
        }
    }

    fn pause(&mut self, pause: &Pause) {
        if pause.during.len() >= self.threshold && self.pauses.len() < MOST_KEPT {
            self.pauses.push(pause.clone());
        }
    }
}
