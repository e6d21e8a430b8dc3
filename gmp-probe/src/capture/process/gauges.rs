//! The running totals that others keep of a process: its cgroup, its runtime and the kernel.

use crate::{
    event::{GcState, LatencyBucket, Quota, What},
    target::{
        Target,
        process::{CpuQuota, MemoryLimits, Process, ProcessError},
    },
};
use gmp_probe_common::time::{Nanos, Timestamp};
use std::mem;

/// A memory limit is seldom changed, and looking it up takes a dozen files.
const MEMORY_REFRESH_PERIOD: Nanos = Nanos::from_secs(30);
/// So is a CPU limit, but a wait for a CPU may be the first sign of a new one.
const QUOTA_REFRESH_PERIOD: Nanos = Nanos::from_secs(10);
const QUOTA_REFRESH_AFTER_A_WAIT: Nanos = Nanos::from_secs(1);
const MEMORY_READING_GAP: Nanos = Nanos::from_millis(200);

pub struct Gauges {
    quota: CpuQuota,
    quota_refreshed_at: Option<Timestamp>,
    memory: MemoryLimits,
    memory_refreshed_at: Timestamp,
    memory_read_at: Timestamp,
    /// Its memory limit has been hit.
    pub is_short_of_memory: bool,
    gc: Option<GcState>,
    latencies: Vec<LatencyBucket>,
    cpu_time: Nanos,
}

impl Gauges {
    pub fn open(process: &Process, target: Option<&Target>) -> Result<Self, ProcessError> {
        let latencies = target.and_then(Target::time_to_run).unwrap_or_default();
        let (quota, cpu_time) = (CpuQuota::open(process), process.cpu_time()?);
        let (memory, memory_refreshed_at, memory_read_at, is_short_of_memory, gc) =
            Default::default();
        Ok(Self {
            quota,
            quota_refreshed_at: None,
            memory,
            memory_refreshed_at,
            memory_read_at,
            is_short_of_memory,
            gc,
            latencies,
            cpu_time,
        })
    }

    pub fn has_cpu_limit(&self) -> bool {
        self.quota.limit().is_some()
    }

    /// Looks up the process's cgroup and limits again if that is due; returns whether the limit has changed.
    pub fn refresh_limit(&mut self, process: &Process, now: Timestamp, has_waited: bool) -> bool {
        let period = if has_waited { QUOTA_REFRESH_AFTER_A_WAIT } else { QUOTA_REFRESH_PERIOD };
        if now - *self.quota_refreshed_at.get_or_insert(now) < period {
            return false;
        }
        self.quota_refreshed_at = Some(now);
        self.quota.refresh(process)
    }

    pub fn quota(&mut self) -> What {
        let (limit, visible) = (self.quota.limit().cloned(), self.quota.is_visible());
        What::Quota(Box::new(Quota { limit, visible, throttling: self.quota.read() }))
    }

    /// A reading, if the limit has been hit since the last or is due to be looked up again.
    pub fn memory_news(&mut self, process: &Process, now: Timestamp) -> Option<What> {
        if self.memory_refreshed_at.known().is_none_or(|at| now - at >= MEMORY_REFRESH_PERIOD) {
            self.memory_refreshed_at = now;
            self.memory.refresh(process);
        } else if now - self.memory_read_at < MEMORY_READING_GAP || !self.memory.was_hit() {
            return None;
        } else {
            self.is_short_of_memory = true;
        }
        self.memory_read_at = now;
        Some(What::Memory(Box::new(self.memory.read()?)))
    }

    /// A reading, if it differs from the last.
    pub fn gc_news(&mut self, target: &Target) -> Option<What> {
        let state = target.gc_state()?;
        (self.gc.replace(state) != Some(state)).then(|| What::Gc(Box::new(state)))
    }

    /// Since the last call.
    pub fn new_cpu_time(&mut self, process: &Process) -> Nanos {
        let total = process.cpu_time().unwrap_or(self.cpu_time);
        total - mem::replace(&mut self.cpu_time, total)
    }

    /// Since the last call.
    pub fn new_latencies(&mut self, target: &Target) -> Option<What> {
        let totals = target.time_to_run().filter(|totals| !totals.is_empty())?;
        let before = mem::replace(&mut self.latencies, totals);
        let gain = |total: &LatencyBucket| {
            let had = before.iter().find(|it| it.lower == total.lower).map_or(0, |it| it.count);
            LatencyBucket { count: total.count.saturating_sub(had), ..*total }
        };
        Some(What::Latencies(self.latencies.iter().map(gain).filter(|it| it.count > 0).collect()))
    }

    /// A new program's histogram starts empty.
    pub fn note_exec(&mut self) {
        self.latencies.clear();
    }
}
