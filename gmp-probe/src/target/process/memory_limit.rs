//! A process's memory limits, and how often the kernel has enforced them.

use super::{
    Process,
    cgroup::{Cgroup, Membership, Version},
    proc_dir::field,
};
use crate::{event::MemoryState, sanitise::sanitise};
use std::os::unix::ffi::OsStrExt;

/// Version 1 spells "no limit" as a number just below the largest.
const NO_LIMIT_FROM: u64 = 1 << 62;

/// Follows the process's cgroup and those of its visible ancestors that have a limit.
#[derive(Debug, Default)]
pub struct MemoryLimits {
    limited: Vec<Limited>,
    hits_when_read: u64,
}

#[derive(Debug)]
struct Limited {
    cgroup: Cgroup,
    version: Version,
    limit: u64,
    is_soft: bool,
}

fn number(cgroup: &Cgroup, file: &str) -> Option<u64> {
    cgroup.read(file)?.trim().parse().ok()
}

impl Limited {
    fn of(cgroup: Cgroup, version: Version) -> Option<Self> {
        let files: &[_] = match version {
            Version::V1 => &[("memory.limit_in_bytes", false)],
            Version::V2 => &[("memory.max", false), ("memory.high", true)],
        };
        let limits = files.iter().filter_map(|&(file, soft)| Some((number(&cgroup, file)?, soft)));
        let (limit, is_soft) = limits.min().filter(|(limit, _)| *limit < NO_LIMIT_FROM)?;
        Some(Self { cgroup, version, limit, is_soft })
    }

    fn hits(&self) -> u64 {
        match self.version {
            Version::V1 => ["memory.failcnt", "memory.memsw.failcnt"]
                .iter()
                .filter_map(|file| number(&self.cgroup, file))
                .sum(),
            Version::V2 => {
                let events = self.cgroup.read("memory.events").unwrap_or_default();
                ["high", "max"].iter().filter_map(|event| field::<u64>(&events, event)).sum()
            }
        }
    }

    fn usage(&self) -> u64 {
        let file =
            if self.version == Version::V1 { "memory.usage_in_bytes" } else { "memory.current" };
        number(&self.cgroup, file).unwrap_or(0)
    }
}

impl MemoryLimits {
    /// Looks up the process's cgroup and its limits.
    pub fn refresh(&mut self, process: &Process) {
        if let Ok(Some(membership)) = Membership::of(process, "memory") {
            let ancestry = membership.ancestry(process).into_iter();
            self.limited = ancestry.filter_map(|it| Limited::of(it, membership.version)).collect();
        }
    }

    fn hits(&self) -> u64 {
        self.limited.iter().map(Limited::hits).sum()
    }

    /// Since the last [`Self::read`], which costs far more.
    pub fn was_hit(&self) -> bool {
        self.hits() > self.hits_when_read
    }

    /// None if there is no limit.
    pub fn read(&mut self) -> Option<MemoryState> {
        self.hits_when_read = self.hits();
        let usages = self.limited.iter().map(|level| (level, level.usage()));
        let (level, usage) =
            usages.min_by_key(|(level, usage)| level.limit.saturating_sub(*usage))?;
        let stat = level.cgroup.read("memory.stat")?;
        let (major_faults, swap) = match level.version {
            Version::V1 => (field(&stat, "total_pgmajfault"), field(&stat, "total_swap")),
            Version::V2 => {
                (field(&stat, "pgmajfault"), number(&level.cgroup, "memory.swap.current"))
            }
        };
        Some(MemoryState {
            cgroup: sanitise(level.cgroup.path.as_os_str().as_bytes()),
            limit: level.limit,
            is_soft: level.is_soft,
            usage,
            swap: swap.unwrap_or(0),
            limit_hits: self.hits_when_read,
            major_faults: major_faults?,
        })
    }
}
