//! A program that works when told to, on a CPU of its own, and says what that took.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::clients::Clients;
use crate::go::Version;
use crate::harness::{Process, Recipe, Request, Server, cpu_time, number};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Name {
    HttpOneClient,
    HttpSaturated,
    Pipeline,
    ParkChurn,
    SwitchStorm,
    ManyThreads,
    CgoLoop,
    Caddy,
    /// At 1,000 writes a second
    Etcd,
}

const SATURATING_CLIENTS: u32 = 64;
/// With one P, a Go program on one CPU would hardly ever switch threads.
const TWO_PS: (&str, &str) = ("GOMAXPROCS", "2");

pub enum Workload {
    SelfDriven(Program),
    Http(Program, Clients),
    Real(Server, Clients),
}

/// What one window of work took.
pub struct Window {
    pub operations: f64,
    pub cpu: Duration,
}

impl Window {
    pub fn cpu_per_operation(&self) -> f64 {
        self.cpu.as_secs_f64() / self.operations
    }
}

impl Workload {
    pub fn start(name: Name) -> Result<Self> {
        let spawn = |name| Program::spawn(Program::command(name)?.envs([TWO_PS]));
        let self_driven = |name| Ok(Self::SelfDriven(spawn(name)?.ready()?));
        let http = |count| {
            let mut server = spawn("http_server")?;
            let address = server.0.await_stdout("127.")?.trim().parse()?;
            Ok(Self::Http(
                server.ready()?,
                Clients::connect(address, Request::get("/"), count, Duration::ZERO)?,
            ))
        };
        let real = |mut recipe: Recipe, count, round| {
            recipe.command.envs([TWO_PS]);
            let (request, server) = (recipe.request, Server::start(recipe)?);
            let clients = Clients::connect(server.address, request, count, round)?;
            Ok(Self::Real(server, clients))
        };
        match name {
            Name::HttpOneClient => http(1),
            Name::HttpSaturated => http(SATURATING_CLIENTS),
            Name::Pipeline => self_driven("pipeline"),
            Name::ParkChurn => self_driven("park_churn"),
            Name::SwitchStorm => self_driven("switch_storm"),
            Name::ManyThreads => self_driven("many_threads"),
            Name::CgoLoop => self_driven("cgo_loop"),
            Name::Caddy => {
                real(Recipe::caddy("respond hello")?, SATURATING_CLIENTS, Duration::ZERO)
            }
            Name::Etcd => real(Recipe::etcd()?, 10, Duration::from_millis(10)),
        }
    }

    pub fn pid(&self) -> u32 {
        match self {
            Self::SelfDriven(program) | Self::Http(program, _) => program.pid(),
            Self::Real(server, _) => server.pid(),
        }
    }

    pub fn pin(&self, cpu: usize) -> Result<()> {
        let (sh, cpu, pid) = (Shell::new()?, cpu.to_string(), self.pid().to_string());
        Ok(cmd!(sh, "taskset --all-tasks --pid --cpu-list {cpu} {pid}")
            .quiet()
            .ignore_stdout()
            .run()?)
    }

    pub fn run(&mut self, length: Duration) -> Result<Window> {
        let before = cpu_time(self.pid())?;
        let operations = match self {
            Self::SelfDriven(program) => number(&program.run(length)?["operations"])?,
            Self::Http(_, clients) | Self::Real(_, clients) => clients.run(length)?,
        };
        Ok(Window { operations, cpu: cpu_time(self.pid())? - before })
    }

    /// `None` for a real server, which takes no commands.
    pub fn program(&mut self) -> Option<&mut Program> {
        match self {
            Self::SelfDriven(program) | Self::Http(program, _) => Some(program),
            Self::Real(..) => None,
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

    pub fn run(&mut self, length: Duration) -> Result<Value> {
        self.0.send_line(&format!("run {}", length.as_secs_f64()))?;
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
