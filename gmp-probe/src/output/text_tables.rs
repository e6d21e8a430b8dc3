//! The text report below the verdict: the scheduler, the threads and the wakes.

use super::{
    style::{labelled, or_dash, table},
    text::step_lines,
};
use crate::{
    plural::counted,
    report::{GcReport, Report, Scheduler, ThreadReport, Times},
};
use bytesize::ByteSize;
use gmp_probe_common::{
    kinds::{Role, SleepReason},
    time::Nanos,
};
use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
};

const THREADS_LISTED: usize = 16;
const BUSIEST_LISTED: usize = 3;
const PROCS_LISTED: usize = 4;

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    writeln!(out)?;
    scheduler(&report.scheduler, out)?;
    labelled(out, "GC         ", report.gc.map(gc))?;
    writeln!(out)?;
    threads(report, out)?;
    if !report.wakes.by_cause.is_empty() {
        writeln!(out)?;
        wakes(report, out)?;
    }
    Ok(())
}

/// The busiest few threads, and one row for all the others.
pub fn write_sleeps(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let (listed, rest) = busiest(report, BUSIEST_LISTED);
    let times: Vec<_> = rest
        .iter()
        .map(|it| &it.times)
        .chain(report.unlisted_threads.iter().map(|it| &it.times))
        .collect();
    let count = rest.len() as u64 + report.unlisted_threads.as_ref().map_or(0, |it| it.count);
    let rest = (count > 0).then(|| group_row(count, None, None, &times));
    let compact = |[m, _, _, running, run_queue, sleeps, _, longest, mostly, _]: [String; 10]| {
        [m, running, run_queue, sleeps, longest, mostly]
    };
    writeln!(out)?;
    table(
        out,
        ["Thread", "running", "waiting for a CPU", "sleeps", "longest", "mostly"],
        listed.into_iter().map(thread_row).chain(rest).map(compact),
    )
}

/// So many of the threads, in their own order, and the others.
fn busiest(report: &Report, count: usize) -> (Vec<&ThreadReport>, Vec<&ThreadReport>) {
    let mut threads: Vec<_> = report.threads.iter().collect();
    threads.sort_by_key(|it| {
        Reverse((it.times.running + it.times.run_queue, it.times.sleeps.all.count))
    });
    let rest = threads.split_off(threads.len().min(count));
    threads.sort_by_key(|it| (it.m_id.is_none(), it.m_id, it.tid));
    (threads, rest)
}

fn scheduler(scheduler: &Scheduler, out: &mut impl Write) -> io::Result<()> {
    let latency = scheduler.latency.as_ref().map(|it| {
        format!(
            "goroutines waited to run: median {}, p99 {}, worst {} (the runtime's own sample)",
            it.median, it.p99, it.max
        )
    });
    let mut procs: Vec<_> = scheduler.procs.iter().collect();
    procs.sort_by(|a, b| (b.busy + b.held).total_cmp(&(a.busy + a.held)));
    let listed = procs.len().min(PROCS_LISTED);
    procs[..listed].sort_by_key(|it| it.id);
    let mut lines: Vec<_> = (procs.iter().take(PROCS_LISTED))
        .map(|it| {
            let (busy, held) = (it.busy * 100.0, it.held * 100.0);
            format!(
                "{} {busy:.0}% busy, {held:.0}% kept by a sleeping thread, queue {:.1} (most {})",
                it.id, it.queue.mean, it.queue.max
            )
        })
        .collect();
    if let Some(rest) = procs.get(PROCS_LISTED..).filter(|rest| !rest.is_empty()) {
        let busy = rest.iter().map(|it| it.busy).sum::<f64>() * 100.0 / rest.len() as f64;
        lines.push(format!("{}, {busy:.0}% busy on average", counted(rest.len(), "more P")));
    }
    let (global, pauses) = (scheduler.global_queue, &scheduler.stop_the_world);
    let stolen: u64 = procs.iter().map(|it| it.stolen).sum();
    lines.push(format!(
        "global queue {:.1} (most {}), queue imbalance {:.1}, {} seen, spinning {}",
        global.mean,
        global.max,
        scheduler.queue_imbalance,
        counted(stolen, "steal"),
        scheduler.spinning
    ));
    lines.push(format!(
        "{} seen, {} created, {} of the world met by a sample ({} in all)",
        counted(scheduler.preempt_signals, "preemption signal"),
        counted(scheduler.threads_created, "thread"),
        counted(pauses.seen, "stop"),
        pauses.duration.total
    ));
    labelled(out, "Scheduler  ", latency.iter().chain(&lines).chain(&scheduler.gomaxprocs_advice))
}

