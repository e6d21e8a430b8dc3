//! What adds up over the whole capture.

use super::{Chain, Distribution, Pause};
use crate::{
    event::Quota,
    latency::LatencyBucket,
    meter::{Cost, Level, Meter},
    target::process::Throttling,
};
use gmp_probe_common::{
    kinds::{Hook, Step, WakeCause},
    maps::Sums,
    time::Nanos,
};
use std::collections::BTreeMap;

const SLOWEST_KEPT: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub events: u64,
    pub lost_events: u64,
    /// The latency of each wake, by cause.
    pub wakes: [Distribution; WakeCause::COUNT],
    /// Slowest first.
    pub slowest_wakes: Vec<Chain>,
    /// What the detail layer saw while it was on.
    pub steps: [u64; Step::COUNT],
    pub idle_handoffs: u64,
    pub threads_created: u64,
    pub longest_cpu_wait: Nanos,
    /// From ticks.
    pub spinning: Nanos,
    pub global_queue_samples: u64,
    pub global_queue_total: u64,
    pub longest_global_queue: u32,
    pub pauses: Distribution,
    pub longest_stopping: Nanos,
    /// Stopped or frozen.
    pub standstill: Nanos,
    pub preempt_signals: u64,
    /// The runtime's own histogram, by lower bound.
    pub latencies: BTreeMap<Nanos, LatencyBucket>,
    pub quota: Option<Quota>,
    first_throttling: Throttling,
    pub bills: Bills,
}

/// The capture's own cost.
#[derive(Clone, Debug, Default)]
pub struct Bills {
    /// The latest, for the settings.
    pub last: Option<Meter>,
    pub hits: BTreeMap<Hook, u64>,
    /// The rest leave out the first second, in which the governor settles, unless that is all.
    pub span: Nanos,
    pub cost: Cost,
    pub target_cpu: Nanos,
    pub lowest: Option<Level>,
    /// Until the first second is over.
    settling: bool,
}

impl Bills {
    fn add(&mut self, meter: &Meter) {
        if self.settling && meter.span >= Nanos::from_millis(500) {
            (self.span, self.cost, self.target_cpu) = Default::default();
        }
        self.settling = self.last.is_none();
        self.span += meter.span;
        self.cost += meter.cost;
        self.target_cpu += meter.target_cpu;
        self.lowest = self.lowest.max(Some(meter.level));
        for &(hook, hits) in &meter.hits {
            let total = self.hits.entry(hook).or_default();
            *total = total.saturating_add(hits);
        }
        self.last = Some(meter.clone());
    }
}

impl Totals {
    pub fn throttling(&self) -> Throttling {
        let (first, Some(Quota { throttling: last, .. })) = (self.first_throttling, &self.quota)
        else {
            return Throttling::default();
        };
        Throttling {
            periods: last.periods.saturating_sub(first.periods),
            throttled_periods: last.throttled_periods.saturating_sub(first.throttled_periods),
            throttled_time: last.throttled_time - first.throttled_time,
        }
    }

    #[inline]
    pub(super) fn note_wake(&mut self, chain: &Chain) {
        let latency = chain.latency();
        self.wakes[chain.cause as usize].record(latency);
        if self.slowest_wakes.get(SLOWEST_KEPT - 1).is_none_or(|last| latency > last.latency()) {
            let place = self.slowest_wakes.partition_point(|slower| slower.latency() >= latency);
            self.slowest_wakes.insert(place, *chain);
            self.slowest_wakes.truncate(SLOWEST_KEPT);
        }
    }

    pub(super) fn note_sums(&mut self, sums: &Sums) {
        self.wakes.iter_mut().zip(sums.wakes).for_each(|(wakes, sum)| wakes.record_sum(sum));
    }

    pub(super) fn note_pause(&mut self, pause: &Pause) {
        self.pauses.record(pause.during.len());
        self.longest_stopping = self.longest_stopping.max(pause.stopping().len());
    }

    pub(super) fn note_quota(&mut self, quota: &Quota) {
        let limit = quota.limit.clone();
        match &mut self.quota {
            // A process that leaves its cgroup on the way out still ran under the limit.
            Some(known) => *known = Quota { limit: limit.or(known.limit.take()), ..*quota },
            None => (self.first_throttling, self.quota) = (quota.throttling, Some(quota.clone())),
        }
    }

    pub(super) fn note_latencies(&mut self, buckets: &[LatencyBucket]) {
        for bucket in buckets {
            let total =
                self.latencies.entry(bucket.lower).or_insert(LatencyBucket { count: 0, ..*bucket });
            total.count = total.count.saturating_add(bucket.count);
        }
    }

    pub(super) fn note_meter(&mut self, meter: &Meter) {
        self.preempt_signals = self.preempt_signals.saturating_add(meter.preempt_signals);
        self.bills.add(meter);
    }
}
