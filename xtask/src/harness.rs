//! Runs gmp-probe on real programs, for the tests, the accuracy table and the benchmarks.
//! Every child is ended when its handle is dropped.

mod cgroup;
mod exporter;
mod figures;
mod fixture;
mod load;
mod probe;
mod process;
pub mod readers;
mod recipe;
mod server;
mod switches;
mod terminal;
mod wrk;

pub use cgroup::Cgroup;
pub use exporter::{Exporter, Metrics};
pub use figures::{Table, items, median, millis, number, problems};
pub use fixture::{Fixture, stripped_incident};
pub use load::{Backend, Load, Pace, Request, get};
pub use probe::{Observation, Probe, Product, observe};
pub use process::{Outcome, Process, copy_program, innermost, run};
pub use recipe::Recipe;
pub use rustix::process::Signal;
pub use server::Server;
pub use switches::{Switches, cpu_time, voluntary_switches};
pub use terminal::Terminal;
pub use wrk::{Wrk, WrkFigures};

/// Held by a test whose timing another test would disturb, or that would disturb another's.
pub fn exclusive() -> anyhow::Result<std::fs::File> {
    crate::cache::lock(&crate::workspace::target_dir().join("timing.lock"))
}
