//! Samples of what the goroutines wait for, and of who can end each wait, from memory alone.
//!
//! A sample reads some goroutines and their stacks. If one of them waits in a way that may hurt, it
//! looks again a threshold later, and follows the waits that have lasted to their holders. Nothing
//! is atomic, so a stack's words count only if its goroutine kept still while they were read.

mod channels;
mod connections;
mod duties;
mod endpoint;
mod examiner;
mod graph;
mod holders;
mod population;
mod promises;
mod search;
mod sighting;
mod summary;
mod trace;
mod watchlist;
mod words;

use super::Target;
use crate::event::goroutines::{Doing, Duty, GoroutineSample};
use anyhow::Result;
use duties::Duties;
use examiner::Examiner;
use gmp_probe_common::{
    ids::{Address, GoId},
    time::Nanos,
};
use population::Population;
use rustc_hash::FxHashSet;
use search::Search;
use sighting::Sighting;
use std::time::{Duration, Instant};
use watchlist::Watchlist;

const SLOW_FILE_FACTOR: u32 = 3;

pub struct Sampler<'t> {
    examiner: Examiner<'t>,
    population: Population,
    watchlist: Watchlist,
    duties: Duties,
    search: Search,
    /// The shortest wait that matters.
    threshold: Duration,
    last_sample: Instant,
    /// `sched.goidgen` at the last sample. A higher id is that of a goroutine that began since.
    last_id: Option<GoId>,
}

impl<'t> Sampler<'t> {
    /// How many goroutines a capture can afford to read in every sample.
    pub const USUAL_CAPACITY: usize = 160;

    pub fn new(target: &'t Target, threshold: Nanos, capacity: usize) -> Result<Self> {
        Ok(Self {
            examiner: Examiner::new(target)?,
            population: Population::new(target.binary().all_gs()?),
            watchlist: Watchlist::new(capacity),
            duties: Duties::default(),
            search: Search::default(),
            threshold: threshold.into(),
            last_sample: Instant::now(),
            last_id: None,
        })
    }

    /// May sleep for a few thresholds, and spend up to `effort` on looking for a holder that is not
    /// among the goroutines that it reads anyway.
    pub fn sample(&mut self, effort: Duration) -> Result<GoroutineSample> {
        let now = Instant::now();
        let span = now - std::mem::replace(&mut self.last_sample, now);
        self.examiner.words.forget();
        let made = self.choose()?;
        self.look(&made, now)?;
        self.interpret(now);
        self.look_again(now)?;
        let graph = self.follow_waits(now, effort)?;
        let (groups, resources) = summary::summarise(&self.watchlist, &graph, &self.duties, now);
        let share_read = self.watchlist.len() as f64 / self.population.len.max(1) as f64;
        self.watchlist.trim();
        Ok(GoroutineSample {
            span: span.into(),
            share_read: share_read.min(1.0),
            groups,
            resources,
        })
    }

    /// Returns the `g`s that have been made since the last sample.
    fn choose(&mut self) -> Result<FxHashSet<Address>> {
        let Self { examiner, population, watchlist, .. } = self;
        let made = population.additions(watchlist.room(), examiner)?;
        made.iter().for_each(|&address| watchlist.add(address, 1.0));
        if population.len > watchlist.len() as u64 {
            population.hints(examiner).into_iter().for_each(|address| watchlist.add(address, 1.0));
            let (drawn, weight) = population.random_few(examiner)?;
            drawn.into_iter().for_each(|address| watchlist.add(address, weight));
        }
        Ok(made.into_iter().collect())
    }

