//! The softirq hook times packets that reach an idle host. On a busy one the other hooks run often
//! enough to do that, and this one would cost every packet on the host, so it rests for a while.

use gmp_probe_common::time::{Nanos, Timestamp};

/// A second, on each CPU. Timers alone make a few hundred.
const BUSY_RATE: f64 = 3000.0;
const REST: Nanos = Nanos::from_secs(10);

#[derive(Default)]
pub struct SoftirqRest(Option<Timestamp>);

impl SoftirqRest {
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn review(&mut self, rate_per_cpu: f64, now: Timestamp) {
        self.0 = match self.0 {
            None => (rate_per_cpu > BUSY_RATE).then_some(now + REST),
            resting => resting.filter(|until| *until > now),
        };
    }
}
