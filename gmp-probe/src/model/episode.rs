//! Episodes: unbroken intervals in which work waited.

use super::{Cause, Interval, Moment, Pause, Suspects, Wait};
use crate::frame::Stack;
use gmp_probe_common::time::{Nanos, Timestamp};

/// A process that is always saturated would otherwise have one episode, with one cause, at the end.
const LONGEST_EPISODE: Nanos = Nanos::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sysmon {
    Looking,
    /// In its deep sleep, which it enters when all Ps are idle.
    Asleep,
    /// Waiting for a CPU.
    Starved,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Episode {
    pub during: Interval,
    /// Its length is the episode's delay.
    pub longest: Wait,
    /// Where the goroutine of that wait was, if known.
    pub waiter: Option<Stack>,
    pub cause: Cause,
    pub suspects: Suspects,
    /// How many Ps the cause took at some time.
    pub procs: usize,
    pub pause: Option<Pause>,
    pub sysmon: Sysmon,
    pub moments: Vec<Moment>,
    /// Events were lost near it.
    pub unsure: bool,
}

impl Episode {
    pub fn delay(&self) -> Nanos {
        self.longest.during.len()
    }
}

/// An episode that may still grow.
#[derive(Clone, Copy, Debug)]
pub(super) struct Draft {
    pub during: Interval,
    pub longest: Wait,
}

impl Draft {
    fn belongs_with(&self, other: &Self) -> bool {
        self.longest.during.touches(other.longest.during)
            || self.during.touches(other.during)
                && self.during.hull(other.during).len() <= LONGEST_EPISODE
    }
}

#[derive(Default)]
pub(super) struct Drafts(Vec<Draft>);

impl Drafts {
    /// Overlapping waits are one episode, however many Ps or goroutines they are on.
    /// `backlog_from` is since when shorter waits have led up to this one without a break.
    pub fn add(&mut self, wait: Wait, backlog_from: Timestamp) {
        let mut draft =
            Draft { during: Interval::new(backlog_from, wait.during.to), longest: wait };
        while let Some(index) = self.0.iter().rposition(|other| other.belongs_with(&draft)) {
            let other = self.0.remove(index);
            draft.during = draft.during.hull(other.during);
            if other.longest.during.len() >= draft.longest.during.len() {
                draft.longest = other.longest;
            }
        }
        self.0.push(draft);
    }

    pub fn take_ended_before(&mut self, horizon: Timestamp) -> Vec<Draft> {
        let mut ended: Vec<_> = self.0.extract_if(.., |draft| draft.during.to < horizon).collect();
        ended.sort_by_key(|draft| draft.during.from);
        ended
    }

    pub fn longest(&self) -> impl Iterator<Item = Wait> {
        self.0.iter().map(|draft| draft.longest)
    }
}
