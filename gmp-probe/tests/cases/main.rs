//! Replays each accuracy case, and judges the report against what the program measured itself.

use anyhow::{Result, ensure};
use libtest_mimic::{Arguments, Trial};
use std::process::{Command, ExitCode};
use xtask::{
    accuracy::recorded::{Level, Recorded},
    harness::{Observation, run},
};

fn main() -> ExitCode {
    let trial = |name: String, test: Box<dyn FnOnce() -> Result<()> + Send>| {
        Trial::test(name, || test().map_err(|fault| format!("{fault:#}").into()))
    };
    let cases = Recorded::all().map(|it| trial(it.name(), Box::new(move || replay(it))));
    libtest_mimic::run(&Arguments::from_args(), cases.collect()).exit_code()
}

fn replay(recorded: Recorded) -> Result<()> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gmp-probe"));
    command.args(["report", "--format", "json"]).arg(recorded.recording());
    let report = run(&mut command)?.succeeded()?.json()?;
    let level = if recorded.level == Level::Full { "full" } else { "summed" };
    ensure!(report["capture"]["cost"]["level"] == level, "it was not recorded at level {level}");
    recorded.case.judge(&Observation { report, figures: recorded.figures()? })
}
