//! Many spans, in little memory.

use gmp_probe_common::{sums::Sum, time::Nanos};
use hdrhistogram::Histogram;

/// Up to this many values are kept exactly. Most of a large process's threads never have more.
const MOST_EXACT: usize = 100;
const FINEST: Nanos = Nanos(64);

/// The count, total and maximum are exact. Beyond a hundred values, percentiles are within 4%.
#[derive(Clone, Debug, Default)]
pub struct Distribution {
    pub count: u64,
    pub total: Nanos,
    pub max: Nanos,
    exact: Vec<Nanos>,
    histogram: Option<Box<Histogram<u32>>>,
}

impl Distribution {
    #[inline]
    pub fn record(&mut self, span: Nanos) {
        self.count += 1;
        self.total += span;
        self.max = self.max.max(span);
        self.place(span, 1);
    }

    /// Values of which only the sum is known count as their mean.
    pub fn record_sum(&mut self, sum: Sum) {
        if sum.count > 0 {
            self.count = self.count.saturating_add(sum.count);
            self.total += sum.total;
            self.max = self.max.max(sum.total / sum.count);
            self.place(sum.total / sum.count, sum.count);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.total += other.total;
        self.max = self.max.max(other.max);
        other.values().for_each(|(span, count)| self.place(span, count));
    }

    #[inline]
    fn place(&mut self, span: Nanos, count: u64) {
        if self.histogram.is_none() && count == 1 && self.exact.len() < MOST_EXACT {
            return self.exact.push(span);
        }
        let histogram = self.histogram.get_or_insert_with(|| {
            let mut histogram =
                Histogram::new_with_bounds(FINEST.0, FINEST.0 * 2, 1).expect("valid bounds");
            histogram.auto(true);
            std::mem::take(&mut self.exact)
                .into_iter()
                .for_each(|span| add(&mut histogram, span, 1));
            Box::new(histogram)
        });
        add(histogram, span, count);
    }

    /// Each value, or the middle of each bucket, with its count.
    pub fn values(&self) -> impl Iterator<Item = (Nanos, u64)> {
        let buckets = self.histogram.iter().flat_map(|histogram| {
            histogram.iter_recorded().map(|bucket| {
                let middle = Nanos(histogram.median_equivalent(bucket.value_iterated_to()));
                (middle.min(self.max), bucket.count_at_value().into())
            })
        });
        self.exact.iter().map(|span| (*span, 1)).chain(buckets)
    }

    /// Zero if there are no values.
    pub fn quantile(&self, quantile: f64) -> Nanos {
        if let Some(histogram) = &self.histogram {
            let middle = histogram.median_equivalent(histogram.value_at_quantile(quantile));
            return Nanos(middle).min(self.max);
        }
        let mut sorted = self.exact.clone();
        sorted.sort_unstable();
        let rank = (sorted.len() as f64 * quantile) as usize;
        sorted.get(rank).or(sorted.last()).copied().unwrap_or_default()
    }

    pub fn median(&self) -> Nanos {
        self.quantile(0.5)
    }
}

fn add(histogram: &mut Histogram<u32>, span: Nanos, count: u64) {
    // Growing fails only for centuries, which forged input alone can hold.
    let _ = histogram.record_n(span.0.min(1 << 60), count.try_into().unwrap_or(u32::MAX));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_values_are_exact_and_many_are_close() {
        let mut spans = Distribution::default();
        (1..=9).for_each(|ms| spans.record(Nanos::from_millis(ms)));
        assert_eq!(spans.median(), Nanos::from_millis(5));
        (10..=1001).for_each(|ms| spans.record(Nanos::from_millis(ms)));
        assert!((spans.median().as_millis_f64() / 501.0 - 1.0).abs() < 0.04, "{}", spans.median());
        assert_eq!((spans.count, spans.max), (1001, Nanos::from_millis(1001)));
        assert_eq!(spans.values().map(|(_, count)| count).sum::<u64>(), 1001);
    }
}
