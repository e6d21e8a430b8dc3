//! What the commands that keep running cost: `serve` and `top`.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};

use super::Bench;
use super::footprint::memory_mb;
use super::workload::Program;
use crate::fixture::Fixture;
use crate::go::Version;
use crate::harness::{Exporter, Metrics, Process, Table, Terminal, innermost, stripped_incident};

const TARGETS: usize = 50;
const SCRAPE_PERIOD: Duration = Duration::from_secs(20);
const SETTLING: Duration = Duration::from_secs(3);
/// Of one target under `top`.
const SECONDS: u32 = 12;

/// `serve --all` runs in a pid namespace of its own, so that it finds these targets and no others.
pub fn fleet(bench: &Bench) -> Result<()> {
    let headings =
        ["50 targets", "Sleeps/s", "Cost, % of one CPU", "Peak memory, MB", "BPF maps, MB"];
    let table = Table::begin(&headings)?;
    let idle = Fixture::program("workloads", "http_server").stripped().build(Version::NEWEST)?;
    let quiet = stripped_incident("ok_idle_server", Version::NEWEST)?;
    for (label, program) in [("idle HTTP servers", idle), ("7 requests a second each", quiet)] {
        let mut alone = Command::new("unshare");
        alone.args(["--pid", "--fork", "--mount-proc", "--kill-child"]).arg(&bench.gmp_probe);
        let exporter = Exporter::spawn(alone.args(["serve", "--all"]))?;
        let serving = innermost(exporter.process.pid());
        let mut beside = Command::new("nsenter");
        beside.args(["--pid", "--mount", "--target", &serving.to_string()]).arg(program).arg("600");
        let _targets =
            (0..TARGETS).map(|_| Process::spawn(&mut beside)).collect::<Result<Vec<_>>>()?;
        exporter.scrape_until(|it| it.sum("processes", &[]) == Some(TARGETS as f64))?;
        thread::sleep(SETTLING * 3);

        let (first, began) = (exporter.scrape()?, Instant::now());
        thread::sleep(SCRAPE_PERIOD);
        let (last, seconds) = (exporter.scrape()?, began.elapsed().as_secs_f64());
        let rate = |name, labels| {
            let read = |metrics: &Metrics| metrics.sum(name, labels).unwrap_or(0.0);
            (read(&last) - read(&first)) / seconds
        };
        let cost =
            rate("cost_seconds_total", &[]) - rate("cost_seconds_total", &[("part", "bystanders")]);
        table.row(&[
            label.into(),
            format!("{:.0}", rate("sleeps_total", &[])),
            format!("{:.2}", cost * 100.0),
            format!("{:.0}", memory_mb(serving, "VmHWM")?),
            format!("{:.0}", maps_mb(serving)?),
        ])?;
    }
    Ok(())
}

/// The kernel's memory for the maps. The ring is in the resident memory too.
fn maps_mb(pid: u32) -> Result<f64> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo"))?.flatten();
    let maps = descriptors
        .flat_map(|it| fs::read_to_string(it.path()))
        .filter(|it| it.contains("map_type"));
    let bytes = |map: String| {
        map.lines().find_map(|line| line.strip_prefix("memlock:")?.trim().parse::<f64>().ok())
    };
    Ok(maps.filter_map(bytes).sum::<f64>() / 1e6)
}

/// The mean of the costs that `top` shows, in a terminal.
pub fn top(bench: &Bench) -> Result<()> {
    let table = Table::begin(&["Target of `top`", "Cost, % of one CPU", "Peak memory, MB"])?;
    let row = |label: &str, pid: u32| {
        let gmp_probe = fs::canonicalize(&bench.gmp_probe)?;
        let terminal =
            Terminal::run(&[&gmp_probe.to_string_lossy(), "top", "--pid", &pid.to_string()])?;
        terminal.await_screen(&["cost", "goroutines "])?;
        thread::sleep(SETTLING);
        let costs = (0..SECONDS).map(|_| {
            thread::sleep(Duration::from_secs(1));
            let screen = terminal.screen()?;
            let shown = screen.split_once("cost ").and_then(|(_, rest)| rest.split_once('%'));
            Ok(shown.context("top shows no cost")?.0.parse::<f64>()?)
        });
        let cost = costs.sum::<Result<f64>>()? / f64::from(SECONDS);
        let memory = memory_mb(terminal.pid()?, "VmHWM")?;
        table.row(&[label.into(), format!("{cost:.2}"), format!("{memory:.0}")])
    };
    let sick = stripped_incident("cgo_p_held", Version::NEWEST)?;
    row("cgo_p_held", crate::harness::Fixture::start(&sick, &[], Duration::from_secs(600))?.pid())?;
    row("10,000 parked threads", Program::start("many_threads")?.pid())?;
    let parked = Fixture::program("processes", "parked").stripped().build(Version::NEWEST)?;
    let mut parked = Process::spawn(&mut Command::new(parked))?;
    parked.send_line("goroutines 10000")?;
    parked.await_stdout("done")?;
    row("10,000 parked goroutines", parked.pid())
}
