//! The Ps, their queues, and the long pauses and calls.

use super::Spread;
use crate::event::{LatencyBucket, Throttling};
use gmp_probe_common::{
    ids::{PId, Tid},
    kinds::SleepReason,
    time::Nanos,
};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Scheduler {
    /// From the runtime's own histogram; none if it could not be read or is empty.
    pub latency: Option<Latency>,
    pub procs: Vec<ProcReport>,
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
pub struct ProcReport {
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
