//! Watches for a stall of a given length.

use crate::model::{Cause, Kind, Model, Observer, Stall, goroutines::Holdup};
use gmp_probe_common::time::{Nanos, Timestamp};

/// A stall of the scheduler or of goroutines that has reached the length.
#[derive(Clone, Copy, Debug)]
pub struct Alarm {
    pub kind: Kind,
    /// The same each time that one stall is reported.
    pub began: Timestamp,
    pub delay: Nanos,
    pub ongoing: bool,
}

/// Observe a model with it, and [`Self::poll`] it after each drain. Only a stall with a known cause
/// in the process or its CPUs counts: a stopped process or a paused machine is no finding.
pub struct Trigger {
    length: Nanos,
    fired: Option<Alarm>,
    longest: Nanos,
}

impl Trigger {
    pub fn new(length: Nanos) -> Self {
        Self { length, fired: None, longest: Nanos::ZERO }
    }

    /// A stall that has reached the length since the last call, or has done so and still goes on.
    pub fn poll(&mut self, model: &Model) -> Option<Alarm> {
        if let Some(pending) = model.ongoing_stall() {
            self.stall(&pending);
        }
        self.fired.take()
    }

    /// The longest stall so far, whether or not it was long enough.
    pub fn longest(&self) -> Nanos {
        self.longest
    }

    fn note(&mut self, alarm: Alarm) {
        self.longest = self.longest.max(alarm.delay);
        if alarm.delay >= self.length {
            self.fired.get_or_insert(alarm);
        }
    }
}

impl Observer for Trigger {
    fn stall(&mut self, stall: &Stall) {
        if let Cause::Found(kind) = stall.cause {
            let (began, ongoing) = (stall.longest.during.from, stall.longest.ongoing);
            self.note(Alarm { kind, began, delay: stall.delay(), ongoing });
        }
    }

    fn holdups(&mut self, holdups: &[Holdup]) {
        for Holdup { kind, episode, oldest, .. } in holdups.iter().filter(|it| it.is_stall) {
            self.note(Alarm { kind: *kind, began: episode.from, delay: *oldest, ongoing: true });
        }
    }
}
