//! The tracers under comparison, each attached for the length of one measurement.

use std::{fs, process::Command, thread, time::Duration};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::{
    Bench,
    workload::{Speed, Workload},
};
use crate::debian;
use crate::harness::{Probe, Process, Signal};

/// The governor keeps its budgets, and the report counts cost, from this long after `Watching`.
pub const SETTLE_SECONDS: u64 = 1;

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
    PerfSched,
}

impl Peer {
    pub fn label(self) -> &'static str {
        match self {
            Self::RuntimeTrace => "runtime/trace",
            Self::Offcputime => "offcputime",
            Self::PerfSched => "perf sched record",
        }
    }

    pub fn measure(self, workload: &mut Workload, seconds: u64) -> Result<Speed> {
        let (pid, scratch) = (workload.pid().to_string(), tempfile::tempdir()?);
        let mut tracer = match self {
            Self::RuntimeTrace => return with_runtime_trace(workload, seconds),
            Self::Offcputime => {
                debian::provide("offcputime", &["libbpf-tools"])?;
                let tracer = Process::spawn(Command::new("offcputime").args(["-p", &pid]))?;
                let descriptors = format!("/proc/{}/fd", tracer.pid());
                wait_until(tracer, || holds_bpf_link(&descriptors))?
            }
            Self::PerfSched => {
                debian::provide("perf", &["linux-perf"])?;
                let data = scratch.path().join("perf.data");
                // perf mounts tracefs if it finds none, so it gets mounts of its own.
                let mut perf = Command::new("unshare");
                perf.args(["--mount", "perf", "sched", "record", "-p", &pid]);
                perf.args(["--no-buildid", "--no-bpf-event", "-o"]).arg(&data);
                wait_until(Process::spawn(&mut perf)?, || {
                    fs::metadata(&data).is_ok_and(|file| file.len() > 0)
                })?
            }
        };
        let speed = workload.run(seconds)?;
        // Fails if the tracer gave up meanwhile. Its output is of no use here, and is slow to come.
        tracer.signal(Signal::KILL)?;
        tracer.finish()?;
        Ok(speed)
    }
}

fn with_runtime_trace(workload: &mut Workload, seconds: u64) -> Result<Speed> {
    let set = |workload: &mut Workload, on| {
        workload.program().context("it cannot be traced")?.set_runtime_trace(on)
    };
    set(workload, true)?;
    let speed = workload.run(seconds)?;
    set(workload, false)?;
    Ok(speed)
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

/// Neither tool announces that it is tracing.
fn wait_until(mut tracer: Process, is_tracing: impl Fn() -> bool) -> Result<Process> {
    const POLL: Duration = Duration::from_millis(100);
    for _ in 0..100 {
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
