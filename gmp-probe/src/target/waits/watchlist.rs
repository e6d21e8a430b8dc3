//! The goroutines that every sample reads, and what was last seen of each.

use super::sighting::{Sighting, Turn};
use crate::event::goroutines::Doing;
use gmp_probe_common::ids::{Address, GoId};
use rustc_hash::FxHashMap;
use std::time::{Duration, Instant};

/// A holder may rest for long between its holds, and is dear to find again.
const HOLDER_STAYS_FOR_SAMPLES: u64 = 4096;

pub struct Entry {
    /// How many goroutines it counts for in this sample.
    pub weight: f64,
    pub turn: Option<Turn>,
    pub sighting: Option<Sighting>,
    /// The last sample in which it was of interest. The lowest are dropped first.
    rank: u64,
}

/// A `g` is not as it was.
pub struct Change {
    pub turn: Turn,
    /// `None` if it was not being watched.
    pub id_before: Option<GoId>,
    pub ended: Option<Sighting>,
}

pub struct Watchlist {
    entries: FxHashMap<Address, Entry>,
    capacity: usize,
    sample_number: u64,
}

impl Watchlist {
    pub fn new(capacity: usize) -> Self {
        Self { entries: FxHashMap::default(), capacity, sample_number: 1 }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn room(&self) -> usize {
        self.capacity.saturating_sub(self.len())
    }

    /// One that is watched already keeps its weight.
    pub fn add(&mut self, address: Address, weight: f64) {
        self.entries.entry(address).or_insert(Entry {
            weight,
            turn: None,
            sighting: None,
            rank: 0,
        });
    }

    /// In ascending order.
    pub fn addresses(&self) -> Vec<Address> {
        let mut addresses: Vec<_> = self.entries.keys().copied().collect();
        addresses.sort_unstable();
        addresses
    }

    /// Takes what has just been read of a `g`, which is `None` if the address was no good.
    pub fn update(
        &mut self,
        address: Address,
        turn: Option<Turn>,
        now: Instant,
        threshold: Duration,
    ) -> Option<Change> {
        let Some(turn) = turn else {
            self.entries.remove(&address);
            return None;
        };
        let entry = self.entries.get_mut(&address)?;
        let before = entry.turn.replace(turn);
        let has_rested = before.is_some_and(|before| turn.continues(&before));
        // The collector may have moved the stack while it was read.
        if has_rested && entry.sighting.as_ref().is_none_or(|it| it.is_steady) {
            if let Some(sighting) = &mut entry.sighting {
                let age = now.saturating_duration_since(sighting.since);
                sighting.age = if age >= threshold { age.into() } else { sighting.age };
                if sighting.doing.can_hurt() && sighting.want.is_some()
                    || sighting.doing == Doing::File
                {
                    entry.rank = entry.rank.max(self.sample_number);
                }
            }
            return None;
        }
        if before.is_some() {
            entry.rank = entry.rank.max(self.sample_number);
        }
        Some(Change {
            turn,
            id_before: before.map(|it| it.goroutine.id),
            ended: entry.sighting.take(),
        })
    }

    /// One that was not chosen for this sample counts for nothing in it.
    pub fn put(&mut self, sighting: Sighting) {
        self.add(sighting.address(), 0.0);
        if let Some(entry) = self.entries.get_mut(&sighting.address()) {
            if sighting.trace.is_handler
                || sighting.want.is_some()
                || sighting.doing == Doing::File
                || sighting.trace.turns_over.get()
            {
                entry.rank = entry.rank.max(self.sample_number);
            }
            (entry.turn, entry.sighting) = (Some(sighting.turn), Some(sighting));
        }
    }

    pub fn keep(&mut self, holder: Address) {
        if let Some(entry) = self.entries.get_mut(&holder) {
            // Requests that hold a lock in turn are many, and are found without this.
            let is_lasting = entry.sighting.as_ref().is_some_and(|it| !it.trace.is_handler);
            entry.rank = self.sample_number + if is_lasting { HOLDER_STAYS_FOR_SAMPLES } else { 1 };
        }
    }

    pub fn get(&self, address: Address) -> Option<&Sighting> {
        self.entries.get(&address)?.sighting.as_ref()
    }

    pub fn get_mut(&mut self, address: Address) -> Option<&mut Sighting> {
        self.entries.get_mut(&address)?.sighting.as_mut()
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn running(&self) -> impl Iterator<Item = Turn> {
        self.entries()
            .filter_map(|entry| entry.turn)
            .filter(|turn| turn.goroutine.is_on_its_stack())
    }

    pub fn sightings(&self) -> impl Iterator<Item = &Sighting> {
        self.entries().filter_map(|entry| entry.sighting.as_ref())
    }

    pub fn sightings_mut(&mut self) -> impl Iterator<Item = &mut Sighting> {
        self.entries.values_mut().filter_map(|entry| entry.sighting.as_mut())
    }

    /// Ends a sample. Among equals the longest waits stay, since they prove that a queue is stuck.
    pub fn trim(&mut self) {
        self.sample_number += 1;
        if self.len() > self.capacity {
            let worth = |it: &Entry| (it.rank, it.sighting.as_ref().map(|it| it.age));
            let mut order: Vec<_> = self.entries.iter().map(|(at, it)| (worth(it), *at)).collect();
            let (dropped, ..) = order.select_nth_unstable(self.entries.len() - self.capacity);
            for (_, address) in dropped {
                self.entries.remove(address);
            }
        }
        self.entries.values_mut().for_each(|entry| entry.weight = 1.0);
    }
}
