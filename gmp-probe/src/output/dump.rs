//! A dump as text: the verdict, then the Ps, the threads and the goroutines.

use super::{
    chains,
    style::{GOOD, HEADING, labelled, or_dash, severity_label, table},
    text::write_parts,
};
use crate::{
    dump::{Dump, DumpedThread, Group},
    event::{Frame, Stack},
    plural::counted,
    report::Finding,
    target::snapshot::{MachineFlags, StackEnd},
};
use gmp_probe_common::time::Nanos;
use rustc_hash::FxHashMap;
use std::{
    io::{self, Write},
    sync::Arc,
};

/// Beyond this many threads, those that are alike share a row.
const MAX_THREAD_ROWS: usize = 40;
const MAX_GROUPS: usize = 30;
const MAX_CREATORS: usize = 3;
/// The runtime notes waits only at collections, which may be two minutes apart.
const SHORTEST_SHOWN_WAIT: Nanos = Nanos::from_secs(60);

/// With `all`, nothing is summarised or left out.
pub fn write(out: &mut impl Write, dump: &Dump, all: bool) -> io::Result<()> {
    header(out, dump)?;
    verdict(out, dump)?;
    scheduler(out, dump)?;
    threads(out, &dump.threads, all)?;

    let goroutines = &dump.goroutines;
    let (total, system) = (goroutines.total, goroutines.system);
    writeln!(out, "\n{HEADING}Goroutines{HEADING:#}  {total}, and {system} of the runtime's own")?;
    let shown = if all { usize::MAX } else { MAX_GROUPS };
    let mut groups: Vec<_> = goroutines.groups.iter().collect();
    groups.sort_by_key(|group| is_waiting_for_work(group));
    groups.iter().take(shown).try_for_each(|it| group(out, it, all))?;
    if let Some(rest @ [_, ..]) = groups.get(shown..) {
        let count: u64 = rest.iter().map(|group| group.count).sum();
        writeln!(
            out,
            "\n{count} more in {}; --all shows them",
            counted(rest.len(), "other group")
        )?;
    }
    Ok(())
}

/// Those that run, are in a call or queue for something come before these, however few they are.
fn is_waiting_for_work(Group { likeness, .. }: &Group) -> bool {
    let is_queued = |reason: &str| {
        ["Mutex", "chan send", "semacquire", "GC assist"].iter().any(|it| reason.contains(it))
    };
    let awaits_signal = likeness.stack.iter().any(|frame| frame.function == "os/signal.loop");
    awaits_signal || likeness.wait_reason.as_deref().is_some_and(|reason| !is_queued(reason))
}

fn header(out: &mut impl Write, Dump { target, threads, .. }: &Dump) -> io::Result<()> {
    let untested = if target.go_version_tested { "" } else { " (untested)" };
    write!(out, "{HEADING}{}{HEADING:#}  pid {}", target.name, target.pid)?;
    write!(out, "  {}{untested}  GOMAXPROCS {}", target.go_version, target.gomaxprocs)?;
    write!(out, "  {} threads", threads.len())?;
    target.cpu_limit.iter().try_for_each(|limit| write!(out, "  limit {limit}"))?;
    target.container.iter().try_for_each(|container| write!(out, "  in {container}"))?;
    writeln!(out)
}

fn verdict(out: &mut impl Write, dump: &Dump) -> io::Result<()> {
    if dump.findings.is_empty() {
        let growth =
            dump.duration.map(|span| format!(", and no group of goroutines grew in {span}"));
        writeln!(
            out,
            "\n{GOOD}OK{GOOD:#}  No P is stuck, nobody is queued for a lock, a pool or a channel{}",
            growth.unwrap_or_default()
        )?;
    }
    for finding @ Finding { kind, severity, summary, evidence, culprit, advice, .. } in
        &dump.findings
    {
        writeln!(
            out,
            "\n{}  {HEADING}{summary}{HEADING:#} [{}]",
            severity_label(*severity),
            kind.name()
        )?;
        write_parts(chains::parts(finding), out)?;
        labelled(out, "  Evidence ", (!evidence.is_empty()).then(|| evidence.join("; ")))?;
        labelled(out, "  Culprit  ", culprit)?;
        labelled(out, "  Try      ", advice)?;
    }
    Ok(())
}

fn scheduler(out: &mut impl Write, Dump { sched, procs, .. }: &Dump) -> io::Result<()> {
    writeln!(
        out,
        "\n{HEADING}Scheduler{HEADING:#}  global queue {}  idle Ps {}  Ms: {} spinning, {} idle, {} idle and locked",
        sched.global_queue,
        sched.idle_procs,
        sched.spinning_threads,
        sched.idle_threads,
        sched.idle_locked_threads
    )?;
    let states = words([
        (
            sched.world_stopping,
            format!("stopping the world ({} to go)", counted(sched.stop_wait, "P")),
        ),
        (sched.needs_spinning, "needs a spinning M".into()),
        (sched.sysmon_asleep, "sysmon in deep sleep".into()),
        (sched.polling, "an M waits in the poller".into()),
    ]);
    if !states.is_empty() {
        writeln!(out, "           {states}")?;
    }
    writeln!(out)?;
    let rows = procs.iter().map(|it| {
        let p = &it.processor;
        let [queue, timers, free, ticks, calls] =
            [p.queue, p.timers, p.free_goroutines, p.schedtick, p.syscalltick]
                .map(|n| n.to_string());
        [
            p.id.to_string(),
            p.status.to_string(),
            or_dash(it.m_id),
            queue,
            timers,
            free,
            ticks,
            calls,
        ]
    });
    table(out, ["P", "state", "M", "queue", "timers", "free gs", "schedtick", "syscalltick"], rows)
}

