//! Recordings to test with, and a place to run gmp-probe on them.

use crate::script::Script;
use anyhow::Result;
use gmp_probe::{
    event::{Criteria, Ending, Event, What},
    recording,
    recording::{ReadError, Reader, Replayed, Window},
};
use gmp_probe_common::time::Nanos;
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;
use xtask::harness::{Outcome, run};

pub const GMP_PROBE: &str = env!("CARGO_BIN_EXE_gmp-probe");
pub const CRITERIA: Criteria =
    Criteria { threshold: Nanos::from_millis(5), trigger: Some(Nanos::from_millis(70)) };

/// Five seconds, with a stall in `culprit` of 10 ms at 0.5 s, 20 ms at 1.5 s, and so on.
pub fn five_stalls(culprit: &str) -> Vec<Event> {
    let mut script = Script::new(1);
    for second in 0..5 {
        script.stall(second * 1_000_000 + 500_000, (second + 1) * 10_000, culprit);
        script.at((second + 1) * 1_000_000, What::Clock);
    }
    script.at(5_000_000, What::End(Ending::TimeUp));
    script.events
}

pub fn encode(events: &[Event]) -> Vec<u8> {
    let mut bytes = Vec::new();
    recording::write(&mut bytes, CRITERIA, events.iter().cloned()).unwrap();
    bytes
}

pub fn decode(bytes: &[u8], window: Window) -> Result<(Vec<Event>, Replayed), ReadError> {
    let mut events = Vec::new();
    let replayed = Reader::open(bytes)?.replay(window, |event| events.push(event.clone()))?;
    Ok((events, replayed))
}

/// A directory to run gmp-probe in.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    /// With `events` recorded as `in.gmp`.
    pub fn with(events: &[Event]) -> Result<Self> {
        let scratch = Self::new()?;
        fs::write(scratch.join("in.gmp"), encode(events))?;
        Ok(scratch)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(GMP_PROBE);
        command.args(arguments.split(' ')).current_dir(self.0.path());
        command
    }

    pub fn run(&self, arguments: &str) -> Result<Outcome> {
        run(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn assert_refuses(&self, arguments: &str, reason: &str) {
        self.run(arguments).unwrap().assert_refusal(&[reason]);
    }

    #[track_caller]
    pub fn assert_wrong_usage(&self, arguments: &str, advice: &str) {
        let Outcome { status, stderr, .. } = self.run(arguments).unwrap();
        assert!(status.code() == Some(2) && stderr.contains(advice), "{status}: {stderr}");
    }
}

impl std::ops::Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.path()
    }
}

/// One of the checked-in recordings, such as `v1-real`.
pub fn released(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recordings/data/{name}.gmp"))
}
