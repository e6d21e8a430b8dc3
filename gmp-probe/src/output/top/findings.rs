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
        Some(worst) if worst.ongoing => format!("for {}", worst.delay),
        Some(_) if finding.kind.is_of_goroutines() => {
            format!("{} waiting", chains::mean(finding.harm.mean_waiting))
        }
        Some(worst) => {
            format!("{:.0}%, worst {}", finding.harm.share_of_time * 100.0, worst.delay)
        }
        None if finding.kind == Kind::GoroutineGrowth => format!("{} more", finding.episodes),
        None => format!("{}x so far", finding.episodes),
    }
}

pub fn culprit(finding: &Finding) -> Option<String> {
    finding.culprit.as_ref().map(|culprit| match culprit {
        // Its import path could push the line number off the screen.
        Culprit::Code { frame, .. } => finding.caller.as_ref().unwrap_or(frame).short().to_string(),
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
