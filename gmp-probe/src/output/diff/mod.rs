//! A comparison of two captures, as text or as a page.

pub mod html;

use super::{
    chains,
    style::{BAD, DOUBTFUL, GOOD, HEADING, labelled},
    text::waited,
};
use crate::{
    diff::{Change, ComparedFinding, Comparison, Move, Side, Summary},
    plural::counted,
    report::Severity,
};
use anstyle::Style;
use std::io::{self, Write};

const MOVES_SHOWN: usize = 6;

pub fn write(comparison: &Comparison, out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        "Before  {}\nAfter   {}\n",
        capture(&comparison.before),
        capture(&comparison.after)
    )?;
    let (change, headline) = headline(comparison);
    writeln!(out, "{}{headline}{0:#}", style(change))?;
    labelled(out, "Careful  ", &comparison.caveats)?;
    for finding in comparison.findings.iter().filter(|it| matters(it)) {
        let (style, label) = (style(finding.change), finding.change.name().to_uppercase());
        writeln!(
            out,
            "\n{style}{label:<7}{style:#}  {HEADING}{}{HEADING:#} [{}]",
            finding.summary, finding.kind
        )?;
        labelled(out, "  Culprit  ", &finding.culprit)?;
        labelled(out, "  Before   ", [side(finding, finding.before)])?;
        labelled(out, "  After    ", [side(finding, finding.after)])?;
    }
    if !comparison.time_spent.is_empty() {
        writeln!(out, "\n{HEADING}Where the time moved{HEADING:#}  goroutines on average")?;
    }
    for [before, after, subject, frame] in comparison.time_spent.iter().take(MOVES_SHOWN).map(cells)
    {
        writeln!(out, "  {before:>5} -> {after:<5}  {subject:<16}  {frame}")?;
    }
    Ok(())
}

/// A note that has not changed is only noise.
fn matters(finding: &ComparedFinding) -> bool {
    finding.change != Change::Same || is_problem(finding)
}

fn is_problem(finding: &ComparedFinding) -> bool {
    [finding.before, finding.after].iter().flatten().any(|it| it.severity == Severity::Problem)
}

fn style(change: Change) -> Style {
    match change {
        Change::New | Change::Worse => BAD,
        Change::Gone | Change::Better => GOOD,
        Change::Same => DOUBTFUL,
    }
}

fn capture(summary: &Summary) -> String {
    format!(
        "{}  {} from {} UTC",
        summary.name,
        summary.duration,
        summary.started_at.strftime("%F %T")
    )
}

/// The change that counts most, and a sentence about the problems.
fn headline(comparison: &Comparison) -> (Change, String) {
    let problems = || comparison.findings.iter().filter(|it| is_problem(it));
    let counts =
        Change::ALL.map(|change| (change, problems().filter(|it| it.change == change).count()));
    let counts: Vec<_> = counts.into_iter().filter(|(_, count)| *count > 0).collect();
    let parts = counts.iter().map(|&(change, count)| match change {
        Change::Same => format!("{} unchanged", counted(count, "problem")),
        change => format!("{} {change}", counted(count, "problem")),
    });
    match counts.first() {
        Some(&(change, _)) => (change, parts.collect::<Vec<_>>().join(", ")),
        None => (Change::Same, "No problem before or after".into()),
    }
}

fn side(finding: &ComparedFinding, side: Option<Side>) -> String {
    let Some(side) = side else { return "not found".into() };
    let note = if side.severity == Severity::Note { "; only a note" } else { "" };
    if finding.kind.is_pattern() {
        format!("{:.0} times a second{note}", side.episodes_per_second)
    } else {
        format!("{} (+/-{}){note}", waited(side.harm), chains::mean(side.harm.mean_waiting_error))
    }
}

fn cells(row: &Move) -> [String; 4] {
    [
        chains::mean(row.before),
        chains::mean(row.after),
        chains::subject(&row.occupied).into(),
        row.frame.short().to_string(),
    ]
}
