//! The commands that keep running: `serve` and `top`.

#[expect(dead_code, reason = "the tests in processes/ use the rest")]
#[path = "../processes/puppet.rs"]
mod puppet;
mod serve;
mod top;

use anyhow::Result;
use std::time::Duration;
use xtask::{
    go::Version,
    harness::{Fixture, stripped_incident},
};

/// A program that outlasts any test here.
fn incident(name: &str, flags: &[&str]) -> Result<Fixture> {
    Fixture::start(&stripped_incident(name, Version::NEWEST)?, flags, Duration::from_secs(100))
}
