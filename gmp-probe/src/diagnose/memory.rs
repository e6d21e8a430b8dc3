//! The cgroup's memory limit as a cause.

use super::{advice, toll::PROBLEM_SHARE};
use crate::{
    model::{Kind, Memory, Model, goroutines::classes},
    plural::counted,
    report::{FaultedMapping, Finding, Harm, MemoryReport, Severity},
};
use bytesize::ByteSize;
use gmp_probe_common::{kinds::SleepReason, time::Nanos};

const MAPPINGS_SHOWN: usize = 3;
/// A program that reads a mapped file for the first time has some too.
const FAULTS_PER_SECOND: f64 = 100.0;

pub fn report(memory: &Memory) -> Option<MemoryReport> {
    let (state, faults) = (memory.latest.as_ref()?, &memory.faults_by_mapping);
    let faulted = classes(faults.iter(), |mapping| mapping).into_iter().take(MAPPINGS_SHOWN);
    let faulted = faulted.map(|it| FaultedMapping {
        mapping: it.example.clone(),
        share: it.weight / faults.total(),
    });
    Some(MemoryReport {
        cgroup: state.cgroup.clone(),
        limit_bytes: state.limit,
        limit_is_soft: state.is_soft,
        usage_bytes: state.usage,
        swap_bytes: state.swap,
        limit_hits: memory.limit_hits,
        major_faults: memory.major_faults,
        faulted: faulted.collect(),
    })
}

/// Completes the finding that stalls have made, or makes one of many faults that were each brief.
pub fn finding(of_stalls: Option<Finding>, model: &Model) -> Option<Finding> {
    let (memory, span) = (report(model.memory())?, model.watched().len());
    let faulting = Harm::of_sum(time_in_faults(model), span);
    let is_thrashing = memory.limit_hits > 0
        && (faulting.share_of_time >= PROBLEM_SHARE
            || memory.major_faults as f64 >= FAULTS_PER_SECOND * span.as_secs_f64().max(1.0));
    let kind = Kind::MemoryPressure;
    let without_stalls = || Finding {
        episodes: memory.major_faults,
        ..Finding::new(kind, Severity::Problem, advice::summary(kind), None)
    };
    let mut finding = of_stalls.or_else(|| is_thrashing.then(without_stalls))?;
    if is_thrashing {
        finding.severity = Severity::Problem;
        finding.harm.share_of_time = finding.harm.share_of_time.max(faulting.share_of_time);
        finding.harm.mean_waiting = finding.harm.mean_waiting.max(faulting.mean_waiting);
    }
    finding.evidence = evidence(&memory);
    finding.advice = vec![remedy(&memory, model)];
    Some(finding)
}

fn time_in_faults(model: &Model) -> Nanos {
    let sleeps = model.threads().all().flat_map(|thread| &thread.accounts.sleeps);
    sleeps.filter(|(kind, _)| kind.reason == SleepReason::PageFault).map(|(_, it)| it.total).sum()
}

fn evidence(memory: &MemoryReport) -> Vec<String> {
    let name = if memory.limit_is_soft { "memory.high" } else { "limit" };
    let swap = match memory.swap_bytes {
        0 => String::new(),
        bytes => format!(", and {} of swap", ByteSize(bytes)),
    };
    let use_ = format!(
        "{} uses {} of its {name} of {}{swap}. That forced reclaim {}, and {} had to read from disk.",
        memory.cgroup,
        ByteSize(memory.usage_bytes),
        ByteSize(memory.limit_bytes),
        counted(memory.limit_hits, "time"),
        counted(memory.major_faults, "page fault"),
    );
    let faulted = memory.faulted.iter().filter(|it| it.share >= 0.05);
    let faulted: Vec<_> =
        faulted.map(|it| format!("{} ({:.0}%)", it.mapping, it.share * 100.0)).collect();
    let faulted =
        (!faulted.is_empty()).then(|| format!("The faults were in {}.", faulted.join(", ")));
    [use_].into_iter().chain(faulted).collect()
}

fn remedy(memory: &MemoryReport, model: &Model) -> String {
    let (limit, raise) =
        (memory.limit_bytes, if memory.limit_is_soft { "memory.high" } else { "the memory limit" });
    // Between cycles the heap grows to its goal, and Go knows nothing of the cgroup's limit.
    let has_slack = model.gc().latest.is_some_and(|gc| {
        gc.heap_goal > limit / 2
            && gc.live_heap < limit / 2
            && gc.memory_limit.is_none_or(|it| it > limit)
    });
    let or = if has_slack {
        format!(", or set GOMEMLIMIT to {}", ByteSize(limit / 4 * 3))
    } else {
        ", or keep less in memory".into()
    };
    format!(
        "Raise {raise} from {}{or}. The program's code and mapped files need room beside its heap.",
        ByteSize(limit)
    )
}
