//! What a recording costs to make, to keep, to replay and to draw.

use std::path::Path;
use std::{fs, process::Command, time::Instant};

use anyhow::{Context, Result};
use serde_json::Value;

use super::Bench;
use super::workload::{Name, Workload};
use crate::debian;
use crate::harness::{Process, Table, median, number, readers::run_in_page};

const REPLAYS: usize = 5;

/// Zooms from the whole capture to a microsecond. Reading a pixel makes the browser really paint.
const TIME_FRAMES: &str = r#"
    const opened = performance.now();
    byId("timeline-tab").click();
    timeline.show(0, Infinity);
    const frames = [];
    while (timeline.view.to - timeline.view.from > 2000) {
      const began = performance.now();
      timeline.draw();
      timeline.painter.pen.getImageData(0, 0, 1, 1);
      frames.push(performance.now() - began);
      timeline.zoom(0.8);
    }
    frames.sort((a, b) => a - b);
    return [opened, frames[frames.length >> 1], frames.at(-1)];
"#;

/// With the default settings, beside the same run without a recording. Only the collector does
/// more for one, so its share of one CPU is compared.
pub fn cost(bench: &Bench) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let headings =
        ["Workload", "Events a second", "Bytes an event", "Collector's CPU", "With `--record`"];
    let table = Table::begin(&headings)?;
    for name in [Name::HttpOneClient, Name::HttpSaturated, Name::ParkChurn, Name::Caddy] {
        let (mut workload, file) =
            (Workload::start(name)?, scratch.path().join(format!("{name:?}")));
        let seconds = 3 * bench.options.window;
        let (_, plain) = bench
            .watch(workload.pid(), &[], || workload.run(std::time::Duration::from_secs(seconds)))?;
        let recorded = record(bench, &mut workload, &[], seconds, &file)?;
        let events = number(&recorded["capture"]["events"])?;
        let share = |report: &Value| {
            let cost = &report["capture"]["cost"];
            let share = number(&cost["collector_ns"])? / number(&cost["span_ns"])?;
            anyhow::Ok(format!("{:.2}%", share * 100.0))
        };
        table.row(&[
            format!("{name:?}"),
            format!("{:.0}", events / seconds as f64),
            format!("{:.1}", fs::metadata(&file)?.len() as f64 / events),
            share(&plain)?,
            share(&recorded)?,
        ])?;
    }
    Ok(())
}

/// Of a recording with every event of a wake-heavy program, and of one ten times as long.
pub fn replay(bench: &Bench) -> Result<()> {
    debian::provide("time", &["time"])?;
    let scratch = tempfile::tempdir()?;
    let mut churn = Workload::start(Name::ParkChurn)?;
    let headings = ["Events", "Bytes an event", "Text report, ms", "Million a second", "Peak, MB"];
    let table = Table::begin(&headings)?;
    let files = ["short", "long"].map(|name| scratch.path().join(name));
    for (file, seconds) in files.iter().zip([2, 20].map(|it| it * bench.options.window)) {
        let report = record(bench, &mut churn, &["--probes", "all"], seconds, file)?;
        let events = number(&report["capture"]["events"])?;
        let runs = (0..REPLAYS).map(|_| time_report(bench, file)).collect::<Result<Vec<_>>>()?;
        let [seconds, peak] =
            [0, 1].map(|it| median(runs.iter().map(|run| run[it])).unwrap_or(0.0));
        table.row(&[
            format!("{events}"),
            format!("{:.1}", fs::metadata(file)?.len() as f64 / events),
            format!("{:.0}", seconds * 1e3),
            format!("{:.1}", events / seconds / 1e6),
            format!("{peak:.1}"),
        ])?;
    }
    drop(churn);

    let page = scratch.path().join("page.html");
    let mut draw = Command::new(&bench.gmp_probe);
    Process::spawn(draw.arg("report").arg(&files[1]).arg("--output").arg(&page))?
        .finish()?
        .succeeded()?;
    let times = run_in_page(&page, TIME_FRAMES)?;
    let headings =
        ["The longer as HTML, MB", "Opens in, ms", "Median frame, ms", "Worst frame, ms"];
    let megabytes = fs::metadata(&page)?.len() as f64 / 1e6;
    let figures = [megabytes, number(&times[0])?, number(&times[1])?, number(&times[2])?];
    Table::begin(&headings)?.row(&figures.map(|figure| format!("{figure:.1}")))
}

fn record(
    bench: &Bench,
    workload: &mut Workload,
    options: &[&str],
    seconds: u64,
    file: &Path,
) -> Result<Value> {
    let options = [options, &["--record", file.to_str().context("a path in UTF-8")?]].concat();
    Ok(bench
        .watch(workload.pid(), &options, || workload.run(std::time::Duration::from_secs(seconds)))?
        .1)
}

/// Seconds for the whole command, and its peak memory in MB.
fn time_report(bench: &Bench, file: &Path) -> Result<[f64; 2]> {
    let mut command = Command::new("time");
    command.args(["--format", "%M"]).arg(&bench.gmp_probe).arg("report").arg(file);
    let began = Instant::now();
    let output = command.output()?;
    let seconds = began.elapsed().as_secs_f64();
    let stderr = String::from_utf8(output.stderr)?;
    let kib: f64 = stderr.trim().parse().with_context(|| format!("the report failed: {stderr}"))?;
    Ok([seconds, kib * 1024.0 / 1e6])
}
