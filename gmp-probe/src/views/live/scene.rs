//! All that the live view can show of one moment. Pausing keeps one of these.

use super::strip::{Look, Mark};
use crate::{
    dump::Goroutines,
    event::Stack,
    model::ThreadState,
    report::{Capture, Finding},
    target::snapshot::Scheduler,
};
use gmp_probe_common::{
    ids::{MId, PId, Tid},
    kinds::Role,
    time::Nanos,
};
use std::sync::Arc;

#[derive(Default)]
pub struct Scene {
    pub name: String,
    /// The pid, the Go version and the like.
    pub facts: Vec<String>,
    pub watched: Nanos,
    pub clock: jiff::Timestamp,
    pub lost_events: u64,
    /// Of the target's CPU use or of one CPU, in the last second.
    pub cost: Option<f64>,
    /// Oldest first, one for each scene so far.
    pub trends: Vec<Trend>,
    pub has_cpu_limit: bool,
    pub is_stopped: bool,
    /// For how much of the findings' window a stall could have gone unseen.
    pub unseen: Nanos,
    /// Problems first.
    pub findings: Vec<Finding>,
    /// The whole of it so far.
    pub capture: Option<Capture>,
    /// The longest stall in each cell, oldest first.
    pub stalls: Vec<Nanos>,
    pub threshold: Nanos,
    pub procs: Vec<ProcRow>,
    pub threads: Vec<ThreadRow>,
    pub scheduler: Option<Arc<Scheduler>>,
    pub census: Option<Arc<Census>>,
    pub census_age: Nanos,
}

/// The time between two scenes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trend {
    pub wakes_per_second: f64,
    /// The mean number of runnable goroutines.
    pub run_queue: f64,
    /// The p99 of the runtime's own sample; zero if that is empty.
    pub latency: Nanos,
    /// The share of the cgroup's periods in which its quota ran out.
    pub throttled: f64,
    pub stalls: u64,
    pub worst_stall: Nanos,
}

pub struct ProcRow {
    pub id: PId,
    pub look: Look,
    pub holder: Option<MId>,
    pub queue: u32,
    pub busy: f64,
    pub marks: Vec<Mark>,
}

#[derive(Clone)]
pub struct ThreadRow {
    pub tid: Tid,
    pub m: Option<MId>,
    pub role: Role,
    pub state: ThreadState,
    /// The state in a word.
    pub doing: &'static str,
    /// For how long it has been in that state.
    pub age: Nanos,
    pub busy: f64,
    pub wakes_per_second: f64,
    /// None if it has been in its state for longer than a strip remembers.
    pub marks: Option<Vec<Mark>>,
    /// With its age, unless it is that of the present sleep.
    pub stack: Option<(Stack, Option<Nanos>)>,
}

pub struct Census {
    pub goroutines: Arc<Goroutines>,
    pub growth: Vec<Finding>,
}
