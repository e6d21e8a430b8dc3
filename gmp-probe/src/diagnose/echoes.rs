//! One root cause is one finding: what it causes in turn goes under it.

use super::{gc, toll::GRAVE_FACTOR};
use crate::{
    event::Level,
    model::{Kind, Model},
    report::{Culprit, Finding},
};

/// Each can be the root of those after it, and never of one before it.
const ROOTS: [Kind; 13] = [
    Kind::MemoryPressure,
    Kind::CpuThrottled,
    Kind::GcPressure,
    Kind::CpuContention,
    Kind::LockedThreadHandoff,
    Kind::PShortage,
    Kind::SlowFileIo,
    Kind::LockContention,
    Kind::PHeldInRawSyscall,
    Kind::PHeldInPageFault,
    Kind::PHeldInCgo,
    Kind::PHeldInSyscall,
    Kind::SlowStopTheWorld,
];

/// `prolonged` are goroutines' waits that last no longer than the stalls account for.
pub fn gather(mut findings: Vec<Finding>, prolonged: Vec<Finding>, model: &Model) -> Vec<Finding> {
    findings.sort_by(Finding::by_harm);
    for kind in ROOTS {
        let is_root =
            |it: &Finding| it.kind == kind && it.is_problem() && !crowds_itself(it, model);
        let Some(index) = findings.iter().position(is_root) else { continue };
        let mut root = findings.remove(index);
        let echoes: Vec<_> = findings.extract_if(.., |it| explains(&root, it, model)).collect();
        echoes.into_iter().for_each(|echo| adopt(&mut root, echo));
        findings.push(root);
    }
    findings.sort_by(Finding::by_harm);
    for echo in prolonged {
        let is_a_stall = |it: &&mut Finding| !it.kind.is_of_goroutines() && !it.kind.is_pattern();
        match findings.iter_mut().find(is_a_stall).filter(|it| it.is_problem()) {
            Some(root) => adopt(root, echo),
            None => findings.push(echo),
        }
    }
    findings.sort_by(Finding::by_harm);
    findings
}

fn adopt(root: &mut Finding, mut echo: Finding) {
    root.harm = root.harm.with(echo.harm);
    root.echoes.append(&mut echo.echoes);
    root.echoes.push(echo);
    root.echoes.sort_by(|a, b| b.harm.mean_waiting.total_cmp(&a.harm.mean_waiting));
}

fn crowds_itself(finding: &Finding, model: &Model) -> bool {
    matches!(finding.culprit, Some(Culprit::Process { pid, .. }) if pid == Some(model.host().pid))
}

fn explains(root: &Finding, other: &Finding, model: &Model) -> bool {
    use Kind::*;
    let is_runtimes =
        other.culprit.as_ref().and_then(Culprit::frame).is_none_or(|it| it.is_runtime())
            || other.stack.iter().any(|frame| frame.function.starts_with("runtime.gc"));
    let follows_from_too_little_cpu = match other.kind {
        PShortage
        | NetpollStarved
        | RuntimeLockContention
        | LostWakeup
        | UnexplainedDelay
        | WakeChurn => true,
        CpuContention => crowds_itself(other, model) || !other.is_problem(),
        SlowStopTheWorld | UnpreemptibleCode | PHeldInSyscall => is_runtimes || !other.is_problem(),
        _ => false,
    };
    // Where threads are only glimpsed, the holder in some of a fault's stalls goes unseen.
    let is_glimpsed = model.totals().bills.lowest == Some(Level::Sampled);
    let is_unseen_hold = is_glimpsed && other.kind == UnexplainedDelay;
    let fits = match root.kind {
        MemoryPressure => {
            follows_from_too_little_cpu
                || matches!(
                    other.kind,
                    PHeldInPageFault
                        | PHeldInSyscall
                        | PHeldInRawSyscall
                        | SlowFileIo
                        | SlowStopTheWorld
                        | UnpreemptibleCode
                )
        }
        // The calls that wait for the disk keep their Ps for a while, and take threads.
        SlowFileIo | LockContention => {
            let root_call = root.chain.last().map(|link| &link.waits_at);
            matches!(other.kind, PHeldInSyscall | ThreadGrowth)
                && other.stack.iter().any(|frame| Some(frame) == root_call)
        }
        // A thread that Go cannot take a P from cannot be stopped either.
        PHeldInRawSyscall | PHeldInPageFault => {
            other.kind == SlowStopTheWorld && other.culprit == root.culprit || is_unseen_hold
        }
        PHeldInCgo | PHeldInSyscall => is_unseen_hold,
        SlowStopTheWorld => is_glimpsed && other.kind == SlowStopTheWorld && is_runtimes,
        // The P spends its time on the way from one thread to the other.
        LockedThreadHandoff => matches!(other.kind, PShortage | UnexplainedDelay),
        // With too little CPU, a cycle that costs little lasts long.
        CpuThrottled | CpuContention | PShortage if other.kind == GcPressure => {
            !gc::is_relentless(model)
        }
        _ => follows_from_too_little_cpu,
    };
    let is_large_enough = root.harm.share_of_time * 2.0 >= other.harm.share_of_time
        || root.kind == LockedThreadHandoff && other.delay.max < model.threshold() * GRAVE_FACTOR
        || root.kind == GcPressure && gc::is_relentless(model);
    fits && is_large_enough
}
