//! What the commands that trace have in common: their options and their runtime.

use super::options::parse_duration;
use crate::{
    capture::{Capacity, Options, Probes},
    target::{Target, TargetError, process::Process},
};
use anyhow::Result;
use gmp_probe_common::time::Nanos;
use std::time::Duration;

pub const DEFAULT_THRESHOLD: &str = "5ms";
/// The poller rounds its timeouts to a millisecond, so less than that is no delay.
const LOWEST_THRESHOLD: Nanos = Nanos::from_millis(1);
/// Go itself stops at 10,000 threads unless told otherwise, and only those that wake need room.
pub const ONE_PROCESS: Capacity = Capacity { targets: 1, threads: 16_384 };

#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Capture")]
pub struct Tracing {
    /// The smallest delay worth reporting
    #[arg(short, long, default_value = DEFAULT_THRESHOLD, value_name = "TIME", value_parser = parse_threshold)]
    pub threshold: Nanos,

    /// Which probes to use; the verdict does not depend on it
    #[arg(long, value_enum, default_value = "auto", ignore_case = true)]
    pub probes: Probes,

    /// What `--probes auto` may cost, of the target's CPU use or of one CPU, whichever is more
    #[arg(long, default_value = "1%", value_name = "PERCENT", value_parser = parse_percentage)]
    pub budget: f64,
}

impl Tracing {
    pub fn options(self, capacity: Capacity) -> Options {
        let Self { threshold, probes, budget } = self;
        Options { probes, budget, threshold, capacity, every_sleep: false, detail: true }
    }
}

pub fn parse_threshold(text: &str) -> Result<Nanos, &'static str> {
    // Seconds, as for a duration, would silently hide every stall from one who meant milliseconds.
    if text.trim().parse::<f64>().is_ok() {
        return Err("give a unit, as in 5ms");
    }
    let threshold = Nanos::from(parse_duration(text)?);
    if threshold < LOWEST_THRESHOLD {
        Err("give 1ms or more: Go's timers are no finer")
    } else {
        Ok(threshold)
    }
}

fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    let percent = percent.filter(|percent| *percent > 0.0 && *percent <= 100.0);
    Ok(percent.ok_or("give a percentage above 0 and up to 100, such as 1% or 0.5%")? / 100.0)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_a_percentage_with_or_without_its_sign() {
        assert_eq!(["1%", "1", " 0.5 % "].map(parse_percentage), [Ok(0.01), Ok(0.01), Ok(0.005)]);
        assert!(
            ["0", "-1%", "101%", "nan", "much"].map(parse_percentage).iter().all(Result::is_err)
        );
    }

    #[test]
    fn a_threshold_needs_a_unit_and_a_millisecond() {
        assert_eq!(parse_threshold("2.5 ms"), Ok(Nanos::from_micros(2500)));
        assert!(parse_threshold("5").unwrap_err().contains("5ms"));
        assert!(parse_threshold("100us").unwrap_err().contains("1ms"));
    }
}
