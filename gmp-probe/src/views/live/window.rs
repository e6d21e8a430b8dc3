//! The samples of the goroutines from the last seconds, added up.

use super::FINDINGS_WINDOW;
use crate::{event::goroutines::GoroutineSample, model::goroutines::Goroutines};
use gmp_probe_common::time::{Nanos, Timestamp};
use std::collections::VecDeque;

/// How far the window may fall short of its length.
const STEP: Nanos = Nanos::from_secs(3);

/// Sums cannot forget, so a new one is begun every few seconds and the oldest is shown.
#[derive(Default)]
pub struct GoroutineWindow(VecDeque<(Timestamp, Goroutines)>);

impl GoroutineWindow {
    pub fn add(&mut self, sample: &GoroutineSample, at: Timestamp, threshold: Nanos) {
        self.0.retain(|(began, _)| at - *began < FINDINGS_WINDOW);
        if self.0.back().is_none_or(|(began, _)| at - *began >= STEP) {
            self.0.push_back((at, Goroutines::new(threshold)));
        }
        self.0.iter_mut().for_each(|(_, sum)| _ = sum.sample(sample, at));
    }

    pub fn sum(&self) -> Option<&Goroutines> {
        self.0.front().map(|(_, sum)| sum)
    }
}
