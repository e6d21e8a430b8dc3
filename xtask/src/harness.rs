//! Runs gmp-probe on real programs, for the tests, the accuracy table and the benchmarks.
//! Every child is ended when its handle is dropped.

mod fixture;
mod probe;
mod process;
mod server;

pub use fixture::Fixture;
pub use probe::{Observation, Probe, observe};
pub use process::{Outcome, Process};
pub use rustix::process::Signal;
pub use server::{LightLoad, Server, Wrk, WrkFigures};
