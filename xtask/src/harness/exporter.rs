//! A running `gmp-probe serve`, and its metrics.

use std::net::SocketAddr;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::process::PATIENCE;
use super::{Outcome, Process, Signal, get};

pub struct Exporter {
    pub process: Process,
    pub address: SocketAddr,
}

/// The text of one scrape.
#[derive(Debug)]
pub struct Metrics(pub String);

impl Exporter {
    /// Runs a command that ends in `serve` and its options, on a free port of loopback.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let mut process = Process::spawn(command.args(["--listen", "127.0.0.1:0"]))?;
        let line = process.await_stderr("Watching")?;
        let address = line.split('/').nth(2).context("`Watching` names no address")?.parse()?;
        Ok(Self { process, address })
    }

    pub fn scrape(&self) -> Result<Metrics> {
        get(self.address, "/metrics").map(Metrics)
    }

    pub fn scrape_until(&self, is_wanted: impl Fn(&Metrics) -> bool) -> Result<Metrics> {
        let deadline = Instant::now() + PATIENCE / 4;
        loop {
            let metrics = self.scrape()?;
            if is_wanted(&metrics) {
                return Ok(metrics);
            }
            ensure!(Instant::now() < deadline, "the metrics never came; the last:\n{}", metrics.0);
            thread::sleep(Duration::from_millis(200));
        }
    }

    pub fn stop(mut self) -> Result<Outcome> {
        self.process.signal(Signal::TERM)?;
        self.process.finish()?.succeeded()
    }
}

impl Metrics {
    /// Each series, with its labels, and its value.
    pub fn series(&self) -> impl Iterator<Item = (&str, f64)> {
        let lines = self.0.lines().filter(|line| !line.starts_with('#'));
        lines.filter_map(|line| {
            let (series, value) = line.rsplit_once(' ')?;
            Some((series, value.parse().ok()?))
        })
    }

    /// Over the series of `gmp_probe_NAME` that have these labels. None if there is no such series.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let name = format!("gmp_probe_{name}");
        let matching = self.series().filter(|(series, _)| {
            series.split('{').next() == Some(&name)
                && labels.iter().all(|(key, value)| series.contains(&format!("{key}=\"{value}\"")))
        });
        matching.map(|(_, value)| value).reduce(|a, b| a + b)
    }
}
