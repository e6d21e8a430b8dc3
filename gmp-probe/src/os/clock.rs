//! The kernel's clocks.

use gmp_probe_common::time::Nanos;
use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;

pub fn read_clock(clock: ClockId) -> Nanos {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default().into()
}
