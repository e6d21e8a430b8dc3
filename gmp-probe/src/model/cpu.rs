//! Why threads waited for a CPU, and when the whole process stood still.

use super::Interval;
use crate::event::{Host, Neighbour, Quota, Sighting};
use gmp_probe_common::{
    ids::Tid,
    records::RECENT_OCCUPANTS,
    time::{Nanos, Timestamp},
};
use std::collections::VecDeque;

const MAX_WAITS: usize = 1 << 14;

/// Who had the CPU meanwhile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rival {
    Neighbour(Neighbour),
    /// The process's own threads.
    Own,
    Collector,
    /// No tick found anything running: the CPU was idle, or the hypervisor had it.
    Nobody,
}

impl Rival {
    pub(super) fn among(sightings: &mut Vec<Sighting>, wait: Interval, host: &Host) -> Self {
        sightings.retain(|sighting| wait.contains(sighting.at));
        sightings.sort_by_key(|sighting| sighting.at);
        sightings.dedup();
        let remembered = wait.len().min(host.tick_period * RECENT_OCCUPANTS as u64);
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

#[derive(Clone, Debug)]
pub(super) struct CpuWait {
    pub tid: Tid,
    pub during: Interval,
    pub rival: Rival,
    pub preempted: bool,
    /// The thread runs Go code: it is not sysmon or a C thread.
    pub does_work: bool,
    pub is_sysmon: bool,
}

#[derive(Default)]
pub(super) struct Cpus {
    /// In order of their ends.
    waits: VecDeque<CpuWait>,
    /// The cgroup's throttled time at each reading.
    throttled: VecDeque<(Timestamp, Nanos)>,
    /// SIGSTOP, the freezer, a debugger, or a virtual machine that was not run.
    standstills: VecDeque<Interval>,
}

impl Cpus {
    pub fn note_wait(&mut self, wait: CpuWait) {
        if self.waits.len() >= MAX_WAITS {
            self.waits.pop_front();
        }
        self.waits.push_back(wait);
    }

    pub fn note_quota(&mut self, quota: &Quota, at: Timestamp) {
        self.throttled.push_back((at, quota.throttling.throttled_time));
    }

    /// Returns how much of it is news.
    pub fn note_standstill(&mut self, during: Interval) -> Nanos {
        match self.standstills.back_mut() {
            Some(last) if last.touches(during) => {
                let before = last.len();
                *last = last.hull(during);
                last.len() - before
            }
            _ => {
                self.standstills.push_back(during);
                during.len()
            }
        }
    }

    pub fn waits_during(&self, window: Interval) -> impl Iterator<Item = &CpuWait> {
        let first = self.waits.partition_point(|wait| wait.during.to < window.from);
        self.waits.range(first..).filter(move |wait| wait.during.touches(window))
    }

    /// Throttling has no tracepoint. The kernel adds to its count when the throttling ends, so a wait
    /// that it caused has grown the count by the next reading.
    pub fn was_throttled(&self, wait: &CpuWait) -> bool {
        let after = self.throttled.partition_point(|(at, _)| *at < wait.during.to);
        let before = self.throttled.partition_point(|(at, _)| *at <= wait.during.from);
        let reading =
            |index: usize| self.throttled.get(index).or(self.throttled.back()).map(|it| it.1);
        let grown = reading(after).unwrap_or_default()
            - reading(before.saturating_sub(1)).unwrap_or_default();
        grown > Nanos::ZERO && wait.during.is_mostly(grown)
    }

    pub fn stood_still(&self, window: Interval) -> Nanos {
        window.covered_by(self.standstills.iter().copied())
    }

    pub fn forget_before(&mut self, horizon: Timestamp) {
        self.waits.drain(..self.waits.partition_point(|wait| wait.during.to < horizon));
        self.throttled
            .drain(..self.throttled.partition_point(|(at, _)| *at < horizon).saturating_sub(1));
        self.standstills.retain(|standstill| standstill.to >= horizon);
    }
}
