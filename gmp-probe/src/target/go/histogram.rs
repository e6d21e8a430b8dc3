//! `sched.timeToRun`, the runtime's own record of how long runnable goroutines waited.

use super::{Globals, GoBinary};
use crate::event::LatencyBucket;
use gmp_probe_common::{ids::Address, time::Nanos};

/// A `runtime.timeHistogram`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeHistogram {
    /// Of the array of `u64` counts.
    pub address: Address,
    shape: Shape,
}

/// Powers of two, each divided into equal steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Shape {
    powers: u32,
    step_bits: u32,
    /// The first power starts at zero and ends at two to this.
    first_power_bits: u32,
}

impl Shape {
    const GO_117: Self = Self { powers: 45, step_bits: 4, first_power_bits: 4 };
    const GO_120: Self = Self { powers: 40, step_bits: 2, first_power_bits: 8 };

    fn lower_bound(&self, bucket: u32) -> Nanos {
        let steps = 1 << self.step_bits;
        let (power, step) = (bucket / steps, bucket % steps);
        let first_width = self.first_power_bits - self.step_bits;
        Nanos(match power {
            0 => u64::from(step) << first_width,
            _ => u64::from(steps + step) << (first_width + power - 1),
        })
    }
}

impl TimeHistogram {
    pub fn bucket_count(&self) -> usize {
        (self.shape.powers as usize) << self.shape.step_bits
    }

    /// The buckets that are not empty.
    pub fn buckets(&self, counts: &[u64]) -> Vec<LatencyBucket> {
        let filled = (0..).zip(counts).take(self.bucket_count()).filter(|&(_, &count)| count > 0);
        filled
            .map(|(index, &count)| LatencyBucket {
                lower: self.shape.lower_bound(index),
                upper: self.shape.lower_bound(index + 1),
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
            return Some(TimeHistogram { address, shape: Shape::GO_117 });
        }
        let histogram = TimeHistogram { address, shape: Shape::GO_120 };
        // casgstatus also adds to `totalMutexWaitTime`, which follows `underflow`, `overflow`
        // and `idleTime`. That confirms the number of buckets.
        let mutex_wait = address.plus((histogram.bucket_count() as u64 + 3) * 8);
        variables.contains(&mutex_wait).then_some(histogram)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where each version of the runtime's `timeHistogram.record` counts a duration.
    fn recorded_in(shape: Shape, duration: u64) -> u64 {
        let bits = u64::from(u64::BITS - duration.leading_zeros());
        match shape {
            Shape::GO_117 if duration < 16 => duration,
            Shape::GO_117 => (bits - 4) * 16 + (duration >> (bits - 5)) % 16,
            _ if bits < 9 => (duration >> 6) % 4,
            _ => (bits - 8) * 4 + (duration >> (bits - 3)) % 4,
        }
    }

    #[test]
    fn a_duration_lies_within_the_bucket_that_the_runtime_puts_it_in() {
        for shape in [Shape::GO_117, Shape::GO_120] {
            let histogram = TimeHistogram { address: Address::NULL, shape };
            for duration in (0..2000).chain((0..28).map(|power| 3_u64.pow(power))) {
                let mut counts = vec![0; histogram.bucket_count()];
                counts[recorded_in(shape, duration) as usize] = 7;
                let [LatencyBucket { lower, upper, count: 7 }] = histogram.buckets(&counts)[..]
                else {
                    panic!("one bucket is filled")
                };
                assert!((lower..upper).contains(&Nanos(duration)), "{duration} in {shape:?}");
            }
        }
    }
}
