//! The judgement of samples that no healthy test program gives on demand.

use crate::CRITERIA;
use gmp_probe::{
    diagnose::chains::{Setting, findings},
    event::{Frame, Origin, Stack, goroutines::*},
    model::{Kind, goroutines::Goroutines},
    report::{Finding, Severity},
};
use gmp_probe_common::{
    ids::Address,
    time::{Nanos, Timestamp},
};
use proptest::{collection::vec, option, prelude::*};
use std::sync::Arc;

const SPAN: Nanos = Nanos::from_millis(25);

fn group(function: &str, doing: Doing, resource: Option<u16>, age: Nanos) -> Group {
    let frame = Frame {
        function: function.into(),
        file: "a.go".into(),
        line: 1,
        origin: Origin::Program,
        dependency: false,
    };
    let stack = Stack::new(vec![Arc::new(frame)]).unwrap();
    Group {
        stack,
        doing,
        endpoint: None,
        duty: Duty::Request,
        count: 1.0,
        age,
        resource,
        keeps_thread: false,
    }
}

fn lock(holders: &[u16], all_examined: bool) -> Resource {
    let holders = holders.iter().map(|&group| Holder { group, frame: 0 }).collect();
    Resource { address: Address(8), holders, needs_all: true, all_examined }
}

/// Of a hundred samples, after the scheduler has stalled for so long.
fn judge(stalled: Nanos, sample: impl Fn(u64) -> (Vec<Group>, Vec<Resource>)) -> Vec<Finding> {
    let mut goroutines = Goroutines::new(CRITERIA.threshold);
    for number in 1..=100 {
        let (groups, resources) = sample(number);
        let sample = GoroutineSample { span: SPAN, share_read: 1.0, groups, resources };
        goroutines.sample(&sample, Timestamp(0) + SPAN * number);
    }
    let found = findings(&goroutines, Setting { criteria: CRITERIA, start: Timestamp(0), stalled });
    [found.own, found.prolonged].concat()
}

fn behind(doing: Doing, holders: &[u16]) -> (Vec<Group>, Vec<Resource>) {
    let groups =
        vec![group("main.get", Doing::Lock, Some(0), SPAN), group("main.put", doing, None, SPAN)];
    (groups, vec![lock(holders, false)])
}

#[test]
fn a_holder_that_is_seen_for_the_lesser_part_of_the_waiting_is_not_named() {
    for (seen_in_ten, is_named) in [(3, false), (8, true)] {
        let found = judge(Nanos::ZERO, |n| {
            behind(Doing::Sleep, if n % 10 < seen_in_ten { &[1] } else { &[] })
        });
        assert_eq!((found[0].kind, found[0].culprit.is_some()), (Kind::LockContention, is_named));
    }
}

#[test]
fn a_writer_whose_readers_are_unknown_is_not_blamed() {
    let found = judge(Nanos::ZERO, |_| {
        let waiters = [("main.read", 0), ("main.write", 1)];
        let groups =
            waiters.map(|(function, resource)| group(function, Doing::Lock, Some(resource), SPAN));
        (groups.into(), vec![lock(&[1], false), lock(&[], false)])
    });
    assert_eq!((found.len(), &found[0].culprit), (1, &None));
}

#[test]
fn brief_waits_are_no_finding_however_many() {
    let brief = Group { count: 50.0, ..group("main.get", Doing::Lock, None, Nanos::ZERO) };
    assert_eq!(judge(Nanos::ZERO, |_| (vec![brief.clone()], Vec::new())), []);
}

#[test]
fn a_holder_that_the_scheduler_holds_up_makes_only_a_note() {
    let severity = |doing| judge(Nanos::from_millis(500), |_| behind(doing, &[1]))[0].severity;
    assert_eq!([Doing::Runnable, Doing::Sleep].map(severity), [Severity::Note, Severity::Problem]);
}

#[test]
fn a_lock_that_was_once_released_unseen_has_not_lost_its_holder() {
    let kind = |released_at: u64| {
        let found = judge(Nanos::ZERO, |number| {
            let age = SPAN * (1 + number % released_at);
            (vec![group("main.get", Doing::Lock, Some(0), age)], vec![lock(&[], true)])
        });
        found[0].kind
    };
    assert_eq!([1000, 55].map(kind), [Kind::Deadlock, Kind::LockContention]);
}

proptest! {
    /// A recording may hold any numbers.
    #[test]
    fn no_graph_makes_it_panic_or_loop(
        groups in vec((0..Doing::COUNT, option::of(0..6_u16), 0..3_u64, any::<f64>()), 0..6),
        resources in vec((vec((0..8_u16, 0..3_u16), 0..3), any::<bool>(), any::<bool>()), 0..5),
    ) {
        let groups = groups.iter().map(|&(doing, resource, age, count)| {
            Group { count, ..group("main.f", Doing::ALL[doing], resource, Nanos::from_secs(age)) }
        });
        let resources = resources.iter().map(|(holders, needs_all, all_examined)| {
            let holders = holders.iter().map(|&(group, frame)| Holder { group, frame }).collect();
            Resource { holders, needs_all: *needs_all, ..lock(&[], *all_examined) }
        });
        let found = judge(Nanos::ZERO, |_| (groups.clone().collect(), resources.clone().collect()));
        prop_assert!(found.iter().all(|finding| finding.chain.len() <= 10));
    }
}