fn gc(gc: GcReport) -> String {
    format!(
        "{} by the runtime's own count, which stopped the world for {} in all; {:.0}% of the CPU time; live heap {}",
        counted(gc.cycles, "cycle"),
        gc.paused,
        gc.cpu_share * 100.0,
        ByteSize(gc.live_heap_bytes)
    )
}

fn main_reason(times: &Times) -> Option<SleepReason> {
    times.sleeps.by_reason.iter().max_by_key(|(_, sleeps)| sleeps.total).map(|(reason, _)| *reason)
}

/// The busiest threads get a row each, and the rest one for each role and main reason to sleep.
fn threads(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let (threads, rest) = busiest(report, THREADS_LISTED);
    let mut groups = BTreeMap::<_, Vec<&Times>>::new();
    for thread in rest {
        groups.entry((thread.role, main_reason(&thread.times))).or_default().push(&thread.times);
    }
    let grouped = groups
        .iter()
        .map(|((role, reason), times)| group_row(times.len() as u64, Some(*role), *reason, times));
    let unlisted = report
        .unlisted_threads
        .iter()
        .map(|it| group_row(it.count, None, main_reason(&it.times), &[&it.times]));
    table(
        out,
        [
            "M",
            "tid",
            "role",
            "running",
            "run queue",
            "sleeps",
            "median",
            "longest",
            "mostly",
            "woken by",
        ],
        threads.into_iter().map(thread_row).chain(grouped).chain(unlisted),
    )
}

fn thread_row(thread: &ThreadReport) -> [String; 10] {
    let (times, sleeps) = (&thread.times, &thread.times.sleeps);
    let reason = main_reason(times);
    let syscall = sleeps.by_syscall.iter().max_by_key(|(_, sleeps)| sleeps.total);
    let mostly = match (reason, syscall) {
        (Some(reason), Some((name, _))) if crate::model::is_call(reason) => {
            format!("{reason} {name}")
        }
        _ => or_dash(reason),
    };
    [
        thread.m_id.map_or("C".into(), |m| m.to_string()),
        thread.tid.to_string(),
        thread.role.to_string(),
        times.running.to_string(),
        times.run_queue.to_string(),
        sleeps.all.count.to_string(),
        sleeps.all.median.to_string(),
        sleeps.all.max.to_string(),
        mostly,
        or_dash(times.woken_by.iter().max_by_key(|(_, count)| **count).map(|(cause, _)| cause)),
    ]
}

fn group_row(
    count: u64,
    role: Option<Role>,
    reason: Option<SleepReason>,
    times: &[&Times],
) -> [String; 10] {
    [
        format!("+{count}"),
        "more".into(),
        role.map_or("exited", Role::name).into(),
        times.iter().map(|it| it.running).sum::<Nanos>().to_string(),
        times.iter().map(|it| it.run_queue).sum::<Nanos>().to_string(),
        times.iter().fold(0, |sum, it| it.sleeps.all.count.saturating_add(sum)).to_string(),
        "-".into(),
        or_dash(times.iter().map(|it| it.sleeps.all.max).max()),
        or_dash(reason),
        "-".into(),
    ]
}

fn wakes(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let rows = report.wakes.by_cause.iter().map(|it| {
        let [median, p99, max] =
            [it.latency.median, it.latency.p99, it.latency.max].map(|span| span.to_string());
        [it.cause.to_string(), it.count.to_string(), median, p99, max]
    });
    table(out, ["wake cause", "wakes", "median latency", "p99", "slowest"], rows)?;
    let slowest = report.wakes.slowest.first();
    labelled(out, "Slowest wake  ", slowest.iter().flat_map(|wake| step_lines(&wake.steps)))
}
