//! The report as text: the verdict first, in plain ASCII that survives pasting.

use super::{
    chains,
    style::{BAD, DOUBTFUL, GOOD, HEADING, labelled, severity_label},
    text_tables,
};
use crate::{
    model::{Kind, StepKind, Work},
    plural::counted,
    report::{
        Capture, Coverage, Culprit, Finding, Report, ReportedStep, Severity, Verdict, Waiting,
        Worst,
    },
};
use gmp_probe_common::time::Nanos;
use serde::Serialize;
use std::{
    fmt::{self, Display},
    io::{self, Write},
};

/// Further findings get a line each, so that the verdict fits one screen.
const TOLD_IN_FULL: usize = 2;
/// A runner-up with less of the blame than this is left out.
const NOTABLE_SHARE: f64 = 0.1;

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    heading(report, out)?;
    if let Some(Headline { verdict, title, because }) = headline(report) {
        let (style, label) = match verdict {
            Verdict::Ok => (GOOD, "OK"),
            Verdict::Unsure => (DOUBTFUL, "UNSURE"),
            Verdict::Stopped | Verdict::Problem => (BAD, "STOPPED"),
        };
        writeln!(out, "\n{style}{label:<7}{style:#}  {HEADING}{title}{HEADING:#}")?;
        labelled(out, "         ", [because])?;
    }
    for (index, finding) in report.findings.iter().enumerate() {
        let in_full = index < TOLD_IN_FULL && (finding.severity == Severity::Problem || index == 0);
        writeln!(out)?;
        write_finding(finding, &report.capture, in_full, out)?;
    }
    writeln!(out)?;
    chains::write_time_spent(report, out)?;
    let ruled_out: Vec<_> =
        report.ruled_out.iter().map(|it| format!("{} ({})", it.cause, it.evidence)).collect();
    labelled(out, "Ruled out  ", (!ruled_out.is_empty()).then(|| ruled_out.join(", ")))?;
    labelled(out, "Remarks    ", &report.remarks)?;
    text_tables::write(report, out)?;
    footer(report, out)
}

#[derive(Serialize)]
pub(super) struct Headline {
    verdict: Verdict,
    title: &'static str,
    because: String,
}

/// None if the findings say it all.
pub(super) fn headline(report: &Report) -> Option<Headline> {
    let Coverage { seen, sure_from, .. } = report.capture.coverage;
    let verdict = if report.target.stopped { Verdict::Stopped } else { report.verdict };
    let (title, because) = match verdict {
        Verdict::Problem => return None,
        Verdict::Stopped => (
            "the process is stopped",
            "A signal, a debugger or the freezer holds every thread.".into(),
        ),
        Verdict::Unsure => (
            "too little was seen for an all-clear",
            format!(
                "It saw {seen} of the {}. The remarks say what was missed.",
                report.capture.duration
            ),
        ),
        Verdict::Ok => {
            let scheduler = match report.delay.explained_share {
                None => format!(
                    "No work waited {sure_from} or more for the scheduler in the {seen} watched; shorter waits can be missed."
                ),
                Some(_) if report.findings.is_empty() => {
                    "The remarks account for what waited.".into()
                }
                Some(_) => "What waited is noted below.".into(),
            };
            let title = match report.findings.first() {
                Some(note) if note.kind == Kind::SlowPeer => {
                    "no problem in this process, but its requests wait for a peer"
                }
                _ if report.goroutines.is_some() => {
                    "no scheduler problem, and no lock, pool or channel holds requests up"
                }
                _ => "no scheduler problem",
            };
            (title, format!("{scheduler} {}", chains::next_step(report)))
        }
    };
    Some(Headline { verdict, title, because })
}

pub(super) fn heading(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let (target, capture) = (&report.target, &report.capture);
    let limit = target.cpu_limit.as_ref().map_or("no CPU limit".into(), |it| format!("limit {it}"));
    let container = target.container.as_ref().map(|it| format!("  in {it}")).unwrap_or_default();
    writeln!(
        out,
        "{HEADING}{}{HEADING:#}  pid {}{container}  {}  GOMAXPROCS {}  {} threads  {limit}  {}-{} UTC",
        target.name,
        target.pid,
        target.go_version,
        target.gomaxprocs,
        report.target.threads,
        capture.clock(Nanos::ZERO).strftime("%T"),
        capture.clock(capture.duration).strftime("%T"),
    )
}

/// In brief, it has only the harm and the culprit.
pub fn write_finding(
    finding: &Finding,
    capture: &Capture,
    in_full: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let unsure = if finding.unsure { " (unsure: events were lost)" } else { "" };
    writeln!(
        out,
        "{}  {HEADING}{}{HEADING:#} [{}]{unsure}",
        severity_label(finding.severity),
        finding.summary,
        finding.kind
    )?;
    write_parts(finding_parts(finding, capture, in_full), out)
}

pub(super) fn write_parts(parts: Vec<Part>, out: &mut impl Write) -> io::Result<()> {
    parts
        .into_iter()
        .try_for_each(|(label, paragraphs)| labelled(out, &format!("  {label:<9}"), paragraphs))
}

