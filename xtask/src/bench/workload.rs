//! A program that works when told to, and says how fast it went.

use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::go::Version;
use crate::harness::{Process, Server, Wrk, millis, number};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Name {
    HttpOneClient,
    HttpSaturated,
    Pipeline,
    ParkChurn,
    CgoLoop,
    Caddy,
}

const SATURATING_CONNECTIONS: u32 = 64;

pub enum Workload {
    SelfDriven(Program),
    Http { server: Program, url: String, connections: u32 },
    Caddy(Server),
}

pub struct Speed {
    pub per_second: f64,
    pub p99_ms: f64,
}

impl Workload {
    pub fn start(name: Name) -> Result<Self> {
        let http = |connections| {
            let mut server = Program::spawn(&mut Program::command("http_server")?)?;
            let url = server.0.await_stdout("http:")?.trim().into();
            anyhow::Ok(Self::Http { server: server.ready()?, url, connections })
        };
        Ok(match name {
            Name::HttpOneClient => http(1)?,
            Name::HttpSaturated => http(SATURATING_CONNECTIONS)?,
            Name::Pipeline => Self::SelfDriven(Program::start("pipeline")?),
            Name::ParkChurn => Self::SelfDriven(Program::start("park_churn")?),
            Name::CgoLoop => Self::SelfDriven(Program::start("cgo_loop")?),
            Name::Caddy => Self::Caddy(Server::caddy()?),
        })
    }

    pub fn pid(&self) -> u32 {
        match self {
            Self::SelfDriven(program) | Self::Http { server: program, .. } => program.pid(),
            Self::Caddy(server) => server.pid(),
        }
    }

    pub fn run(&mut self, seconds: u64) -> Result<Speed> {
        let wrk = match self {
            Self::SelfDriven(program) => {
                let figures = program.run(seconds)?;
                return Ok(Speed {
                    per_second: number(&figures["per_second"])?,
                    p99_ms: millis(&figures["p99_ns"])?,
                });
            }
            Self::Http { url, connections, .. } => Wrk::start(url, *connections, seconds)?,
            Self::Caddy(server) => Wrk::start(&server.url(), SATURATING_CONNECTIONS, seconds)?,
        };
        let figures = wrk.finish()?;
        Ok(Speed {
            per_second: figures.requests_per_second,
            p99_ms: figures.p99.as_secs_f64() * 1e3,
        })
    }

    /// `None` for a real server, which takes no commands.
    pub fn program(&mut self) -> Option<&mut Program> {
        match self {
            Self::SelfDriven(program) | Self::Http { server: program, .. } => Some(program),
            Self::Caddy(_) => None,
        }
    }
}

/// A running program from `fixtures/workloads`.
pub struct Program(Process);

impl Program {
    pub fn command(name: &str) -> Result<Command> {
        let fixture = crate::fixture::Fixture::program("workloads", name).stripped();
        Ok(Command::new(fixture.build(Version::NEWEST)?))
    }

    pub fn start(name: &str) -> Result<Self> {
        Self::spawn(&mut Self::command(name)?)?.ready()
    }

    pub fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self(Process::spawn(command)?))
    }

    pub fn ready(mut self) -> Result<Self> {
        self.0.await_stdout("ready")?;
        Ok(self)
    }

    pub fn pid(&self) -> u32 {
        self.0.pid()
    }

    pub fn run(&mut self, seconds: u64) -> Result<Value> {
        self.0.send_line(&format!("run {seconds}"))?;
        serde_json::from_str(&self.0.await_stdout("{")?).context("a workload's figures are JSON")
    }

    pub fn set_runtime_trace(&mut self, on: bool) -> Result<()> {
        self.obey(if on { "trace" } else { "untrace" })
    }

    pub fn obey(&mut self, command: &str) -> Result<()> {
        self.0.send_line(command)?;
        self.0.await_stdout("ok").map(drop)
    }
}
