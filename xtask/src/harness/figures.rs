//! Figures: out of JSON, and into Markdown.

use std::borrow::Borrow;
use std::io::{Write, stdout};

use anyhow::{Context, Result};
use serde_json::Value;

pub fn number(value: &Value) -> Result<f64> {
    value.as_f64().with_context(|| format!("expected a number, found {value}"))
}

/// A field in nanoseconds, in milliseconds.
pub fn millis(nanoseconds: &Value) -> Result<f64> {
    Ok(number(nanoseconds)? / 1e6)
}

pub fn items(value: &Value) -> Result<&[Value]> {
    Ok(value.as_array().with_context(|| format!("expected a list, found {value}"))?)
}

/// The findings of a report or a dump that are problems.
pub fn problems(report: &Value) -> Result<Vec<&Value>> {
    Ok(items(&report["findings"])?.iter().filter(|it| it["severity"] == "problem").collect())
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

/// A Markdown table on stdout, printed a row at a time because rows take long to come.
pub struct Table(());

impl Table {
    pub fn begin(headings: &[&str]) -> Result<Self> {
        let table = Self(());
        writeln!(stdout())?;
        table.row(headings)?;
        table.row(&vec!["---"; headings.len()])?;
        Ok(table)
    }

    pub fn row(&self, cells: &[impl Borrow<str>]) -> Result<()> {
        Ok(writeln!(stdout(), "| {} |", cells.join(" | "))?)
    }
}
