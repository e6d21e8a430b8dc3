//! Diagnoses a sick Go program, with nothing but stable Rust and any Go.

use crate::{
    fixture::Fixture,
    go::Toolchain,
    harness,
    host::{announce, as_root},
    workspace,
};
use anyhow::Result;
use std::time::Duration;
use xshell::Shell;

pub fn run() -> Result<()> {
    let program = Fixture::incident("cgo_p_held").stripped().build_with(&Toolchain::any()?)?;
    let gmp_probe = workspace::build_release()?;
    announce("starting a stripped Go program that answers late: fixtures/incidents/cgo_p_held.go");
    // Long enough to outlast a password prompt; it is ended on return.
    let patient = harness::Fixture::start(&program, &[], Duration::from_mins(10))?;
    let sh = Shell::new()?;
    let pid = patient.pid().to_string();
    Ok(as_root(&sh, gmp_probe)?.args(["--pid", &pid, "--duration", "5s"]).run()?)
}
