//! Findings in the live view's words.

use crate::{
    event::Frame,
    model::Kind,
    output::{
        chains,
        text::{self, Part},
    },
    report::{Capture, Culprit, Finding},
};
use std::sync::Arc;

pub fn harm(finding: &Finding) -> String {
    match &finding.worst {
        Some(worst) if worst.ongoing => format!("waiting for {}", worst.delay),
        Some(_) if let Some(harm) = finding.harm => {
            format!("{} waiting", chains::mean(harm.mean_waiting))
        }
        Some(worst) => format!("{}x, worst {}", finding.episodes, worst.delay),
        None if finding.kind == Kind::GoroutineGrowth => format!("{} more", finding.episodes),
        None => format!("{}x so far", finding.episodes),
    }
}

pub fn culprit(finding: &Finding) -> Option<String> {
    finding.culprit.as_ref().map(|culprit| match culprit {
        Culprit::Code { frame, .. } => frame.to_string(),
        Culprit::Process { .. } => culprit.to_string(),
    })
}

pub fn parts(finding: &Finding, capture: &Capture) -> Vec<Part> {
    let mut parts = text::finding_parts(finding, capture, true);
    if let (None, Some(culprit)) = (finding.suspects.first(), &finding.culprit) {
        parts.insert(1, ("Culprit", vec![culprit.to_string()]));
    }
    parts.push(stack(&finding.stack));
    parts
}

pub fn stack(frames: &[Arc<Frame>]) -> Part {
    ("Stack", frames.iter().map(ToString::to_string).collect())
}
