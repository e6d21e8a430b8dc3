//! The running totals that others keep of a process: its cgroup, its runtime and the kernel.

use crate::{
    event::{LatencyBucket, Quota, What},
    target::{
        Target,
        process::{CpuQuota, Process, ProcessError},
    },
};
use gmp_probe_common::time::Nanos;
use std::mem;

pub struct Gauges {
    quota: CpuQuota,
    latencies: Vec<LatencyBucket>,
    cpu_time: Nanos,
}

impl Gauges {
    pub fn open(process: &Process, target: Option<&Target>) -> Result<Self, ProcessError> {
        let latencies = target.and_then(Target::time_to_run).unwrap_or_default();
        Ok(Self { quota: CpuQuota::open(process), latencies, cpu_time: process.cpu_time()? })
    }

    pub fn has_cpu_limit(&self) -> bool {
        self.quota.limit().is_some()
    }

    /// Looks up the process's cgroup and limits again; returns whether the limit has changed.
    pub fn refresh_limit(&mut self, process: &Process) -> bool {
        self.quota.refresh(process)
    }

    pub fn quota(&mut self) -> What {
        let (limit, visible) = (self.quota.limit().cloned(), self.quota.is_visible());
        What::Quota(Box::new(Quota { limit, visible, throttling: self.quota.read() }))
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
