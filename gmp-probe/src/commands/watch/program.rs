//! `-- PROGRAM`: from its start until it is a Go program, and what is said of it at the end.

use super::{Args, go_command, router::EventRouter};
use crate::{
    capture::Collector,
    commands::{launch::HeldProgram, signals::StopSignals, status::Status},
    model::Model,
    sanitise::sanitise,
    target::{TargetError, process::Process},
};
use anyhow::{Result, anyhow, bail};
use gmp_probe_common::ids::Pid;
use std::{
    io,
    os::unix::{ffi::OsStrExt, process::ExitStatusExt},
    process::{Child, Stdio},
    sync::Arc,
    time::Duration,
};
use tokio::time::Instant;

/// For `env`, `taskset` or a script to get to the Go program, unless `--duration` is longer.
const LONGEST_WRAPPER: Duration = Duration::from_secs(5);

const MUST_EXEC: &str = "a wrapper must `exec` the Go program";

/// Starts it under the probes, and returns once it is a Go program.
pub async fn start(
    args: &Args,
    collector: &mut Collector,
    router: &mut EventRouter,
    signals: &mut StopSignals,
) -> Result<Child> {
    let output =
        if args.output.can_share_stdout() { Stdio::inherit() } else { io::stderr().into() };
    let held = HeldProgram::fork(&args.program, output)?;
    collector.await_program(Arc::new(Process::open(held.pid())?), &mut router.sink())?;
    let child = held.release()?;
    let name = format!("{} (pid {})", sanitise(args.program[0].as_bytes()), child.id());
    let patience = LONGEST_WRAPPER.max(args.duration.unwrap_or_default());
    let (began, mut refusal) = (Instant::now(), None);
    while router.model().and_then(Model::program).is_none() {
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
        collector.collect(&mut router.sink())?;
        refusal = collector.take_refusals().pop().map(|(_, latest)| latest).or(refusal);
    }
    if let Some(Err(refusal)) = collector.target(Pid(child.id())).map(go_command::refuse_target) {
        take_leave(child)?;
        return Err(refusal);
    }
    Ok(child)
}

/// gmp-probe never signals a target, not even one that it started.
pub fn take_leave(mut child: Child) -> Result<Status> {
    match child.try_wait()? {
        None => log::warn!("pid {} is still running", child.id()),
        // Ctrl-C reaches the program too.
        Some(status) if status.success() || status.signal() == Some(libc::SIGINT) => {}
        Some(status) => {
            log::warn!("the program failed ({status})");
            return Ok(Status::Failed);
        }
    }
    Ok(Status::Done)
}
