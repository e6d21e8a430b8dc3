//! Watches for a stall of a given length.

use crate::model::{Cause, Model, Observer, Stall};
use gmp_probe_common::time::Nanos;

/// Observe a model with it, and [`Self::poll`] it after each drain. Only a stall with a known cause
/// in the process or its CPUs counts: a stopped process or a paused machine is no finding.
pub struct Trigger {
    length: Nanos,
    fired: Option<Stall>,
    longest: Nanos,
}

impl Trigger {
    pub fn new(length: Nanos) -> Self {
        Self { length, fired: None, longest: Nanos::ZERO }
    }

    /// A stall that has reached the length since the last call, or has done so and still goes on.
    pub fn poll(&mut self, model: &Model) -> Option<Stall> {
        if let Some(pending) = model.ongoing_stall() {
            self.stall(&pending);
        }
        self.fired.take()
    }

    /// The longest stall so far, whether or not it was long enough.
    pub fn longest(&self) -> Nanos {
        self.longest
    }
}

impl Observer for Trigger {
    fn stall(&mut self, stall: &Stall) {
        if matches!(stall.cause, Cause::Found(_)) {
            self.longest = self.longest.max(stall.delay());
            if stall.delay() >= self.length {
                self.fired.get_or_insert_with(|| stall.clone());
            }
        }
    }
}
