//! What each tracer takes from each workload.

use anyhow::Result;
use clap::ValueEnum;
use serde_json::Value;

use super::Bench;
use super::paired::{Estimate, interleave};
use super::rates::per_sleep;
use super::tracer::{Peer, SETTLE_SECONDS};
use super::workload::{Name, Speed, Workload};
use crate::harness::{Table, median, number};

#[derive(Clone, Copy)]
enum Side {
    Untraced,
    GmpProbe,
    Peer(Peer),
}

pub fn run(bench: &Bench) -> Result<()> {
    let chosen = &bench.options.workloads;
    let names = if chosen.is_empty() { Name::value_variants() } else { chosen };
    let table =
        Table::begin(&["Workload", "Tracer", "Operations a second", "Throughput, %", "p99, %"])?;
    let reports: Vec<_> =
        names.iter().map(|&name| compare(bench, name, &table)).collect::<Result<_>>()?;

    let costs = ["bpf_ns", "dispatch_ns", "trap_ns", "collector_ns"];
    let headings = [
        "Workload",
        "Accounted cost",
        "BPF",
        "Dispatch",
        "Traps",
        "Collector",
        "Level",
        "Lost events",
    ];
    let table = Table::begin(&headings)?;
    for (&name, reports) in names.iter().zip(&reports) {
        let typical = |figure: &dyn Fn(&Value) -> Result<f64>| {
            anyhow::Ok(
                median(reports.iter().map(figure).collect::<Result<Vec<_>>>()?).unwrap_or(f64::NAN),
            )
        };
        let share = typical(&|report| number(&report["capture"]["cost"]["share"]))?;
        let mut row = vec![label(name), format!("{:.2}%", share * 100.0)];
        for cost in costs {
            row.push(format!("{:.0} ns a sleep", typical(&|report| per_sleep(report, cost))?));
        }
        let mut levels: Vec<_> =
            reports.iter().map(|report| report["capture"]["cost"]["level"].to_string()).collect();
        levels.sort();
        levels.dedup();
        let lost: f64 = reports
            .iter()
            .map(|report| number(&report["capture"]["lost_events"]))
            .sum::<Result<_>>()?;
        row.extend([levels.join(", ").replace('"', ""), lost.to_string()]);
        table.row(&row)?;
    }
    Ok(())
}

/// Prints a row for each tracer, and returns gmp-probe's reports.
fn compare(bench: &Bench, name: Name, table: &Table) -> Result<Vec<Value>> {
    let mut workload = Workload::start(name)?;
    let takes_commands = workload.program().is_some();
    let peers =
        bench.options.peers.iter().filter(|&&peer| takes_commands || peer != Peer::RuntimeTrace);
    // The first is the baseline. The other untraced side shows what noise alone makes of a comparison.
    let mut sides = vec![Side::Untraced, Side::GmpProbe, Side::Untraced];
    sides.extend(peers.copied().map(Side::Peer));

    let (seconds, mut reports) = (bench.options.window, Vec::new());
    workload.run(1)?;
    let speeds = interleave(bench.options.rounds, &sides, |side| match side {
        Side::Untraced => workload.run(seconds),
        Side::Peer(peer) => peer.measure(&mut workload, seconds),
        Side::GmpProbe => {
            let (speed, report) = bench.watch(workload.pid(), &[], || {
                workload.run(SETTLE_SECONDS)?;
                workload.run(seconds)
            })?;
            reports.push(report);
            Ok(speed)
        }
    })?;

    for (side, measured) in sides.iter().zip(&speeds).skip(1) {
        let change = |figure: fn(&Speed) -> f64| {
            Estimate::paired(&speeds[0], measured, |base, traced| {
                (figure(traced) / figure(base) - 1.0) * 100.0
            })
        };
        let tracer = match side {
            Side::Untraced => "none",
            Side::GmpProbe => "gmp-probe",
            Side::Peer(peer) => peer.label(),
        };
        let rate = median(measured.iter().map(|speed| speed.per_second)).unwrap_or(f64::NAN);
        let (throughput, p99) = (change(|speed| speed.per_second)?, change(|speed| speed.p99_ms)?);
        table.row(&[
            label(name),
            tracer.into(),
            format!("{rate:.0}"),
            throughput.to_string(),
            p99.to_string(),
        ])?;
    }
    Ok(reports)
}

fn label(name: Name) -> String {
    name.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}
