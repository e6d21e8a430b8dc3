//! `sched.timeToRun`, the runtime's own record of how long runnable goroutines waited.

use super::{Globals, GoBinary};
use gmp_probe_common::{ids::Address, time::Nanos};

/// How many samples took at least `lower` and less than `upper`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Bucket {
    pub lower: Nanos,
    pub upper: Nanos,
    pub count: u64,
}

/// A `runtime.timeHistogram`: powers of two, each divided into equal steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeHistogram {
    /// Of the array of `u64` counts.
    pub address: Address,
    powers: u32,
    step_bits: u32,
    /// The first power starts at zero and ends at two to this.
    first_power_bits: u32,
}

impl TimeHistogram {
    pub fn bucket_count(&self) -> usize {
        (self.powers as usize) << self.step_bits
    }

    fn lower_bound(&self, bucket: u32) -> Nanos {
        let steps = 1 << self.step_bits;
        let (power, step) = (bucket / steps, bucket % steps);
        let first_width = self.first_power_bits - self.step_bits;
        Nanos(match power {
            0 => u64::from(step) << first_width,
            _ => u64::from(steps + step) << (first_width + power - 1),
        })
    }

    /// The buckets that are not empty.
    pub fn buckets(&self, counts: &[u64]) -> Vec<Bucket> {
        let filled = (0..).zip(counts).take(self.bucket_count()).filter(|&(_, &count)| count > 0);
        filled
            .map(|(index, &count)| Bucket {
                lower: self.lower_bound(index),
                upper: self.lower_bound(index + 1),
                count,
            })
            .collect()
    }
}

impl GoBinary {
    pub fn time_to_run(&self, globals: &Globals) -> Option<TimeHistogram> {
        const MAX_DISTANCE: u64 = 256;
        // It is the first part of `sched` that casgstatus touches.
        let variables = self.variables_in("runtime.casgstatus").ok()?;
        let sysmonwait = globals.sched.address.field(globals.sched.sysmonwait);
        let nearby = sysmonwait..sysmonwait.plus(MAX_DISTANCE);
        let address = *variables.iter().filter(|it| nearby.contains(it)).min()?;
        if self.version.minor() < 20 {
            return Some(TimeHistogram { address, powers: 45, step_bits: 4, first_power_bits: 4 });
        }
        let histogram = TimeHistogram { address, powers: 40, step_bits: 2, first_power_bits: 8 };
        // casgstatus also adds to `totalMutexWaitTime`, which follows `underflow`, `overflow`
        // and `idleTime`. That confirms the number of buckets.
        let mutex_wait = address.plus((histogram.bucket_count() as u64 + 3) * 8);
        variables.contains(&mutex_wait).then_some(histogram)
    }
}
