//! Groups stalls into findings, and says which are problems.

use super::finding;
use crate::{
    event::Criteria,
    model::{Cause, Distribution, Kind, Model, Observer, Stall, Suspect, Suspects, Sysmon, Work},
    report::{Delay, Finding, Severity},
};
use gmp_probe_common::time::{Nanos, Timestamp};
use std::collections::VecDeque;

const REPEATS: usize = 3;
const REPEATS_WITHIN: Nanos = Nanos::from_secs(10);
const GRAVE_FACTOR: u64 = 10;
/// Work that waits without a break for this many thresholds is a problem, however short each wait.
const SUSTAINED_FACTOR: u64 = 100;
const STARTS_KEPT: usize = 32;
const MAX_GROUPS: usize = 256;

/// The stalls of one kind and, where each culprit is a fault of its own, of one culprit.
#[derive(Clone)]
pub(super) struct Group {
    pub kind: Kind,
    pub severity: Severity,
    pub delays: Distribution,
    pub suspects: Suspects,
    /// For each kind of work.
    pub waiters: [Suspects; Work::COUNT],
    pub worst: Stall,
    pub unsure: bool,
    pub sysmon_asleep: u64,
    pub sysmon_starved: u64,
    key: Option<Suspect>,
    starts: VecDeque<Timestamp>,
}

impl Group {
    fn of(kind: Kind, stall: &Stall, criteria: Criteria) -> Self {
        let delay = stall.delay();
        let grave = delay >= criteria.threshold * GRAVE_FACTOR
            || stall.during.len() >= criteria.threshold * SUSTAINED_FACTOR
            || criteria.trigger.is_some_and(|trigger| delay >= trigger);
        let mut group = Self {
            kind,
            severity: if grave { Severity::Problem } else { Severity::Note },
            delays: Distribution::default(),
            suspects: stall.suspects.clone(),
            waiters: Default::default(),
            worst: stall.clone(),
            unsure: stall.unsure,
            sysmon_asleep: u64::from(stall.sysmon == Sysmon::Asleep),
            sysmon_starved: u64::from(stall.sysmon == Sysmon::Starved),
            key: stall.suspects.chief().filter(|_| has_separate_culprits(kind)).cloned(),
            starts: [stall.during.from].into(),
        };
        group.delays.record(delay);
        group.suspects.scale_to(delay.as_secs_f64());
        if let Some(stack) = &stall.longest.waiter {
            group.waiters[stall.longest.work as usize]
                .accuse(&Suspect::Code(stack.clone()), delay.as_secs_f64());
        }
        group
    }

    fn has_key_of(&self, other: &Self) -> bool {
        match (&self.key, &other.key) {
            (Some(own), Some(other)) => own.is_same_as(other),
            (own, other) => own.is_none() && other.is_none(),
        }
    }

    fn absorb(&mut self, other: &Self) {
        self.suspects.merge(&other.suspects);
        self.waiters.iter_mut().zip(&other.waiters).for_each(|(own, other)| own.merge(other));
        self.delays.merge(&other.delays);
        if other.worst.delay() > self.worst.delay() {
            self.worst = other.worst.clone();
        }
        self.unsure |= other.unsure;
        self.sysmon_asleep += other.sysmon_asleep;
        self.sysmon_starved += other.sysmon_starved;
        self.starts.extend(&other.starts);
        let starts = self.starts.make_contiguous();
        starts.sort();
        let repeats =
            starts.windows(REPEATS).any(|run| run[REPEATS - 1] - run[0] <= REPEATS_WITHIN);
        self.severity = if repeats { Severity::Problem } else { self.severity.min(other.severity) };
        self.starts.drain(..self.starts.len().saturating_sub(STARTS_KEPT));
    }
}

/// Two calls that hold Ps are two faults, whereas all that runs shares the blame for a shortage.
fn has_separate_culprits(kind: Kind) -> bool {
    use Kind::{
        PHeldInCgo, PHeldInPageFault, PHeldInRawSyscall, PHeldInSyscall, SlowStopTheWorld,
        UnpreemptibleCode,
    };
    matches!(
        kind,
        PHeldInCgo
            | PHeldInSyscall
            | PHeldInRawSyscall
            | PHeldInPageFault
            | UnpreemptibleCode
            | SlowStopTheWorld
    )
}

/// Give it stalls, as an [`Observer`] or by hand; its memory is bounded.
pub struct StallGroups {
    criteria: Criteria,
    groups: Vec<Group>,
    delay: Delay,
}

impl StallGroups {
    pub fn new(criteria: Criteria) -> Self {
        Self { criteria, groups: Vec::new(), delay: Delay::default() }
    }

    pub fn delay(&self) -> Delay {
        let Delay { findings, host, collector, unexplained, .. } = self.delay;
        let all = findings + host + collector + unexplained;
        let explained_share = (all > Nanos::ZERO).then(|| 1.0 - unexplained.share_of(all));
        Delay { explained_share, ..self.delay }
    }

    /// Problems first, and then by total delay. Culprits that are no problem alone are judged
    /// together, and a stall with no culprit goes with the worst of its kind.
    pub fn findings(&self, model: &Model) -> Vec<Finding> {
        let stands_alone =
            |group: &&Group| group.severity == Severity::Problem && group.key.is_some();
        let mut merged: Vec<Group> = self.groups.iter().filter(stands_alone).cloned().collect();
        merged.sort_by_key(|group| std::cmp::Reverse(group.delays.total));
        let alone = merged.len();
        for group in self.groups.iter().filter(|group| !stands_alone(group)) {
            let first = if group.key.is_none() { 0 } else { alone };
            match merged[first..].iter_mut().find(|other| other.kind == group.kind) {
                Some(other) => other.absorb(group),
                None => merged.push(group.clone()),
            }
        }
        merged.sort_by_key(|group| (group.severity, std::cmp::Reverse(group.delays.total)));
        for group in &mut merged {
            // A process does not crowd itself if its neighbours together took more.
            if group.suspects.chief().is_some_and(|it| it.is_process(model.host().pid)) {
                group.suspects.demote_minor_chief();
            }
        }
        merged.iter().map(|group| finding::of_stalls(group, model)).collect()
    }
}

impl Observer for StallGroups {
    fn stall(&mut self, stall: &Stall) {
        *match stall.cause {
            Cause::Found(_) => &mut self.delay.findings,
            Cause::Host => &mut self.delay.host,
            Cause::Collector => &mut self.delay.collector,
            Cause::Unexplained => &mut self.delay.unexplained,
        } += stall.delay();
        let Cause::Found(kind) = stall.cause else { return };
        let mut group = Group::of(kind, stall, self.criteria);
        let place = |groups: &[Group], group: &Group| {
            groups.iter().position(|it| it.kind == kind && it.has_key_of(group))
        };
        if self.groups.len() >= MAX_GROUPS && place(&self.groups, &group).is_none() {
            group.key = None;
        }
        match place(&self.groups, &group) {
            Some(index) => self.groups[index].absorb(&group),
            None => self.groups.push(group),
        }
    }
}
