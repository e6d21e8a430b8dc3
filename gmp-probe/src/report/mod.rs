//! The report. Its JSON form is these types, field for field; docs/json.md describes them.
//!
//! Every `at` counts from the start of the capture.

mod capture;
mod finding;
mod goroutines;
mod memory;
mod scheduler;
mod threads;

pub use capture::{Capture, Coverage, Overhead, Probe};
pub use finding::{
    Culprit, Finding, FindingKey, Harm, ReportedStep, Severity, Share, Waiting, Worst,
};
pub use goroutines::{ChainLink, GoroutineCounts, Occupied, TimeSpent, WaitsOn};
pub use memory::{FaultedMapping, GcReport, MemoryReport, Pace};
pub use scheduler::{Latency, LongCall, LongPause, Pauses, ProcReport, Queue, Scheduler};
pub use threads::{
    SleepStats, Sleeps, SlowWake, ThreadReport, Times, Unlisted, Wakes, WakesByCause,
};

use crate::{
    event::{Container, CpuLimit},
    model::Distribution,
};
use gmp_probe_common::{ids::Pid, time::Nanos};
use serde::Serialize;

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub schema: u32,
    pub target: Target,
    pub verdict: Verdict,
    /// Most harmful first.
    pub findings: Vec<Finding>,
    /// Largest first, without the idle goroutines.
    pub time_spent: Vec<TimeSpent>,
    /// None if they were not sampled.
    pub goroutines: Option<GoroutineCounts>,
    /// None if the runtime's figures could not be read.
    pub gc: Option<GcReport>,
    /// None without a memory limit.
    pub memory: Option<MemoryReport>,
    pub ruled_out: Vec<RuledOut>,
    /// What the reader must know of this capture, as sentences.
    pub remarks: Vec<String>,
    pub delay: Delay,
    pub capture: Capture,
    pub scheduler: Scheduler,
    pub wakes: Wakes,
    pub threads: Vec<ThreadReport>,
    /// The oldest of the threads that exited, once there are more than a thousand.
    pub unlisted_threads: Option<Unlisted>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Problem,
    /// Every thread is held from outside.
    Stopped,
    /// No problem was found, but too little was seen to say that there is none.
    Unsure,
    Ok,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Target {
    pub pid: Pid,
    pub name: String,
    pub go_version: String,
    pub gomaxprocs: usize,
    /// The most that existed at once.
    pub threads: usize,
    pub allowed_cpus: u32,
    pub cpu_limit: Option<CpuLimit>,
    pub container: Option<Container>,
    pub kernel: String,
    /// As the capture ended, by a signal, a debugger or the freezer.
    pub stopped: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Spread {
    pub median: Nanos,
    pub p99: Nanos,
    pub max: Nanos,
    pub total: Nanos,
}

impl From<&Distribution> for Spread {
    fn from(spans: &Distribution) -> Self {
        Self {
            median: spans.median(),
            p99: spans.quantile(0.99),
            max: spans.max,
            total: spans.total,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RuledOut {
    pub cause: &'static str,
    pub evidence: String,
}

/// The sum of all episodes' delays, by what became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Delay {
    #[serde(rename = "findings_ns")]
    pub findings: Nanos,
    #[serde(rename = "host_ns")]
    pub host: Nanos,
    #[serde(rename = "collector_ns")]
    pub collector: Nanos,
    #[serde(rename = "unexplained_ns")]
    pub unexplained: Nanos,
    /// None if nothing waited.
    pub explained_share: Option<f64>,
}
