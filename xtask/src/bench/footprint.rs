//! How long gmp-probe takes to start and to end, and how much memory it needs.

use std::fmt::Write;
use std::time::{Duration, Instant};
use std::{fs, path::PathBuf, process::Command, thread};

use anyhow::{Context, Result};

use super::Bench;
use super::workload::Program;
use crate::harness::{Probe, Server, Signal, Table, Wrk, items, median};
use crate::{fixture, go::Version};

pub fn run(bench: &Bench) -> Result<()> {
    let headings = [
        "Target",
        "Binary, MB",
        "Threads",
        "Start to `Watching`, ms",
        "Ctrl-C to exit, ms",
        "Peak memory, MB",
        "Threads reported",
    ];
    let table = Table::begin(&headings)?;
    let row = |label: &str, pid: u32, work: &mut dyn FnMut() -> Result<()>| {
        let runs = (0..bench.options.rounds.div_ceil(2)).map(|_| measure(bench, pid, work));
        let runs = runs.collect::<Result<Vec<_>>>()?;
        let size = fs::metadata(format!("/proc/{pid}/exe"))?.len() as f64 / 1e6;
        let typical =
            |column: usize| median(runs.iter().map(|run| run[column])).unwrap_or(f64::NAN);
        let figures = [size].into_iter().chain((0..runs[0].len()).map(typical));
        table.row(
            &[label.into()]
                .into_iter()
                .chain(figures.map(|figure| format!("{figure:.0}")))
                .collect::<Vec<_>>(),
        )
    };
    let seconds = bench.options.window;
    let prometheus = Server::prometheus()?;
    row("prometheus under wrk", prometheus.pid(), &mut || {
        Wrk::start(&prometheus.url(), 8, seconds)?.finish().map(drop)
    })?;
    drop(prometheus);
    for (label, mut command) in [
        ("300,000 generated functions, and padding", Command::new(large_binary()?)),
        ("locked threads, woken in turn", Program::command("many_threads")?),
    ] {
        let mut program = Program::spawn(&mut command)?.ready()?;
        row(label, program.pid(), &mut || program.run(bench.windows(1)).map(drop))?;
    }
    Ok(())
}

/// The table's columns, from `Threads` on.
fn measure(bench: &Bench, pid: u32, work: &mut dyn FnMut() -> Result<()>) -> Result<[f64; 5]> {
    let ms_since = |start: Instant| start.elapsed().as_secs_f64() * 1e3;
    let start = Instant::now();
    let mut probe = Probe::attach_open_ended(&bench.gmp_probe, pid, &[])?;
    let start_ms = ms_since(start);
    work()?;
    let threads = fs::read_dir(format!("/proc/{pid}/task"))?.count();

    let mut peak = memory_mb(probe.process.pid(), "VmHWM")?;
    let end = Instant::now();
    probe.process.signal(Signal::INT)?;
    while probe.process.is_running() {
        // An exiting process has no memory left to ask about.
        peak = memory_mb(probe.process.pid(), "VmHWM").unwrap_or(peak);
        thread::sleep(Duration::from_millis(1));
    }
    let exit_ms = ms_since(end);
    let reported = items(&probe.report()?["threads"])?.len();
    Ok([threads as f64, start_ms, exit_ms, peak, reported as f64])
}

pub fn soak(bench: &Bench) -> Result<()> {
    const STEPS: u64 = 10;
    let mut churn = Program::start("thread_churn")?;
    let probe = Probe::attach_open_ended(&bench.gmp_probe, churn.pid(), &[])?;
    let table = Table::begin(&["Seconds of thread churn", "Resident memory, MB", "Peak, MB"])?;
    for step in 1..=STEPS {
        let seconds = bench.options.soak.div_ceil(STEPS);
        // A second at a time, since the harness takes a long silence for a hang.
        (0..seconds).try_for_each(|_| churn.run(std::time::Duration::from_secs(1)).map(drop))?;
        let (resident, peak) =
            (memory_mb(probe.process.pid(), "VmRSS")?, memory_mb(probe.process.pid(), "VmHWM")?);
        table.row(&[
            (step * seconds).to_string(),
            format!("{resident:.1}"),
            format!("{peak:.1}"),
        ])?;
    }
    probe.interrupt()?.succeeded().map(drop)
}

pub(super) fn memory_mb(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(kib.context("gmp-probe has ended")?.trim_start_matches(':').trim().parse::<f64>()? * 1024.0
        / 1e6)
}

/// A workload of 250 MB, with about as many functions as a real program of that size. They are
/// assembly, which builds in seconds; the padding stands for their bodies.
fn large_binary() -> Result<PathBuf> {
    const FUNCTIONS: usize = 300_000;
    const PADDING: usize = 195_000_000;
    const NAME: &str = "·generatedMethodOfSomeTypeInSomeDeeplyNestedPackage";
    let mut assembly = String::from("#include \"textflag.h\"\n");
    for n in 0..FUNCTIONS {
        writeln!(
            assembly,
            "TEXT {NAME}{n}(SB),NOSPLIT,$0\nRET\nDATA ·table+{}(SB)/8,${NAME}{n}(SB)",
            8 * n
        )?;
    }
    writeln!(
        assembly,
        "DATA ·table+{}(SB)/8,$1\nGLOBL ·table(SB),RODATA|NOPTR,${PADDING}",
        PADDING - 8
    )?;
    let keeper =
        "package main\nvar table [1]uintptr\nvar Kept uintptr\nfunc init() { Kept = table[0] }\n";

    let generated = fixture::build_dir().join("large-sources");
    fs::create_dir_all(&generated)?;
    fs::write(generated.join("functions.s"), assembly)?;
    fs::write(generated.join("keeper.go"), keeper)?;
    let sources = [generated, "workloads/harness.go".into(), "workloads/park_churn.go".into()];
    fixture::Fixture::new("large", sources).stripped().build(Version::NEWEST)
}
