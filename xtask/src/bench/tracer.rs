//! The tracers under comparison, each attached for the length of one measurement.

use std::{fs, process::Command, thread, time::Duration};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::{
    Bench,
    workload::{Window, Workload},
};
use crate::debian;
use crate::harness::{Probe, Process, Signal};

impl Bench<'_> {
    /// The report of a capture that lasts as long as `work`.
    pub fn watch<T>(
        &self,
        pid: u32,
        options: &[&str],
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Value)> {
        let probe = Probe::attach_open_ended(&self.gmp_probe, pid, options)?;
        let result = work()?;
        Ok((result, probe.interrupt()?.succeeded()?.json()?))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Peer {
    RuntimeTrace,
    Offcputime,
}

impl Peer {
    pub fn label(self) -> &'static str {
        match self {
            Self::RuntimeTrace => "runtime/trace",
            Self::Offcputime => "offcputime",
        }
    }

    pub fn measure(self, workload: &mut Workload, length: Duration) -> Result<Window> {
        let pid = workload.pid().to_string();
        let mut tracer = match self {
            Self::RuntimeTrace => return with_runtime_trace(workload, length),
            Self::Offcputime => {
                debian::provide("offcputime", &["libbpf-tools"])?;
                let tracer = Process::spawn(Command::new("offcputime").args(["-p", &pid]))?;
                let descriptors = format!("/proc/{}/fd", tracer.pid());
                wait_until(tracer, || holds_bpf_link(&descriptors))?
            }
        };
        let window = workload.run(length)?;
        // Fails if the tracer gave up meanwhile. Its output is of no use here, and is slow to come.
        tracer.signal(Signal::KILL)?;
        tracer.finish()?;
        Ok(window)
    }
}

fn with_runtime_trace(workload: &mut Workload, length: Duration) -> Result<Window> {
    let set = |workload: &mut Workload, on| {
        workload.program().context("it cannot be traced")?.set_runtime_trace(on)
    };
    set(workload, true)?;
    let window = workload.run(length)?;
    set(workload, false)?;
    Ok(window)
}

fn holds_bpf_link(descriptors: &str) -> bool {
    let mut targets = fs::read_dir(descriptors)
        .into_iter()
        .flatten()
        .flatten()
        .flat_map(|fd| fs::read_link(fd.path()));
    targets.any(|target| {
        ["bpf_link", "bpf-link"].iter().any(|name| target.to_string_lossy().contains(name))
    })
}

/// The tool does not announce that it is tracing.
fn wait_until(mut tracer: Process, is_tracing: impl Fn() -> bool) -> Result<Process> {
    const POLL: Duration = Duration::from_millis(20);
    for _ in 0..500 {
        let tracing = is_tracing();
        thread::sleep(POLL);
        if !tracer.is_running() {
            bail!("the tracer ended: {}", tracer.finish()?.stderr);
        } else if tracing {
            return Ok(tracer);
        }
    }
    bail!("the tracer never began to trace")
}
