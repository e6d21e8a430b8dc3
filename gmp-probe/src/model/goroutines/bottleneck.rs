//! All the waiting for one lock, pool, channel, peer or disk.

use super::{
    Goroutines,
    chain::{Chain, End, Link},
    sighting::Sighting,
    tally::Tally,
};
use crate::{
    event::goroutines::Doing,
    model::{Interval, Kind},
};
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
    /// The same for waits that were seen to last well beyond it.
    pub time_in_long_waits: Nanos,
    /// Requests that were parked for no known goroutine during that time.
    pub bystanders: Tally<Link, 64>,
    /// Over the samples, of the squared span times the count, and times its square.
    moments: [f64; 2],
    /// Runs of samples with a lasting wait, and the latest of them.
    pub episodes: u64,
    pub episode_began: Timestamp,
    pub episode_samples: u64,
    pub longest: Nanos,
    pub longest_began: Timestamp,
    /// Of the last sample with a lasting wait.
    pub last_seen: Timestamp,
    /// While it lasts.
    pub deadlock: Option<Chain>,
    /// A lock that seemed to have lost its holder was released after all.
    has_recovered: bool,
    /// When a search last ended, nobody was going to release it.
    pub is_abandoned: bool,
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
            moments: [0.0; 2],
            longest: Nanos::ZERO,
            longest_began: Timestamp::NEVER,
            last_seen: Timestamp::NEVER,
            deadlock: None,
            has_recovered: false,
            is_abandoned: false,
            episodes: 0,
            episode_began: Timestamp::NEVER,
            episode_samples: 0,
        }
    }

    pub fn kind(&self) -> Kind {
        match self.doing {
            _ if self.deadlock.is_some() => Kind::Deadlock,
            Doing::Lock => Kind::LockContention,
            Doing::Pool => Kind::PoolExhausted,
            Doing::Send => Kind::ChannelBacklog,
            Doing::Reply | Doing::Transmit => Kind::SlowPeer,
            _ => Kind::SlowFileIo,
        }
    }

    /// The standard error of the mean number of victims, were the samples independent.
    pub fn error(&self, of: &Goroutines) -> f64 {
        let (seconds, [first, second]) = (of.sampled.as_secs_f64(), self.moments);
        let mean = self.victims.total() / seconds;
        (second - 2.0 * mean * first + mean.powi(2) * of.squared_spans).max(0.0).sqrt() / seconds
    }

    /// Whether the longest wait was still under way in the sample taken `at`.
    pub fn is_longest_open(&self, at: Timestamp) -> bool {
        self.longest_began + self.longest == at
    }

    /// `previous` is when the sample before was taken.
    pub(super) fn add(&mut self, sighting: &Sighting, during: Interval, previous: Timestamp) {
        let (at, span, seconds) = (during.to, during.len(), during.len().as_secs_f64());
        self.moments[0] += seconds.powi(2) * sighting.waiting();
        self.moments[1] += (seconds * sighting.waiting()).powi(2);
        for (link, count) in &sighting.victims {
            self.victims.add(link.clone(), count * seconds);
        }
        for (chain, count) in &sighting.chains {
            self.chains.add(chain.clone(), count * seconds);
            self.is_abandoned = chain.links.is_empty();
        }
        self.lasting += sighting.lasting * seconds;
        self.lasting_in_requests += sighting.lasting_requests * seconds;
        if sighting.oldest > Nanos::ZERO {
            if self.episodes == 0 || self.last_seen != previous {
                (self.episodes, self.episode_samples) = (self.episodes + 1, 0);
                self.episode_began = during.from.min(at - sighting.oldest);
            }
            (self.time, self.last_seen) = (self.time + span, at);
            (self.samples, self.episode_samples) = (self.samples + 1, self.episode_samples + 1);
        }
        if sighting.oldest > self.longest {
            (self.longest, self.longest_began) = (sighting.oldest, at - sighting.oldest);
        }
        self.set_deadlock(sighting.deadlock.clone());
    }

    pub(super) fn set_deadlock(&mut self, deadlock: Option<Chain>) {
        let is_abandoned = |chain: &Chain| chain.end == End::Abandoned;
        self.has_recovered |=
            deadlock.is_none() && self.deadlock.as_ref().is_some_and(is_abandoned);
        self.deadlock = deadlock.filter(|chain| !(self.has_recovered && is_abandoned(chain)));
    }
}
