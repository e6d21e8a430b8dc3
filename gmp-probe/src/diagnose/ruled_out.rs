//! What the capture rules out. Each cause needs evidence that something looked for it.

use super::toll::PROBLEM_SHARE;
use crate::{
    model::{Kind, Model},
    plural::counted,
    report::{Delay, Finding, RuledOut},
};
use bytesize::ByteSize;
use gmp_probe_common::time::Nanos;

/// Call it only if the capture saw enough for an all-clear.
pub fn causes(model: &Model, findings: &[Finding], delay: Delay) -> Vec<RuledOut> {
    let (cpus, pauses, threshold) = (model.cpus(), model.scheduler().pauses(), model.threshold());
    let quota = match (model.cpu_limit(), cpus.throttling().throttled_periods) {
        _ if cpus.is_quota_visible() != Some(true) => None,
        (None, _) => Some("none".into()),
        (Some(limit), 0) => Some(format!("{limit}, never reached")),
        (Some(_), periods) => {
            Some(format!("reached in {}, with no stall", counted(periods, "period")))
        }
    };
    // Shorter waits for a CPU may have been summed in the kernel.
    let run_queue = match cpus.longest_wait {
        longest if model.sight().glimpsed(model.watched().to) > Nanos::ZERO => {
            (longest < threshold).then(|| "no stall".into())
        }
        longest if longest < Nanos::from_millis(1) => Some("worst under 1 ms".into()),
        longest => (longest < threshold).then(|| format!("worst {longest}")),
    };
    let (gc, span) = (model.gc(), model.watched().len());
    // Most short stops go unseen, but the runtime counts the collector's.
    let pauses = match pauses.count {
        _ if pauses.max >= threshold || gc.paused.share_of(span) >= PROBLEM_SHARE => None,
        _ if gc.cycles > 0 => Some(format!("{} for GC in all", gc.paused)),
        0 => Some("none seen".into()),
        _ => Some(format!("worst {}", pauses.max)),
    };
    let collector = gc.latest.map(|_| match gc.cycles {
        0 => "no cycle".into(),
        cycles => format!(
            "{}, {:.0}% of the CPU time",
            counted(cycles, "cycle"),
            gc.cpu.share_of(gc.all_cpu) * 100.0
        ),
    });
    let memory = model.memory().latest.as_ref().filter(|_| model.memory().limit_hits == 0);
    let memory = memory.map(|it| format!("{}, never reached", ByteSize(it.limit)));
    let holds = Kind::ALL.into_iter().filter(|kind| kind.is_hold());
    let holds: Vec<_> =
        holds.chain([Kind::UnpreemptibleCode, Kind::LostWakeup, Kind::MemoryPressure]).collect();
    // Delay that has no known cause may be any P's doing.
    let no_stall = || (delay.unexplained == Nanos::ZERO).then(|| "no stall".to_owned());
    // One sample may miss a queue, and fewer than this in a capture say too little.
    const FEWEST_SAMPLES: u64 = 10;
    let samples = model.goroutines().samples();
    let no_queue =
        (samples >= FEWEST_SAMPLES).then(|| format!("no lasting queue in {samples} samples"));
    let queues = [Kind::LockContention, Kind::Deadlock, Kind::PoolExhausted, Kind::ChannelBacklog];
    let no_queue = no_queue.filter(|_| {
        model.goroutines().bottlenecks().iter().all(|it| it.samples == 0 || !it.doing.is_queueing())
    });
    let candidates: [(_, &[Kind], _); 8] = [
        ("garbage collection", &[Kind::GcPressure], collector),
        ("memory limit", &[Kind::MemoryPressure], memory),
        ("CPU quota", &[Kind::CpuThrottled], quota),
        ("kernel run queue", &[Kind::CpuContention, Kind::CpuThrottled], run_queue),
        ("stop-the-world", &[Kind::SlowStopTheWorld, Kind::GcPressure], pauses),
        ("held Ps", &holds, no_stall()),
        ("busy Ps", &[Kind::PShortage, Kind::NetpollStarved, Kind::GcPressure], no_stall()),
        ("locks, pools and channels", &queues, no_queue),
    ];
    let found = || findings.iter().flat_map(|it| it.echoes.iter().chain([it]));
    let innocent =
        candidates.into_iter().filter(|(_, kinds, _)| !found().any(|it| kinds.contains(&it.kind)));
    innocent
        .filter_map(|(cause, _, evidence)| Some(RuledOut { cause, evidence: evidence? }))
        .collect()
}