    /// Reads the chosen goroutines, and the stacks of those that have moved.
    fn look(&mut self, made: &FxHashSet<Address>, now: Instant) -> Result<()> {
        let target = self.examiner.target;
        let newest = target.process().memory().read_pod(target.layout().sched.address)?;
        let newest_before = self.last_id.replace(newest);
        let addresses = self.watchlist.addresses();
        let mut moved = Vec::new();
        for (&address, turn) in addresses.iter().zip(self.examiner.turns(&addresses)?) {
            let Some(change) = self.watchlist.update(address, turn, now, self.threshold) else {
                continue;
            };
            let goroutine = &change.turn.goroutine;
            let is_new = match change.id_before {
                Some(before) => before != goroutine.id,
                None => newest_before
                    .is_some_and(|newest| goroutine.id > newest || made.contains(&address)),
            };
            if is_new {
                self.duties.note_arrival(goroutine, now);
            }
            if let Some(ended) = change.ended {
                ended.trace.turns_over.set(true);
                self.search.note_progress(&ended);
            }
            if goroutine.status.is_live() && !goroutine.is_on_its_stack() {
                moved.push((change.turn, is_new || change.id_before.is_some()));
            }
        }
        let turns: Vec<_> = moved.iter().map(|(turn, _)| *turn).collect();
        for (sighting, (_, has_just_begun)) in self.examiner.sight(&turns)?.into_iter().zip(moved) {
            let Some(sighting) = sighting else { continue };
            sighting.trace.turns_over.update(|known| known || has_just_begun);
            self.watchlist.put(sighting);
        }
        Ok(())
    }

    /// Finds out more about the waits of requests.
    fn interpret(&mut self, now: Instant) {
        let Self { examiner, watchlist, duties, .. } = self;
        duties.note_creators(&watchlist.sightings().collect::<Vec<_>>(), &mut examiner.traces, now);
        let mut callers = Vec::new();
        for sighting in watchlist.sightings_mut() {
            if sighting.has_unread_channels && duties.is_request(sighting, now) {
                examiner.read_channels(sighting);
                callers.extend((sighting.doing == Doing::Receive).then(|| sighting.address()));
            }
        }
        self.find_peers(&callers);
    }

    /// For those of these goroutines whose channel stands for a connection.
    fn find_peers(&mut self, callers: &[Address]) {
        let Self { examiner, watchlist, .. } = self;
        if callers.is_empty() {
            return;
        }
        let readers = watchlist.sightings().filter_map(|it| examiner.connection_reader(it));
        let readers: Vec<_> = readers.collect();
        for &address in callers {
            if let Some(caller) = watchlist.get_mut(address)
                && let Some(peer) = examiner.peer_of(caller, &readers)
            {
                (caller.doing, caller.endpoint, caller.want) = (Doing::Reply, Some(peer), None);
            }
        }
    }

    /// Tells the waits that reach the threshold from brief ones, which look the same at one moment.
    fn look_again(&mut self, now: Instant) -> Result<()> {
        // Where some have waited since the last sample, those who have joined them add no news.
        let aged =
            self.watchlist.sightings().filter(|it| it.age > Nanos::ZERO && it.doing.is_queueing());
        let slow: FxHashSet<_> = aged.filter_map(|it| Some(it.want.as_ref()?.resource())).collect();
        let is_in_doubt = |it: &&Sighting| {
            it.age == Nanos::ZERO
                && it.doing.can_hurt()
                && it.want.as_ref().is_none_or(|want| !slow.contains(&want.resource()))
                && self.duties.of(it, now) != Duty::Idle
        };
        let doubtful = self.watchlist.sightings().filter(is_in_doubt);
        let lasting =
            self.still_there(doubtful.map(Sighting::address).collect(), self.threshold)?;
        // A healthy disk takes about a threshold over a sync, so files get a third look.
        let is_on_a_file =
            |it: &Address| self.watchlist.get(*it).is_some_and(|it| it.doing == Doing::File);
        let files = lasting.into_iter().filter(is_on_a_file).collect();
        self.still_there(files, self.threshold * SLOW_FILE_FACTOR).map(drop)
    }

    /// Sleeps, and ages those of these goroutines that have not moved meanwhile.
    fn still_there(
        &mut self,
        mut addresses: Vec<Address>,
        pause: Duration,
    ) -> Result<Vec<Address>> {
        if addresses.is_empty() {
            return Ok(addresses);
        }
        addresses.sort_unstable();
        std::thread::sleep(pause);
        let mut turns = self.examiner.turns(&addresses)?.into_iter();
        addresses.retain(|&address| {
            let both = turns.next().flatten().zip(self.watchlist.get_mut(address));
            let unmoved = both.filter(|(turn, sighting)| turn.continues(&sighting.turn));
            unmoved.map(|(_, sighting)| sighting.age += pause.into()).is_some()
        });
        Ok(addresses)
    }
}
