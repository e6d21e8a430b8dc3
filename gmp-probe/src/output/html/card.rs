//! One finding, in the words of the text report.

use super::chain::Chain;
use crate::{
    event::Frame,
    model::Kind,
    output::text,
    report::{Capture, Culprit, Finding, Severity, Worst},
};
use serde::Serialize;
use std::{io, sync::Arc};

#[derive(Serialize)]
pub struct Card<'a> {
    kind: Kind,
    severity: Severity,
    summary: &'a str,
    unsure: bool,
    parts: Vec<Part>,
    /// What its Copy button gives.
    text: String,
    culprit: Option<String>,
    /// The culprit's line, if it is code.
    blamed: Option<&'a Arc<Frame>>,
    stack: &'a [Arc<Frame>],
    worst: Option<&'a Worst>,
    chain: Option<Chain<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    label: &'static str,
    lines: Vec<String>,
    /// The page puts the steps of whichever stall it shows in this one's place.
    is_steps: bool,
}

impl<'a> Card<'a> {
    pub fn new(finding: &'a Finding, capture: &Capture) -> io::Result<Self> {
        let steps: Vec<_> =
            finding.worst.iter().flat_map(|it| text::step_lines(&it.steps)).collect();
        let parts = text::finding_parts(finding, capture, true).into_iter();
        let parts = parts.filter(|(_, lines)| !lines.is_empty());
        Ok(Self {
            kind: finding.kind,
            severity: finding.severity,
            summary: &finding.summary,
            unsure: finding.unsure,
            parts: parts
                .map(|(label, lines)| Part { label, is_steps: lines == steps, lines })
                .collect(),
            text: super::plain(|out| text::write_finding(finding, capture, true, out))?,
            culprit: finding.culprit.as_ref().map(ToString::to_string),
            blamed: finding.culprit.as_ref().and_then(Culprit::frame),
            stack: &finding.stack,
            worst: finding.worst.as_ref(),
            chain: Chain::of(finding),
        })
    }
}
