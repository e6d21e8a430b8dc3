//! The main job: watch one process for a while, and report.

mod outlet;

use super::{
    launch::HeldProgram,
    options::parse_duration,
    results::{Output, Results},
    select::Selection,
    signals::StopSignals,
    tracing::{ONE_PROCESS, Tracing, block_on, open_once_started, parse_threshold},
};
use crate::{
    capture::{Collector, Options},
    diagnose::Criteria,
    event::Ending,
    model::Model,
    recording::{NewFile, Recorder},
    target::{TargetError, process::Process},
};
use anyhow::{Context, Result, anyhow, ensure};
use gmp_probe_common::{ids::Pid, time::Nanos};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use outlet::Outlet;
use std::{
    ffi::OsString,
    io,
    path::PathBuf,
    process::{Child, ExitCode, Stdio},
    sync::Arc,
    time::Duration,
};
use tokio::time::Instant;

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// How long the capture goes on after the stall that `--until` waited for.
const AFTERMATH: Duration = Duration::from_secs(2);
/// For `env`, `taskset` or a script to get to the Go program.
const LONGEST_WRAPPER: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(group = Selection::required().arg("program"))]
pub struct Args {
    #[command(flatten)]
    selection: Selection,

    /// Start this program, as the user who called sudo, and watch it until it exits
    #[arg(last = true, conflicts_with_all = ["pid", "name", "container"], help_heading = "Target")]
    program: Vec<OsString>,

    #[command(flatten)]
    tracing: Tracing,

    /// How long to watch: 500ms, 30s, 2m [default: 10s; no limit with --until or a program]
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,

    /// Wait for a stall this long, then report the seconds around it
    #[arg(short, long, value_name = "TIME", value_parser = parse_threshold)]
    until: Option<Nanos>,

