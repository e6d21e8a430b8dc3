//! Adds up the samples of the goroutines: where they spend their time, and what holds them up.
//!
//! The mean number of goroutines that wait at a line is that line's waiting time per second, so no
//! wait needs an event of its own.

mod bottleneck;
mod chain;
mod sighting;
mod site;
mod tally;

pub use bottleneck::Bottleneck;
pub use chain::{Chain, End, Link, STUCK_AFTER};
pub use sighting::Holdup;
pub use site::site;
pub use tally::{Class, Tally, classes};

use super::Interval;
use crate::{
    event::goroutines::{Doing, Duty, GoroutineSample, Group},
    event::{Frame, Stack, Tick},
};
use chain::Graph;
use gmp_probe_common::{
    kinds::Activity,
    time::{Nanos, Timestamp},
};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use sighting::Sighting;
use std::sync::Arc;

const MAX_BOTTLENECKS: usize = 256;
const MAX_KEYS: usize = 4096;
/// A file call that is this many times shorter than a request's wait does not explain it.
const COMPARABLE: u64 = 10;
/// One file call must last this many thresholds before parked requests are put down to it.
const SLOW_CALL_FACTOR: u64 = 10;

/// Goroutines that spend their time alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Occupation {
    pub stack: Stack,
    pub doing: Doing,
    pub endpoint: Option<Arc<str>>,
    pub duty: Duty,
}

/// What decides which bottleneck a wait belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    /// Lines that have been seen to wait for one resource share its bottleneck.
    Line(Doing, Arc<Frame>),
    Peer(Arc<str>),
    Files,
    Pipes,
}

pub struct Goroutines {
    threshold: Nanos,
    /// The time that the samples stand for.
    sampled: Nanos,
    samples: u64,
    last_sample: Timestamp,
    squared_spans: f64,
    share_read_sum: f64,
    /// In goroutine-seconds. What runs is counted from the ticks, and the rest from the samples.
    occupations: Tally<Occupation, 4096>,
    running: Tally<Stack, 2048>,
    bottlenecks: Vec<Bottleneck>,
    keys: FxHashMap<Key, usize>,
    /// Requests that were parked for no known goroutine, in goroutine-seconds.
    parked_requests: f64,
    holdups: Vec<Holdup>,
}

/// Whether a wait can be part of a finding.
fn matters(group: &Group) -> bool {
    match group.doing {
        Doing::Reply | Doing::Transmit => group.duty == Duty::Request,
        doing => doing.can_hurt() && group.duty != Duty::Idle,
    }
}

impl Goroutines {
    pub fn new(threshold: Nanos) -> Self {
        Self {
            threshold,
            sampled: Nanos::ZERO,
            samples: 0,
            last_sample: Timestamp::NEVER,
            squared_spans: 0.0,
            share_read_sum: 0.0,
            occupations: Tally::default(),
            running: Tally::default(),
            bottlenecks: Vec::new(),
            keys: FxHashMap::default(),
            parked_requests: 0.0,
            holdups: Vec::new(),
        }
    }

    pub fn last_sample(&self) -> Timestamp {
        self.last_sample
    }

    /// Those of the last sample.
    pub fn holdups(&self) -> &[Holdup] {
        &self.holdups
    }

    pub fn sampled(&self) -> Nanos {
        self.sampled
    }

    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// Of the goroutines, in a sample, on average.
    pub fn share_read(&self) -> f64 {
        self.share_read_sum / self.samples.max(1) as f64
    }

    pub fn bottlenecks(&self) -> &[Bottleneck] {
        &self.bottlenecks
    }

    /// How many goroutines did each thing on average, in a capture of this length.
    pub fn means(&self, watched: Nanos) -> Vec<(Occupation, f64)> {
        let parked = self
            .occupations
            .iter()
            .map(|(it, time)| (it.clone(), time / self.sampled.as_secs_f64()));
        let running = self.running.iter().map(|(stack, time)| {
            let (stack, doing, duty) = (stack.clone(), Doing::Running, Duty::Background);
            (Occupation { stack, doing, endpoint: None, duty }, time / watched.as_secs_f64())
        });
        parked.chain(running).filter(|(_, mean)| mean.is_finite()).collect()
    }

    pub fn parked_requests(&self) -> f64 {
        self.parked_requests
    }

    #[inline]
    pub fn tick(&mut self, tick: &Tick, period: Nanos) {
        if let (Activity::Goroutine, Some(stack)) = (tick.activity, &tick.stack) {
            self.running.add(stack.clone(), period.as_secs_f64());
        }
    }

