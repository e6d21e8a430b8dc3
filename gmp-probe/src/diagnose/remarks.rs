//! What the reader must know of a capture, beside its findings.

use super::{advice, coverage};
use crate::{event::Ending, model::Model, plural::counted, report::Delay};
use gmp_probe_common::{kinds::Hook, time::Nanos};

pub fn on(model: &Model, delay: Delay) -> Vec<String> {
    let (totals, cpus, lost) = (model.totals(), model.cpus(), model.sight().lost_events());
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
        remark(
            !program.other_runtimes.is_empty(),
            format!(
                "Another Go runtime in this process was not watched: {}.",
                program.other_runtimes.join(", ")
            ),
        );
    }
    remark(
        model.ending() == Some(Ending::TargetExited),
        "The process exited, which ended the capture.".into(),
    );
    remark(
        totals.bills.hits.get(&Hook::SchedSwitch) == Some(&0) && model.sight().glimpsed(model.watched().to) == Nanos::ZERO && cpus.standstill == Nanos::ZERO,
        "No thread went to sleep or woke during the capture; `gmp-probe dump` shows what each goroutine waits for.".into(),
    );
    remark(
        model.threads().stopped_since().is_some(),
        format!("The process is stopped. {}", advice::STOPPED),
    );
    remark(
        model.threads().stopped_since().is_none() && cpus.standstill >= model.threshold(),
        format!(
            "Time stood still for {}: the process was stopped or frozen, or a hypervisor had its CPU.",
            cpus.standstill
        ),
    );
    remark(
        delay.host > cpus.standstill + model.threshold(),
        format!(
            "{} of delay was the host's: a CPU or a timer came late although nothing else ran, as when a hypervisor takes the CPU.",
            delay.host
        ),
    );
    remark(
        cpus.is_quota_visible() == Some(false),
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
    remark(lost > 0, format!("The capture lost {}.", counted(lost, "event")));
    remarks.extend(coverage::remarks(model).chain(coverage::shortness(model)));
    remarks
}
