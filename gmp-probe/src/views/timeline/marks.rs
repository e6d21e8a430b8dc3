//! The episodes that a timeline marks: stalls, held-up goroutines and wakes.

use crate::{
    event::Stack,
    model::{Cause, Interval, Stall, Step, Suspect, Work, goroutines::Holdup},
};
use gmp_probe_common::{ids::Tid, kinds::WakeCause, time::Nanos};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// A call may have begun long before anybody waited for it. This many delays of that are shown.
const LONGEST_LEAD_UP: u64 = 4;

/// A wake by one of the process's own threads.
#[derive(Clone, Debug, PartialEq)]
pub struct Arrow {
    pub waker: Tid,
    pub woken: Tid,
    pub cause: WakeCause,
    /// From the waker's first step to the woken thread's switch-in.
    pub during: Interval,
}

pub struct StallMark {
    /// Its longest wait.
    pub during: Interval,
    pub cause: Cause,
    pub suspect: Option<Suspect>,
    pub work: Work,
    pub steps: Vec<Step>,
    /// Nothing in its surroundings has been merged or dropped.
    pub is_detailed: bool,
}

impl StallMark {
    pub(super) fn new(stall: &Stall) -> Self {
        Self {
            during: stall.longest.during,
            cause: stall.cause,
            suspect: stall.suspects.chief().cloned(),
            work: stall.longest.work,
            steps: stall.steps.clone(),
            is_detailed: true,
        }
    }

    pub fn stack(&self) -> Option<&Stack> {
        self.suspect.as_ref()?.stack()
    }

    pub fn culprit(&self) -> Option<String> {
        Some(match self.suspect.as_ref()? {
            Suspect::Code(stack) => stack.culprit().to_string(),
            Suspect::Process(process) => format!("process {}", process.name),
        })
    }

    /// At least what the page shows when it goes to this stall.
    pub fn surroundings(&self) -> Interval {
        let Interval { from, to } = self.during;
        let earliest = from - self.during.len() * LONGEST_LEAD_UP;
        let first_step = self.steps.first().map_or(from, |step| step.at.clamp(earliest, from));
        let told = Interval::new(first_step, to);
        told.widened(told.len() / 2)
    }
}

/// The longest of each cause, then the longest of each culprit, then the rest by length. A finding's
/// worst stall is thus never crowded out by those of a worse finding.
pub(super) fn put_worst_first(stalls: &mut Vec<StallMark>) {
    stalls.sort_by_key(|stall| Reverse(stall.during.len()));
    let (mut causes, mut culprits) = (FxHashSet::default(), FxHashSet::default());
    let rank = |stall: StallMark| {
        let is_first =
            (causes.insert(stall.cause), culprits.insert((stall.cause, stall.culprit())));
        (Reverse(is_first), stall)
    };
    let mut ranked: Vec<_> = stalls.drain(..).map(rank).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    stalls.extend(ranked.into_iter().map(|(_, stall)| stall));
}

/// Unbroken waiting for one lock, pool, channel, peer or disk.
pub struct HoldupMark {
    /// As it was when the most goroutines waited, but with the whole episode.
    pub peak: Holdup,
    pub longest: Nanos,
}

impl HoldupMark {
    pub(super) fn new(holdup: &Holdup) -> Self {
        Self { peak: holdup.clone(), longest: Nanos::ZERO }
    }

    /// Takes in a further sample of the same episode.
    pub(super) fn extend(&mut self, holdup: &Holdup) {
        let weight = |it: &Holdup| (it.is_stall, it.culprit.is_some(), it.waiting);
        if weight(holdup) > weight(&self.peak) {
            self.peak = holdup.clone();
        }
        (self.peak.episode, self.longest) = (holdup.episode, self.longest.max(holdup.oldest));
    }
}
