//! A running program from `fixtures/`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::Process;
use crate::go::Version;

/// Builds a program from `fixtures/incidents` as it would be deployed.
pub fn stripped_incident(name: &str, go: Version) -> Result<PathBuf> {
    crate::fixture::Fixture::incident(name).stripped().build(go)
}

pub struct Fixture {
    pub process: Process,
}

impl Fixture {
    /// Starts a built fixture that is to run for `length`, and waits until it is ready.
    pub fn start(binary: &Path, flags: &[&str], length: Duration) -> Result<Self> {
        Self::spawn(Command::new(binary).args(flags).arg(length.as_secs_f64().to_string()))
    }

    /// Starts an incident, built by the newest Go, that outlasts any test.
    pub fn lasting(name: &str, flags: &[&str]) -> Result<Self> {
        Self::start(&stripped_incident(name, Version::NEWEST)?, flags, Duration::from_secs(100))
    }

    /// As [`Self::start`], but `length` and the first episode begin at [`Self::release`].
    pub fn start_gated(binary: &Path, flags: &[&str], length: Duration) -> Result<Self> {
        Self::start(binary, &[flags, &["-gate"]].concat(), length)
    }

    /// Starts any command that prints `ready`, and waits for that.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let mut process = Process::spawn(command)?;
        process.await_stdout("ready")?;
        Ok(Self { process })
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn release(&mut self) -> Result<()> {
        self.process.send_line("")
    }

    /// Waits for the next line of figures that the program measured itself.
    pub fn figures(&mut self) -> Result<Value> {
        serde_json::from_str(&self.process.await_stdout("{")?)
            .context("a fixture's figures are JSON")
    }

    /// Waits for the final figures and for a clean exit.
    pub fn finish(mut self) -> Result<Value> {
        let figures = self.figures()?;
        self.process.finish()?.succeeded()?;
        Ok(figures)
    }
}