/// A label and its paragraphs, of which there may be none.
pub type Part = (&'static str, Vec<String>);

pub fn finding_parts(finding: &Finding, capture: &Capture, in_full: bool) -> Vec<Part> {
    let mut evidence = finding.evidence.iter().cloned();
    let harm = finding.worst.as_ref().map(|worst| harm(finding, worst, capture));
    let notable = finding
        .suspects
        .iter()
        .enumerate()
        .filter(|(index, it)| *index == 0 || in_full && it.share >= NOTABLE_SHARE);
    let shown =
        |share: f64| if share < 0.9 { format!("  ({:.0}%)", share * 100.0) } else { String::new() };
    let mut parts = vec![
        ("Harm", Vec::from_iter(harm.or_else(|| evidence.next()))),
        ("Culprit", notable.map(|(_, it)| format!("{}{}", it.culprit, shown(it.share))).collect()),
    ];
    if in_full && finding.chain.is_empty() {
        parts.push(("Waiting", finding.waiting.iter().map(Waiting::to_string).collect()));
    } else if in_full {
        // The chain shows the culprit, unless there are several or it is not the first holder.
        let culprit = finding.culprit.as_ref().and_then(Culprit::frame);
        let is_plain = finding.chain.iter().take(2).next_back().map(|link| &link.frame) == culprit;
        let culprits = parts.pop().filter(|(_, named)| named.len() > 1 || !is_plain);
        parts.extend(chains::parts(finding).into_iter().chain(culprits));
    }
    if in_full {
        parts.extend([
            ("Worst", finding.worst.iter().flat_map(|worst| step_lines(&worst.steps)).collect()),
            ("Evidence", evidence.collect()),
            ("Try", finding.advice.clone()),
        ]);
    }
    parts
}

pub(super) fn harm(finding: &Finding, worst: &Worst, capture: &Capture) -> String {
    if let Some(harm) = finding.harm {
        return chains::harm(harm, worst);
    }
    let at = capture.clock(worst.at).strftime("%T%.3f");
    let ongoing = if worst.ongoing { ", and still waiting" } else { "" };
    match finding.episodes {
        1 => format!("1 stall of {} at {at}{ongoing}", worst.delay),
        count => format!(
            "{count} stalls, median {}, worst {} at {at}{ongoing}",
            finding.delay.median, worst.delay
        ),
    }
}

/// The stages of one wake share a line.
pub fn step_lines(steps: &[ReportedStep]) -> impl Iterator<Item = String> {
    use StepKind::{FutexWake, Handoffp, NewThread, Retake, Startm};
    let is_stage = |step: &ReportedStep| {
        matches!(step.step, Retake | Handoffp | Startm | FutexWake | NewThread)
    };
    let start = steps.first().map(|step| step.at).unwrap_or_default();
    steps.chunk_by(move |a, b| is_stage(a) && is_stage(b)).map(move |line| {
        let texts: Vec<_> = line.iter().map(|step| step.text.as_str()).collect();
        let offset = format!("+{:.1} ms", (line[0].at - start).as_millis_f64());
        format!("{offset:<9} {}", texts.join(" -> "))
    })
}

fn footer(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let (capture, cost) = (&report.capture, &report.capture.cost);
    let explained = report.delay.explained_share.map_or("no delay to explain".into(), |share| {
        format!("{:.0}% of the delay explained", (share * 100.0).floor())
    });
    let basis = if cost.target_cpu > cost.span { "the process's CPU use" } else { "one CPU" };
    writeln!(
        out,
        "\n{explained}   {} lost   cost {:.2}% of {basis}",
        counted(capture.lost_events, "event"),
        cost.share * 100.0
    )?;
    if !cost.shed.is_empty() {
        labelled(out, "Shed to save CPU: ", [cost.shed.join("; ")])?;
    }
    if let Some(budget) = cost.budget.filter(|_| cost.over_budget) {
        let (budget, bystanders) = (budget * 100.0, cost.bystander_share * 100.0);
        let excess = format!(
            "it is {budget}%, and 0.5% of the host for other processes, which paid {bystanders:.2}%"
        );
        writeln!(out, "{DOUBTFUL}Over budget{DOUBTFUL:#}: {excess}.")?;
    }
    Ok(())
}

impl Display for Culprit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code { frame, calls } => {
                match frame.gc_work() {
                    Some(work) => write!(f, "{work} ({})", frame.function)?,
                    None => write!(f, "{frame}")?,
                }
                calls.iter().try_for_each(|call| write!(f, " -> {call}"))
            }
            Self::Process { process, pid: Some(pid) } => write!(f, "process {process} (pid {pid})"),
            Self::Process { process, pid: None } => {
                write!(f, "process {process} (in another pid namespace)")
            }
        }
    }
}

impl Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.work {
            Work::Goroutine => "a runnable goroutine",
            Work::Timer => "a due timer",
            Work::Descriptor => "a ready descriptor",
            Work::Thread => "a runnable thread",
            Work::Parked => "a blocked goroutine",
            Work::WorldStop => "the goroutine that asked for the stop",
        };
        match (&self.frame, self.tid) {
            (Some(frame), _) => write!(f, "{frame}, {what}"),
            (None, Some(tid)) => write!(f, "{what}, tid {tid}"),
            (None, None) => f.write_str(what),
        }
    }
}
