//! The stalls and pauses that the page marks, each stall with the finding that it is part of.
//! Times are nanoseconds from the start.

use super::stacks::{StackId, Stacks};
use crate::{
    diagnose::describe_steps,
    event::Stack,
    model::{Cause, Interval, Model},
    report::{Culprit, Finding, Report, ReportedStep},
    views::timeline::{HoldupMark, Timeline},
};
use gmp_probe_common::time::{Nanos, Timestamp};
use serde::Serialize;

#[derive(Serialize)]
pub struct StallMark {
    from: Nanos,
    to: Nanos,
    cause: &'static str,
    /// An index into the report's findings.
    finding: Option<usize>,
    culprit: Option<String>,
    stack: StackId,
    steps: Vec<ReportedStep>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PauseMark {
    from: Nanos,
    to: Nanos,
    /// Until the last P had stopped.
    stopping: Nanos,
    is_for_gc: Option<bool>,
    /// Of the goroutine that asked.
    stack: StackId,
}

/// The scheduler's stalls, and the episodes in which goroutines were held up.
pub fn stalls<'a>(
    report: &Report,
    model: &Model,
    timeline: &'a Timeline,
    stacks: &mut Stacks<'a>,
) -> Vec<StallMark> {
    let start = model.watched().from;
    // A finding may have another name than the cause of the stalls that it is made of.
    let cause_of = |finding: &Finding| {
        let worst = timeline.stalls.iter().find(|it| is_worst_of(finding, it.during, start));
        worst.map_or(Cause::Found(finding.kind), |stall| stall.cause)
    };
    let causes: Vec<_> = report.findings.iter().map(cause_of).collect();
    let of_cause = |cause: Cause| {
        let (findings, causes) = (report.findings.iter().enumerate(), &causes);
        findings.filter(move |(index, it)| [causes[*index], Cause::Found(it.kind)].contains(&cause))
    };
    let mut marks = Vec::new();
    for stall in &timeline.stalls {
        marks.push(StallMark {
            from: stall.during.from - start,
            to: stall.during.to - start,
            cause: stall.cause.name(),
            finding: owner(of_cause(stall.cause), stall.during, stall.stack(), start),
            culprit: stall.culprit(),
            stack: stacks.id(stall.stack()),
            steps: describe_steps(&stall.steps, Some(stall.work), model),
        });
    }
    for HoldupMark { peak, .. } in timeline.holdups.values() {
        let stack = peak.culprit.as_ref().map(|(_, stack)| stack);
        // Other locks, pools and peers have waits of the same kind, which made no finding.
        let candidates = of_cause(Cause::Found(peak.kind)).filter(|(_, finding)| {
            finding.chain.iter().any(|link| link.frame == peak.victim) || blames(finding, stack)
        });
        marks.push(StallMark {
            from: peak.episode.from - start,
            to: peak.episode.to - start,
            cause: peak.kind.name(),
            finding: owner(candidates, peak.episode, stack, start),
            culprit: peak.culprit.as_ref().map(|(frame, _)| frame.to_string()),
            stack: stacks.id(stack),
            steps: Vec::new(),
        });
    }
    marks
}

fn is_worst_of(finding: &Finding, during: Interval, start: Timestamp) -> bool {
    let worst = finding.worst.as_ref();
    worst.is_some_and(|it| (start + it.at, it.delay) == (during.from, during.len()))
}

fn blames(finding: &Finding, stack: Option<&Stack>) -> bool {
    let mut suspects = finding.suspects.iter().map(|it| &it.culprit).filter_map(Culprit::frame);
    stack.is_some_and(|stack| suspects.any(|it| it.function == stack.culprit().function))
}

/// As the diagnosis groups them: a stall with no culprit goes with the worst finding of its kind,
/// and minor culprits share the last.
fn owner<'a>(
    candidates: impl Iterator<Item = (usize, &'a Finding)> + Clone,
    during: Interval,
    stack: Option<&Stack>,
    start: Timestamp,
) -> Option<usize> {
    let owner = (candidates.clone().find(|(_, it)| is_worst_of(it, during, start)))
        .or_else(|| candidates.clone().find(|(_, it)| stack.is_none() || blames(it, stack)))
        .or_else(|| candidates.last());
    owner.map(|(index, _)| index)
}

pub fn pauses<'a>(
    start: Timestamp,
    timeline: &'a Timeline,
    stacks: &mut Stacks<'a>,
) -> Vec<PauseMark> {
    let marks = timeline.pauses.iter().map(|pause| PauseMark {
        from: pause.during.from - start,
        to: pause.during.to - start,
        stopping: pause.stopping().len(),
        is_for_gc: pause.is_for_gc(),
        stack: stacks.id(pause.request.as_ref()),
    });
    marks.collect()
}
