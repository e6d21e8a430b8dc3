//! Diagnoses a process that is stuck right now: Ps that no longer schedule, and why.

use super::{culprit, goroutines::starts_system_goroutine, holds, syscall_name};
use crate::{
    diagnose::advice,
    model::Kind,
    report::{Culprit, Finding, Severity},
    target::{
        Symboliser,
        snapshot::{Processor, Reader, Scheduler, Snapshot, ThreadSnapshot},
    },
};
use anyhow::Result;
use gmp_probe_common::{
    kinds::{PStatus, SleepReason},
    rules,
    time::Nanos,
};
use std::{
    thread,
    time::{Duration, Instant},
};

/// sysmon retakes or preempts a P within about 20 ms, and a CPU quota pauses it for at most 100.
const STUCK_AFTER: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(2);
/// Preemption signals keep waking a thread that is blocked in a raw syscall, so look repeatedly.
const LOOKS_FOR_SLEEP: u32 = 25;
/// A thread that has run this long without yielding was not merely kept from its CPU.
const UNYIELDING_CPU_TIME: Nanos = Nanos::from_millis(30);

/// The Ps that were busy, yet made no scheduling decision, for as long as they were watched.
pub(super) struct Standstill {
    procs: Vec<Processor>,
    world_stopping: bool,
    since: Instant,
    length: Nanos,
}

impl Standstill {
    /// Returns as soon as every busy P has moved on, which a healthy one does in milliseconds.
    pub fn watch(reader: &Reader) -> Result<Self> {
        let Scheduler { mut procs, mut world_stopping, .. } = reader.scheduler()?;
        let since = Instant::now();
        procs.retain(|p| p.status != PStatus::Idle);
        while !procs.is_empty() && since.elapsed() < STUCK_AFTER {
            thread::sleep(POLL);
            let now = reader.scheduler()?;
            procs.retain(|p| has_not_moved(p, &now));
            world_stopping &= now.world_stopping;
        }
        Ok(Self { procs, world_stopping, since, length: Nanos::ZERO })
    }

    pub fn findings(
        mut self,
        reader: &Reader,
        Snapshot { scheduler, threads }: &Snapshot,
        symbols: &mut Symboliser,
    ) -> Result<Vec<Finding>> {
        if threads.iter().all(|it| it.sleep.is_some_and(|it| it.reason == SleepReason::Stopped)) {
            return Ok(vec![process_stopped()]);
        }
        let world_stopping = self.world_stopping && scheduler.world_stopping;
        // The thread that stops the world marks its own P stopped, and is to blame only if all are.
        let all_stopped = scheduler.procs.iter().all(|p| p.status == PStatus::Stopped);
        self.procs.retain(|p| p.status != PStatus::Stopped || (all_stopped && world_stopping));

        let holds_one = |it: &&ThreadSnapshot| self.procs.iter().any(|p| it.p() == Some(p.id));
        let holders = Holder::examine(reader, threads.iter().filter(holds_one))?;
        self.length = self.since.elapsed().into();
        let scheduler = reader.scheduler()?;
        self.procs.retain(|p| has_not_moved(p, &scheduler));

        let mut findings: Vec<(Finding, u32)> = Vec::new();
        for holder in &holders {
            let Some(finding) = self.finding(holder, &scheduler, world_stopping, symbols) else {
                continue;
            };
            let is_alike =
                |it: &Finding| (it.kind, &it.culprit) == (finding.kind, &finding.culprit);
            match findings.iter_mut().find(|(known, _)| is_alike(known)) {
                Some((_, others)) => *others += 1,
                None => findings.push((finding, 0)),
            }
        }
        let counted = findings.into_iter().map(|(mut finding, others)| {
            if others > 0 {
                finding.evidence.push(format!("the same code holds {} Ps in all", others + 1));
            }
            finding
        });
        Ok(counted.collect())
    }

