//! Puts a finding together.

use super::{advice, groups::Group, steps::describe_steps};
use crate::{
    event::{Origin, Stack},
    model::{Distribution, Kind, Model, StepKind, Suspect, Suspects},
    plural::counted,
    report::{Culprit, Finding, Harm, Severity, Share, Waiting, Worst},
};
use gmp_probe_common::time::Nanos;

const SUSPECTS_SHOWN: usize = 5;

/// All but what only stalls have.
pub fn outline(
    kind: Kind,
    severity: Severity,
    delays: &Distribution,
    suspects: &Suspects,
    model: &Model,
) -> Finding {
    let share = |(suspect, share)| Share { culprit: culprit(suspect), share };
    let (chief, stack) = (suspects.chief(), suspects.chief().and_then(Suspect::stack));
    Finding {
        episodes: delays.count,
        delay: delays.into(),
        harm: Harm::of_sum(delays.total, model.watched().len()),
        suspects: suspects.shares().take(SUSPECTS_SHOWN).map(share).collect(),
        broken_link: broken_link(kind),
        advice: vec![advice::remedy(kind, chief, model)],
        ..Finding::new(kind, severity, advice::summary_of(kind, stack), chief.map(culprit))
            .at(stack)
    }
}

pub(super) fn of_stalls(group: &Group, severity: Severity, span: Nanos, model: &Model) -> Finding {
    let (worst, wait) = (&group.worst, &group.worst.longest);
    let waiter = group.waiters[wait.work as usize].chief().and_then(Suspect::stack);
    let mut finding = Finding {
        harm: group.toll.harm(span),
        waiting: Some(Waiting {
            work: wait.work,
            frame: waiter.map(|it| it.caller().unwrap_or(it.culprit()).clone()),
            tid: wait.tid,
        }),
        worst: Some(Worst {
            at: wait.during.from - model.watched().from,
            delay: worst.delay(),
            ongoing: wait.ongoing,
            steps: describe_steps(&worst.steps, Some(wait.work), model),
        }),
        evidence: evidence(group, model),
        unsure: group.unsure,
        ..outline(group.kind, severity, &group.delays, &group.suspects, model)
    };
    if let Some(pause) = &worst.pause {
        finding.advice = vec![advice::for_pause(pause, group.suspects.chief(), model)];
    }
    finding
}

fn culprit(suspect: &Suspect) -> Culprit {
    match suspect {
        Suspect::Code(stack) => {
            Culprit::Code { frame: stack.culprit().clone(), calls: calls(stack) }
        }
        Suspect::Process(process) => {
            Culprit::Process { process: process.name.to_string(), pid: process.pid }
        }
    }
}

/// What the culprit called, and what that was in.
fn calls(stack: &Stack) -> Vec<String> {
    let culprit = stack.culprit();
    if let Some(work) = stack.runtime_work() {
        return vec![work.to_string()];
    }
    let inner = stack.frames().iter().take_while(|frame| *frame != culprit);
    let inner: Vec<_> = inner.filter(|frame| frame.function != "runtime.goexit").collect();
    let mut calls = match stack.c_function() {
        Some(function) => vec![format!("C {function}")],
        None => Vec::from_iter(
            inner.iter().rfind(|it| it.origin != Origin::Generated).map(|it| it.function.clone()),
        ),
    };
    // A stripped C function has only an offset for a name.
    let innermost_c =
        inner.iter().find(|frame| frame.origin == Origin::C && !frame.function.contains('+'));
    if let Some(frame) =
        innermost_c.filter(|frame| !calls.iter().any(|call| call.ends_with(&frame.function)))
    {
        calls.push(frame.function.clone());
    }
    calls
}

fn broken_link(kind: Kind) -> Option<StepKind> {
    match kind {
        Kind::PHeldInCgo
        | Kind::PHeldInSyscall
        | Kind::PHeldInRawSyscall
        | Kind::PHeldInPageFault
        | Kind::RuntimeLockContention => Some(StepKind::Retake),
        Kind::UnpreemptibleCode => Some(StepKind::Preemption),
        Kind::SlowStopTheWorld => Some(StepKind::WorldRestart),
        Kind::CpuThrottled | Kind::CpuContention => Some(StepKind::SwitchIn),
        Kind::NetpollStarved => Some(StepKind::Poll),
        Kind::LostWakeup | Kind::PShortage => Some(StepKind::Startm),
        _ => None,
    }
}

fn evidence(group: &Group, model: &Model) -> Vec<String> {
    let (worst, gomaxprocs) = (&group.worst, model.procs().len());
    let mut evidence = Vec::new();
    if let Some(pause) = &worst.pause {
        let purpose = match (pause.is_for_gc(), &pause.request) {
            (Some(true), _) => " for the garbage collector".into(),
            (_, Some(request)) => {
                format!(" for {}, not for the garbage collector", request.culprit())
            }
            _ => String::new(),
        };
        let stopping = pause.stopping().len();
        let stopped = pause.during.len() - stopping;
        evidence.push(if worst.longest.ongoing && stopped < stopping / 100 {
            format!(
                "The worst stop was{purpose}: after {stopping} the world had still not stopped."
            )
        } else {
            format!(
                "The worst stop was{purpose}: {stopping} to stop the world, then {stopped} stopped."
            )
        });
    } else if group.kind == Kind::CpuThrottled {
        let throttling = model.cpus().throttling();
        let limit = model
            .cpu_limit()
            .map(|it| format!("{it} ({} per {}) in {}", it.quota, it.period, it.cgroup));
        evidence.push(format!(
            "The limit of {} ran out in {} of {}; GOMAXPROCS is {gomaxprocs}.",
            limit.unwrap_or("the cgroup".into()),
            throttling.throttled_periods,
            counted(throttling.periods, "period")
        ));
    } else if group.suspects.chief().is_some_and(|it| it.is_process(model.host().pid)) {
        evidence.push(format!(
            "More of its own threads wanted to run at once than the {} that it may use.",
            counted(model.host().allowed_cpus, "CPU")
        ));
    } else if gomaxprocs > 1 && (group.kind.is_hold() || group.kind == Kind::UnpreemptibleCode) {
        evidence.push(format!("In the worst stall this took {} of {gomaxprocs} Ps.", worst.procs));
    }
    let in_c_alone = |stack: &Stack| stack.frames().iter().all(|it| it.origin == Origin::C);
    if group.kind == Kind::PHeldInCgo
        && group.suspects.chief().and_then(Suspect::stack).is_none_or(in_c_alone)
    {
        evidence.push("The holder had no Go frames: a C thread that has called into Go keeps the P when that call returns, even if it then exits.".into());
    }
    // Under other causes sysmon could not have helped.
    if matches!(
        group.kind,
        Kind::PHeldInCgo | Kind::PHeldInSyscall | Kind::PShortage | Kind::NetpollStarved
    ) {
        let states = [(group.sysmon_asleep, "asleep"), (group.sysmon_starved, "starved of CPU")];
        evidence.extend(states.into_iter().filter(|(count, _)| *count > 0).map(
            |(count, state)| {
                let stalls = counted(group.delays.count, "stall");
                format!(
                    "Go's watchdog thread, sysmon, was {state} in {count} of {stalls}, so it could not step in."
                )
            },
        ));
    }
    evidence
}
