//! Goes through all the goroutines, a little in each sample, for a holder that is not watched.
//!
//! A quick sweep reads only the first few of the goroutines that are parked alike, so a crowd of
//! idle ones costs little. A thorough one, for a queue that has stopped moving, reads them all, and
//! is what allows the verdict that the holder is gone.

use super::{
    Sampler,
    graph::Node,
    sighting::{Holders, Sighting, Turn, Want},
};
use crate::event::goroutines::Doing;
use anyhow::Result;
use gmp_probe_common::ids::{Address, GoId};
use rustc_hash::FxHashMap;
use std::time::{Duration, Instant};

const BATCH: u64 = 256;
const FEW: u8 = 4;
const MAX_SHAPES: usize = 8192;
const MAX_UNEXAMINED: usize = 256;
const STUCK_AFTER: Duration = Duration::from_millis(300);
const FIRST_REST: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Search {
    /// It goes on from where it was for whichever holder is wanted, since waits come and go.
    quick: Sweep,
    /// After a sweep that found nobody: until when, and for how long.
    rest: Option<(Instant, Duration)>,
    /// The resources that have had waiters and no holder in every sample for a while.
    orphans: FxHashMap<Address, Orphan>,
}

#[derive(Default)]
struct Sweep {
    next: u64,
    seen: FxHashMap<(Address, Address, u64), u8>,
}

struct Orphan {
    since: Instant,
    next: u64,
    /// Those that were on the move when their turn came.
    unexamined: Vec<(Address, GoId)>,
    is_in_doubt: bool,
}

impl Search {
    /// A goroutine has stopped waiting. If that was for a lock, the lock has a living holder.
    pub fn note_progress(&mut self, ended: &Sighting) {
        if let (Doing::Lock, Some(want)) = (ended.doing, &ended.want) {
            self.orphans.remove(&want.resource());
        }
    }

    pub fn retain(&mut self, orphans: &[Address]) {
        self.orphans.retain(|resource, _| orphans.contains(resource));
    }
}

impl Sampler<'_> {
    /// Returns whether it has added a holder to the watchlist.
    pub(super) fn search_for(
        &mut self,
        node: &mut Node,
        now: Instant,
        deadline: Instant,
    ) -> Result<bool> {
        let resource = node.want.resource();
        let new = Orphan { since: now, next: 0, unexamined: Vec::new(), is_in_doubt: false };
        let mut orphan = self.search.orphans.remove(&resource).unwrap_or(new);
        let is_queue = self.watchlist.get(node.waiter).is_some_and(|it| it.doing.is_queueing());
        let mut found = self.sweep_quickly(&node.want, now, deadline)?;
        if !found && is_queue && now - orphan.since >= STUCK_AFTER {
            found = self.sweep_thoroughly(&node.want, &mut orphan, deadline)?;
            // A pool's holders can change unseen, so one that runs now is not cleared by its past.
            let may_be_running =
                node.want.holders == Holders::Any && self.watchlist.running().next().is_some();
            node.all_examined = !may_be_running
                && !found
                && orphan.next == u64::MAX
                && orphan.unexamined.is_empty()
                && !orphan.is_in_doubt;
        }
        self.search.orphans.insert(resource, orphan);
        Ok(found)
    }

    fn sweep_quickly(&mut self, want: &Want, now: Instant, deadline: Instant) -> Result<bool> {
        let is_resting = self.search.rest.is_some_and(|(until, _)| now < until);
        if is_resting || self.population.len <= self.watchlist.len() as u64 {
            return Ok(false);
        }
        while Instant::now() < deadline {
            // From the newest, which are the likeliest to be at work.
            let end = self.population.len.saturating_sub(self.search.quick.next);
            if end == 0 {
                let rest =
                    self.search.rest.map_or(FIRST_REST, |(_, last)| LONGEST_REST.min(last * 2));
                (self.search.quick, self.search.rest) =
                    (Sweep::default(), Some((now + rest, rest)));
                break;
            }
            let mut turns = self.live_turns(end.saturating_sub(BATCH), BATCH.min(end))?;
            let seen = &mut self.search.quick.seen;
            if seen.len() > MAX_SHAPES {
                seen.clear();
            }
            turns.retain(|turn| {
                let count = seen.entry(turn.goroutine.shape()).or_default();
                *count = count.saturating_add(1);
                *count <= FEW || turn.goroutine.is_on_its_stack()
            });
            self.search.quick.next += BATCH;
            if self.examine(&turns, want, None)? {
                (self.search.quick, self.search.rest) = (Sweep::default(), None);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn sweep_thoroughly(
        &mut self,
        want: &Want,
        orphan: &mut Orphan,
        deadline: Instant,
    ) -> Result<bool> {
        let (addresses, ids): (Vec<_>, Vec<_>) =
            std::mem::take(&mut orphan.unexamined).into_iter().unzip();
        let again = self.examiner.turns(&addresses)?.into_iter().zip(ids);
        let again = again.filter_map(|(turn, id)| {
            turn.filter(|it| it.goroutine.id == id && it.goroutine.status.is_live())
        });
        let mut found = self.examine(&again.collect::<Vec<_>>(), want, Some(orphan))?;
        while !found && orphan.next < self.population.len && Instant::now() < deadline {
            let turns = self.live_turns(orphan.next, BATCH)?;
            orphan.next += BATCH;
            found = self.examine(&turns, want, Some(orphan))?;
        }
        // Goroutines that begin from now on have had no chance to take it.
        if orphan.next >= self.population.len {
            orphan.next = u64::MAX;
        }
        Ok(found)
    }

    fn live_turns(&mut self, first: u64, count: u64) -> Result<Vec<Turn>> {
        let mut addresses = self.population.slices(&[(first, count)], &self.examiner)?;
        addresses.sort_unstable();
        let turns = self.examiner.turns(&addresses)?.into_iter().flatten();
        Ok(turns.filter(|turn| turn.goroutine.status.is_live()).collect())
    }

    /// Watches those that hold what is wanted, and returns whether there were any.
    fn examine(
        &mut self,
        turns: &[Turn],
        want: &Want,
        mut orphan: Option<&mut Orphan>,
    ) -> Result<bool> {
        let (running, parked): (Vec<Turn>, Vec<Turn>) =
            turns.iter().partition(|it| it.goroutine.is_on_its_stack());
        let mut sightings = self.examiner.sight(&parked)?;
        sightings.extend(running.iter().map(|&turn| self.examiner.sight_running(turn)));
        let mut found = false;
        for (turn, sighting) in parked.iter().chain(&running).zip(sightings) {
            let is_holder =
                sighting.as_ref().is_some_and(|it| self.examiner.holds(it, want).is_some());
            if let Some(orphan) = &mut orphan {
                let at_rest =
                    sighting.as_ref().filter(|it| it.is_steady && it.doing != Doing::Runnable);
                match at_rest {
                    Some(sighting) => {
                        orphan.is_in_doubt |= self.examiner.may_have_a_part(sighting, want)
                    }
                    None if self.examiner.traces.is_system(turn.goroutine.start) => {}
                    None if orphan.unexamined.len() >= MAX_UNEXAMINED => orphan.is_in_doubt = true,
                    None => orphan.unexamined.push((turn.goroutine.address, turn.goroutine.id)),
                }
            }
            if let Some(sighting) =
                sighting.filter(|it| is_holder && self.watchlist.get(it.address()).is_none())
            {
                self.watchlist.put(Sighting { is_late: true, ..sighting });
                found = true;
            }
        }
        Ok(found)
    }
}
