//! Each thread's time, and the wakes between them.

use super::{ReportedStep, Spread};
use crate::model::Distribution;
use gmp_probe_common::{
    ids::{MId, PId, Tid},
    kinds::{Role, SleepReason, WakeCause},
    time::Nanos,
};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Wakes {
    pub by_cause: Vec<WakesByCause>,
    pub slowest: Vec<SlowWake>,
    /// These two count only while the uprobes and futex hooks are on.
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
    pub steps: Vec<ReportedStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ThreadReport {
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
