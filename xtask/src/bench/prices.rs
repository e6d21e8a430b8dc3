//! What the kernel takes to reach a BPF program. gmp-probe cannot time that itself, so it counts
//! hits and multiplies by these.

use std::process::Command;

use anyhow::Result;

use super::bystander::{attach_empty_programs, perf_bench_ns};
use super::paired::{Estimate, interleave};
use super::workload::Program;
use super::{Bench, bystander::Loop};
use crate::fixture::Fixture;
use crate::go::Version;
use crate::harness::{Table, number};

/// As in `trap_loop.go`.
const TRAPS_PER_OPERATION: f64 = 100.0;

pub fn run(bench: &Bench) -> Result<()> {
    let table = Table::begin(&["To reach a program", "ns"])?;
    let scheduler = hook_price(bench, &[c"sched_switch", c"sched_waking"], Loop::Pipe, 4.0)?;
    table.row(&["on a scheduler tracepoint", &scheduler.to_string()])?;
    let syscall = hook_price(bench, &[c"sys_enter", c"sys_exit"], Loop::Syscall, 2.0)?;
    table.row(&["on a syscall tracepoint", &syscall.to_string()])?;
    // From Go 1.21 the probed instruction is a push, which the kernel emulates.
    table.row(&["on an emulated instruction", &trap_price(bench, 22)?.to_string()])?;
    table.row(&["on a stepped instruction", &trap_price(bench, 20)?.to_string()])
}

fn hook_price(bench: &Bench, hooks: &[&std::ffi::CStr], work: Loop, hits: f64) -> Result<Estimate> {
    let times = interleave(bench.options.rounds, &[&[][..], hooks], |hooks| {
        let _links = attach_empty_programs(hooks)?;
        perf_bench_ns(work, bench.options.window)
    })?;
    Estimate::paired(&times[0], &times[1], |bare, hooked| (hooked - bare) / hits)
}

/// It includes the program's own run, which is a small part.
fn trap_price(bench: &Bench, minor: u8) -> Result<Estimate> {
    let binary = Fixture::program("workloads", "trap_loop").build(Version::minor(minor))?;
    let mut program = Program::spawn(&mut Command::new(binary))?.ready()?;
    let times = interleave(bench.options.rounds, &["light", "all"], |probes| {
        let (figures, _) =
            bench.watch(program.pid(), &["--probes", probes], || program.run(bench.windows(1)))?;
        Ok(1e9 / number(&figures["per_second"])? / TRAPS_PER_OPERATION)
    })?;
    Estimate::paired(&times[0], &times[1], |bare, probed| probed - bare)
}
