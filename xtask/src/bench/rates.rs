//! How gmp-probe copes with many events and with many Ps.

use anyhow::Result;
use serde_json::Value;

use super::Bench;
use super::paired::interleave;
use super::workload::Program;
use crate::harness::{Table, items, median, number};

/// A field of `capture.cost`, divided by the target's sleeps over the time that the cost covers.
/// The load must have been steady.
fn per_sleep(report: &Value, cost: &str) -> Result<f64> {
    let threads = items(&report["threads"])?.iter();
    let sleeps: f64 =
        threads.map(|thread| number(&thread["sleeps"]["count"])).sum::<Result<_>>()?;
    let capture = &report["capture"];
    let counted = number(&capture["cost"]["span_ns"])? / number(&capture["duration_ns"])?;
    Ok(number(&capture["cost"][cost])? / (sleeps * counted))
}

pub fn lost_events(bench: &Bench) -> Result<()> {
    let table =
        Table::begin(&["`--probes`", "Switches a second", "Events", "Lost", "Accounted cost"])?;
    let mut storm = Program::start("switch_storm")?;
    for probes in ["auto", "light", "all"] {
        let (figures, report) =
            bench.watch(storm.pid(), &["--probes", probes], || storm.run(bench.windows(2)))?;
        let capture = &report["capture"];
        table.row(&[
            probes.into(),
            format!("{:.0}", number(&figures["switches_per_second"])?),
            capture["events"].to_string(),
            capture["lost_events"].to_string(),
            format!("{:.1}%", number(&capture["cost"]["share"])? * 100.0),
        ])?;
    }
    Ok(())
}

pub fn cost_by_ps(bench: &Bench) -> Result<()> {
    const PS: [&str; 2] = ["2", "256"];
    let costs = interleave(bench.options.rounds.div_ceil(2), &PS, |ps| {
        let mut churn =
            Program::spawn(Program::command("park_churn")?.env("GOMAXPROCS", ps))?.ready()?;
        // With the governor at work, the two sides might run different probes.
        let (_, report) =
            bench.watch(churn.pid(), &["--probes", "light"], || churn.run(bench.windows(2)))?;
        Ok([per_sleep(&report, "bpf_ns")?, per_sleep(&report, "collector_ns")?])
    })?;
    let typical = |side: usize, part: usize| {
        median(costs[side].iter().map(|cost| cost[part])).unwrap_or(f64::NAN)
    };
    let whole = |side| typical(side, 0) + typical(side, 1);
    let table =
        Table::begin(&["Ps", "BPF, ns a sleep", "Collector, ns a sleep", "Both, against 2 Ps"])?;
    PS.iter().enumerate().try_for_each(|(side, &ps)| {
        let [bpf, collector] = [0, 1].map(|part| format!("{:.0}", typical(side, part)));
        table.row(&[ps, &bpf, &collector, &format!("{:.2} ×", whole(side) / whole(0))])
    })
}