    fn finding(
        &self,
        Holder { thread, cpu_time }: &Holder,
        scheduler: &Scheduler,
        world_stopping: bool,
        symbols: &mut Symboliser,
    ) -> Option<Finding> {
        let m = thread.m.as_ref()?;
        let p = self.procs.iter().find(|p| m.p == Some(p.id))?;
        let start = m.goroutine.and_then(|goroutine| symbols.function(goroutine.start));
        let hold = match thread.sleep.map(|sleep| sleep.reason) {
            _ if p.status == PStatus::Stopped => &holds::WORLD_STOPPED,
            _ if m.flags.in_cgo => &holds::CGO,
            Some(SleepReason::Syscall) => &holds::SYSCALL,
            Some(SleepReason::RawSyscall) => &holds::RAW_SYSCALL,
            Some(SleepReason::PageFault) => &holds::PAGE_FAULT,
            Some(SleepReason::RuntimeLock) => &holds::RUNTIME_LOCK,
            // The collector's workers keep their Ps for a whole cycle by design.
            _ if !world_stopping && start.as_deref().is_none_or(starts_system_goroutine) => {
                return None;
            }
            None if *cpu_time >= UNYIELDING_CPU_TIME => &holds::UNPREEMPTIBLE,
            _ => return None,
        };
        let (kind, summary) = if world_stopping && p.status != PStatus::Stopped {
            (
                Kind::SlowStopTheWorld,
                "One thread keeps the world from stopping, and all others wait",
            )
        } else {
            (hold.kind, hold.summary)
        };
        let syscall = syscall_name(thread);
        let runnable = scheduler.global_queue as u64
            + scheduler.procs.iter().map(|p| p.queue as u64).sum::<u64>();
        let stack = symbols.frames(&thread.stack.raw());
        let blocks_work = rules::is_crowded(scheduler.idle_procs, world_stopping);
        let severity = if blocks_work { Severity::Problem } else { Severity::Note };
        let culprit = culprit(&stack, start).map(Culprit::from);
        Some(Finding {
            evidence: vec![format!(
                "{} (tid {}) has held {} for at least {}, {}{}; runnable goroutines: {runnable}, idle Ps: {}",
                m.id,
                thread.tid,
                p.id,
                self.length,
                hold.doing,
                syscall.map(|name| format!(" ({name})")).unwrap_or_default(),
                scheduler.idle_procs,
            )],
            stack,
            advice: vec![hold.advice.into()],
            ..Finding::new(kind, severity, summary, culprit)
        })
    }
}

fn has_not_moved(before: &Processor, scheduler: &Scheduler) -> bool {
    let progress = |p: &Processor| (p.status, p.m, p.schedtick, p.syscalltick);
    scheduler
        .procs
        .get(usize::from(before.id.0))
        .is_some_and(|now| progress(now) == progress(before))
}

/// A thread that holds a stuck P: asleep if it was ever seen so.
struct Holder {
    thread: ThreadSnapshot,
    /// Used while it was examined.
    cpu_time: Nanos,
}

impl Holder {
    fn examine<'a>(
        reader: &Reader,
        threads: impl Iterator<Item = &'a ThreadSnapshot>,
    ) -> Result<Vec<Self>> {
        let process = reader.target().process();
        let used = |it: &ThreadSnapshot| process.thread_cpu_time(it.tid).unwrap_or_default();
        let mut holders: Vec<_> = threads.map(|it| (it.clone(), used(it))).collect();
        for _ in 0..LOOKS_FOR_SLEEP {
            if holders.iter().all(|(thread, _)| thread.sleep.is_some()) {
                break;
            }
            thread::sleep(STUCK_AFTER / LOOKS_FOR_SLEEP);
            for (thread, _) in holders.iter_mut().filter(|(thread, _)| thread.sleep.is_none()) {
                if let Some(again) = reader.observe_again(thread)? {
                    *thread = again;
                }
            }
        }
        let holder = |(thread, before)| Self { cpu_time: used(&thread) - before, thread };
        Ok(holders.into_iter().map(holder).collect())
    }
}

fn process_stopped() -> Finding {
    let kind = Kind::ProcessStopped;
    Finding {
        evidence: vec![
            "every thread is held by a stop signal, a debugger or the cgroup freezer".into(),
        ],
        advice: vec![advice::STOPPED.into()],
        ..Finding::new(kind, Severity::Problem, advice::summary(kind), None)
    }
}
