//! `-- PROGRAM`: from its start until it is a Go program, and what is said of it at the end.

use super::{Args, outlet::Outlet};
use crate::{
    capture::Collector,
    commands::{launch::HeldProgram, signals::StopSignals},
    model::Model,
    sanitise::sanitise,
    target::{TargetError, process::Process},
};
use anyhow::{Result, anyhow, bail};
use std::{
    io,
    os::unix::ffi::OsStrExt,
    process::{Child, Stdio},
    sync::Arc,
    time::Duration,
};
use tokio::time::Instant;

/// For `env`, `taskset` or a script to get to the Go program, unless `--duration` is longer.
const LONGEST_WRAPPER: Duration = Duration::from_secs(5);

const MUST_EXEC: &str = "a wrapper must `exec` the Go program, which `go run` does not";

/// Starts it under the probes, and returns once it is a Go program.
pub async fn start(
    args: &Args,
    collector: &mut Collector,
    outlet: &mut Outlet,
    signals: &mut StopSignals,
) -> Result<Child> {
    let output =
        if args.output.can_share_stdout() { Stdio::inherit() } else { io::stderr().into() };
    let held = HeldProgram::fork(&args.program, output)?;
    collector.await_program(Arc::new(Process::open(held.pid())?), &mut outlet.sink())?;
    let child = held.release()?;
    let name = format!("{} (pid {})", sanitise(args.program[0].as_bytes()), child.id());
    let patience = LONGEST_WRAPPER.max(args.duration.unwrap_or_default());
    let (began, mut refusal) = (Instant::now(), None);
    while outlet.model().and_then(Model::program).is_none() {
        let exited = collector.pids().next().is_none();
        if exited || began.elapsed() > patience {
            take_leave(child)?;
            return Err(match refusal {
                Some(refusal @ TargetError::Unsupported { .. }) => refusal.into(),
                Some(TargetError::NotGo { .. }) if exited => {
                    anyhow!("{name} is not a Go program; {MUST_EXEC}")
                }
                _ if exited => anyhow!(
                    "{name} exited before a Go runtime was seen in it; give a Go program that runs for longer"
                ),
                _ => anyhow!(
                    "{name} is not a Go program after {}; {MUST_EXEC}, and a longer --duration waits longer",
                    humantime::format_duration(patience)
                ),
            });
        }
        tokio::select! {
            () = collector.wait() => {}
            () = signals.next() => {
                take_leave(child)?;
                bail!("interrupted before {name} was a Go program");
            }
        }
        collector.collect(&mut outlet.sink())?;
        refusal = collector.take_refusals().pop().map(|(_, latest)| latest).or(refusal);
    }
    Ok(child)
}

/// gmp-probe never signals a target, not even one that it started.
pub fn take_leave(mut child: Child) -> Result<()> {
    match child.try_wait()? {
        None => log::warn!("pid {} is still running", child.id()),
        Some(status) if !status.success() => log::warn!("the program failed ({status})"),
        Some(_) => {}
    }
    Ok(())
}
