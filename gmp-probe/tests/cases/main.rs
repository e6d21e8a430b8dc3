//! Replays each accuracy case, and judges the report against what the program measured itself.

use anyhow::{Result, ensure};
use gmp_probe::model::Kind;
use libtest_mimic::{Arguments, Trial};
use std::process::{Command, ExitCode};
use xtask::{
    accuracy::recorded::Recorded,
    harness::{Observation, run},
    waits,
};

fn main() -> ExitCode {
    let cases = Recorded::all().map(|it| trial(it.name(), move || replay(it)));
    let trials = cases.chain([trial("every kind has a case".into(), every_kind_has_a_case)]);
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || test().map_err(|fault| format!("{fault:#}").into()))
}

fn every_kind_has_a_case() -> Result<()> {
    // No event leads to these. `dump` finds them, and has tests of its own.
    const NOT_FROM_EVENTS: [Kind; 2] = [Kind::ProcessStopped, Kind::GoroutineGrowth];
    // A program that showed this would be a fault to fix, so the model's tests script it.
    let is_staged = |kind: &Kind| *kind != Kind::UnexplainedDelay;
    for kind in
        Kind::ALL.into_iter().filter(is_staged).filter(|kind| !NOT_FROM_EVENTS.contains(kind))
    {
        let is_it = |it: Recorded| it.case.expected.is_some_and(|it| it.kind == kind.name());
        let is_a_wait_chain = waits::recorded::NAMES
            .into_iter()
            .any(|name| waits::recorded::expected_kinds(name).first() == Some(&kind.name()));
        ensure!(Recorded::all().any(is_it) || is_a_wait_chain, "no case expects {kind}");
    }
    Ok(())
}

fn replay(recorded: Recorded) -> Result<()> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gmp-probe"));
    command.args(["report", "--format", "json"]).arg(recorded.recording());
    let report = run(&mut command)?.succeeded()?.json()?;
    let level = recorded.level.name();
    ensure!(report["capture"]["cost"]["level"] == level, "it was not recorded at level {level}");
    recorded.case.judge(&Observation { report, figures: recorded.figures()? })
}
