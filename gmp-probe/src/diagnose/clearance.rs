//! What the capture rules out, and what it cannot vouch for.

use super::advice;
use crate::{
    event::Ending,
    model::{Kind, Model},
    plural::counted,
    report::{Delay, Finding, RuledOut},
};
use gmp_probe_common::{kinds::Hook, time::Nanos};

pub fn ruled_out(model: &Model, findings: &[Finding]) -> Vec<RuledOut> {
    let (totals, threshold) = (model.totals(), model.threshold());
    let quota = match (model.cpu_limit(), totals.throttling().throttled_periods) {
        _ if totals.quota.as_ref().is_some_and(|quota| !quota.visible) => None,
        (None, _) => Some("none".into()),
        (Some(limit), 0) => Some(format!("{limit}, never reached")),
        (Some(_), periods) => {
            Some(format!("reached in {}, with no stall", counted(periods, "period")))
        }
    };
    // Shorter waits for a CPU may have been summed in the kernel.
    let run_queue = match totals.longest_cpu_wait {
        longest if longest < Nanos::from_millis(1) => Some("worst under 1 ms".into()),
        longest => (longest < threshold).then(|| format!("worst {longest}")),
    };
    let pauses = match totals.pauses.count {
        0 => Some("none seen".into()),
        _ => (totals.pauses.max < threshold).then(|| format!("worst {}", totals.pauses.max)),
    };
    let holds = Kind::ALL.into_iter().filter(|kind| kind.is_hold());
    let holds: Vec<_> = holds.chain([Kind::UnpreemptibleCode, Kind::LostWakeup]).collect();
    let no_stall = || Some("no stall".to_owned());
    let candidates: [(_, &[Kind], _); 5] = [
        ("CPU quota", &[Kind::CpuThrottled], quota),
        ("kernel run queue", &[Kind::CpuContention, Kind::CpuThrottled], run_queue),
        ("stop-the-world", &[Kind::SlowStopTheWorld], pauses),
        ("held Ps", &holds, no_stall()),
        ("busy Ps", &[Kind::PShortage, Kind::NetpollStarved], no_stall()),
    ];
    let innocent = candidates
        .into_iter()
        .filter(|(_, kinds, _)| !findings.iter().any(|it| kinds.contains(&it.kind)));
    innocent
        .filter_map(|(cause, _, evidence)| Some(RuledOut { cause, evidence: evidence? }))
        .collect()
}

pub fn remarks(model: &Model, delay: Delay) -> Vec<String> {
    let totals = model.totals();
    let mut remarks = Vec::new();
    let mut remark = |applies: bool, text: String| remarks.extend(applies.then_some(text));
    if let Some(program) = model.program() {
        let version = &program.go_version;
        remark(
            !program.go_version_tested,
            format!(
                "{version} is untested; its layout passed every check against the live process."
            ),
        );
    }
    remark(
        model.ending() == Some(Ending::TargetExited),
        "The process exited, which ended the capture.".into(),
    );
    remark(
        totals.bills.hits.get(&Hook::SchedSwitch) == Some(&0) && totals.standstill == Nanos::ZERO,
        "No thread went to sleep or woke during the capture; `gmp-probe dump` shows what each goroutine waits for.".into(),
    );
    remark(model.stopped_since().is_some(), format!("The process is stopped. {}", advice::STOPPED));
    remark(
        model.stopped_since().is_none() && totals.standstill >= model.threshold(),
        format!(
            "Time stood still for {}: the process was stopped or frozen, or a hypervisor had its CPU.",
            totals.standstill
        ),
    );
    remark(
        delay.host > totals.standstill + model.threshold(),
        format!(
            "{} of delay was the host's: a CPU or a timer came late although nothing else ran, as when a hypervisor takes the CPU.",
            delay.host
        ),
    );
    remark(
        totals.quota.as_ref().is_some_and(|quota| !quota.visible),
        "The process's cgroup cannot be read from here, so a CPU quota would pass for the host's delay.".into(),
    );
    remark(
        delay.collector > Nanos::ZERO,
        format!("{} of delay was caused by gmp-probe itself.", delay.collector),
    );
    remark(
        delay.unexplained > Nanos::ZERO,
        format!("{} of delay has no known cause.", delay.unexplained),
    );
    remark(
        totals.lost_events > 0,
        format!(
            "The capture lost {}; the gaps count as unknown, and may hide stalls.",
            counted(totals.lost_events, "event")
        ),
    );
    remarks
}
