//! All the waiting for one lock, pool, channel, peer or disk.

use super::{
    Holdup,
    chain::{Chain, End, Graph, Link},
    tally::Tally,
};
use crate::event::goroutines::{Doing, Duty, Group};
use gmp_probe_common::time::{Nanos, Timestamp};

/// Weights are in goroutine-seconds.
#[derive(Clone, Debug)]
pub struct Bottleneck {
    pub doing: Doing,
    /// Brief waits too.
    pub victims: Tally<Link, 64>,
    /// The part of that in waits that reached the threshold, and the part of this in requests.
    pub lasting: f64,
    pub lasting_in_requests: f64,
    /// The part of the lasting waiting whose holders were found.
    pub chains: Tally<Chain, 128>,
    /// In which at least one wait had reached the threshold, and in how many samples.
    pub time: Nanos,
    pub samples: u64,
    /// The same for waits that were seen in two samples or more.
    pub time_in_long_waits: Nanos,
    /// Requests that were parked for no known goroutine during that time.
    pub bystanders: Tally<Link, 64>,
    /// Of each sample's weight, for the error of their sum.
    pub sum_of_squares: f64,
    pub longest: Nanos,
    pub longest_began: Timestamp,
    /// Of the last sample with a lasting wait.
    pub last_seen: Timestamp,
    /// While it lasts.
    pub deadlock: Option<Chain>,
    /// A lock that seemed to have lost its holder was released after all.
    pub has_recovered: bool,
}

/// One bottleneck in one sample.
#[derive(Default)]
pub struct Sighting {
    victims: Vec<(Link, f64)>,
    chains: Vec<(Chain, f64)>,
    lasting: f64,
    lasting_requests: f64,
    pub oldest: Nanos,
    deadlock: Option<Chain>,
}

impl Sighting {
    pub fn add(&mut self, group: &Group, graph: &Graph) {
        self.victims.push((Link::of_victim(group), group.count));
        if !group.is_lasting() {
            return;
        }
        self.lasting += group.count;
        self.lasting_requests += if group.duty == Duty::Request { group.count } else { 0.0 };
        self.oldest = self.oldest.max(group.age);
        let chains = graph.chains(group);
        if graph.is_stuck(group) && self.deadlock.is_none() {
            self.deadlock = chains.iter().find(|chain| chain.end != End::Root).cloned();
        }
        let share = group.count / chains.len() as f64;
        self.chains.extend(chains.into_iter().map(|chain| (chain, share)));
    }

    /// None if no wait has lasted.
    pub fn holdup(&self, bottleneck: usize) -> Option<Holdup> {
        (self.oldest > Nanos::ZERO).then_some(Holdup {
            bottleneck,
            victim: heaviest(&self.victims)?,
            chain: heaviest(&self.chains),
            is_deadlock: false,
            waiting: self.victims.iter().map(|(_, count)| count).sum(),
            requests: self.lasting_requests,
            oldest: self.oldest,
        })
    }
}

fn heaviest<T: Clone>(items: &[(T, f64)]) -> Option<T> {
    items.iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(item, _)| item.clone())
}

impl Bottleneck {
    pub fn new(doing: Doing) -> Self {
        Self {
            doing,
            victims: Tally::default(),
            lasting: 0.0,
            lasting_in_requests: 0.0,
            chains: Tally::default(),
            time: Nanos::ZERO,
            samples: 0,
            time_in_long_waits: Nanos::ZERO,
            bystanders: Tally::default(),
            sum_of_squares: 0.0,
            longest: Nanos::ZERO,
            longest_began: Timestamp::NEVER,
            last_seen: Timestamp::NEVER,
            deadlock: None,
            has_recovered: false,
        }
    }

    pub fn add(&mut self, sighting: Sighting, at: Timestamp, span: Nanos) {
        let seconds = span.as_secs_f64();
        let waiting: f64 = sighting.victims.iter().map(|(_, count)| count * seconds).sum();
        self.sum_of_squares += waiting * waiting;
        sighting
            .victims
            .into_iter()
            .for_each(|(link, count)| self.victims.add(link, count * seconds));
        sighting
            .chains
            .into_iter()
            .for_each(|(chain, count)| self.chains.add(chain, count * seconds));
        self.lasting += sighting.lasting * seconds;
        self.lasting_in_requests += sighting.lasting_requests * seconds;
        if sighting.oldest > Nanos::ZERO {
            (self.time, self.samples, self.last_seen) = (self.time + span, self.samples + 1, at);
        }
        if sighting.oldest > self.longest {
            (self.longest, self.longest_began) = (sighting.oldest, at - sighting.oldest);
        }
        self.set_deadlock(sighting.deadlock);
    }

    pub fn set_deadlock(&mut self, deadlock: Option<Chain>) {
        let is_abandoned = |chain: &Chain| chain.end == End::Abandoned;
        self.has_recovered |=
            deadlock.is_none() && self.deadlock.as_ref().is_some_and(is_abandoned);
        self.deadlock = deadlock.filter(|chain| !(self.has_recovered && is_abandoned(chain)));
    }
}
