//! How long runnable goroutines waited, by the runtime's own histogram.

use gmp_probe_common::time::Nanos;
use serde::Serialize;

/// How many samples took at least `lower` and less than `upper`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct LatencyBucket {
    #[serde(rename = "lower_ns")]
    pub lower: Nanos,
    #[serde(rename = "upper_ns")]
    pub upper: Nanos,
    pub count: u64,
}

pub fn samples(buckets: &[LatencyBucket]) -> u64 {
    buckets.iter().fold(0, |sum, bucket| bucket.count.saturating_add(sum))
}

/// The upper bound of the bucket that it falls in. None if there are no buckets.
pub fn quantile(buckets: &[LatencyBucket], quantile: f64) -> Option<Nanos> {
    let (wanted, mut below) = (quantile * samples(buckets) as f64, 0.0);
    let reached = buckets.iter().find(|bucket| {
        below += bucket.count as f64;
        below >= wanted
    });
    Some(reached?.upper)
}
