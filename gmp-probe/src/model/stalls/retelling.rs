//! Tells a stall step by step.

use super::{Cause, Evidence, Kind, Step, StepKind, charge::Charge};
use crate::model::{Chain, Interval, Pause, ProcState, Wait, Work};
use gmp_probe_common::time::Nanos;

const SYSMON_WAKES_TOLD: usize = 2;

pub(super) struct Retelling<'a> {
    pub evidence: &'a Evidence<'a>,
}

impl Retelling<'_> {
    pub fn steps(&self, wait: &Wait, pause: Option<&Pause>, charge: &Charge) -> Vec<Step> {
        let Interval { from, to } = wait.during;
        if wait.work == Work::Thread {
            return self.tell_wait_for_cpu(wait);
        }
        if wait.work == Work::Assist {
            return Vec::new();
        }
        let mut steps = self.tell_hold(wait, charge);
        if let Some(pause) = pause {
            let by_requester = |kind, at| Step::new(kind, at, pause.requester, None);
            steps.push(by_requester(StepKind::StopTheWorld, pause.during.from));
            if !wait.ongoing {
                steps.push(by_requester(StepKind::WorldStopped, pause.stopping().to));
                steps.push(by_requester(StepKind::WorldRestart, pause.during.to));
            }
        }
        if wait.work == Work::Descriptor
            && let Some(at) = wait.polled_at.known().or((!wait.ongoing).then_some(to))
        {
            steps.push(Step::new(StepKind::Poll, at, None, None).estimated());
        }
        steps.push(Step::new(StepKind::WorkWaits, from, wait.tid, wait.p).estimated());
        if !wait.ongoing {
            let last = steps.iter().map(|step| step.at).max().unwrap_or(to);
            steps.push(Step::new(StepKind::WorkRuns, to.max(last), None, None).estimated());
        }
        // Work is usually readied just before the call that keeps it waiting.
        steps.sort_by_key(|step| step.at);
        steps
    }

    fn tell_wait_for_cpu(&self, wait: &Wait) -> Vec<Step> {
        let is_it =
            |chain: &&Chain| Some(chain.woken) == wait.tid && chain.running_at == wait.during.to;
        if let Some(chain) = self.evidence.journal.chains.iter().rev().find(is_it) {
            return chain.steps();
        }
        let own = self.evidence.cpus.waits_during(wait.during).find(|it| Some(it.tid) == wait.tid);
        let began =
            if own.is_some_and(|it| it.preempted) { StepKind::SwitchOut } else { StepKind::Woken };
        let mut steps = vec![Step::new(began, wait.during.from, wait.tid, None)];
        if !wait.ongoing {
            steps.push(Step::new(StepKind::SwitchIn, wait.during.to, wait.tid, None));
        }
        steps
    }

    /// How the P that weighed most was taken, and how it was got back.
    fn tell_hold(&self, wait: &Wait, charge: &Charge) -> Vec<Step> {
        let Some((p, chief)) = &charge.chief else { return Vec::new() };
        let Some(timeline) = self.evidence.scheduler.proc(*p) else { return Vec::new() };
        let alike = timeline
            .during(wait.during)
            .filter(|(_, it)| (it.holder, it.state) == (chief.holder, chief.state));
        let alike: Vec<_> = alike.collect();
        let (Some((first, first_span)), Some((last, _))) = (alike.first(), alike.last()) else {
            return Vec::new();
        };
        let by_holder = |kind, at| Step::new(kind, at, chief.holder, Some(*p));
        let entered = match chief.state {
            ProcState::Cgo => StepKind::EnterCgo,
            ProcState::Syscall => StepKind::EnterSyscall,
            ProcState::RawSyscall => StepKind::EnterRawSyscall,
            ProcState::PageFault => StepKind::PageFault,
            ProcState::RuntimeLock => StepKind::LockSleep,
            ProcState::OffCpu => StepKind::SwitchOut,
            _ => {
                let asked = alike.iter().find(|(_, span)| span.preempt_requested);
                let blames_it = [Kind::UnpreemptibleCode, Kind::SlowStopTheWorld].map(Cause::Found);
                let asked = asked.filter(|_| blames_it.contains(&charge.cause));
                return Vec::from_iter(
                    asked.map(|(it, _)| by_holder(StepKind::Preemption, it.from).estimated()),
                );
            }
        };
        let mut steps = vec![Step { timed: first_span.asleep, ..by_holder(entered, first.from) }];
        let held = Interval::new(first.from, last.to);
        let near_the_end =
            Interval::new(wait.during.from, wait.during.to + self.evidence.host.tick_period);
        let retakes = self
            .evidence
            .journal
            .chains
            .iter()
            .rev()
            .filter(|chain| chain.retake && near_the_end.contains(chain.runnable_at));
        let retake = retakes.min_by_key(|chain| {
            (chain.p.is_some_and(|it| it != *p), chain.runnable_at.0.abs_diff(held.to.0))
        });
        if matches!(chief.state, ProcState::Cgo | ProcState::Syscall) {
            // The last wake is the one that retakes.
            let until = retake.map_or(held.to, |chain| chain.began_at() - Nanos::from_millis(1));
            let wakes = self
                .evidence
                .journal
                .sysmon_wakes
                .iter()
                .filter(|(at, _)| (held.from..until).contains(at));
            let wakes = wakes.take(SYSMON_WAKES_TOLD);
            steps.extend(
                wakes.map(|&(at, tid)| Step::new(StepKind::SysmonWake, at, Some(tid), Some(*p))),
            );
        }
        match retake {
            Some(chain) => steps.extend(Chain { p: chain.p.or(Some(*p)), ..*chain }.steps()),
            None if wait.ongoing || entered == StepKind::SwitchOut => {}
            None => steps.push(by_holder(StepKind::CallReturn, held.to.min(wait.during.to))),
        }
        steps
    }
}
