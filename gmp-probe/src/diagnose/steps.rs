//! Puts the steps of an episode or of a wake into words.

use crate::{
    model::{Milestone, Model, Moment, Work},
    report::Step,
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

pub fn describe_steps(moments: &[Moment], work: Option<Work>, model: &Model) -> Vec<Step> {
    let step = |moment: &Moment| Step {
        step: moment.milestone,
        at: moment.at - model.watched().from,
        tid: moment.tid,
        p: moment.p,
        timed: moment.timed,
        text: text(moment, work, model),
    };
    moments.iter().map(step).collect()
}

fn text(moment: &Moment, work: Option<Work>, model: &Model) -> String {
    let name = |tid: Option<Tid>| tid.map_or("a thread".into(), |tid| thread_name(tid, model));
    let (who, other) = (name(moment.tid), name(moment.other));
    let p = moment.p.map_or("a P".into(), |p| p.to_string());
    let on_p = moment.p.map(|p| format!(" on {p}")).unwrap_or_default();
    match moment.milestone {
        Milestone::WorkWaits => match work {
            Some(Work::Timer) => format!("a timer falls due{on_p}"),
            Some(Work::Descriptor) => "a descriptor becomes ready".into(),
            Some(Work::WorldStop) => format!("{who} waits for the other Ps"),
            _ => format!("a goroutine becomes runnable{on_p}"),
        },
        Milestone::EnterCgo => format!("{who} enters C holding {p}"),
        Milestone::EnterSyscall => format!("{who} enters a syscall holding {p}"),
        Milestone::EnterRawSyscall => format!("{who} enters a raw syscall holding {p}"),
        Milestone::PageFault => format!("{who} sleeps on a page fault holding {p}"),
        Milestone::LockSleep => format!("{who} sleeps on a runtime lock holding {p}"),
        Milestone::CallReturn => format!("{who} no longer keeps {p} from work"),
        Milestone::Preemption => format!("{who} is asked to yield {p}, and runs on"),
        Milestone::StopTheWorld => format!("{who} asks the world to stop"),
        Milestone::WorldStopped => "the last P stops".into(),
        Milestone::WorldRestart => format!("{who} restarts the world"),
        Milestone::SysmonWake => format!("sysmon wakes, and leaves {p} with the call"),
        Milestone::Poll => "the descriptor is polled at last".into(),
        Milestone::Retake => format!("sysmon retakes {p}"),
        Milestone::Handoffp => "handoffp".into(),
        Milestone::Startm => "startm".into(),
        Milestone::FutexWake => format!("futex wake of {other}"),
        Milestone::NewThread => format!("new thread {other}"),
        Milestone::Woken => format!("{who} is woken"),
        Milestone::SwitchOut => format!("{who} loses its CPU"),
        Milestone::SwitchIn if moment.p.is_some() => format!("{who} runs with {p}"),
        Milestone::SwitchIn => format!("{who} gets a CPU"),
        Milestone::WorkRuns => "the work runs".into(),
    }
}
