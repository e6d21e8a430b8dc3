//! Puts the steps of a stall or of a wake into words.

use crate::{
    model::{Model, Step, StepKind, Work},
    report::ReportedStep,
};
use gmp_probe_common::{ids::Tid, kinds::Role};

/// `M4 (tid 1239)`, `sysmon` or `tid 1240`.
pub fn thread_name(tid: Tid, model: &Model) -> String {
    let threads = model.threads();
    match threads.get(tid).or_else(|| threads.all().find(|thread| thread.tid == tid)) {
        Some(thread) if thread.role == Role::Sysmon => "sysmon".into(),
        Some(thread) if let Some(m) = thread.m => format!("{} (tid {tid})", m.id),
        _ => format!("tid {tid}"),
    }
}

pub fn describe_steps(steps: &[Step], work: Option<Work>, model: &Model) -> Vec<ReportedStep> {
    let step = |step: &Step| ReportedStep {
        step: step.kind,
        at: step.at - model.watched().from,
        tid: step.tid,
        p: step.p,
        timed: step.timed,
        text: text(step, work, model),
    };
    steps.iter().map(step).collect()
}

fn text(step: &Step, work: Option<Work>, model: &Model) -> String {
    let name = |tid: Option<Tid>| tid.map_or("a thread".into(), |tid| thread_name(tid, model));
    let (who, other) = (name(step.tid), name(step.other));
    let p = step.p.map_or("a P".into(), |p| p.to_string());
    let on_p = step.p.map(|p| format!(" on {p}")).unwrap_or_default();
    match step.kind {
        StepKind::WorkWaits => match work {
            Some(Work::Timer) => format!("a timer falls due{on_p}"),
            Some(Work::Descriptor) => "a socket or pipe becomes ready".into(),
            Some(Work::WorldStop) => format!("{who} waits for the other Ps"),
            _ => format!("a goroutine is ready to run{on_p}"),
        },
        StepKind::EnterCgo => format!("{who} enters C holding {p}"),
        StepKind::EnterSyscall => format!("{who} enters a syscall holding {p}"),
        StepKind::EnterRawSyscall => format!("{who} enters a raw syscall holding {p}"),
        StepKind::PageFault => format!("{who} sleeps on a page fault holding {p}"),
        StepKind::LockSleep => format!("{who} sleeps on a runtime lock holding {p}"),
        StepKind::CallReturn => format!("{who} no longer keeps {p} from work"),
        StepKind::Preemption => format!("{who} is asked to yield {p}, and runs on"),
        StepKind::StopTheWorld => format!("{who} asks the world to stop"),
        StepKind::WorldStopped => "the last P stops".into(),
        StepKind::WorldRestart => format!("{who} restarts the world"),
        StepKind::SysmonWake => format!("sysmon wakes, and leaves {p} with the call"),
        StepKind::Poll => "Go looks at it at last".into(),
        StepKind::Retake => format!("sysmon retakes {p}"),
        StepKind::Handoffp => "handoffp".into(),
        StepKind::Startm => "startm".into(),
        StepKind::FutexWake => format!("futex wake of {other}"),
        StepKind::NewThread => format!("new thread {other}"),
        StepKind::Woken => format!("{who} is woken"),
        StepKind::SwitchOut => format!("{who} loses its CPU"),
        StepKind::SwitchIn if step.p.is_some() => format!("{who} runs with {p}"),
        StepKind::SwitchIn => format!("{who} gets a CPU"),
        StepKind::WorkRuns => "the work runs".into(),
    }
}
