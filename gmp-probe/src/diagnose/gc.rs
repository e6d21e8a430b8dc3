//! The garbage collector as a cause.

use super::finding::outline;
use crate::{
    model::{Distribution, Gc, Kind, Model, Suspect, Work},
    plural::counted,
    report::{Finding, GcReport, Harm, Pace, Severity, Waiting},
};
use bytesize::ByteSize;
use gmp_probe_common::time::Nanos;

const FEWEST_CYCLES: u64 = 3;
/// Cycle upon cycle: the collector has so much of the process's CPU time, and so many CPUs.
const RELENTLESS: (f64, f64) = (0.4, 0.2);
/// A program that has reached GOMEMLIMIT only gets worse, so less will do.
const RELENTLESS_AT_THE_LIMIT: (f64, f64) = (0.25, 0.05);

pub fn report(gc: &Gc) -> Option<GcReport> {
    let state = gc.latest?;
    Some(GcReport {
        cycles: gc.cycles,
        cpu_share: gc.cpu.share_of(gc.all_cpu),
        paused: gc.paused,
        assist_running: gc.assisting,
        assist_parked: gc.parked,
        gogc: state.gogc,
        memory_limit_bytes: state.memory_limit,
        live_heap_bytes: state.live_heap,
        paced_by: if gc.is_paced_by_limit() { Pace::MemoryLimit } else { Pace::Gogc },
    })
}

/// It is a problem even if no single wait is long.
pub fn is_relentless(model: &Model) -> bool {
    let gc = model.gc();
    let (share, cpus) = if gc.is_paced_by_limit() { RELENTLESS_AT_THE_LIMIT } else { RELENTLESS };
    gc.cycles >= FEWEST_CYCLES
        && gc.least_cpu_share() >= share
        && gc.cpu.share_of(model.watched().len()) >= cpus
}

/// Completes the finding that stalls have made, or makes one without them.
pub fn finding(of_stalls: Option<Finding>, model: &Model) -> Option<Finding> {
    let (gc, is_relentless) = (model.gc(), is_relentless(model));
    let without_stalls = || {
        let allocator = gc.allocators.chief().and_then(Suspect::stack);
        let frame = allocator.map(|it| it.caller().unwrap_or(it.culprit()).clone());
        Finding {
            episodes: gc.cycles,
            waiting: frame.map(|it| Waiting { work: Work::Assist, frame: Some(it), tid: None }),
            ..outline(
                Kind::GcPressure,
                Severity::Problem,
                &Distribution::default(),
                &gc.allocators,
                model,
            )
        }
    };
    let mut finding = of_stalls.or_else(|| is_relentless.then(without_stalls))?;
    if is_relentless {
        finding.severity = Severity::Problem;
        // The long assists are in both measures, so the two do not add up.
        let brief = Harm::of_sum(gc.assisting + gc.parked + gc.paused, model.watched().len());
        finding.harm.share_of_time = finding.harm.share_of_time.max(brief.share_of_time);
        finding.harm.mean_waiting = finding.harm.mean_waiting.max(brief.mean_waiting);
    }
    let report = report(gc);
    if report.is_some_and(|it| it.paced_by == Pace::MemoryLimit) {
        finding.summary += ", because the heap is at GOMEMLIMIT";
    }
    finding.evidence = evidence(gc, report, model.watched().len());
    finding.advice = vec![remedy(report)];
    Some(finding)
}

fn evidence(gc: &Gc, report: Option<GcReport>, span: Nanos) -> Vec<String> {
    let share = gc.cpu.share_of(gc.all_cpu) * 100.0;
    let cycles =
        report.map_or("It".into(), |it| format!("{} in {span}", counted(it.cycles, "cycle")));
    let mut cost = format!("{cycles} took {share:.0}% of the process's CPU time.");
    if gc.assisting + gc.parked > Nanos::ZERO {
        cost += &format!(" Goroutines that allocated had to help for {}", gc.assisting);
        cost += &if gc.parked > Nanos::ZERO {
            format!(", and to wait for {}.", gc.parked)
        } else {
            ".".into()
        };
    }
    let settings = report.map(|it| {
        let gogc = it.gogc.map_or("off".into(), |gogc| gogc.to_string());
        let limit = it.memory_limit_bytes.map_or("not set".into(), |it| ByteSize(it).to_string());
        let pace = if it.paced_by == Pace::Gogc { "GOGC" } else { "GOMEMLIMIT" };
        format!("The live heap is {}; GOGC is {gogc} and GOMEMLIMIT is {limit}, so {pace} sets the pace.", ByteSize(it.live_heap_bytes))
    });
    [cost].into_iter().chain(settings).collect()
}

fn remedy(report: Option<GcReport>) -> String {
    const ROOM_FOR_THE_RUNTIME: u64 = 64 << 20;
    match report {
        Some(GcReport {
            paced_by: Pace::MemoryLimit, live_heap_bytes, memory_limit_bytes, ..
        }) => {
            let enough = live_heap_bytes.max(memory_limit_bytes.unwrap_or(0)).saturating_mul(2);
            let enough = ByteSize(enough.saturating_add(ROOM_FOR_THE_RUNTIME));
            format!(
                "Raise GOMEMLIMIT to {enough} or more, with the container's limit, or keep less alive. GOGC changes nothing here."
            )
        }
        Some(GcReport { gogc: Some(gogc), live_heap_bytes, .. }) => {
            let more = gogc.max(100).saturating_mul(4);
            let heap = ByteSize(live_heap_bytes.saturating_mul(u64::from(more) + 100) / 100);
            format!(
                "Raise GOGC from {gogc} to {more}, which lets the heap grow to {heap}, or make the culprit allocate less."
            )
        }
        _ => "Make the culprit allocate less, and do not call runtime.GC.".into(),
    }
}
