//! The capture itself, and what it cost.

use crate::{
    event::Ending,
    meter::{Cost, Level},
};
use gmp_probe_common::time::Nanos;
use serde::Serialize;
use std::time::Duration;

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
