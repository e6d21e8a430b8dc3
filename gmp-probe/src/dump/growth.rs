//! Finds the groups of goroutines that keep growing.

use super::{Goroutines, Group};
use crate::{
    diagnose::advice,
    model::Kind,
    report::{Culprit, Finding, Severity},
};
use gmp_probe_common::time::Nanos;
use rustc_hash::FxHashMap;
use std::{borrow::Borrow, cmp::Reverse};

/// Less than this is a handful of new connections.
const MIN_GROWTH: u64 = 10;

/// The time that `counts` cover, if they are enough to judge: two cannot tell a leak from requests
/// in flight.
pub fn judged_span(counts: &[impl Borrow<Goroutines>]) -> Option<Nanos> {
    let [first, _, .., last] = counts else { return None };
    Some(last.borrow().at - first.borrow().at)
}

/// Judges successive `counts` of one depth, oldest first. The fastest growth comes first.
pub fn growing_groups(counts: &[impl Borrow<Goroutines>]) -> Vec<Finding> {
    let Some(span) = judged_span(counts) else { return Vec::new() };
    let counts: Vec<&Goroutines> = counts.iter().map(Borrow::borrow).collect();
    let last = counts[counts.len() - 1];
    let by_likeness: Vec<FxHashMap<_, _>> = counts
        .iter()
        .map(|count| count.groups.iter().map(|group| (&group.likeness, group)).collect())
        .collect();
    let growing = last.groups.iter().filter_map(|group| {
        let history = by_likeness.iter().map(|groups| groups.get(&group.likeness).copied());
        let history: Vec<_> =
            history.map(|group| group.map(Size::of).unwrap_or_default()).collect();
        let severity = judge(&history)?;
        let before = history[0].count;
        let rate = (group.count - before) as f64 / span.as_secs_f64();
        let creator = group.created_by.first();
        let summary = match severity {
            Severity::Problem => advice::summary(Kind::GoroutineGrowth),
            Severity::Note => "One group of goroutines grew, but not steadily",
        };
        let culprit = group.likeness.culprit.clone().map(Culprit::from);
        let finding = Finding {
            episodes: group.count - before,
            evidence: vec![format!(
                "from {before} to {} in {span} ({rate:.1} a second), in {}{}",
                group.count,
                group.likeness.wait_reason.as_deref().unwrap_or(group.likeness.state.name()),
                creator.map(|it| format!(", created by {}", it.frame)).unwrap_or_default(),
            )],
            stack: group.likeness.stack.clone(),
            advice: vec![advice::GOROUTINE_GROWTH.into()],
            ..Finding::new(Kind::GoroutineGrowth, severity, summary, culprit)
        };
        Some((Reverse(group.count - before), finding))
    });
    let mut growing: Vec<_> = growing.collect();
    growing.sort_by_key(|(growth, _)| *growth);
    growing.into_iter().map(|(_, finding)| finding).collect()
}

#[derive(Clone, Copy, Default)]
struct Size {
    count: u64,
    oldest: u64,
    newest: u64,
}

impl Size {
    fn of(group: &Group) -> Self {
        Self { count: group.count, oldest: group.oldest_id.0, newest: group.newest_id.0 }
    }
}

/// A leak gains new goroutines and keeps old ones. A pool that is going idle gains no new ones,
/// and a group of requests in flight keeps no old ones.
fn judge(history: &[Size]) -> Option<Severity> {
    let [first, .., previous, last] = history else { return None };
    let steps = || history.windows(2).map(|pair| (pair[0].count, pair[1].count));
    let is_piling_up = last.count >= first.count + MIN_GROWTH
        && steps().all(|(before, after)| after >= before)
        && last.newest > first.newest
        && last.oldest <= previous.newest;
    let rises = steps().filter(|(before, after)| after > before).count();
    is_piling_up.then_some(if rises * 2 > steps().count() {
        Severity::Problem
    } else {
        Severity::Note
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(counts: [u64; 5], ids: impl Fn(u64) -> (u64, u64)) -> Option<Severity> {
        let history =
            counts.map(|count| Size { count, oldest: ids(count).0, newest: ids(count).1 });
        judge(&history)
    }

    #[test]
    fn only_steady_piling_up_is_a_problem() {
        let kept = |count| (1, count);
        assert_eq!(judged([5, 20, 20, 40, 60], kept), Some(Severity::Problem));
        assert_eq!(judged([5, 5, 60, 60, 60], kept), Some(Severity::Note));
        assert_eq!(judged([5, 40, 30, 50, 60], kept), None);
        assert_eq!(judged([5, 6, 7, 8, 9], kept), None);
    }

    #[test]
    fn neither_a_pool_nor_requests_in_flight_leak() {
        let rising = [10, 20, 30, 40, 50];
        assert_eq!(judged(rising, |_| (1, 64)), None);
        assert_eq!(judged(rising, |count| (count * 1000, count * 1001)), None);
    }
}
