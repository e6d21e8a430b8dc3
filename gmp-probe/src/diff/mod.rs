//! Compares the reports of two captures. Its JSON form is these types; docs/diff.md describes them.

mod caveats;
mod findings;
mod moves;

pub use findings::{Change, ComparedFinding, Side};
pub use moves::Move;

use crate::report::{Report, Verdict};
use gmp_probe_common::time::Nanos;
use serde::Serialize;

pub const SCHEMA: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub schema: u32,
    pub before: Summary,
    pub after: Summary,
    /// False if the captures differ in more than the program; the caveats say how.
    pub comparable: bool,
    pub caveats: Vec<String>,
    /// Regressions first.
    pub findings: Vec<ComparedFinding>,
    /// The largest change first.
    pub time_spent: Vec<Move>,
}

#[derive(Debug, Serialize)]
pub struct Summary {
    pub name: String,
    pub verdict: Verdict,
    pub started_at: jiff::Timestamp,
    #[serde(rename = "duration_ns")]
    pub duration: Nanos,
}

impl Comparison {
    pub fn of(before: &Report, after: &Report) -> Self {
        let summary = |report: &Report| Summary {
            name: report.target.name.clone(),
            verdict: report.verdict,
            started_at: report.capture.started_at,
            duration: report.capture.duration,
        };
        let caveats = caveats::of(before, after);
        Self {
            schema: SCHEMA,
            before: summary(before),
            after: summary(after),
            comparable: caveats.is_empty(),
            caveats,
            findings: findings::compare(findings_of(before), findings_of(after)),
            time_spent: moves::between(before, after),
        }
    }

    pub fn has_regression(&self) -> bool {
        self.findings.iter().any(ComparedFinding::is_regression)
    }
}

fn findings_of(report: &Report) -> findings::Findings<'_> {
    (&report.findings, report.capture.duration.as_secs_f64())
}
