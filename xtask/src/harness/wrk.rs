//! Saturating load for an HTTP server.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::Process;
use crate::debian;

/// As many requests as `wrk` can make.
pub struct Wrk {
    process: Process,
    _script: TempDir,
}

#[derive(Clone, Copy, Debug)]
pub struct WrkFigures {
    pub requests_per_second: f64,
    pub p99: Duration,
}

impl Wrk {
    pub fn start(url: &str, connections: u32, seconds: u64) -> Result<Self> {
        const SUMMARY: &str = r#"done = function(s, latency)
            local e = s.errors
            local failed = e.connect + e.read + e.write + e.status + e.timeout
            print(string.format("[%d, %d, %d, %d]", s.requests, failed, s.duration, latency:percentile(99)))
        end"#;
        debian::provide("wrk", &["wrk"])?;
        let dir = TempDir::new()?;
        let script = dir.path().join("summary.lua");
        std::fs::write(&script, SUMMARY)?;
        let mut command = Command::new("wrk");
        command
            .args(["-t1", &format!("-c{connections}"), &format!("-d{seconds}"), url, "-s"])
            .arg(script);
        Ok(Self { process: Process::spawn(&mut command)?, _script: dir })
    }

    /// Waits for the end of the load, and fails if any request did.
    pub fn finish(mut self) -> Result<WrkFigures> {
        let [requests, failed, length_us, p99_us]: [u64; 4] =
            serde_json::from_str(&self.process.await_stdout("[")?).context("wrk's summary")?;
        ensure!(failed == 0 && requests > 0, "{failed} of {requests} requests failed");
        Ok(WrkFigures {
            requests_per_second: requests as f64 / Duration::from_micros(length_us).as_secs_f64(),
            p99: Duration::from_micros(p99_us),
        })
    }
}
