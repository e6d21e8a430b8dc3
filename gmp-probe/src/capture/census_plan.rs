//! When to read the kernel's totals of the threads, while no hook counts their sleeps.

use gmp_probe_common::time::{Nanos, Timestamp};

const PERIOD: Nanos = Nanos::from_secs(1);
/// Enough to tell a quiet service from a storm.
pub const FIRST_PERIOD: Nanos = Nanos::from_millis(25);
/// With many tasks, censuses are spaced to take this many times less than all our time.
const RESTRAINT: u64 = 2000;

#[derive(Default)]
pub struct CensusPlan {
    /// Never, while hooks count instead.
    pub taken_at: Timestamp,
    due: Timestamp,
    switches_per_second: Option<f64>,
}

impl CensusPlan {
    /// If they are to come `slowness` times more seldom than usual.
    pub fn is_due(&self, now: Timestamp, slowness: u64) -> bool {
        now >= self.due + PERIOD * (slowness - 1)
    }

    pub fn hurry(&mut self) {
        self.due = self.due.min(self.taken_at + FIRST_PERIOD);
    }

    /// One was taken from `began` to `ended`, and found so many switches since the last.
    pub fn note(&mut self, began: Timestamp, ended: Timestamp, switches: u64) {
        let before = std::mem::replace(&mut self.taken_at, began).known();
        self.switches_per_second =
            before.map(|before| switches as f64 / (began - before).as_secs_f64());
        self.due = began + PERIOD.max((ended - began) * RESTRAINT);
    }

    /// None unless there has been a census since the last call.
    pub fn take_switches_per_second(&mut self) -> Option<f64> {
        self.switches_per_second.take()
    }
}