    pub fn sample(&mut self, sample: &GoroutineSample, at: Timestamp) -> &[Holdup] {
        let previous = std::mem::replace(&mut self.last_sample, at);
        let seconds = sample.span.as_secs_f64();
        (self.sampled, self.samples) = (self.sampled + sample.span, self.samples + 1);
        self.squared_spans += seconds.powi(2);
        self.share_read_sum += sample.share_read;
        for group in sample.groups.iter().filter(|group| group.count > 0.0) {
            let Group { stack, doing, endpoint, duty, .. } = group.clone();
            self.occupations
                .add(Occupation { stack, doing, endpoint, duty }, group.count * seconds);
        }
        let is_parked = |it: &&Group| {
            it.duty == Duty::Request
                && matches!(it.doing, Doing::Receive | Doing::Condition | Doing::WaitGroup)
        };
        let parked = sample.groups.iter().filter(is_parked);
        self.parked_requests += parked.clone().map(|group| group.count * seconds).sum::<f64>();

        let sightings = self.sightings(sample);
        for (index, bottleneck) in self.bottlenecks.iter_mut().enumerate() {
            // Where only some goroutines are read, a sample may miss those that are stuck.
            if !sightings.contains_key(&index) && at - bottleneck.last_seen > STUCK_AFTER {
                bottleneck.set_deadlock(None);
            }
        }
        self.holdups.clear();
        for (index, sighting) in sightings {
            let bottleneck = &mut self.bottlenecks[index];
            bottleneck.add(&sighting, Interval::new(at - sample.span, at), previous);
            let mut has_bystanders = false;
            if sighting.oldest > self.threshold {
                bottleneck.time_in_long_waits += sample.span;
                let (longest, is_file) =
                    (bottleneck.longest * COMPARABLE, bottleneck.doing == Doing::File);
                for group in parked.clone().filter(|group| is_file && group.age <= longest) {
                    bottleneck.bystanders.add(Link::of_victim(group), group.count * seconds);
                    has_bystanders = sighting.oldest >= self.threshold * SLOW_CALL_FACTOR;
                }
            }
            self.holdups.extend(sighting.holdup(bottleneck, sample.span, has_bystanders));
        }
        &self.holdups
    }

    /// By bottleneck.
    fn sightings(&mut self, sample: &GoroutineSample) -> IndexMap<usize, Sighting, FxBuildHasher> {
        let graph = Graph::new(sample);
        let mut victims: Vec<_> =
            graph.victims().into_iter().map(|it| &sample.groups[it]).collect();
        // Lines whose bottleneck is known come first, so that the others can join them.
        victims.sort_by_key(|group| !self.keys.contains_key(&key(group)));
        let mut by_resource = FxHashMap::default();
        let mut sightings = IndexMap::<_, Sighting, _>::default();
        for group in victims {
            let shared = group.resource.and_then(|resource| by_resource.get(&resource).copied());
            let Some(index) = self.bottleneck_of(group, shared) else { continue };
            by_resource.extend(group.resource.map(|resource| (resource, index)));
            sightings.entry(index).or_default().add(group, &graph, self.threshold);
        }
        sightings
    }

    fn bottleneck_of(&mut self, group: &Group, shared: Option<usize>) -> Option<usize> {
        let key = key(group);
        if let Some(&index) = self.keys.get(&key) {
            return Some(index);
        }
        if self.keys.len() >= MAX_KEYS {
            self.keys.clear();
        }
        let index = match shared {
            Some(index) => index,
            None if self.bottlenecks.len() < MAX_BOTTLENECKS => {
                self.bottlenecks.push(Bottleneck::new(group.doing));
                self.bottlenecks.len() - 1
            }
            None if !group.is_lasting() => return None,
            // The one that has done least harm makes room.
            None => {
                let (index, least) =
                    self.bottlenecks.iter_mut().enumerate().min_by_key(|(_, it)| it.time)?;
                *least = Bottleneck::new(group.doing);
                self.keys.retain(|_, known| *known != index);
                index
            }
        };
        self.keys.insert(key, index);
        Some(index)
    }
}

fn key(group: &Group) -> Key {
    match (group.doing, &group.endpoint) {
        (Doing::File, _) => Key::Files,
        (Doing::PipeWrite, _) => Key::Pipes,
        (Doing::Reply, Some(peer)) => Key::Peer(peer.clone()),
        (doing, _) => Key::Line(doing, site(&group.stack).clone()),
    }
}
