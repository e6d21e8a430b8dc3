//! Follows the lasting waits to their holders, and the holders' own waits in turn.

use super::{
    Sampler,
    holders::Holding,
    sighting::{Holders, Sighting, Want},
    trace::Call,
};
use crate::event::goroutines::{Doing, Duty};
use anyhow::Result;
use gmp_probe_common::{ids::Address, time::Nanos};
use std::{
    cmp::Reverse,
    time::{Duration, Instant},
};

const MAX_RESOURCES: usize = 24;
const MAX_RUNNING: usize = 32;

pub struct Node {
    pub want: Want,
    /// The one that has waited longest.
    pub waiter: Address,
    pub holders: Vec<Holding>,
    pub all_examined: bool,
}

impl Sampler<'_> {
    pub(super) fn follow_waits(&mut self, now: Instant, effort: Duration) -> Result<Vec<Node>> {
        self.tell_http_limits_from_dials();
        let is_queued = |it: &&Sighting| {
            it.age > Nanos::ZERO && it.doing.is_queueing() && self.duties.of(it, now) != Duty::Idle
        };
        let mut waiters: Vec<_> = self.watchlist.sightings().filter(is_queued).collect();
        waiters.sort_by_key(|waiter| Reverse(waiter.age));
        let mut nodes = Vec::new();
        for waiter in waiters {
            // The other half is for what the holders wait for.
            add_node(&mut nodes, waiter, MAX_RESOURCES / 2);
        }

        let deadline = Instant::now() + effort;
        let mut has_read_running = false;
        for index in 0.. {
            let Some(want) = nodes.get(index).map(|node| node.want.clone()) else { break };
            let mut holders = self.examiner.holders(&want, self.watchlist.sightings(), false);
            if holders.is_empty() || want.holders != Holders::One {
                if !std::mem::replace(&mut has_read_running, true) {
                    self.read_running();
                }
                let is_queue = self
                    .watchlist
                    .get(nodes[index].waiter)
                    .is_some_and(|it| it.doing.is_queueing());
                holders = self.examiner.holders(&want, self.watchlist.sightings(), is_queue);
            }
            if holders.is_empty() && self.search_for(&mut nodes[index], now, deadline)? {
                holders = self.examiner.holders(&want, self.watchlist.sightings(), true);
            }
            // A holder that was read after the waiters says nothing once they have gone.
            let is_late =
                |&(holder, _): &Holding| self.watchlist.get(holder).is_some_and(|it| it.is_late);
            if holders.iter().any(is_late) && !self.still_waits(nodes[index].waiter)? {
                holders.clear();
            }
            for &(holder, _) in &holders {
                self.watchlist.keep(holder);
                self.find_want(holder);
                if let Some(holder) =
                    self.watchlist.get(holder).filter(|it| it.doing.is_for_a_goroutine())
                {
                    add_node(&mut nodes, holder, MAX_RESOURCES);
                }
            }
            nodes[index].holders = holders;
        }
        let orphans = nodes.iter().filter(|node| node.holders.is_empty());
        self.search.retain(&orphans.map(|node| node.want.resource()).collect::<Vec<_>>());
        Ok(nodes)
    }

    fn find_want(&mut self, holder: Address) {
        let Some(sighting) = self.watchlist.get_mut(holder) else { return };
        sighting.is_late = false;
        self.examiner.read_channels(sighting);
        if sighting.doing == Doing::Receive {
            self.find_peers(&[holder]);
        }
    }

    fn tell_http_limits_from_dials(&mut self) {
        let all: Vec<_> = self.watchlist.sightings().collect();
        let is_unsettled = |it: &&&Sighting| {
            it.trace.call == Call::HttpPool && it.want.is_none() && it.age > Nanos::ZERO
        };
        let limited = all.iter().filter(is_unsettled).filter_map(|caller| {
            Some((caller.address(), self.examiner.http_pool_want(caller, &all)?))
        });
        for (address, want) in limited.collect::<Vec<_>>() {
            if let Some(caller) = self.watchlist.get_mut(address) {
                (caller.doing, caller.want) = (Doing::Pool, Some(want));
            }
        }
    }

    fn read_running(&mut self) {
        for turn in self.watchlist.running().take(MAX_RUNNING).collect::<Vec<_>>() {
            if let Some(sighting) = self.examiner.sight_running(turn) {
                self.watchlist.put(Sighting { is_late: true, ..sighting });
            }
        }
    }

    fn still_waits(&mut self, waiter: Address) -> Result<bool> {
        let turn = self.examiner.turns(&[waiter])?.pop().flatten();
        let sighting = self.watchlist.get(waiter);
        Ok(turn.zip(sighting).is_some_and(|(turn, sighting)| turn.continues(&sighting.turn)))
    }
}

fn add_node(nodes: &mut Vec<Node>, waiter: &Sighting, limit: usize) {
    if let Some(want) = &waiter.want
        && nodes.len() < limit
        && nodes.iter().all(|node| node.want.acts != want.acts)
    {
        let (want, waiter) = (want.clone(), waiter.address());
        nodes.push(Node { want, waiter, holders: Vec::new(), all_examined: false });
    }
}
