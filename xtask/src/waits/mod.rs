//! `cargo xtask accuracy --waits`: how often gmp-probe is right about who holds goroutines up.

mod programs;
pub mod recorded;

pub use programs::{PROGRAMS, Program, WITH_LIBRARIES};

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{
    harness::{Observation, Table, items},
    host::announce,
};

const DEFAULT_LENGTH: Duration = Duration::from_secs(10);
/// Tests are short, and get as many samples as they need from a larger budget.
pub const BRIEF: Duration = Duration::from_secs(4);
pub const AMPLE_BUDGET: &str = "--budget=3%";

/// Prints the table, and fails if any run was wrong.
pub fn run(gmp_probe: &Path, filter: &str, incident_runs: usize) -> Result<()> {
    let mut wrong = 0;
    let mut count = |name: &str, verdicts: Vec<Result<()>>| {
        let faults: Vec<_> = verdicts.iter().filter_map(|verdict| verdict.as_ref().err()).collect();
        faults.iter().for_each(|fault| announce(format_args!("{name}: {fault:#}")));
        wrong += faults.len();
        format!("{}/{}", verdicts.len() - faults.len(), verdicts.len())
    };
    let table = Table::begin(&[
        "Program",
        "Expected",
        "Runs right",
        "Off its own mean",
        "Off the block profile",
    ])?;
    for program in PROGRAMS.iter().chain(WITH_LIBRARIES).filter(|it| it.name.contains(filter)) {
        let rounds = (0..incident_runs)
            .map(|_| program.observe(gmp_probe, program.versions(), DEFAULT_LENGTH, &[]));
        let seen: Vec<_> = rounds.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        let right = count(program.name, seen.iter().map(|it| program.judge(it)).collect());
        let against_profile = seen
            .iter()
            .flat_map(|it| programs::errors_against_block_profile(&it.report, &it.figures));
        table.row(&[
            &format!("`{}`", program.name),
            program.kind.unwrap_or("healthy"),
            &right,
            &range(seen.iter().filter_map(error_against_own)),
            &range(against_profile.flatten().map(|(_, error)| error)),
        ])?;
    }
    ensure!(wrong == 0, "{wrong} runs were wrong");
    Ok(())
}

fn error_against_own(Observation { report, figures }: &Observation) -> Option<f64> {
    let own = figures["mean_waiting"].as_f64().filter(|&own| own > 0.0)?;
    Some(report["findings"][0]["harm"]["mean_waiting"].as_f64()? / own - 1.0)
}

fn range(errors: impl Iterator<Item = f64>) -> String {
    let bounds = errors.map(|it| (it, it)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    bounds
        .map(|(low, high)| format!("{:+.0}% to {:+.0}%", low * 100.0, high * 100.0))
        .unwrap_or_default()
}

fn chain_has(finding: &Value, field: &str, part: &str) -> Result<()> {
    let has = |link: &Value| link[field].as_str().is_some_and(|text| text.contains(part));
    ensure!(
        items(&finding["chain"])?.iter().any(has),
        "no {field} is {part} in {:#}",
        finding["chain"]
    );
    Ok(())
}
