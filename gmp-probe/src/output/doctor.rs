//! The doctor's checks, as text.

use super::style::{BAD, DOUBTFUL, GOOD, labelled};
use crate::doctor::{Check, Status};
use std::io::{self, Write};

pub fn write(out: &mut impl Write, checks: &[Check]) -> io::Result<()> {
    checks.iter().try_for_each(|Check { name, status, found, fix }| {
        let (style, word) = match status {
            Status::Ok => (GOOD, "ok"),
            Status::Warning => (DOUBTFUL, "warn"),
            Status::Failed => (BAD, "FAIL"),
        };
        writeln!(out, "{style}{word:<4}{style:#}  {name:<10}  {found}")?;
        labelled(out, "      fix         ", fix)
    })
}
