//! The programs of `fixtures/processes`, and ways to run gmp-probe on them.

use anyhow::Result;
use serde_json::Value;
use std::{ffi::OsStr, path::PathBuf, process::Command};
pub use xtask::harness::{innermost, run};
use xtask::{
    fixture::Fixture,
    go::Version,
    harness::{Probe, Process, items},
};

pub const GMP_PROBE: &str = env!("CARGO_BIN_EXE_gmp-probe");
pub const OLDEST_AND_NEWEST: [Version; 2] = [Version::OLDEST, Version::NEWEST];

pub fn build(name: &str, version: Version) -> Result<PathBuf> {
    Fixture::program("processes", name).stripped().build(version)
}

pub fn json(command: &mut Command) -> Result<Value> {
    run(command.args(["--format", "json"]))?.succeeded()?.json()
}

/// `program`, run through `wrapper`: a command line such as `unshare --pid --fork`, or nothing.
pub fn wrapped(wrapper: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("env");
    command.args(wrapper.split_whitespace()).arg(program);
    command
}

/// A program that obeys commands.
pub struct Puppet {
    pub process: Process,
    /// In the tests' own pid namespace.
    pub pid: u32,
}

impl Puppet {
    pub fn start(name: &str, version: Version) -> Result<Self> {
        Self::spawn(&mut Command::new(build(name, version)?))
    }

    pub fn spawn(command: &mut Command) -> Result<Self> {
        let mut process = Process::spawn(command.env("GOMAXPROCS", "2"))?;
        process.await_stdout("ready")?;
        Ok(Self { pid: innermost(process.pid()), process })
    }

    pub fn order(&mut self, command: &str) -> Result<()> {
        self.process.send_line(command)?;
        self.process.await_stdout("done").map(drop)
    }

    /// `gmp-probe ARGUMENTS --pid PID`.
    pub fn probe(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(GMP_PROBE);
        command.args(arguments).args(["--pid", &self.pid.to_string()]);
        command
    }

    /// Watches until [`Self::leave`], or until the probe is interrupted.
    pub fn watch(&self, options: &[&str]) -> Result<Probe> {
        Probe::attach_open_ended(GMP_PROBE.as_ref(), self.pid, options)
    }

    /// Asserts that the program was well to the end.
    pub fn leave(mut self) -> Result<()> {
        self.process.send_line("exit")?;
        self.process.finish()?.succeeded().map(drop)
    }

    pub fn dump(&self) -> Result<Value> {
        json(&mut self.probe(&["dump"]))
    }
}

/// A report's sleeps for one reason, over all threads.
pub fn sleeps(report: &Value, reason: &str) -> u64 {
    let threads = items(&report["threads"]).unwrap().iter();
    threads.filter_map(|thread| thread["sleeps"]["by_reason"][reason]["count"].as_u64()).sum()
}

/// Asserts that the report knows the Ms, and saw one wait in the poller for most of `naps` naps.
#[track_caller]
pub fn assert_saw_naps(report: &Value, naps: u64) {
    let threads = items(&report["threads"]).unwrap();
    assert!(threads.iter().any(|thread| thread["role"] == "sysmon"), "{}", report["threads"]);
    assert!(sleeps(report, "netpoll") >= naps / 2, "{}", report["threads"]);
}
