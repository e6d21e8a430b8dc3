//! The report. Its JSON form is these types, field for field; docs/json.md describes them.
//!
//! Every `at` counts from the start of the capture.

use crate::{
    event::{Cost, Ending, LatencyBucket, Level},
    frame::Frame,
    model::{Distribution, Kind, Milestone, Work},
    target::process::{Container, CpuLimit, Throttling},
};
use gmp_probe_common::{
    ids::{MId, PId, Pid, Tid},
    kinds::{Role, SleepReason, WakeCause},
    time::Nanos,
};
use serde::{Serialize, Serializer};
use std::{collections::BTreeMap, sync::Arc};

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub schema: u32,
    pub target: Target,
    /// Most harmful first.
    pub findings: Vec<Finding>,
    pub ruled_out: Vec<RuledOut>,
    /// What the reader must know of this capture, as sentences.
    pub remarks: Vec<String>,
    pub delay: Delay,
    pub capture: Capture,
    pub scheduler: Scheduler,
    pub wakes: Wakes,
    pub threads: Vec<Thread>,
    /// The oldest of the threads that exited, once there are more than a thousand.
    pub unlisted_threads: Option<Unlisted>,
}

impl Report {
    pub fn has_problem(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Problem)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Target {
    pub pid: Pid,
    pub name: String,
    pub go_version: String,
    pub gomaxprocs: usize,
    pub allowed_cpus: u32,
    pub cpu_limit: Option<CpuLimit>,
    pub container: Option<Container>,
    pub kernel: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Problem,
    Note,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    pub summary: String,
    /// For a pattern, the threads created or the wakes.
    pub episodes: u64,
    #[serde(rename = "delay_ns")]
    pub delay: Spread,
    pub culprit: Option<Culprit>,
    pub stack: Vec<Arc<Frame>>,
    /// The culprit and the runners-up, with their shares of the delay.
    pub suspects: Vec<Share>,
    pub waiting: Option<Waiting>,
    /// A pattern has none.
    pub worst: Option<Worst>,
    pub broken_link: Option<Milestone>,
    pub evidence: Vec<String>,
    pub advice: Vec<String>,
    /// Events were lost near one of its episodes.
    pub unsure: bool,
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
#[serde(untagged)]
pub enum Culprit {
    Code {
        #[serde(flatten)]
        frame: Arc<Frame>,
        /// What it was in, outermost first: a C function, a library function, a syscall.
        calls: Vec<String>,
    },
    Process {
        process: String,
        pid: Option<Pid>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Share {
    #[serde(flatten)]
    pub culprit: Culprit,
    pub share: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Waiting {
    pub work: Work,
    /// Where the goroutine was, if that was seen.
    #[serde(flatten)]
    pub frame: Option<Arc<Frame>>,
    pub tid: Option<Tid>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Worst {
    #[serde(rename = "at_ns")]
    pub at: Nanos,
    #[serde(rename = "delay_ns")]
    pub delay: Nanos,
    /// It had not ended when the capture did.
    pub ongoing: bool,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    pub step: Milestone,
    #[serde(rename = "at_ns")]
    pub at: Nanos,
    pub tid: Option<Tid>,
    pub p: Option<PId>,
    /// False if its time is an estimate.
    pub timed: bool,
    pub text: String,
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

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Capture {
    #[serde(serialize_with = "as_text")]
    pub started_at: jiff::Timestamp,
    #[serde(rename = "duration_ns")]
    pub duration: Nanos,
    #[serde(rename = "threshold_ns")]
    pub threshold: Nanos,
    pub ending: Option<Ending>,
    pub events: u64,
    pub lost_events: u64,
    pub probes: Vec<Probe>,
    pub cost: Overhead,
}

fn as_text<S: Serializer>(time: &jiff::Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Probe {
    pub name: &'static str,
    pub hits: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Overhead {
    /// Of the target's CPU use or of one CPU, whichever is more.
    pub share: f64,
    /// Of the host's CPUs.
    pub bystander_share: f64,
    #[serde(flatten)]
    pub cost: Cost,
    #[serde(rename = "span_ns")]
    pub span: Nanos,
    #[serde(rename = "target_cpu_ns")]
    pub target_cpu: Nanos,
    pub budget: Option<f64>,
    pub over_budget: bool,
    /// The lowest that the governor went to.
    pub level: Option<Level>,
    pub shed: Vec<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Scheduler {
    /// From the runtime's own histogram; none if it could not be read or is empty.
    pub latency: Option<Latency>,
    pub procs: Vec<Proc>,
    /// The longest mean run queue less the shortest.
    pub queue_imbalance: f64,
    pub global_queue: Queue,
    #[serde(rename = "spinning_ns")]
    pub spinning: Nanos,
    pub preempt_signals: u64,
    pub threads_created: u64,
    pub stop_the_world: Pauses,
    pub throttling: Throttling,
    /// Sleeps in a syscall or in C of at least the threshold; the first thousand.
    pub long_calls: Vec<LongCall>,
    pub gomaxprocs_advice: Option<String>,
}

/// The percentiles are their buckets' upper bounds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Latency {
    pub samples: u64,
    #[serde(rename = "median_ns")]
    pub median: Nanos,
    #[serde(rename = "p99_ns")]
    pub p99: Nanos,
    #[serde(rename = "max_ns")]
    pub max: Nanos,
    pub buckets: Vec<LatencyBucket>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Proc {
    pub id: PId,
    /// The shares of the time for which its holder was on a CPU, and asleep.
    pub busy: f64,
    pub held: f64,
    pub queue: Queue,
    pub stolen: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Queue {
    /// At the ticks that found it in use.
    pub mean: f64,
    pub max: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pauses {
    pub seen: u64,
    #[serde(rename = "duration_ns")]
    pub duration: Spread,
    /// Those of at least the threshold; the first thousand.
    pub long_pauses: Vec<LongPause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct LongPause {
    #[serde(rename = "at_ns")]
    pub at: Nanos,
    #[serde(rename = "duration_ns")]
    pub duration: Nanos,
    /// The part of that until the last P stopped.
    #[serde(rename = "stopping_ns")]
    pub stopping: Nanos,
    pub gc: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct LongCall {
    #[serde(rename = "at_ns")]
    pub at: Nanos,
    #[serde(rename = "duration_ns")]
    pub duration: Nanos,
    pub tid: Tid,
    pub reason: SleepReason,
    pub syscall: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Wakes {
    pub by_cause: Vec<WakesByCause>,
    pub slowest: Vec<SlowWake>,
    /// These two count only while the detail layer is on.
    pub handoffs_that_woke_nobody: u64,
    pub wakes_that_found_no_sleeper: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WakesByCause {
    pub cause: WakeCause,
    pub count: u64,
    #[serde(rename = "latency_ns")]
    pub latency: Spread,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SlowWake {
    pub cause: WakeCause,
    pub waker_tid: Option<Tid>,
    pub woken_tid: Tid,
    pub p: Option<PId>,
    #[serde(rename = "latency_ns")]
    pub latency: Nanos,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Thread {
    pub tid: Tid,
    pub m_id: Option<MId>,
    pub role: Role,
    pub exited: bool,
    /// For how long it existed during the capture. Its four times add up to this.
    #[serde(rename = "observed_ns")]
    pub observed: Nanos,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unlisted {
    pub count: u64,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Times {
    #[serde(rename = "running_ns")]
    pub running: Nanos,
    #[serde(rename = "run_queue_ns")]
    pub run_queue: Nanos,
    #[serde(rename = "unknown_ns")]
    pub unknown: Nanos,
    pub sleeps: Sleeps,
    pub woken_by: BTreeMap<WakeCause, u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sleeps {
    #[serde(flatten)]
    pub all: SleepStats,
    pub by_reason: BTreeMap<SleepReason, SleepStats>,
    /// Those in a syscall or in C again, by the syscall that blocked.
    pub by_syscall: BTreeMap<&'static str, SleepStats>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct SleepStats {
    pub count: u64,
    #[serde(rename = "total_ns")]
    pub total: Nanos,
    #[serde(rename = "median_ns")]
    pub median: Nanos,
    #[serde(rename = "p99_ns")]
    pub p99: Nanos,
    #[serde(rename = "max_ns")]
    pub max: Nanos,
}

impl From<&Distribution> for SleepStats {
    fn from(spans: &Distribution) -> Self {
        let Spread { median, p99, max, total } = spans.into();
        Self { count: spans.count, total, median, p99, max }
    }
}
