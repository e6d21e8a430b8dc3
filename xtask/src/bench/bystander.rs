//! What the probes cost a process that is not watched, beside the least that any probes there would.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::Bench;
use super::paired::{Estimate, interleave};
use super::workload::Program;
use crate::debian;
use crate::harness::Table;

/// Those of gmp-probe's hooks that fire often.
const HOOKS: [&CStr; 4] =
    [c"sched_switch", c"sched_waking", c"hrtimer_expire_exit", c"softirq_exit"];

#[derive(Clone, Copy)]
enum Side {
    Untraced,
    EmptyPrograms,
    GmpProbe(&'static str),
}

pub fn run(bench: &Bench) -> Result<()> {
    let (idle_target, seconds) = (Program::start("park_churn")?, bench.options.window);
    let sides = [
        Side::Untraced,
        Side::Untraced,
        Side::EmptyPrograms,
        Side::GmpProbe("light"),
        Side::GmpProbe("sampled"),
    ];
    let times = interleave(bench.options.rounds, &sides, |side| match side {
        Side::Untraced => perf_bench_ns(Loop::Pipe, seconds),
        Side::EmptyPrograms => {
            let _links = attach_empty_programs(&HOOKS)?;
            perf_bench_ns(Loop::Pipe, seconds)
        }
        Side::GmpProbe(probes) => Ok(bench
            .watch(idle_target.pid(), &["--probes", probes], || perf_bench_ns(Loop::Pipe, seconds))?
            .0),
    })?;
    let added =
        |side: usize| Estimate::paired(&times[0], &times[side], |base, traced| traced - base);
    let table = Table::begin(&["On the hooks", "Added to a bystander's round trip, ns"])?;
    let labels = ["nothing", "empty programs", "gmp-probe `light`", "gmp-probe `sampled`"];
    (1..).zip(labels).try_for_each(|(side, label)| table.row(&[label, &added(side)?.to_string()]))
}

#[derive(Clone, Copy)]
pub enum Loop {
    /// Two wakes and two switches a pass.
    Pipe,
    Syscall,
}

/// The time of one pass. On one CPU, since waking another is slow and erratic; and the median of
/// short runs, since an interruption spoils a whole run.
pub fn perf_bench_ns(work: Loop, seconds: u64) -> Result<f64> {
    debian::provide("perf", &["linux-perf"])?;
    let (sh, cpu) = (Shell::new()?, rustix::thread::sched_getcpu().to_string());
    let arguments = match work {
        Loop::Pipe => ["sched", "pipe", "-l", "30000"],
        Loop::Syscall => ["syscall", "basic", "-l", "1000000"],
    };
    let (end, mut times) = (Instant::now() + Duration::from_secs(seconds), Vec::new());
    while Instant::now() < end {
        let output = cmd!(sh, "taskset -c {cpu} perf bench {arguments...}").read()?;
        let microseconds = output.lines().find_map(|line| line.trim().strip_suffix(" usecs/op"));
        times.push(microseconds.context("perf bench printed no time")?.parse::<f64>()? * 1e3);
    }
    crate::harness::median(times).context("the window was empty")
}

pub fn attach_empty_programs(hooks: &[&CStr]) -> Result<Vec<OwnedFd>> {
    hooks.iter().copied().map(attach_empty_program).collect()
}

fn attach_empty_program(hook: &CStr) -> Result<OwnedFd> {
    const PROG_LOAD: i32 = 5;
    const RAW_TRACEPOINT_OPEN: i32 = 17;
    const TYPE_RAW_TRACEPOINT: u64 = 17;
    /// `r0 = 0; exit`
    static CODE: [u64; 2] = [0xb7, 0x95];
    let type_and_length = TYPE_RAW_TRACEPOINT | (CODE.len() as u64) << 32;
    let program = bpf(PROG_LOAD, &[type_and_length, CODE.as_ptr() as u64, c"GPL".as_ptr() as u64])?;
    bpf(RAW_TRACEPOINT_OPEN, &[hook.as_ptr() as u64, program.as_raw_fd() as u64])
        .with_context(|| format!("cannot attach to {hook:?}"))
}

/// A command that returns a descriptor. The kernel takes the rest of `union bpf_attr` as zero.
fn bpf(command: i32, attributes: &[u64]) -> Result<OwnedFd> {
    // SAFETY: the pointer and size are those of a slice, and both commands only read through them.
    let fd = unsafe {
        libc::syscall(libc::SYS_bpf, command, attributes.as_ptr(), size_of_val(attributes))
    };
    anyhow::ensure!(fd >= 0, std::io::Error::last_os_error());
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) })
}
