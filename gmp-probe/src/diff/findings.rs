//! Pairs the findings of two captures, and tells a change from noise.

use crate::{
    model::Kind,
    report::{Culprit, Finding, FindingKey, Harm, Severity},
};
use gmp_probe_common::vocabulary;
use serde::Serialize;

/// A change must be this many standard errors, which come from the variation within each capture.
const LEAST_ERRORS: f64 = 3.0;
/// Two runs of one program differ by more than that variation shows, but seldom by this factor.
const LEAST_FACTOR: f64 = 1.75;

vocabulary! {
    #[derive(Serialize)]
    #[serde(rename_all = "snake_case")]
    Change {
        New = "new",
        Worse = "worse",
        Gone = "gone",
        Better = "better",
        Same = "same",
    }
}

#[derive(Debug, Serialize)]
pub struct ComparedFinding {
    pub key: FindingKey,
    pub kind: Kind,
    pub summary: String,
    /// As it is afterwards, unless it is gone.
    pub culprit: Option<Culprit>,
    pub before: Option<Side>,
    pub after: Option<Side>,
    pub change: Change,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Side {
    pub severity: Severity,
    #[serde(flatten)]
    pub harm: Harm,
    /// For a pattern, its threads or wakes.
    pub episodes_per_second: f64,
}

impl ComparedFinding {
    pub fn is_regression(&self) -> bool {
        matches!(self.change, Change::New | Change::Worse)
            && self.after.is_some_and(|it| it.severity == Severity::Problem)
    }
}

/// The findings of a capture of so many seconds.
pub type Findings<'a> = (&'a [Finding], f64);

pub fn compare(
    (before, seconds_before): Findings,
    (after, seconds_after): Findings,
) -> Vec<ComparedFinding> {
    let (mut earlier, mut later): (Vec<_>, Vec<_>) =
        (before.iter().collect(), after.iter().collect());
    let mut pairs = Vec::new();
    for is_match in [|a: &Finding, b: &Finding| a.key == b.key, is_probably_the_same] {
        earlier.retain(|&old| {
            let new =
                later.iter().position(|new| is_match(old, new)).map(|index| later.remove(index));
            pairs.extend(new.map(|new| (Some(old), Some(new))));
            new.is_none()
        });
    }
    pairs.extend(earlier.into_iter().map(|old| (Some(old), among_echoes(old, after))));
    pairs.extend(later.into_iter().map(|new| (among_echoes(new, before), Some(new))));

    let side = |finding: &Finding, seconds: f64| Side {
        severity: finding.severity,
        harm: finding.harm,
        episodes_per_second: finding.episodes as f64 / seconds,
    };
    let rows = pairs.into_iter().filter_map(|(old, new)| {
        let Finding { key, kind, summary, culprit, .. } = new.or(old)?.clone();
        let (before, after) =
            (old.map(|it| side(it, seconds_before)), new.map(|it| side(it, seconds_after)));
        Some(ComparedFinding {
            key,
            kind,
            summary,
            culprit,
            before,
            after,
            change: change(kind, before, after),
        })
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| {
        (
            !row.is_regression(),
            [row.before, row.after].iter().flatten().map(|it| it.severity).min(),
            row.change,
        )
    });
    rows
}

/// Where many share the blame, which of them comes first is chance.
fn is_probably_the_same(a: &Finding, b: &Finding) -> bool {
    let suspects = |a: &Finding, b: &Finding| {
        a.suspects.iter().any(|it| FindingKey::new(a.kind, Some(&it.culprit)) == b.key)
    };
    let has_one_at_most = matches!(
        a.kind,
        Kind::PShortage
            | Kind::CpuThrottled
            | Kind::CpuContention
            | Kind::GcPressure
            | Kind::SlowFileIo
            | Kind::Deadlock
    );
    a.kind == b.kind
        && (has_one_at_most
            || a.culprit.is_none()
            || b.culprit.is_none()
            || suspects(a, b)
            || suspects(b, a))
}

/// What is a finding of its own in one capture may be an echo of another in the other.
fn among_echoes<'a>(finding: &Finding, others: &'a [Finding]) -> Option<&'a Finding> {
    others
        .iter()
        .flat_map(|it| &it.echoes)
        .find(|it| it.key == finding.key || is_probably_the_same(it, finding))
}

fn change(kind: Kind, before: Option<Side>, after: Option<Side>) -> Change {
    let amount = |side: Option<Side>| match side {
        None => (0.0, 0.0),
        Some(side) if kind.is_pattern() => (side.episodes_per_second, 0.0),
        Some(Side { harm, .. }) => (harm.mean_waiting, harm.mean_waiting_error),
    };
    let ((old, old_error), (new, new_error)) = (amount(before), amount(after));
    let differs = (new - old).abs() > LEAST_ERRORS * old_error.hypot(new_error)
        && old.max(new) > old.min(new) * LEAST_FACTOR;
    let is_problem = |side: Side| side.severity == Severity::Problem;
    match (before, after) {
        (Some(old), None) if differs || is_problem(old) => Change::Gone,
        (None, Some(new)) if differs || is_problem(new) => Change::New,
        // Its queue grows for as long as it lasts, so its size says only when the capture began.
        _ if !differs || kind == Kind::Deadlock => Change::Same,
        _ if new < old => Change::Better,
        _ => Change::Worse,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Frame, Origin};
    use std::sync::Arc;

    fn held(function: &str, line: u32, mean_waiting: f64, mean_waiting_error: f64) -> Finding {
        let frame = Frame {
            function: function.into(),
            file: "a.go".into(),
            line,
            origin: Origin::Program,
            dependency: false,
        };
        let severity = if mean_waiting >= 0.02 { Severity::Problem } else { Severity::Note };
        Finding {
            harm: Harm { share_of_time: mean_waiting, mean_waiting, mean_waiting_error },
            ..Finding::new(Kind::PHeldInCgo, severity, "", Some(Arc::new(frame).into()))
        }
    }

    fn changes(before: &[Finding], after: &[Finding]) -> Vec<Change> {
        compare((before, 10.0), (after, 5.0)).iter().map(|it| it.change).collect()
    }

    #[test]
    fn a_rebuild_moves_lines_and_closures_and_changes_nothing() {
        let (before, after) =
            (held("main.f.func1", 10, 0.2, 0.01), held("main.f.func3", 42, 0.22, 0.01));
        assert_eq!(changes(&[before], &[after]), [Change::Same]);
    }

    #[test]
    fn a_change_must_stand_out_from_each_captures_own_variation() {
        let change = |before, after, error| {
            changes(&[held("main.f", 1, before, error)], &[held("main.f", 1, after, error)])
        };
        assert_eq!(change(0.2, 0.05, 0.01), [Change::Better]);
        assert_eq!(change(0.05, 0.2, 0.01), [Change::Worse]);
        assert_eq!(change(0.2, 0.05, 0.05), [Change::Same]);
    }

    #[test]
    fn another_culprit_is_another_fault_but_a_stray_note_is_none() {
        let (old, new) = (held("main.f", 1, 0.2, 0.01), held("main.g", 1, 0.2, 0.01));
        assert_eq!(changes(&[old], &[new]), [Change::New, Change::Gone]);
        assert_eq!(changes(&[], &[held("main.f", 1, 0.001, 0.001)]), [Change::Same]);
    }
}
