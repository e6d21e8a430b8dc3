//! How many stalls near the threshold are caught.

use std::{path::Path, time::Duration};

use anyhow::Result;

use crate::go::Version;
use crate::harness::{Observation, Table, items, number, observe, stripped_incident};

const LENGTH: Duration = Duration::from_secs(5);
/// Against a threshold of 5 ms.
const WAITS_MS: [f64; 5] = [3.0, 5.5, 7.5, 10.0, 15.0];
const SETTINGS: [(&str, &[&str]); 2] = [("default", &[]), ("sampled", &["--probes", "sampled"])];
/// With the milliseconds of the hold that pass before the work is there.
const HOLDERS: [(&str, &str, &[&str], f64); 3] = [
    ("sleeps; a goroutine waits", "held_in_syscall", &["-raw"], 0.0),
    ("computes; a goroutine waits", "held_in_go", &[], 0.0),
    ("computes; a timer waits", "held_in_go", &["-victim", "timer"], 2.0),
];

pub fn run(gmp_probe: &Path) -> Result<()> {
    let waits = WAITS_MS.map(|wait| format!("{wait} ms"));
    let table = Table::begin(
        &[&["The P's holder", "Level"][..], &waits.each_ref().map(String::as_str)].concat(),
    )?;
    for (holder, program, flags, lead) in HOLDERS {
        let binary = stripped_incident(program, Version::NEWEST)?;
        for (level, options) in SETTINGS {
            let mut row = vec![holder.to_owned(), level.to_owned()];
            for wait in WAITS_MS {
                let hold = format!("{}ms", lead + wait);
                let seen = observe(
                    gmp_probe,
                    options,
                    &binary,
                    &[flags, &["-hold", &hold]].concat(),
                    LENGTH,
                )?;
                row.push(format!("{}/{}", caught(&seen)?, seen.figures["episodes"]));
            }
            table.row(&row)?;
        }
    }
    Ok(())
}

/// The episodes that were put down to the program's own culprit.
fn caught(seen: &Observation) -> Result<f64> {
    let findings = items(&seen.report["findings"])?.iter();
    let right =
        findings.filter(|finding| finding["culprit"]["function"] == seen.figures["culprit"]);
    right.map(|finding| number(&finding["episodes"])).try_fold(0.0, |sum, count| Ok(sum + count?))
}
