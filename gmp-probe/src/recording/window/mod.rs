//! Narrows a stream of events to a stretch of time.

mod baseline;
mod flight;

pub use flight::FlightRecorder;

use crate::event::{Ending, Event, What};
use baseline::Baseline;
use gmp_probe_common::time::{Nanos, Timestamp};

/// A part of a recording, counted from its start. The default is all of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub from: Nanos,
    pub to: Option<Nanos>,
}

/// Passes on what a capture would have seen that lasted just for the window.
pub struct Cutter<F> {
    window: Window,
    started_at: Timestamp,
    now: Timestamp,
    /// Until the window opens.
    baseline: Option<Baseline>,
    ended: bool,
    sink: F,
}

impl<F: FnMut(&Event)> Cutter<F> {
    pub fn new(window: Window, started_at: Timestamp, sink: F) -> Self {
        let baseline = (window.from > Nanos::ZERO).then(Baseline::default);
        Self { window, started_at, now: started_at, baseline, ended: false, sink }
    }

    pub fn elapsed(&self) -> Nanos {
        self.now - self.started_at
    }

    pub fn has_begun(&self) -> bool {
        self.baseline.is_none()
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    #[inline]
    pub fn take(&mut self, event: &Event) {
        self.now = self.now.max(event.at);
        self.ended = matches!(event.what, What::End(_));
        let (Window { from, to }, elapsed) = (self.window, self.elapsed());
        if let Some(baseline) = self.baseline.take_if(|_| elapsed >= from) {
            baseline.events(self.started_at + from).for_each(|event| (self.sink)(&event));
        }
        match (&mut self.baseline, to) {
            (Some(baseline), _) => baseline.fold(event),
            (None, Some(to)) if elapsed >= to => self.end(self.started_at + to, Ending::TimeUp),
            (None, _) => (self.sink)(event),
        }
    }

    /// No more events will come.
    pub fn interrupt(&mut self) {
        self.end(self.now, Ending::Interrupted);
    }

    fn end(&mut self, at: Timestamp, ending: Ending) {
        (self.sink)(&Event { at, what: What::End(ending) });
        self.ended = true;
    }
}
