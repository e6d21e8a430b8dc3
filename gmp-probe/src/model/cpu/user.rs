//! Who had the CPU that a thread waited for.

use crate::{
    event::{Host, Neighbour, Sighting},
    model::Interval,
};
use gmp_probe_common::records::RECENT_SIGHTINGS;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CpuUser {
    Neighbour(Neighbour),
    /// The process's own threads.
    Own,
    Collector,
    /// No tick found anything running: the CPU was idle, or the hypervisor had it.
    Nobody,
}

impl CpuUser {
    pub(super) fn among(sightings: &mut Vec<Sighting>, wait: Interval, host: &Host) -> Self {
        sightings.retain(|sighting| wait.contains(sighting.at));
        sightings.sort_by_key(|sighting| sighting.at);
        sightings.dedup();
        let remembered = wait.len().min(host.tick_period * RECENT_SIGHTINGS as u64);
        let count =
            |one: &&Sighting| sightings.iter().filter(|it| it.process == one.process).count();
        match sightings.iter().max_by_key(count) {
            _ if host.tick_period * 2 * (sightings.len() as u64) < remembered => Self::Nobody,
            None => Self::Nobody,
            Some(most) if most.process.pid == Some(host.pid) => Self::Own,
            Some(most) if most.process.pid == Some(host.collector) => Self::Collector,
            Some(most) => Self::Neighbour(most.process.clone()),
        }
    }
}
