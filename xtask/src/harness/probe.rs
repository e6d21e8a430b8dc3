//! A running gmp-probe.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{Fixture, Outcome, Process, Signal};
use crate::{host, workspace};

/// The gmp-probe that a task measures.
#[derive(clap::Args)]
pub struct Product {
    /// Measure this binary instead of a new release build
    #[arg(long, value_name = "PATH")]
    gmp_probe: Option<PathBuf>,
}

impl Product {
    pub fn binary(&self) -> Result<PathBuf> {
        ensure!(host::is_root(), "this task traces programs and limits their CPU: run it as root");
        self.gmp_probe.clone().map_or_else(workspace::build_release, Ok)
    }
}

pub struct Probe {
    pub process: Process,
}

impl Probe {
    /// Runs `gmp-probe --pid PID OPTIONS` and waits until it is watching.
    pub fn attach(gmp_probe: &Path, pid: u32, options: &[&str]) -> Result<Self> {
        Self::spawn(Command::new(gmp_probe).args(["--pid", &pid.to_string()]).args(options))
    }

    /// Watches for a JSON report until the target exits or the probe is interrupted.
    pub fn attach_open_ended(gmp_probe: &Path, pid: u32, options: &[&str]) -> Result<Self> {
        Self::attach(gmp_probe, pid, &[options, &["--format", "json", "--duration", "1h"]].concat())
    }

    /// Starts any gmp-probe command line, and waits until it is watching.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let mut process = Process::spawn(command)?;
        process.await_stderr("Watching")?;
        Ok(Self { process })
    }

    pub fn finish(self) -> Result<Outcome> {
        self.process.finish()
    }

    /// Ends the capture as Ctrl-C does.
    pub fn interrupt(mut self) -> Result<Outcome> {
        self.process.signal(Signal::INT)?;
        self.finish()
    }

    /// Waits for a successful end, and parses the report of `--format json`.
    pub fn report(self) -> Result<Value> {
        self.finish()?.succeeded()?.json()
    }
}

/// The same episodes as gmp-probe and as the program saw them.
#[derive(Debug)]
pub struct Observation {
    pub report: Value,
    pub figures: Value,
}

/// Watches a fixture from its first episode to its exit, `length` later.
pub fn observe(
    gmp_probe: &Path,
    options: &[&str],
    fixture: &Path,
    flags: &[&str],
    length: Duration,
) -> Result<Observation> {
    let mut fixture = Fixture::start_gated(fixture, flags, length)?;
    let probe = Probe::attach_open_ended(gmp_probe, fixture.pid(), options)?;
    fixture.release()?;
    let figures = fixture.finish()?;
    Ok(Observation { report: probe.report()?, figures })
}
