//! A program, what is expected of its diagnosis, and how to watch it.

use std::{fmt, path::Path, thread, time::Duration};

use anyhow::Result;
use serde_json::Value;

use crate::{
    fixture::{self, Mode},
    go::Version,
    harness::{Fixture, Load, Observation, Probe, Server},
};

/// A dozen episodes of most programs.
const CAPTURE: Duration = Duration::from_secs(2);
/// Enough for a problem, in a recording that is small enough to check in.
const BRIEF_CAPTURE: Duration = Duration::from_millis(1200);

#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// A fixture and its flags, or the name of a real server.
    pub command: &'static str,
    /// `None` for a healthy program.
    pub expected: Option<Expected>,
    /// Several copies can run side by side without making each other wait.
    pub nearly_idle: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Expected {
    pub kind: &'static str,
    /// Whether it must be a problem and the first finding.
    pub first: bool,
    pub culprit: Culprit,
    pub delay: Delay,
    pub victim: Victim,
    /// The further problems that the program really has. Any other is a false alarm.
    pub also: &'static [&'static str],
}

#[derive(Clone, Copy, Debug)]
pub enum Culprit {
    /// The function that the fixture names in its figures.
    Declared,
    /// The process that the fixture started.
    Neighbour,
    /// No line is to blame, and none may be named.
    Nobody,
}

#[derive(Clone, Copy, Debug)]
pub enum Victim {
    /// A goroutine in a function whose name starts with one of these.
    In(&'static [&'static str]),
    /// Work with no stack of its own: `timer` for a callback, or `thread`.
    Bare(&'static str),
    /// Any goroutine, or a thread.
    Anybody,
    /// A pattern has none.
    Nobody,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delay {
    /// The medians agree within 25% or 3 ms.
    Median,
    /// So do the numbers of episodes, since each of the fixture's is one unbroken wait.
    EachEpisode,
    /// One stall that began before the capture and outlasts it.
    Endless,
    /// Each of the fixture's figures is a sum of waits, so the totals agree, within a factor of two.
    Total,
    /// Many short waits add up to what the fixture measures, so no figure of the report is like it.
    Unlike,
    /// A pattern's count agrees with the fixture's `occurrences`, within this factor.
    Occurrences(f64),
}

/// The Go version that a fixture is built with, and the value of `--probes`.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub go: Version,
    pub probes: &'static str,
}

impl Setup {
    /// Go 1.22 and 1.27 differ in how a P is held; the verdict must not depend on the probes.
    pub const ALL: [Self; 4] = [
        Self { go: Version::minor(22), probes: "light" },
        Self { go: Version::NEWEST, probes: "all" },
        Self { go: Version::minor(22), probes: "all" },
        Self { go: Version::NEWEST, probes: "light" },
    ];
    pub const DEFAULT: Self = Self { go: Version::NEWEST, probes: "auto" };

    pub const SAMPLED: Self = Self { go: Version::NEWEST, probes: "sampled" };

    /// Each setup in turn, the default among them.
    pub fn rotation() -> impl Iterator<Item = Self> {
        [Self::DEFAULT, Self::SAMPLED].into_iter().chain(Self::ALL).cycle()
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "go1.{} {}", self.go.minor, self.probes)
    }
}

impl Case {
    pub(super) const fn sick(command: &'static str, expected: Expected) -> Self {
        Self { command, expected: Some(expected), nearly_idle: false }
    }

    pub(super) const fn idle(command: &'static str) -> Self {
        Self { command, expected: None, nearly_idle: true }
    }

    pub(super) const fn busy(command: &'static str) -> Self {
        Self { command, expected: None, nearly_idle: false }
    }

    /// Watches one copy of the program for each setup, all at the same time.
    pub fn observe(&self, gmp_probe: &Path, setups: &[Setup]) -> Result<Vec<Observation>> {
        // Building and starting are hard work, so all of that comes before the first probe.
        let targets: Vec<_> =
            setups.iter().map(|setup| self.start(setup.go, &[], CAPTURE)).collect::<Result<_>>()?;
        let mut watched = Vec::new();
        for (target, setup) in targets.into_iter().zip(setups) {
            let probe =
                Probe::attach_open_ended(gmp_probe, target.pid(), &["--probes", setup.probes])?;
            watched.push((target, probe));
        }
        for (target, _) in &mut watched {
            target.begin()?;
        }
        thread::sleep(CAPTURE);
        watched.into_iter().map(|(target, probe)| target.finish(probe)).collect()
    }

    /// Watches the program briefly.
    pub fn observe_briefly(
        &self,
        gmp_probe: &Path,
        go: Version,
        options: &[&str],
    ) -> Result<Observation> {
        let length = if options.contains(&"--probes=sampled") { CAPTURE } else { BRIEF_CAPTURE };
        let mut target = self.start(go, &[Mode::Trimpath], length)?;
        let probe = Probe::attach_open_ended(gmp_probe, target.pid(), options)?;
        target.begin()?;
        thread::sleep(length);
        target.finish(probe)
    }

    fn start(&self, go: Version, modes: &[Mode], length: Duration) -> Result<Target> {
        let words: Vec<_> = self.command.split(' ').collect();
        let (name, flags) = (words[0], &words[1..]);
        let build =
            || fixture::Fixture::incident(name).stripped().modes(modes.iter().copied()).build(go);
        Ok(match name {
            "caddy" => Target::Server(Server::caddy()?, None),
            "prometheus" => Target::Server(Server::prometheus()?, None),
            _ if self.expected.is_some_and(|expected| expected.delay == Delay::Endless) => {
                let fixture = Fixture::start(&build()?, flags, Duration::ZERO)?;
                // Past the quiet window that comes before the only episode.
                thread::sleep(Duration::from_millis(400));
                Target::Hung(fixture)
            }
            _ => Target::Gated(Fixture::start_gated(&build()?, flags, length)?),
        })
    }
}

enum Target {
    Gated(Fixture),
    Hung(Fixture),
    Server(Server, Option<Load>),
}

impl Target {
    fn pid(&self) -> u32 {
        match self {
            Self::Gated(fixture) | Self::Hung(fixture) => fixture.pid(),
            Self::Server(server, _) => server.pid(),
        }
    }

    fn begin(&mut self) -> Result<()> {
        match self {
            Self::Gated(fixture) => fixture.release()?,
            Self::Hung(_) => {}
            Self::Server(server, load) => *load = Some(server.light_load(CAPTURE)),
        }
        Ok(())
    }

    fn finish(self, probe: Probe) -> Result<Observation> {
        Ok(match self {
            Self::Gated(fixture) => {
                Observation { figures: fixture.finish()?, report: probe.report()? }
            }
            Self::Hung(fixture) => Observation {
                report: probe.interrupt()?.succeeded()?.json()?,
                figures: fixture.finish()?,
            },
            Self::Server(_server, load) => {
                load.map(Load::stop).transpose()?;
                Observation {
                    report: probe.interrupt()?.succeeded()?.json()?,
                    figures: Value::Null,
                }
            }
        })
    }
}
