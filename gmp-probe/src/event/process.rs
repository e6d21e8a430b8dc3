//! The process, and where it runs.

use super::Architecture;
use gmp_probe_common::{ids::Pid, time::Nanos};
use serde::Serialize;
use std::fmt;

const SHORT_ID_DIGITS: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub pid: Pid,
    pub name: String,
    pub container: Option<Container>,
    pub architecture: Architecture,
    pub kernel: String,
    /// The CPUs that the process may run on.
    pub allowed_cpus: u32,
    pub collector: Pid,
    pub tick_period: Nanos,
    /// The wall clock at this event, since the Unix epoch.
    pub unix_time: Nanos,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub name: String,
    pub go_version: String,
    pub go_version_tested: bool,
    pub gomaxprocs: u16,
    /// The libraries with a Go runtime of their own, whose schedulers are not watched.
    pub other_runtimes: Box<[String]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Container {
    pub id: String,
    pub name: Option<String>,
    pub pod: Option<String>,
    pub namespace: Option<String>,
}

/// `pod/name`, the name, or the short id: the best that is known.
impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.pod, &self.name) {
            (Some(pod), Some(name)) => write!(f, "{pod}/{name}"),
            (None, Some(name)) => f.write_str(name),
            (_, None) => write!(f, "{:.SHORT_ID_DIGITS$}", self.id),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    pub limit: Option<CpuLimit>,
    /// False if the process's cgroup cannot be read, so that a limit cannot be ruled out.
    pub visible: bool,
    /// Only differences between readings mean anything.
    pub throttling: Throttling,
}

/// `quota` of CPU time in every `period`, shared by all in `cgroup`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CpuLimit {
    #[serde(rename = "quota_ns")]
    pub quota: Nanos,
    #[serde(rename = "period_ns")]
    pub period: Nanos,
    pub cgroup: String,
}

impl CpuLimit {
    pub fn cpus(&self) -> f64 {
        self.quota.share_of(self.period)
    }
}

/// As in `0.5 CPUs`.
impl fmt::Display for CpuLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus = (self.cpus() * 1000.0).round() / 1000.0;
        write!(f, "{cpus} CPU{}", if cpus == 1.0 { "" } else { "s" })
    }
}

/// Counters that start at zero with the capture and never fall.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Throttling {
    /// Periods in which the cgroup wanted to run.
    pub periods: u64,
    pub throttled_periods: u64,
    /// Summed over CPUs, so it can grow faster than the clock.
    #[serde(rename = "throttled_ns")]
    pub throttled_time: Nanos,
}
