//! The main job: watch one process for a while, and report.

use super::{
    launch::HeldProgram,
    options::{TextOrJson, exit_status, parse_duration, stdout},
    select::Selection,
    tracing::{ONE_PROCESS, StopSignals, Tracing, block_on},
};
use crate::{
    capture::{Collector, Options},
    diagnose::{Analysis, Criteria},
    event::{Ending, Event},
    model::Model,
    output::{stream::EventStream, text},
    target::{Target, TargetError, process::Process},
};
use anyhow::{Context, Result, anyhow};
use gmp_probe_common::ids::Pid;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::{
    ffi::OsString,
    io::{self, Write},
    process::{Child, ExitCode, Stdio},
    sync::Arc,
    time::Duration,
};
use tokio::time::Instant;

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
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

    /// How long to watch: 500ms, 30s, 2m [default: 10s]
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,

    /// The report's form
    #[arg(
        short,
        long,
        value_enum,
        default_value = "text",
        ignore_case = true,
        help_heading = "Output"
    )]
    format: TextOrJson,

    /// Stream every sleep and wake before the report; JSON Lines with --format json
    #[arg(long, help_heading = "Output")]
    events: bool,

    /// Exit with status 3 if there is a problem
    #[arg(long, help_heading = "Output")]
    check: bool,
}

/// Where the events go.
struct Outlet<W> {
    analysis: Analysis,
    stream: Option<EventStream>,
    out: W,
    /// The first failure to write.
    status: io::Result<()>,
}

impl<W: Write> Outlet<W> {
    fn sink(&mut self) -> impl FnMut(Pid, Event) {
        |_, event| {
            let Some(stream) = &mut self.stream else {
                return self.analysis.apply(&event, &mut ());
            };
            self.analysis.apply(&event, stream);
            if let (Some(model), Ok(())) = (self.analysis.model(), &self.status) {
                self.status = stream.write(&event, model, &mut self.out);
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        std::mem::replace(&mut self.status, Ok(())).and_then(|()| self.out.flush())
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    block_on(watch(args))
}

async fn watch(args: Args) -> Result<ExitCode> {
    let options = Options { every_sleep: args.events, ..args.tracing.options(ONE_PROCESS) };
    let mut outlet = Outlet {
        analysis: Analysis::new(Criteria { threshold: options.threshold, trigger: None }),
        stream: args.events.then(|| EventStream::new(args.format == TextOrJson::Json)),
        out: stdout(),
        status: Ok(()),
    };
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

    let duration = args.duration.or(child.is_none().then_some(DEFAULT_DURATION));
    let progress = announce(
        outlet.analysis.model().context("the capture did not start")?,
        duration,
        args.events,
    );
    let began = Instant::now();
    let deadline = duration.and_then(|duration| began.checked_add(duration));
    while collector.pids().next().is_some() {
        let ending = tokio::select! {
            () = collector.wait() => None,
            () = signals.next() => Some(Ending::Interrupted),
            () = tokio::time::sleep_until(deadline.unwrap_or(began)), if deadline.is_some() => Some(Ending::TimeUp),
        };
        match ending {
            Some(ending) => collector.release(pid, ending, &mut outlet.sink())?,
            None => collector.collect(&mut outlet.sink())?,
        }
        collector
            .take_refusals()
            .iter()
            .for_each(|(_, refusal)| log::warn!("after an exec: {refusal}"));
        outlet.flush()?;
        progress.set_position(began.elapsed().as_millis() as u64);
    }
    progress.finish_and_clear();

    let report = outlet.analysis.report().context("the capture holds no Go program")?;
    match &outlet.stream {
        Some(stream) => stream.write_report(&report, &mut outlet.out)?,
        None => args.format.write(&report, &mut outlet.out, |out| text::write(&report, out))?,
    }
    outlet.flush()?;
    child.map(take_leave).transpose()?;
    Ok(exit_status(args.check && report.has_problem()))
}

/// A pid from `$!` may be a few milliseconds ahead of its runtime.
async fn open_once_started(process: Process) -> Result<Target, TargetError> {
    let mut opened = Target::open(process);
    for _ in 0..1000 {
        let Err(TargetError::NotStarted(starting)) = opened else { break };
        tokio::time::sleep(Duration::from_millis(1)).await;
        opened = starting.retry();
    }
    opened
}

/// Starts the program under the probes, and returns once it is a Go program.
async fn launch(
    args: &Args,
    collector: &mut Collector,
    outlet: &mut Outlet<impl Write>,
) -> Result<Child> {
    // Only the text report can share its stream with the program's own output.
    let output =
        if args.format == TextOrJson::Text { Stdio::inherit() } else { io::stderr().into() };
    let held = HeldProgram::fork(&args.program, output)?;
    let pid = held.pid();
    collector.await_program(Arc::new(Process::open(pid)?), &mut outlet.sink())?;
    let child = held.release()?;
    let (deadline, mut refusal) = (Instant::now() + LONGEST_WRAPPER, None);
    while outlet.analysis.model().and_then(Model::program).is_none() {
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
fn announce(model: &Model, duration: Option<Duration>, streaming: bool) -> ProgressBar {
    let version = model.program().map_or("", |program| &program.go_version);
    let until = duration
        .map_or("until it exits".into(), |it| format!("for {}", humantime::format_duration(it)));
    anstream::eprintln!(
        "Watching {} (pid {}, {version}) {until}; Ctrl-C ends early",
        model.name(),
        model.host().pid
    );
    match duration.filter(|_| !streaming) {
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
