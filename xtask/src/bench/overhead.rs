//! What each tracer adds to the CPU time that an operation takes, measured on the target.

use std::{
    panic::resume_unwind,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use clap::ValueEnum;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::Value;

use super::Bench;
use super::paired::Estimate;
use super::tracer::Peer;
use super::workload::{Name, Window, Workload};
use crate::harness::{Probe, Table, number};

/// It begins as soon as the tracer is on, so it has the cost of the first moments in it.
const WINDOW: Duration = Duration::from_millis(200);
/// Percentage points.
const WANTED_MARGIN: f64 = 1.0;
const FEWEST_PAIRS: usize = 10;
/// The printed cost is that of a capture of the default length.
const CAPTURE: Duration = Duration::from_secs(10);
const WHILE_ATTACHING: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
enum Side {
    Control,
    GmpProbe(&'static str),
    Peer(Peer),
}

pub fn run(bench: &Bench) -> Result<()> {
    let chosen = &bench.options.workloads;
    let names = if chosen.is_empty() { Name::value_variants() } else { chosen };
    let mut sides = vec![Side::Control, Side::GmpProbe("auto"), Side::GmpProbe("sampled")];
    sides.extend(bench.options.peers.iter().copied().map(Side::Peer));
    let table = Table::begin(&[
        "Workload",
        "Tracer",
        "CPU time an operation, %",
        "Pairs",
        "CPUs used",
        "Printed, in the target, %",
        "Printed in all, %",
        "Level",
    ])?;
    let cpus = sched_getaffinity(None)?;
    let last_cpu =
        (0..CpuSet::MAX_CPU).rfind(|&cpu| cpus.is_set(cpu)).context("there is no CPU")?;
    let mut others = cpus;
    others.unset(last_cpu);
    for &name in names {
        let mut workload = Workload::start(name)?;
        workload.pin(last_cpu)?;
        sched_setaffinity(None, &others).context("this needs two CPUs")?;
        workload.run(Duration::from_secs(1))?;
        let label = name.to_possible_value().map_or_default(|value| value.get_name().to_owned());
        for &side in &sides {
            if workload.program().is_some() || !matches!(side, Side::Peer(Peer::RuntimeTrace)) {
                table.row(&[vec![label.clone()], compare(bench, &mut workload, side)?].concat())?;
            }
        }
        sched_setaffinity(None, &cpus)?;
    }
    Ok(())
}

/// Each window with the tracer is held against the two without it on either side.
fn compare(bench: &Bench, workload: &mut Workload, side: Side) -> Result<Vec<String>> {
    let (began, mut changes) = (Instant::now(), Vec::new());
    let mut before = workload.run(WINDOW)?.cpu_per_operation();
    let estimate = loop {
        let traced = match side {
            Side::Control => workload.run(WINDOW)?,
            Side::Peer(peer) => peer.measure(workload, WINDOW)?,
            Side::GmpProbe(probes) => watch_at_work(bench, workload, probes, WINDOW)?.0,
        };
        let after = workload.run(WINDOW)?.cpu_per_operation();
        changes.push((traced.cpu_per_operation() / after.midpoint(before) - 1.0) * 100.0);
        before = after;
        if changes.len() >= FEWEST_PAIRS {
            let estimate = Estimate::trimmed(&changes)?;
            let is_clear = estimate.margin <= WANTED_MARGIN.max(estimate.mean / 5.0);
            if is_clear || began.elapsed().as_secs() >= bench.options.patience {
                break estimate;
            }
        }
    };
    let (tracer, accounts) = match side {
        Side::Control => ("none".into(), Default::default()),
        Side::Peer(peer) => (peer.label().into(), Default::default()),
        Side::GmpProbe(probes) => {
            let (window, report) = watch_at_work(bench, workload, probes, CAPTURE)?;
            let cost = &report["capture"]["cost"];
            let [cpus, own, whole] = [
                window.cpu.div_duration_f64(CAPTURE),
                in_the_target(&report, &window)? * 100.0,
                number(&cost["share"])? * 100.0,
            ]
            .map(|it| format!("{it:.2}"));
            (
                format!("gmp-probe `{probes}`"),
                [cpus, own, whole, cost["level"].as_str().unwrap_or_default().into()],
            )
        }
    };
    Ok([tracer, estimate.to_string(), changes.len().to_string()]
        .into_iter()
        .chain(accounts)
        .collect())
}

/// It attaches under load, as it would to a service.
fn watch_at_work(
    bench: &Bench,
    workload: &mut Workload,
    probes: &str,
    length: Duration,
) -> Result<(Window, Value)> {
    let (gmp_probe, pid) = (&bench.gmp_probe, workload.pid());
    let probe = thread::scope(|scope| {
        let attaching =
            scope.spawn(|| Probe::attach_open_ended(gmp_probe, pid, &["--probes", probes]));
        while !attaching.is_finished() {
            workload.run(WHILE_ATTACHING)?;
        }
        attaching.join().unwrap_or_else(|panic| resume_unwind(panic))
    })?;
    let window = workload.run(length)?;
    Ok((window, probe.interrupt()?.succeeded()?.json()?))
}

/// The part of the printed cost that falls in the target's own threads, as a share of their time.
fn in_the_target(report: &Value, window: &Window) -> Result<f64> {
    let parts =
        ["bpf_ns", "dispatch_ns", "trap_ns"].map(|part| number(&report["capture"]["cost"][part]));
    Ok(parts.into_iter().sum::<Result<f64>>()? / window.cpu.as_nanos() as f64)
}
