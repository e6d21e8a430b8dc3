//! What the page says in words and histograms. The words are those of the text report.

use crate::{
    event::Frame,
    model::{Distribution, Kind, Model},
    output::{chains, text},
    report::{Finding, Report, RuledOut, Severity, Worst},
    views::timeline::Timeline,
};
use gmp_probe_common::time::Nanos;
use serde::Serialize;
use std::{io, sync::Arc};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary<'a> {
    name: &'a str,
    heading: String,
    /// Since the Unix epoch.
    started_micros: i64,
    headline: Option<text::Headline>,
    findings: Vec<Card<'a>>,
    time_spent: Vec<String>,
    ruled_out: &'a [RuledOut],
    remarks: &'a [String],
    histograms: [Histogram; 3],
}

#[derive(Serialize)]
struct Card<'a> {
    kind: Kind,
    severity: Severity,
    summary: &'a str,
    unsure: bool,
    harm: Option<String>,
    culprit: Option<String>,
    waiting: Option<String>,
    /// Labels, each with its lines.
    chain: Vec<text::Part>,
    worst: Option<&'a Worst>,
    stack: &'a [Arc<Frame>],
    evidence: &'a [String],
    advice: &'a [String],
}

#[derive(Serialize)]
struct Histogram {
    title: &'static str,
    /// Lengths of time, and how often each was seen.
    values: Vec<(Nanos, u64)>,
}

impl<'a> Summary<'a> {
    pub fn new(report: &'a Report, model: &Model, timeline: &Timeline) -> io::Result<Self> {
        let card = |finding: &'a Finding| Card {
            kind: finding.kind,
            severity: finding.severity,
            summary: &finding.summary,
            unsure: finding.unsure,
            harm: finding.worst.as_ref().map(|worst| text::harm(finding, worst, &report.capture)),
            culprit: finding.culprit.as_ref().map(ToString::to_string),
            waiting: finding
                .waiting
                .as_ref()
                .filter(|_| finding.chain.is_empty())
                .map(ToString::to_string),
            chain: chains::parts(finding),
            worst: finding.worst.as_ref(),
            stack: &finding.stack,
            evidence: &finding.evidence,
            advice: &finding.advice,
        };
        Ok(Self {
            name: &report.target.name,
            heading: super::plain(|out| text::heading(report, out))?,
            started_micros: report.capture.started_at.as_microsecond(),
            headline: text::headline(report),
            findings: report.findings.iter().map(card).collect(),
            time_spent: chains::time_spent_rows(report),
            ruled_out: &report.ruled_out,
            remarks: &report.remarks,
            histograms: histograms(model, timeline),
        })
    }
}

fn histograms(model: &Model, timeline: &Timeline) -> [Histogram; 3] {
    let totals = model.totals();
    let mut stalls = Distribution::default();
    timeline.stalls.iter().for_each(|stall| stalls.record(stall.during.len()));
    let latencies = totals.latencies.values().map(|bucket| (bucket.lower, bucket.count));
    let wakes = model.threads().wakes().latencies.iter().flat_map(Distribution::values);
    [
        Histogram { title: "Stalls", values: stalls.values().collect() },
        Histogram { title: "Goroutine latency", values: latencies.collect() },
        Histogram { title: "Wake latency", values: wakes.collect() },
    ]
}
