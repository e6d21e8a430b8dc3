//! A process's CPU limit, and how often the kernel has enforced it.

use super::{
    Process,
    cgroup::{Cgroup, Membership, Version},
    proc_dir::field,
};
use crate::{
    event::{CpuLimit, Throttling},
    sanitise::sanitise,
};
use gmp_probe_common::time::Nanos;
use std::{
    fs::File,
    os::unix::{ffi::OsStrExt, fs::FileExt},
};

fn limit_of(cgroup: &Cgroup, version: Version) -> Option<CpuLimit> {
    let text = match version {
        Version::V1 => cgroup.read("cpu.cfs_quota_us")? + &cgroup.read("cpu.cfs_period_us")?,
        Version::V2 => cgroup.read("cpu.max")?,
    };
    // "No limit" is -1 or `max`, neither of which parses.
    let mut spans = text.split_whitespace().map(|us| us.parse().ok().map(Nanos::from_micros));
    let (quota, period) = (spans.next()??, spans.next()??);
    Some(CpuLimit { quota, period, cgroup: sanitise(cgroup.path.as_os_str().as_bytes()) })
}

fn read_throttling(stat: &File) -> Option<Throttling> {
    let mut bytes = [0; 1024];
    let len = stat.read_at(&mut bytes, 0).ok()?;
    let text = str::from_utf8(&bytes[..len]).ok()?;
    let v2_time = || field(text, "throttled_usec").map(Nanos::from_micros);
    Some(Throttling {
        periods: field(text, "nr_periods")?,
        throttled_periods: field(text, "nr_throttled")?,
        throttled_time: field(text, "throttled_time").map(Nanos).or_else(v2_time)?,
    })
}

impl Throttling {
    fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            periods: combine(self.periods, other.periods),
            throttled_periods: combine(self.throttled_periods, other.throttled_periods),
            throttled_time: Nanos(combine(self.throttled_time.0, other.throttled_time.0)),
        }
    }
}

/// A cgroup that has a limit.
#[derive(Debug)]
struct Level {
    limit: CpuLimit,
    stat: File,
    first: Throttling,
    latest: Throttling,
}

impl Level {
    fn open(cgroup: &Cgroup, limit: CpuLimit) -> Option<Self> {
        let stat = cgroup.open("cpu.stat").ok()?;
        let first = read_throttling(&stat)?;
        Some(Self { limit, stat, first, latest: first })
    }
}

/// Follows the limits on a process's cgroup and on all its visible ancestors.
#[derive(Debug, Default)]
pub struct CpuQuota {
    membership: Option<Membership>,
    ancestry: Vec<Cgroup>,
    levels: Vec<Level>,
    /// Counted under earlier limits.
    carried: Throttling,
}

impl CpuQuota {
    pub fn open(process: &Process) -> Self {
        let mut quota = Self::default();
        quota.refresh(process);
        quota
    }

    /// False if no mount shows the process's cgroup, so that a limit cannot be ruled out.
    pub fn is_visible(&self) -> bool {
        self.membership.is_none() || !self.ancestry.is_empty()
    }

    /// The tightest limit; the innermost among equals.
    pub fn limit(&self) -> Option<&CpuLimit> {
        self.levels.iter().map(|level| &level.limit).min_by(|a, b| a.cpus().total_cmp(&b.cpus()))
    }

    /// Costs one system call for each limited level.
    pub fn read(&mut self) -> Throttling {
        let mut periods = 0;
        let mut sum = Throttling::default();
        for level in &mut self.levels {
            level.latest = read_throttling(&level.stat).unwrap_or(level.latest);
            let counted = level.latest.zip(level.first, u64::saturating_sub);
            periods = periods.max(counted.periods);
            sum = sum.zip(counted, u64::saturating_add);
        }
        // The levels' periods pass side by side, so they do not add up.
        let throttled_periods = sum.throttled_periods.min(periods);
        self.carried.zip(Throttling { periods, throttled_periods, ..sum }, u64::saturating_add)
    }

    /// Notices a move to another cgroup or a changed limit. True if [`Self::limit`] has changed.
    pub fn refresh(&mut self, process: &Process) -> bool {
        let Ok(Some(membership)) = Membership::of(process, "cpu") else { return false };
        let version = membership.version;
        if self.membership.as_ref() != Some(&membership) {
            self.ancestry = membership.ancestry(process);
            self.membership = Some(membership);
        }
        let limited = self.ancestry.iter();
        let limited = limited.filter_map(|cgroup| Level::open(cgroup, limit_of(cgroup, version)?));
        let levels: Vec<_> = limited.collect();
        if levels.iter().map(|new| &new.limit).eq(self.levels.iter().map(|old| &old.limit)) {
            return false;
        }
        let before = self.limit().cloned();
        self.carried = self.read();
        self.levels = levels;
        self.limit() != before.as_ref()
    }
}
