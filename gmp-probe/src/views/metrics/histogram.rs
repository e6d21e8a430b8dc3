//! A histogram of delays, in few enough buckets to export one for every process.

use gmp_probe_common::time::Nanos;

/// The upper bounds are the powers of four from 4 us to 1 s. The runtime's own histogram has
/// bounds there too, so its counts carry over exactly.
const FIRST_BOUND: Nanos = Nanos(1 << 12);
const BOUNDS: usize = 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    /// The last has no bound.
    counts: [u64; BOUNDS + 1],
    pub total: Nanos,
}

impl Histogram {
    /// Counts all of them in the bucket of their mean.
    #[inline]
    pub fn add(&mut self, count: u64, total: Nanos) {
        let mean = total / count;
        let bucket = bounds().take_while(|bound| *bound < mean).count();
        self.counts[bucket] = self.counts[bucket].saturating_add(count);
        self.total += total;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each upper bound in seconds, with the count of that bucket alone.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        bounds().map(Nanos::as_secs_f64).chain([f64::INFINITY]).zip(self.counts).collect()
    }
}

fn bounds() -> impl Iterator<Item = Nanos> {
    (0..BOUNDS).map(|power| FIRST_BOUND * (1 << (2 * power)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_own_bucket_and_sums_count_at_their_mean() {
        let mut histogram = Histogram::default();
        histogram.add(1, Nanos(4096));
        histogram.add(10, Nanos(40_970));
        histogram.add(1, Nanos::from_secs(2));
        let filled: Vec<_> = histogram.buckets().into_iter().filter(|it| it.1 > 0).collect();
        assert_eq!(filled, [(4.096e-6, 1), (16.384e-6, 10), (f64::INFINITY, 1)]);
        assert_eq!(histogram.count(), 12);
    }
}
