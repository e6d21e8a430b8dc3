//! The capture itself, and what it cost.

use crate::{
    event::{Cost, Ending, Level},
    model::Gap,
};
use gmp_probe_common::time::Nanos;
use serde::Serialize;
use std::{collections::BTreeMap, time::Duration};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Capture {
    pub started_at: jiff::Timestamp,
    #[serde(rename = "duration_ns")]
    pub duration: Nanos,
    #[serde(rename = "threshold_ns")]
    pub threshold: Nanos,
    pub ending: Option<Ending>,
    pub events: u64,
    pub lost_events: u64,
    pub coverage: Coverage,
    pub probes: Vec<Probe>,
    pub cost: Overhead,
}

impl Capture {
    /// The time of day, this long after the start.
    pub fn clock(&self, at: Nanos) -> jiff::Timestamp {
        self.started_at.saturating_add(Duration::from(at)).unwrap_or(self.started_at)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Coverage {
    /// For how long a stall would have been seen.
    #[serde(rename = "seen_ns")]
    pub seen: Nanos,
    /// The rest of the time since the Go program started, by the reason.
    #[serde(rename = "unseen_ns")]
    pub unseen: BTreeMap<Gap, Nanos>,
    /// The part of it at level `sampled`, for which reasons and wakes are missing from the tables.
    #[serde(rename = "sampled_ns")]
    pub sampled: Nanos,
    /// A shorter wait can fall between two samples.
    #[serde(rename = "sure_from_ns")]
    pub sure_from: Nanos,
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
