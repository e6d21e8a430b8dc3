//! Waits for a long stall, with the seconds that lead up to it at hand.

use crate::{
    diagnose::{Alarm, Trigger},
    model::{Model, Observer, forward},
    recording::FlightRecorder,
};
use gmp_probe_common::time::Nanos;

/// Let it observe the model, and then give each event to its window.
pub struct StallWait {
    pub trigger: Trigger,
    pub window: FlightRecorder,
}

impl StallWait {
    pub fn new(length: Nanos, prelude: Nanos, bytes: usize) -> Self {
        Self { trigger: Trigger::new(length), window: FlightRecorder::new(prelude + length, bytes) }
    }

    /// Call it after each drain. The window holds the stall that it returns, until the next event.
    pub fn poll(&mut self, model: &Model) -> Option<Alarm> {
        self.window.keep_stalls_from(model.unsettled_since());
        self.trigger.poll(model)
    }
}

impl Observer for StallWait {
    forward!(|wait| Some(&mut wait.trigger));
}
