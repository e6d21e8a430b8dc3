//! Hands a family of series to the encoder: those of every process, or gmp-probe's own.

use crate::views::metrics::{Reading, histogram::Histogram};
use prometheus_client::{
    encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
};
use std::fmt;

/// Its labels beyond those of its process, and its value.
pub type Series<'a, const N: usize> = ([(&'a str, &'a str); N], f64);

pub struct Families<'a, 'e> {
    pub encoder: DescriptorEncoder<'e>,
    pub processes: &'a [Reading],
}

impl<'a> Families<'a, '_> {
    pub fn counters<const N: usize, I: IntoIterator<Item = Series<'a, N>>>(
        &mut self,
        name: &str,
        help: &str,
        series: impl Fn(&'a Reading) -> I,
    ) -> fmt::Result {
        let owners = self.processes.iter().map(|it| (&it.labels[..], series(it)));
        self.family(name, help, ConstCounter::new, owners)
    }

    pub fn gauges<const N: usize, I: IntoIterator<Item = Series<'a, N>>>(
        &mut self,
        name: &str,
        help: &str,
        series: impl Fn(&'a Reading) -> I,
    ) -> fmt::Result {
        let owners = self.processes.iter().map(|it| (&it.labels[..], series(it)));
        self.family(name, help, ConstGauge::new, owners)
    }

    pub fn own_counters<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = Series<'a, N>>,
    ) -> fmt::Result {
        self.family(name, help, ConstCounter::new, [(&[][..], series)])
    }

    pub fn own_gauges<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = Series<'a, N>>,
    ) -> fmt::Result {
        self.family(name, help, ConstGauge::new, [(&[][..], series)])
    }

    pub fn histograms(
        &mut self,
        name: &str,
        help: &str,
        of: impl Fn(&Reading) -> &Histogram,
    ) -> fmt::Result {
        let mut family = self.encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
        self.processes.iter().try_for_each(|process| {
            let histogram = of(process);
            family.encode_family(&process.labels)?.encode_histogram::<NoLabelSet>(
                histogram.total.as_secs_f64(),
                histogram.count(),
                &histogram.buckets(),
                None,
            )
        })
    }

    fn family<const N: usize, M: EncodeMetric, I: IntoIterator<Item = Series<'a, N>>>(
        &mut self,
        name: &str,
        help: &str,
        metric: fn(f64) -> M,
        owners: impl IntoIterator<Item = (&'a [(&'static str, String)], I)>,
    ) -> fmt::Result {
        let metric_type = metric(0.0).metric_type();
        let mut family = self.encoder.encode_descriptor(name, help, None, metric_type)?;
        for (owner, series) in owners {
            for (labels, value) in series {
                metric(value).encode(family.encode_family(&(owner, labels))?)?;
            }
        }
        Ok(())
    }
}
