//! Wait chains, and where the time goes, in words.

use super::{style::HEADING, text::Part};
use crate::{
    event::goroutines::Doing,
    model::Kind,
    report::{ChainLink, Finding, Occupied, Report, TimeSpent},
};
use std::io::{self, Write};

const ROWS_SHOWN: usize = 5;
const SMALLEST_SHARE: f64 = 0.01;
/// With fewer goroutines at work than this, their lines are little but chance.
const FEWEST_BUSY: f64 = 0.02;

/// With no more digits than a sample can support.
pub fn mean(goroutines: f64) -> String {
    let decimals = usize::from(goroutines < 9.95) + usize::from(goroutines < 0.995);
    format!("{goroutines:.decimals$}")
}

/// From the victim to the root, a link at a time.
pub fn parts(finding: &Finding) -> Vec<Part> {
    let Some((victim, rest)) = finding.chain.split_first() else { return Vec::new() };
    let call = victim.call.as_ref().map(|call| format!(", in {call}")).unwrap_or_default();
    let mut parts = vec![("Waiting", vec![format!("{}{call}", victim.frame)])];
    if rest.is_empty() {
        parts.push(("For", victim.occupied.endpoint().map(String::from).into_iter().collect()));
    }
    for (before, link) in finding.chain.iter().zip(rest) {
        let label = match before.occupied.doing {
            _ if finding.kind == Kind::SlowFileIo => "Behind",
            Doing::Lock | Doing::Pool => "Held by",
            Doing::Send => "Read by",
            _ => "Behind",
        };
        parts.push((label, vec![link.frame.to_string()]));
        parts.push(("Which", vec![doing(link)]));
    }
    let closing = rest.last().and_then(|last| finding.chain.get(last.held_by?));
    parts.push((
        "Held by",
        closing.iter().map(|link| format!("{}, as above", link.frame)).collect(),
    ));
    parts
}

fn doing(link: &ChainLink) -> String {
    let place = |unknown| link.occupied.endpoint().unwrap_or(unknown);
    let doing = match link.occupied.doing {
        Doing::Running => "is running".into(),
        Doing::Runnable => "is ready to run, and waits for its turn".into(),
        Doing::Lock => "waits for a lock".into(),
        Doing::Pool => "waits for a pool".into(),
        Doing::Send => "waits to send on a full channel".into(),
        Doing::Receive => "waits on a channel".into(),
        Doing::WaitGroup => "waits for other goroutines to finish".into(),
        Doing::Condition => "waits on a condition variable".into(),
        Doing::Sleep => "sleeps".into(),
        Doing::Reply => format!("waits for a reply from {}", place("a peer")),
        Doing::Transmit => format!("waits to connect or write to {}", place("a peer")),
        Doing::Listen => "waits for a client".into(),
        Doing::PipeRead => format!("waits to read from {}", place("a pipe")),
        Doing::PipeWrite => format!("waits to write to {}", place("a pipe")),
        Doing::File => format!("waits for {}", place("the disk")),
        Doing::Syscall => "is in a system call".into(),
        Doing::CCall => "is in a C call".into(),
        Doing::Runtime => "waits for Go's runtime".into(),
    };
    match &link.call {
        _ if link.waits_at != link.frame => format!("{doing}, at {}", link.waits_at),
        Some(call) => format!("{doing}, in {call}"),
        None => doing,
    }
}

/// What a row of the table waits on, in a few words.
pub fn subject(occupied: &Occupied) -> &str {
    match occupied.doing {
        Doing::Running => "running",
        Doing::Runnable => "a turn to run",
        Doing::Lock => "a lock",
        Doing::Pool => "a pool",
        Doing::Send => "a full channel",
        Doing::Receive => "a channel",
        Doing::WaitGroup => "other goroutines",
        Doing::Condition => "a condition",
        Doing::Sleep => "a sleep",
        Doing::Reply | Doing::Transmit => occupied.endpoint().unwrap_or("the network"),
        Doing::Listen => "a client",
        Doing::PipeRead | Doing::PipeWrite => "a pipe",
        Doing::File => {
            occupied.endpoint().and_then(|path| path.rsplit('/').next()).unwrap_or("a file")
        }
        Doing::Syscall => "a system call",
        Doing::CCall => "a C call",
        Doing::Runtime => "Go's runtime",
    }
}

/// Where to look when nothing is wrong with the scheduler, a lock, a pool or a channel.
pub fn next_step(report: &Report) -> String {
    let Some(counts) = report.goroutines else {
        return "The goroutines were not sampled, so locks, pools and channels are not ruled out; `gmp-probe dump` looks at them.".into();
    };
    match report.time_spent.first().filter(|_| counts.mean_busy >= FEWEST_BUSY) {
        None => "The goroutines were nearly all idle. If the service is slow now, look at what is in front of it; if only at times, use --until.".into(),
        Some(TimeSpent { frame, occupied, .. }) if occupied.doing == Doing::Running => {
            format!("If the service is slow, take a CPU profile, and start with {frame}.")
        }
        Some(TimeSpent { frame, occupied, .. }) => {
            format!("If the service is slow, start with the wait for {} at {frame}.", subject(occupied))
        }
    }
}

pub fn time_spent_rows(report: &Report) -> Vec<String> {
    let busy = report.goroutines.map_or(f64::INFINITY, |counts| counts.mean_busy);
    let rows =
        report.time_spent.iter().take(ROWS_SHOWN).map(|row| (row, row.mean_goroutines / busy));
    let rows = rows.filter(|(_, share)| *share >= SMALLEST_SHARE);
    let width =
        rows.clone().map(|(row, _)| subject(&row.occupied).chars().count()).max().unwrap_or(0);
    rows.map(|(row, share)| {
        format!("{:3.0}%  {:width$}  {}", share * 100.0, subject(&row.occupied), row.frame.short())
    })
    .collect()
}

pub fn write_time_spent(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let Some(counts) = report.goroutines else { return Ok(()) };
    let (busy, idle) = (mean(counts.mean_busy), counts.mean_idle);
    let read = match counts.share_read {
        1.0.. => String::new(),
        share => format!(" of {}% of them", mean(share * 100.0)),
    };
    let (samples, error) = (counts.samples, 100.0 / (counts.samples as f64).sqrt());
    let precision = format!("{samples} samples{read}, +/-{error:.0} points");
    writeln!(
        out,
        "{HEADING}Where the time goes{HEADING:#}  {busy} goroutines busy on average, {idle:.0} idle ({precision})"
    )?;
    time_spent_rows(report).iter().try_for_each(|row| writeln!(out, "  {row}"))?;
    writeln!(out)
}
