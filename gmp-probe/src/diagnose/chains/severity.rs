//! Whether a bottleneck is a problem, a note, or not worth a word. docs/findings.md has the rules.

use super::blame::Blame;
use crate::{
    diagnose::toll::{GRAVE_FACTOR, PROBLEM_SHARE},
    event::{Criteria, goroutines::Doing},
    model::{
        Kind,
        goroutines::{Bottleneck, Goroutines},
    },
    report::Severity,
};
use gmp_probe_common::time::Nanos;

/// Fewer samples than this may all be of one hiccup.
const FEWEST_SAMPLES: u64 = 3;
const LARGE_SHARE: f64 = 0.1;
const NOTABLE_MEAN: f64 = 0.1;
/// One wait of this many thresholds is a problem however few share it.
const HANG_FACTOR: u64 = 100;
/// Calls that are slow for more of the time than this leave too little of it to compare with.
const CONSTANT_SHARE: f64 = 0.7;
/// A bottleneck is an echo of stalls if it lasts at most this many times as long as they do.
const ECHO_FACTOR: u64 = 2;

pub fn of(
    bottleneck: &Bottleneck,
    sampled: Nanos,
    has_bystanders: bool,
    criteria: Criteria,
) -> Option<Severity> {
    let Bottleneck { longest, samples, .. } = *bottleneck;
    let mean = |weight: f64| weight / sampled.as_secs_f64();
    let (all, requests) = (mean(bottleneck.lasting), mean(bottleneck.lasting_in_requests));
    let share = if samples < FEWEST_SAMPLES { 0.0 } else { bottleneck.time.share_of(sampled) };
    let is_long = longest >= criteria.threshold * GRAVE_FACTOR;
    let is_grave = longest >= criteria.trigger.unwrap_or(criteria.threshold * HANG_FACTOR);
    let is_notable = share >= PROBLEM_SHARE || is_long;
    let is_of_requests = requests * 2.0 >= all;
    let hurts_requests = (requests >= NOTABLE_MEAN && is_notable)
        || (is_of_requests && (share >= LARGE_SHARE || is_grave));
    let is_problem = match bottleneck.kind() {
        Kind::Deadlock => return Some(Severity::Problem),
        Kind::SlowPeer => return hurts_requests.then_some(Severity::Note),
        // A healthy disk takes some milliseconds over a sync, so only calls far longer count.
        Kind::SlowFileIo => {
            let long_share = bottleneck.time_in_long_waits.share_of(sampled);
            let is_slow = long_share >= LARGE_SHARE || is_grave;
            if !(is_slow || (hurts_requests && long_share >= PROBLEM_SHARE)) {
                return None;
            }
            hurts_requests || has_bystanders
        }
        // Workers that serve no request are in trouble if one of them is always held up.
        Kind::LockContention => hurts_requests || (all >= 1.0 && is_notable),
        _ => hurts_requests,
    };
    let is_worth_a_note =
        if is_of_requests { is_notable } else { share >= LARGE_SHARE || is_grave };
    if is_problem { Some(Severity::Problem) } else { is_worth_a_note.then_some(Severity::Note) }
}

/// Whether requests were parked when the file calls were slow, and much less so otherwise. A
/// database's requests wait like that for its log, through channels that lead to no holder.
pub fn holds_up_bystanders(bottleneck: &Bottleneck, goroutines: &Goroutines) -> bool {
    let (slow, sampled) = (bottleneck.time_in_long_waits, goroutines.sampled());
    let during = bottleneck.bystanders.total() / slow.as_secs_f64();
    let otherwise = (goroutines.parked_requests() - bottleneck.bystanders.total())
        / (sampled - slow).as_secs_f64();
    during >= 0.5 && (slow.share_of(sampled) > CONSTANT_SHARE || during >= otherwise * 1.5)
}

/// Whether the stalls of the scheduler or the machine, which took so long in all, account for it.
pub fn is_echo(bottleneck: &Bottleneck, blame: &Blame, stalled: Nanos) -> bool {
    let root = blame.chain.and_then(|chain| chain.links.last()).map(|link| link.doing);
    let factor = match root {
        // Such a holder also waits again and again for less than the threshold.
        Some(Doing::Runnable | Doing::Runtime) => ECHO_FACTOR * GRAVE_FACTOR,
        // No stall makes a sleep, a disk or a peer slow, so these are in doubt only if brief.
        Some(Doing::Sleep | Doing::File | Doing::PipeWrite | Doing::Reply) => 1,
        _ => ECHO_FACTOR,
    };
    bottleneck.deadlock.is_none() && bottleneck.time <= stalled * factor
}
