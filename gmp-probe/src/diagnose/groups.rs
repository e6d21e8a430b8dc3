//! Groups stalls into findings, and says which are problems.

use super::{finding, toll::Toll};
use crate::{
    event::Criteria,
    model::{Cause, Distribution, Kind, Model, Observer, Stall, Suspect, Suspects, Sysmon, Work},
    report::{Delay, Finding, Severity},
};
use gmp_probe_common::time::Nanos;
use std::cmp::Reverse;

const MAX_GROUPS: usize = 256;

/// The stalls of one kind and, where each culprit is a fault of its own, of one culprit.
#[derive(Clone)]
pub(super) struct Group {
    pub kind: Kind,
    pub toll: Toll,
    pub delays: Distribution,
    pub suspects: Suspects,
    /// For each kind of work.
    pub waiters: [Suspects; Work::COUNT],
    pub worst: Stall,
    pub unsure: bool,
    pub sysmon_asleep: u64,
    pub sysmon_starved: u64,
    key: Option<Suspect>,
}

impl Group {
    /// `first` has yet to be added.
    fn new(kind: Kind, key: Option<&Suspect>, first: &Stall) -> Self {
        let (toll, delays, suspects, waiters, unsure, sysmon_asleep, sysmon_starved) =
            Default::default();
        let (key, worst) = (key.cloned(), first.clone());
        Self {
            kind,
            toll,
            delays,
            suspects,
            waiters,
            worst,
            unsure,
            sysmon_asleep,
            sysmon_starved,
            key,
        }
    }

    fn is_for(&self, kind: Kind, key: Option<&Suspect>) -> bool {
        self.kind == kind
            && match (&self.key, key) {
                (Some(own), Some(other)) => own.is_same_as(other),
                (own, other) => own.is_none() && other.is_none(),
            }
    }

    fn add(&mut self, stall: &Stall) {
        let (weight, mut suspects) =
            (stall.time.max(stall.delay()).as_secs_f64(), stall.suspects.clone());
        suspects.scale_to(weight);
        self.suspects.merge(&suspects);
        if let Some(stack) = &stall.longest.waiter {
            self.waiters[stall.longest.work as usize].accuse(&Suspect::Code(stack.clone()), weight);
        }
        self.toll.add(stall);
        self.delays.record(stall.delay());
        self.note_worst(stall);
        self.unsure |= stall.unsure;
        self.sysmon_asleep += u64::from(stall.sysmon == Sysmon::Asleep);
        self.sysmon_starved += u64::from(stall.sysmon == Sysmon::Starved);
    }

    fn absorb(&mut self, other: &Self) {
        self.suspects.merge(&other.suspects);
        self.waiters.iter_mut().zip(&other.waiters).for_each(|(own, other)| own.merge(other));
        self.toll.merge(&other.toll);
        self.delays.merge(&other.delays);
        self.note_worst(&other.worst);
        self.unsure |= other.unsure;
        self.sysmon_asleep += other.sysmon_asleep;
        self.sysmon_starved += other.sysmon_starved;
    }

    fn note_worst(&mut self, stall: &Stall) {
        if stall.delay() > self.worst.delay() {
            self.worst = stall.clone();
        }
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
    time: Nanos,
}

impl StallGroups {
    pub fn new(criteria: Criteria) -> Self {
        Self { criteria, groups: Vec::new(), delay: Delay::default(), time: Nanos::ZERO }
    }

    pub fn delay(&self) -> Delay {
        let Delay { findings, host, collector, unexplained, .. } = self.delay;
        let all = findings + host + collector + unexplained;
        let explained_share = (all > Nanos::ZERO).then(|| 1.0 - unexplained.share_of(all));
        Delay { explained_share, ..self.delay }
    }

    /// For how long work waited, whatever the cause.
    pub fn time(&self) -> Nanos {
        self.time
    }

    /// Of the stalls in the last `span`. Culprits that are no problem alone are judged together,
    /// and a stall with no culprit goes with the worst of its kind.
    pub fn findings(&self, model: &Model, span: Nanos) -> Vec<Finding> {
        let severity = |group: &Group| group.toll.severity(span, self.criteria);
        let stands_alone =
            |group: &&Group| severity(group) == Severity::Problem && group.key.is_some();
        let mut merged: Vec<Group> = self.groups.iter().filter(stands_alone).cloned().collect();
        merged.sort_by_key(|group| Reverse(group.toll.time()));
        let alone = merged.len();
        for group in self.groups.iter().filter(|group| !stands_alone(group)) {
            let first = if group.key.is_none() { 0 } else { alone };
            match merged[first..].iter_mut().find(|other| other.kind == group.kind) {
                Some(other) => other.absorb(group),
                None => merged.push(group.clone()),
            }
        }
        // A little of that is only a remark.
        merged.retain(|it| it.kind != Kind::UnexplainedDelay || severity(it) == Severity::Problem);
        for group in &mut merged {
            // A process does not crowd itself if its neighbours together took more.
            if group.suspects.chief().is_some_and(|it| it.is_process(model.host().pid)) {
                group.suspects.demote_minor_chief();
            }
        }
        merged.iter().map(|group| finding::of_stalls(group, severity(group), span, model)).collect()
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
        self.time += stall.time;
        let kind = match stall.cause {
            Cause::Found(kind) => kind,
            Cause::Unexplained => Kind::UnexplainedDelay,
            Cause::Host | Cause::Collector => return,
        };
        let place = |key| self.groups.iter().position(|it| it.is_for(kind, key));
        let key = stall.suspects.chief().filter(|_| has_separate_culprits(kind));
        let key = key.filter(|_| self.groups.len() < MAX_GROUPS || place(key).is_some());
        match place(key) {
            Some(index) => self.groups[index].add(stall),
            None => self.groups.push_mut(Group::new(kind, key, stall)).add(stall),
        }
    }
}
