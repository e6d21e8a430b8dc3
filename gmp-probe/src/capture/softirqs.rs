//! The softirq hook times packets that reach an idle host. On a busy one the other hooks run often
//! enough to do that, and this one would cost every packet on the host, so it comes off for a while.

use super::programs::{Link, Programs};
use gmp_probe_common::{
    kinds::Hook,
    time::{Nanos, Timestamp},
};

/// A second, on each CPU. Timers alone make a few hundred.
const BUSY_RATE: f64 = 3000.0;
const RETRY_AFTER: Nanos = Nanos::from_secs(10);

pub enum SoftirqHook {
    On(#[expect(dead_code, reason = "dropping it detaches the hook")] Link),
    OffUntil(Timestamp),
}

impl SoftirqHook {
    pub fn attach(programs: &mut Programs) -> Self {
        programs.attach_tracepoint(Hook::SoftirqExit).map(Self::On).unwrap_or_else(|error| {
            log::warn!("{error:#}; carrying on without it");
            Self::OffUntil(Timestamp(u64::MAX))
        })
    }

    pub fn review(&mut self, programs: &mut Programs, rate_per_cpu: f64, now: Timestamp) {
        match *self {
            Self::On(_) if rate_per_cpu > BUSY_RATE => *self = Self::OffUntil(now + RETRY_AFTER),
            Self::OffUntil(retry) if retry <= now => *self = Self::attach(programs),
            _ => {}
        }
    }
}
