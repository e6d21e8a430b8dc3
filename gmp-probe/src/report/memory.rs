//! The garbage collector, and the cgroup's memory.

use gmp_probe_common::time::Nanos;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pace {
    Gogc,
    MemoryLimit,
}

/// The counts and times are those of the capture, and the rest is as it ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct GcReport {
    pub cycles: u64,
    /// Of the process's CPU time.
    pub cpu_share: f64,
    #[serde(rename = "paused_ns")]
    pub paused: Nanos,
    #[serde(rename = "assist_running_ns")]
    pub assist_running: Nanos,
    #[serde(rename = "assist_parked_ns")]
    pub assist_parked: Nanos,
    /// None if it is off.
    pub gogc: Option<u32>,
    pub memory_limit_bytes: Option<u64>,
    pub live_heap_bytes: u64,
    pub paced_by: Pace,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MemoryReport {
    pub cgroup: String,
    pub limit_bytes: u64,
    /// It is `memory.high`.
    pub limit_is_soft: bool,
    pub usage_bytes: u64,
    pub swap_bytes: u64,
    /// These are of the capture.
    pub limit_hits: u64,
    pub major_faults: u64,
    /// Largest first.
    pub faulted: Vec<FaultedMapping>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FaultedMapping {
    pub mapping: String,
    pub share: f64,
}
