//! The main job: watch one process for a while, and report.

mod go_command;
mod program;
mod router;

use super::{
    logging::say,
    options::{parse_duration, parse_threshold},
    results::{Format, Output, Results, Source},
    select::Selection,
    signals::{StopSignals, end_at_once_from_now},
    status::Status,
    tracing::{ONE_PROCESS, Tracing, block_on, open_once_started},
    usage::Usage,
};
use crate::{
    capture::{Collector, Options},
    event::{Criteria, Ending},
    model::Model,
    os::NewFile,
    recording::Recorder,
};
use anyhow::{Context, Result, ensure};
use gmp_probe_common::{ids::Pid, time::Nanos};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use router::EventRouter;
use std::{
    ffi::OsString,
    path,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::Duration,
};
use tokio::time::Instant;

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// How long the capture goes on after the stall that `--until` waited for.
const AFTERMATH: Duration = Duration::from_secs(2);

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

    /// Wait for a stall this long, then report the seconds around it; --events waits too
    #[arg(short, long, value_name = "TIME", value_parser = parse_threshold)]
    until: Option<Nanos>,

    /// Also keep a recording in this new file, for `gmp-probe report`
    #[arg(short, long, value_name = "FILE")]
    record: Option<PathBuf>,

    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<Status> {
    block_on(watch(args))
}

/// Opens the files, so that a mistake in their names shows before the capture.
fn open_router(args: &Args, criteria: Criteria) -> Result<EventRouter> {
    if let Some(record) = &args.record {
        ensure!(record != Path::new("-"), Usage("--record needs a file's name"));
        let is_it = |output| path::absolute(output).ok() == path::absolute(record).ok();
        ensure!(
            !args.output.file().is_some_and(is_it),
            Usage("--record and --output name the same file; give each its own")
        );
        if Format::suggested_by(record).is_some() {
            log::warn!("--record makes a recording whatever its name; --output makes a report");
        }
    }
    let results = Results::open(&args.output, criteria, Source::Live)?;
    let file = args.record.as_deref().map(NewFile::create).transpose()?;
    let recorder = file.map(|file| Recorder::start(file, criteria)).transpose()?;
    Ok(EventRouter::new(results, recorder, criteria))
}

async fn watch(args: Args) -> Result<Status> {
    go_command::refuse_command_line(&args.program)?;
    let mut options =
        Options { every_sleep: args.output.events, ..args.tracing.options(ONE_PROCESS) };
    // A stall below the threshold would never be seen.
    options.threshold = options.threshold.min(args.until.unwrap_or(options.threshold));
    let mut router =
        open_router(&args, Criteria { threshold: options.threshold, trigger: args.until })?;
    let mut signals = StopSignals::listen()?;
    let (mut collector, pid, child) = if args.program.is_empty() {
        let _attaching =
            say_if_slow("Attaching; this takes a while on a host that is short of CPU");
        let target = open_once_started(args.selection.resolve()?).await?;
        go_command::refuse_target(&target)?;
        let pid = target.process().pid();
        let attach = || {
            let mut collector = Collector::start(options)?;
            collector.watch(target, &mut router.sink())?;
            anyhow::Ok(collector)
        };
        (attach().with_context(|| format!("cannot trace pid {pid}"))?, pid, None)
    } else {
        let mut collector = Collector::start(options)?;
        let child = program::start(&args, &mut collector, &mut router, &mut signals).await?;
        (collector, Pid(child.id()), Some(child))
    };

    let model = router.model().context("the capture did not start")?;
    ensure!(model.program().is_some(), "pid {pid} exited before it could be watched");

    let open_ended = child.is_some() || args.until.is_some();
    let duration = args.duration.or((!open_ended).then_some(DEFAULT_DURATION));
    let progress = announce(model, duration, &args);
    let began = Instant::now();
    let mut deadline = duration.and_then(|duration| began.checked_add(duration));
    let mut at_deadline = Ending::TimeUp;
    while collector.pids().next().is_some() {
        let ending = tokio::select! {
            biased;
            () = signals.next() => Some(Ending::Interrupted),
            () = tokio::time::sleep_until(deadline.unwrap_or(began)), if deadline.is_some() => Some(at_deadline),
            () = collector.wait() => None,
        };
        match ending {
            Some(ending) => collector.release(pid, ending, &mut router.sink())?,
            None => collector.collect(&mut router.sink())?,
        }
        collector
            .take_refusals()
            .iter()
            .for_each(|(_, refusal)| log::warn!("after an exec: {refusal}"));
        if let Some(stall) = router.poll_trigger() {
            progress.finish_and_clear();
            let more = if stall.ongoing { " so far" } else { "" };
            say!("Caught a stall of {}{more}", stall.delay);
            deadline = deadline.into_iter().chain([Instant::now() + AFTERMATH]).min();
            at_deadline = Ending::Triggered;
        }
        router.flush();
        progress.set_position(began.elapsed().as_millis() as u64);
        if !router.has_audience() {
            collector.release(pid, Ending::Interrupted, &mut router.sink())?;
        }
    }
    // Writing the report can take as long as its reader likes.
    drop(collector);
    end_at_once_from_now()?;
    progress.finish_and_clear();

    let ran_its_course = router.model().and_then(Model::ending) == Some(Ending::TargetExited);
    let status = router.finish()?;
    let has_crashed =
        child.map(program::take_leave).transpose()?.is_some_and(|it| it == Status::Failed);
    Ok(if ran_its_course && has_crashed { status.max(Status::Failed) } else { status })
}

/// Says it after a second, unless the result has been dropped by then.
fn say_if_slow(message: &'static str) -> mpsc::Sender<()> {
    let (pending, done) = mpsc::channel();
    // Without a thread it goes unsaid.
    _ = thread::Builder::new().spawn(move || {
        if done.recv_timeout(Duration::from_secs(1)) == Err(mpsc::RecvTimeoutError::Timeout) {
            say!("{message}");
        }
    });
    pending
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
    say!(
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
