//! What the commands that trace have in common: their options and their runtime.

use super::options::{parse_percentage, parse_threshold};
use crate::{
    capture::{Capacity, Options, Probes},
    target::{Target, TargetError, process::Process},
};
use anyhow::Result;
use gmp_probe_common::time::Nanos;
use std::time::Duration;

pub const DEFAULT_THRESHOLD: &str = "5ms";
/// Go itself stops at 10,000 threads unless told otherwise, and only those that wake need room.
pub const ONE_PROCESS: Capacity = Capacity { targets: 1, threads: 16_384 };

#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Capture")]
pub struct Tracing {
    /// The smallest delay worth reporting
    #[arg(short, long, default_value = DEFAULT_THRESHOLD, value_name = "TIME", value_parser = parse_threshold)]
    pub threshold: Nanos,

    /// Which probes to use; all but `sampled` see the same stalls
    #[arg(long, value_enum, default_value = "auto", ignore_case = true)]
    pub probes: Probes,

    /// What `--probes auto` may cost, of the target's CPU use or of one CPU, whichever is more
    #[arg(long, default_value = "1%", value_name = "PERCENT", value_parser = parse_percentage)]
    pub budget: f64,
}

impl Tracing {
    pub fn options(self, capacity: Capacity) -> Options {
        let Self { threshold, probes, budget } = self;
        Options { probes, budget, threshold, capacity, every_sleep: false, on_standby: false }
    }
}

/// One thread: the collector competes with its target for CPUs.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// A pid from `$!` may be a few milliseconds ahead of its runtime.
pub async fn open_once_started(process: Process) -> Result<Target, TargetError> {
    let mut opened = Target::open(process);
    for _ in 0..1000 {
        let Err(TargetError::NotStarted(starting)) = opened else { break };
        tokio::time::sleep(Duration::from_millis(1)).await;
        opened = starting.retry();
    }
    opened
}