    /// Also keep a recording in this new file, for `gmp-probe report`
    #[arg(short, long, value_name = "FILE")]
    record: Option<PathBuf>,

    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<ExitCode> {
    block_on(watch(args))
}

/// Opens the files, so that a mistake in their names shows before the capture.
fn open_outlet(args: &Args, criteria: Criteria) -> Result<Outlet> {
    ensure!(
        args.record.is_none() || args.record != args.output.path,
        "--record and --output name the same file; give each its own"
    );
    let results = Results::open(&args.output, criteria)?;
    let file = args.record.as_deref().map(NewFile::create).transpose()?;
    let recorder = file.map(|file| Recorder::start(file, criteria)).transpose()?;
    Ok(Outlet::new(results, recorder, criteria))
}

async fn watch(args: Args) -> Result<ExitCode> {
    let mut options =
        Options { every_sleep: args.output.events, ..args.tracing.options(ONE_PROCESS) };
    // A stall below the threshold would never be seen.
    options.threshold = options.threshold.min(args.until.unwrap_or(options.threshold));
    let mut outlet =
        open_outlet(&args, Criteria { threshold: options.threshold, trigger: args.until })?;
    let mut signals = StopSignals::listen()?;
    let (mut collector, pid, child) = if args.program.is_empty() {
        let target = open_once_started(args.selection.resolve()?).await?;
        let pid = target.process().pid();
        let attach = || {
            let mut collector = Collector::start(options)?;
            collector.watch(target, &mut outlet.sink())?;
            anyhow::Ok(collector)
        };
        (attach().with_context(|| format!("cannot trace pid {pid}"))?, pid, None)
    } else {
        let mut collector = Collector::start(options)?;
        let child = launch(&args, &mut collector, &mut outlet).await?;
        (collector, Pid(child.id()), Some(child))
    };

    let open_ended = child.is_some() || args.until.is_some();
    let duration = args.duration.or((!open_ended).then_some(DEFAULT_DURATION));
    let progress = announce(outlet.model().context("the capture did not start")?, duration, &args);
    let began = Instant::now();
    let mut deadline = duration.and_then(|duration| began.checked_add(duration));
    let mut at_deadline = Ending::TimeUp;
    while collector.pids().next().is_some() {
        let ending = tokio::select! {
            () = collector.wait() => None,
            () = signals.next() => Some(Ending::Interrupted),
            () = tokio::time::sleep_until(deadline.unwrap_or(began)), if deadline.is_some() => Some(at_deadline),
        };
        match ending {
            Some(ending) => collector.release(pid, ending, &mut outlet.sink())?,
            None => collector.collect(&mut outlet.sink())?,
        }
        collector
            .take_refusals()
            .iter()
            .for_each(|(_, refusal)| log::warn!("after an exec: {refusal}"));
        if let Some(stall) = outlet.poll_trigger() {
            progress.finish_and_clear();
            let more = if stall.longest.ongoing { " so far" } else { "" };
            anstream::eprintln!("Caught a stall of {}{more}", stall.delay());
            deadline = deadline.into_iter().chain([Instant::now() + AFTERMATH]).min();
            at_deadline = Ending::Triggered;
        }
        outlet.flush()?;
        progress.set_position(began.elapsed().as_millis() as u64);
    }
    progress.finish_and_clear();

    let status = outlet.finish()?;
    child.map(take_leave).transpose()?;
    Ok(status)
}

/// Starts the program under the probes, and returns once it is a Go program.
async fn launch(args: &Args, collector: &mut Collector, outlet: &mut Outlet) -> Result<Child> {
    let output =
        if args.output.can_share_stdout() { Stdio::inherit() } else { io::stderr().into() };
    let held = HeldProgram::fork(&args.program, output)?;
    let pid = held.pid();
    collector.await_program(Arc::new(Process::open(pid)?), &mut outlet.sink())?;
    let child = held.release()?;
    let (deadline, mut refusal) = (Instant::now() + LONGEST_WRAPPER, None);
    while outlet.model().and_then(Model::program).is_none() {
        let exited = collector.pids().next().is_none();
        if exited || Instant::now() > deadline {
            take_leave(child)?;
            return Err(match refusal {
                Some(refusal @ (TargetError::NotGo { .. } | TargetError::Unsupported { .. })) => {
                    anyhow!(
                        "{refusal}; a wrapper must `exec` the Go program, and `go run` does not"
                    )
                }
                _ => anyhow!(
                    "pid {pid} exited before a Go runtime was seen in it; give a Go program that runs for longer"
                ),
            });
        }
        collector.wait().await;
        collector.collect(&mut outlet.sink())?;
        refusal = collector.take_refusals().pop().map(|(_, latest)| latest).or(refusal);
    }
    Ok(child)
}

/// gmp-probe never signals a target, not even one that it started.
fn take_leave(mut child: Child) -> Result<()> {
    match child.try_wait()? {
        None => log::warn!("pid {} is still running", child.id()),
        Some(status) if !status.success() => log::warn!("the program ended with {status}"),
        Some(_) => {}
    }
    Ok(())
}

/// Says that the probes are live, and returns a bar that shows only on a terminal.
fn announce(model: &Model, duration: Option<Duration>, args: &Args) -> ProgressBar {
    let version = model.program().map_or("", |program| &program.go_version);
    let until = match (args.until, duration.map(humantime::format_duration)) {
        (None, None) => "until it exits".into(),
        (None, Some(duration)) => format!("for {duration}"),
        (Some(stall), None) => format!("until a stall of {stall}"),
        (Some(stall), Some(duration)) => {
            format!("until a stall of {stall}, for {duration} at most")
        }
    };
    anstream::eprintln!(
        "Watching {} (pid {}, {version}) {until}; Ctrl-C ends early",
        model.name(),
        model.host().pid
    );
    match duration.filter(|_| !args.output.events) {
        Some(duration) => {
            let style =
                ProgressStyle::with_template("{bar:40} {elapsed}").expect("a valid template");
            let length = Some(duration.as_millis() as u64);
            ProgressBar::with_draw_target(length, ProgressDrawTarget::stderr_with_hz(5))
                .with_style(style)
        }
        None => ProgressBar::hidden(),
    }
}