fn threads(out: &mut impl Write, threads: &[DumpedThread], all: bool) -> io::Result<()> {
    let summarise = !all && threads.len() > MAX_THREAD_ROWS;
    let mut rows: Vec<(&DumpedThread, usize)> = Vec::new();
    let mut row_of = FxHashMap::default();
    for thread in threads {
        let likeness = (thread.role, thread.sleep_reason, thread.syscall, thread.p, &thread.stack);
        let row =
            if summarise { *row_of.entry(likeness).or_insert(rows.len()) } else { rows.len() };
        match rows.get_mut(row) {
            Some((_, count)) => *count += 1,
            None => rows.push((thread, 1)),
        }
    }
    let rows = rows.into_iter().map(|(thread, count)| {
        let syscall = thread.syscall.map(|name| format!(" ({name})")).unwrap_or_default();
        let state =
            thread.sleep_reason.map_or("running".into(), |reason| format!("{reason}{syscall}"));
        let single = (count == 1).then_some(thread);
        [
            single.map_or(format!("{count} alike"), |it| or_dash(it.m_id)),
            or_dash(single.map(|it| it.tid)),
            thread.role.to_string(),
            state,
            or_dash(thread.p),
            or_dash(single.and_then(|it| it.goroutine).map(|id| id.0)),
            or_dash(Stack::new(thread.stack.clone()).map(|it| it.culprit().clone())),
            single.and_then(|it| it.flags.as_ref()).map(flags).unwrap_or_default(),
        ]
    });
    writeln!(out)?;
    table(out, ["M", "tid", "role", "state", "P", "goroutine", "at", ""], rows)
}

fn flags(m: &MachineFlags) -> String {
    words([
        (m.spinning, "spinning".into()),
        (m.in_cgo, "in cgo".into()),
        (m.locked_goroutine.is_some(), format!("locked to {}", or_dash(m.locked_goroutine))),
        (m.locks > 0, format!("locks {}", m.locks)),
        (m.mallocing, "allocating".into()),
        (m.throwing, "throwing".into()),
        (m.dying, "dying".into()),
        (!m.preempt_off.is_empty(), format!("preemption off: {}", m.preempt_off)),
    ])
}

fn group(out: &mut impl Write, group: &Group, all: bool) -> io::Result<()> {
    let like = &group.likeness;
    let wait = group.longest_wait.unwrap_or_default();
    let details = words([
        (true, like.wait_reason.as_deref().unwrap_or(like.state.name()).into()),
        (wait >= SHORTEST_SHOWN_WAIT, format!("up to {} min", wait.0 / Nanos::from_secs(60).0)),
        (group.locked_to_thread > 0, format!("{} locked to a thread", group.locked_to_thread)),
        (group.count == 1, group.oldest_id.to_string()),
    ]);
    let function = or_dash(like.function.as_ref());
    writeln!(out, "\n{HEADING}{}  {function}{HEADING:#}  [{details}]", group.count)?;
    let stack = if all { &like.stack } else { without_runtime(&like.stack) };
    for run in stack.chunk_by(|a, b| a == b) {
        let repeats = if run.len() > 1 { format!(", {} times", run.len()) } else { String::new() };
        writeln!(out, "    {}{repeats}", run[0])?;
    }
    match like.stack_status {
        StackEnd::Complete => {}
        StackEnd::Truncated | StackEnd::Lost => writeln!(out, "    ...")?,
        StackEnd::Unavailable => writeln!(out, "    (no stack: it was in use)")?,
    }
    let shown = if all { usize::MAX } else { MAX_CREATORS };
    group.created_by.iter().take(shown).try_for_each(|site| {
        let share =
            if site.count == group.count { String::new() } else { format!("{} ", site.count) };
        writeln!(out, "    {share}created by {}", site.frame)
    })
}

/// Without the parking machinery above and `goexit` below, as in Go's own tracebacks.
fn without_runtime(stack: &[Arc<Frame>]) -> &[Arc<Frame>] {
    let tells = |frame: &Arc<Frame>| !frame.is_runtime();
    match (stack.iter().position(tells), stack.iter().rposition(tells)) {
        (Some(first), Some(last)) => &stack[first..=last],
        _ => stack,
    }
}

fn words<const N: usize>(candidates: [(bool, String); N]) -> String {
    let chosen = candidates.into_iter().filter_map(|(applies, words)| applies.then_some(words));
    chosen.collect::<Vec<_>>().join(", ")
}
