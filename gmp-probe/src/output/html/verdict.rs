//! What the page says in words and histograms. The words are those of the text report.

use super::card::Card;
use crate::{
    model::{Distribution, Model},
    output::{chains, text},
    report::{Report, RuledOut},
    views::timeline::Timeline,
};
use gmp_probe_common::time::Nanos;
use serde::Serialize;
use std::io;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary<'a> {
    name: &'a str,
    heading: String,
    /// Since the Unix epoch.
    started_micros: i64,
    headline: Option<text::Headline>,
    /// Some work waited, whether or not that made a finding.
    has_delay: bool,
    are_goroutines_sampled: bool,
    findings: Vec<Card<'a>>,
    time_spent: Vec<String>,
    ruled_out: &'a [RuledOut],
    remarks: &'a [String],
    histograms: [Histogram; 3],
}

#[derive(Serialize)]
struct Histogram {
    title: &'static str,
    /// Lengths of time, and how often each was seen.
    values: Vec<(Nanos, u64)>,
}

impl<'a> Summary<'a> {
    pub fn new(report: &'a Report, model: &Model, timeline: &Timeline) -> io::Result<Self> {
        let cards = report.findings.iter().map(|finding| Card::new(finding, &report.capture));
        Ok(Self {
            name: &report.target.name,
            heading: super::plain(|out| text::heading(report, out))?,
            started_micros: report.capture.started_at.as_microsecond(),
            headline: text::headline(report),
            has_delay: report.delay.explained_share.is_some(),
            are_goroutines_sampled: report.goroutines.is_some(),
            findings: cards.collect::<io::Result<_>>()?,
            time_spent: chains::time_spent_rows(report),
            ruled_out: &report.ruled_out,
            remarks: &report.remarks,
            histograms: histograms(model, timeline),
        })
    }
}

fn histograms(model: &Model, timeline: &Timeline) -> [Histogram; 3] {
    let totals = model.totals();
    let latencies = totals.latencies.values().map(|bucket| (bucket.lower, bucket.count));
    let wakes = model.threads().wakes().latencies.iter().flat_map(Distribution::values);
    [
        Histogram { title: "Scheduler stalls", values: timeline.delays.values().collect() },
        Histogram { title: "Goroutine latency", values: latencies.collect() },
        Histogram { title: "Wake latency", values: wakes.collect() },
    ]
}
