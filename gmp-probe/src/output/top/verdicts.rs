//! Findings in the live view's words.

use super::scene::Verdict;
use crate::{
    dump,
    frame::Frame,
    output::text::{self, Part},
    report::{Capture, Culprit, Finding},
};
use std::sync::Arc;

pub fn of_finding(finding: &Finding, capture: &Capture) -> Verdict {
    let harm = match &finding.worst {
        Some(worst) if worst.ongoing => format!("waiting for {}", worst.delay),
        Some(worst) => format!("{}x, worst {}", finding.episodes, worst.delay),
        None => format!("{}x so far", finding.episodes),
    };
    let mut parts = text::finding_parts(finding, capture, true);
    parts.push(stack(&finding.stack));
    Verdict {
        severity: finding.severity,
        kind: finding.kind.name(),
        summary: finding.summary.clone(),
        harm,
        culprit: finding.culprit.as_ref().map(|culprit| match culprit {
            Culprit::Code { frame, .. } => frame.to_string(),
            Culprit::Process { .. } => culprit.to_string(),
        }),
        parts,
    }
}

pub fn of_growth(finding: &dump::Finding) -> Verdict {
    let culprit = finding.culprit.as_ref().map(ToString::to_string);
    let (growth, _) = finding.evidence.split_once(" in ").unwrap_or_default();
    Verdict {
        severity: finding.severity,
        kind: finding.kind.name(),
        summary: finding.summary.into(),
        harm: growth.into(),
        parts: vec![
            ("Seen", vec![finding.evidence.clone()]),
            ("Culprit", Vec::from_iter(culprit.clone())),
            ("Try", vec![finding.advice.into()]),
        ],
        culprit,
    }
}

pub fn stack(frames: &[Arc<Frame>]) -> Part {
    ("Stack", frames.iter().map(ToString::to_string).collect())
}
