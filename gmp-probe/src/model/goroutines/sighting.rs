//! One bottleneck in one sample.

use super::{
    Bottleneck,
    chain::{Chain, End, Graph, Link},
};
use crate::{
    event::{
        Frame, Stack,
        goroutines::{Duty, Group},
    },
    model::{Interval, Kind},
};
use gmp_probe_common::time::Nanos;
use std::sync::Arc;

/// Weights are numbers of goroutines.
#[derive(Default)]
pub struct Sighting {
    pub victims: Vec<(Link, f64)>,
    pub chains: Vec<(Chain, f64)>,
    pub lasting: f64,
    pub lasting_requests: f64,
    pub oldest: Nanos,
    pub deadlock: Option<Chain>,
}

/// What observers are told of a bottleneck at which a wait has reached the threshold.
#[derive(Clone, Debug)]
pub struct Holdup {
    pub kind: Kind,
    /// Since the waiting there was last broken off. Its start tells one episode from another.
    pub episode: Interval,
    /// The first sample of that episode.
    pub is_new: bool,
    /// The time that this sample stands for.
    pub span: Nanos,
    pub waiting: f64,
    pub oldest: Nanos,
    pub victim: Arc<Frame>,
    pub culprit: Option<(Arc<Frame>, Stack)>,
    /// Requests wait, or somebody does for ever, and it cannot be by design.
    pub is_stall: bool,
}

impl Sighting {
    pub fn add(&mut self, group: &Group, graph: &Graph, threshold: Nanos) {
        self.victims.push((Link::of_victim(group), group.count));
        if !group.is_lasting() || group.age < threshold {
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

    pub fn waiting(&self) -> f64 {
        self.victims.iter().map(|(_, count)| count).sum()
    }

    /// Once the bottleneck has taken it in. None if no wait has lasted.
    pub fn holdup(&self, of: &Bottleneck, span: Nanos, has_bystanders: bool) -> Option<Holdup> {
        let (kind, victim) =
            (of.kind(), heaviest(&self.victims).filter(|_| self.oldest > Nanos::ZERO)?);
        let culprit = if of.doing.is_queueing() {
            heaviest(&self.chains).and_then(|chain| chain.culprit(of.doing))
        } else {
            Some((victim, &victim.frame))
        };
        Some(Holdup {
            kind,
            episode: Interval::new(of.episode_began, of.last_seen),
            is_new: of.episode_samples == 1,
            span,
            waiting: self.waiting(),
            oldest: self.oldest,
            victim: victim.frame.clone(),
            culprit: culprit.map(|(link, frame)| (frame.clone(), link.stack.clone())),
            is_stall: kind.causes_stalls()
                && (self.lasting_requests > 0.0 || has_bystanders || kind == Kind::Deadlock),
        })
    }
}

fn heaviest<T>(items: &[(T, f64)]) -> Option<&T> {
    items.iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(item, _)| item)
}
