//! What the runtime and the collector have counted, added up over the whole capture.

use crate::event::{Cost, LatencyBucket, Level, Meter};
use gmp_probe_common::{kinds::Hook, time::Nanos};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub events: u64,
    pub preempt_signals: u64,
    /// The runtime's own histogram, by lower bound.
    pub latencies: BTreeMap<Nanos, LatencyBucket>,
    pub bills: Bills,
}

/// The capture's own cost.
#[derive(Clone, Debug, Default)]
pub struct Bills {
    /// The latest, for the settings.
    pub last: Option<Meter>,
    pub hits: BTreeMap<Hook, u64>,
    pub span: Nanos,
    pub cost: Cost,
    pub target_cpu: Nanos,
    pub lowest: Option<Level>,
}

impl Bills {
    fn add(&mut self, meter: &Meter) {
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
