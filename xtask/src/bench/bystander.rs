//! What the probes cost a process that is not watched, beside the least that any probes there would.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::Bench;
use super::paired::{Estimate, interleave};
use super::tracer::SETTLE_SECONDS;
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
    GmpProbe,
}

pub fn run(bench: &Bench) -> Result<()> {
    debian::provide("perf", &["linux-perf"])?;
    let (idle_target, seconds) = (Program::start("park_churn")?, bench.options.window);
    let sides = [Side::Untraced, Side::Untraced, Side::EmptyPrograms, Side::GmpProbe];
    let times = interleave(bench.options.rounds, &sides, |side| match side {
        Side::Untraced => round_trip_ns(seconds),
        Side::EmptyPrograms => {
            let _links = HOOKS.map(attach_empty_program).into_iter().collect::<Result<Vec<_>>>()?;
            round_trip_ns(seconds)
        }
        Side::GmpProbe => {
            let settled = || round_trip_ns(SETTLE_SECONDS).and_then(|_| round_trip_ns(seconds));
            Ok(bench.watch(idle_target.pid(), &[], settled)?.0)
        }
    })?;
    let added =
        |side: usize| Estimate::paired(&times[0], &times[side], |base, traced| traced - base);
    let table = Table::begin(&[
        "On the hooks",
        "Added to a bystander's round trip, ns",
        "Against empty programs",
    ])?;
    table.row(&["nothing", &added(1)?.to_string(), ""])?;
    table.row(&["empty programs", &added(2)?.to_string(), ""])?;
    table.row(&[
        "gmp-probe",
        &added(3)?.to_string(),
        &format!("{:.2} ×", added(3)?.mean / added(2)?.mean),
    ])
}

/// Two wakes and two switches. On one CPU, since waking another is slow and erratic; and the median
/// of short runs, since an interruption spoils a whole run.
fn round_trip_ns(seconds: u64) -> Result<f64> {
    const TRIPS: u32 = 30_000;
    let (sh, trips, cpu) =
        (Shell::new()?, TRIPS.to_string(), rustix::thread::sched_getcpu().to_string());
    let (end, mut times) = (Instant::now() + Duration::from_secs(seconds), Vec::new());
    while Instant::now() < end {
        let output = cmd!(sh, "taskset -c {cpu} perf bench sched pipe -l {trips}").read()?;
        let microseconds = output.lines().find_map(|line| line.trim().strip_suffix(" usecs/op"));
        times.push(microseconds.context("perf bench printed no time")?.parse::<f64>()? * 1e3);
    }
    crate::harness::median(times).context("the window was empty")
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
