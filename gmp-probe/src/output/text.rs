//! The report as text: the verdict first, in plain ASCII that survives pasting.

use super::{
    chains,
    style::{BAD, DOUBTFUL, GOOD, HEADING, labelled, severity_label},
    terms::Terms,
    text_tables,
};
use crate::{
    model::{Kind, StepKind, Work},
    plural::counted,
    report::{
        Capture, Coverage, Culprit, Finding, Harm, Report, ReportedStep, Verdict, Waiting, Worst,
    },
};
use gmp_probe_common::time::Nanos;
use serde::Serialize;
use std::{
    fmt::{self, Display},
    io::{self, Write},
};

/// A runner-up with less of the blame than this is left out.
const NOTABLE_SHARE: f64 = 0.1;
/// In the default report. The first is told in full, and the others in brief.
const FINDINGS_SHOWN: usize = 3;
const ECHOES_SHOWN: usize = 3;

/// The default report, which fits one screen.
pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    write_report(report, false, out)
}

/// With every finding in full, and all the tables.
pub fn write_details(report: &Report, out: &mut impl Write) -> io::Result<()> {
    write_report(report, true, out)
}

fn write_report(report: &Report, details: bool, out: &mut impl Write) -> io::Result<()> {
    let mut terms = Terms::default();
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
    let shown = if details { report.findings.len() } else { FINDINGS_SHOWN };
    for (index, finding) in report.findings.iter().enumerate().take(shown) {
        let in_full =
            details || index == 0 && (finding.is_problem() || finding.kind == Kind::SlowPeer);
        writeln!(out)?;
        terms.after("  Terms    ", out, |out| {
            write_finding(finding, &report.capture, in_full, out)
        })?;
    }
    let others: Vec<_> = report.findings.iter().skip(shown).map(|it| it.kind.name()).collect();
    labelled(out, "Also found  ", (!others.is_empty()).then(|| others.join(", ")))?;
    writeln!(out)?;
    chains::write_time_spent(report, out)?;
    terms.after("Terms      ", out, |out| {
        let ruled_out = report.ruled_out.iter().map(|it| match details {
            true => format!("{} ({})", it.cause, it.evidence),
            false => it.cause.into(),
        });
        let ruled_out: Vec<_> = ruled_out.collect();
        labelled(
            out,
            "Ruled out  ",
            (!ruled_out.is_empty()).then(|| ruled_out.join(if details { ", " } else { "; " })),
        )?;
        labelled(out, "Remarks    ", &report.remarks)?;
        if details {
            text_tables::write(report, out)
        } else {
            text_tables::write_sleeps(report, out)
        }
    })?;
    footer(report, details, out)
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

/// In brief, it has only the harm, the culprit and, for a problem, the advice.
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
    let harm = harm.or_else(|| {
        (!finding.kind.is_pattern() && finding.harm.mean_waiting > 0.0)
            .then(|| format!("{}, each time only briefly", waited(finding.harm)))
    });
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
    let caller = finding
        .caller
        .as_ref()
        .filter(|&it| Some(it) != finding.culprit.as_ref().and_then(Culprit::frame));
    let caller = ("From", Vec::from_iter(caller.map(ToString::to_string)));
    if in_full && finding.chain.is_empty() {
        parts.push(caller);
        parts.push(("Waiting", finding.waiting.iter().map(Waiting::to_string).collect()));
    } else if in_full {
        // The chain shows the culprit, unless there are several or it is not the first holder.
        let culprit = finding.culprit.as_ref().and_then(Culprit::frame);
        let is_plain = finding.chain.iter().take(2).next_back().map(|link| &link.frame) == culprit;
        let culprits = parts.pop().filter(|(_, named)| named.len() > 1 || !is_plain);
        parts.extend(chains::parts(finding).into_iter().chain(culprits).chain([caller]));
    } else {
        parts.push(caller);
    }
    if in_full {
        parts.extend([
            ("Worst", finding.worst.iter().flat_map(|worst| step_lines(&worst.steps)).collect()),
            ("Evidence", evidence.collect()),
            (
                "Causing",
                finding
                    .echoes
                    .iter()
                    .take(ECHOES_SHOWN)
                    .map(|it| format!("{} [{}]", it.summary, it.kind))
                    .collect(),
            ),
        ]);
    }
    if in_full || finding.is_problem() {
        parts.push(("Try", finding.advice.clone()));
    }
    parts
}

pub(super) fn harm(finding: &Finding, worst: &Worst, capture: &Capture) -> String {
    let (ongoing, waited) =
        (if worst.ongoing { ", and still waiting" } else { "" }, waited(finding.harm));
    let at = capture.clock(worst.at).strftime("%T%.3f");
    match finding.episodes {
        _ if finding.kind.is_of_goroutines() => {
            let error =
                (finding.harm.mean_waiting_error / finding.harm.mean_waiting * 100.0).max(1.0);
            format!("{waited} (+/-{error:.0}%); longest wait seen {}{ongoing}", worst.delay)
        }
        1 => format!("{waited}; 1 stall of {} at {at}{ongoing}", worst.delay),
        count => format!(
            "{waited}; {count} stalls, median {}, worst {} at {at}{ongoing}",
            finding.delay.median, worst.delay
        ),
    }
}

/// As in "12% of the time, 3.5 waiting on average".
pub(super) fn waited(harm: Harm) -> String {
    let share = harm.share_of_time * 100.0;
    let decimals = usize::from(share < 1.95);
    format!(
        "{share:.decimals$}% of the time, {} waiting on average",
        chains::mean(harm.mean_waiting)
    )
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

fn footer(report: &Report, details: bool, out: &mut impl Write) -> io::Result<()> {
    let (capture, cost) = (&report.capture, &report.capture.cost);
    let explained = report.delay.explained_share.map_or("no delay to explain".into(), |share| {
        format!("{:.0}% of the delay explained", (share * 100.0).floor())
    });
    let more = if details { "" } else { "   more with --details" };
    let basis = if cost.target_cpu > cost.span { "the process's CPU use" } else { "one CPU" };
    writeln!(
        out,
        "\n{explained}   {} lost   cost {:.2}% of {basis}{more}",
        counted(capture.lost_events, "event"),
        cost.share * 100.0
    )?;
    let Coverage { sampled, sure_from, .. } = capture.coverage;
    if sampled > capture.duration / 10 {
        let estimates = format!(
            "Sampled, to keep the cost low: stalls under {sure_from} can be missed. Each thread's sleeps and time in the run queue are exact; the reasons and wakes are estimates, or unknown."
        );
        labelled(out, "", [estimates])?;
    } else if details && !cost.shed.is_empty() {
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
                if let (true, [work]) = (frame.is_runtime(), &calls[..])
                    && !work.contains('.')
                {
                    return write!(f, "Go's runtime: {work} ({})", frame.function);
                }
                write!(f, "{frame}")?;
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
            Work::Goroutine => "a goroutine that was ready to run",
            Work::Timer => "a timer that was due",
            Work::Descriptor => "a socket or pipe that was ready",
            Work::Thread => "a thread that wanted a CPU",
            Work::Assist => "a goroutine in a GC assist",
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
