//! Tells an episode step by step.

use super::{
    Cause, Chain, Episode, Interval, Kind, Milestone, Model, Moment, ProcState, Wait, Work,
    charge::Charge, episode::Draft,
};
use gmp_probe_common::{
    ids::Tid,
    time::{Nanos, Timestamp},
};
use std::collections::VecDeque;

const ENTRIES_KEPT: usize = 4096;
const SYSMON_WAKES_TOLD: usize = 2;
/// A loss this near to an episode may have hidden its start or its cause.
const NEAR_A_LOSS: Nanos = Nanos::from_millis(50);

/// What happened lately that may turn out to matter to an episode.
#[derive(Default)]
pub(super) struct Journal {
    chains: VecDeque<Chain>,
    sysmon_wakes: VecDeque<(Timestamp, Tid)>,
    losses: VecDeque<Interval>,
}

fn push<T>(entries: &mut VecDeque<T>, entry: T) {
    if entries.len() >= ENTRIES_KEPT {
        entries.pop_front();
    }
    entries.push_back(entry);
}

impl Journal {
    pub fn note_chain(&mut self, chain: Chain) {
        push(&mut self.chains, chain);
    }

    pub fn note_sysmon_wake(&mut self, at: Timestamp, tid: Tid) {
        push(&mut self.sysmon_wakes, (at, tid));
    }

    pub fn note_loss(&mut self, during: Interval) {
        push(&mut self.losses, during);
    }
}

impl Model {
    pub(super) fn conclude(&self, draft: Draft) -> Episode {
        let wait = draft.longest;
        let charge = self.blame(&wait);
        let pauses = self.world.pauses_during(wait.during);
        let pause = pauses.max_by_key(|pause| pause.during.overlap(wait.during));
        let pause = pause.filter(|_| charge.cause == Cause::Found(Kind::SlowStopTheWorld)).cloned();
        let requester = pause.as_ref().and_then(|pause| pause.request.clone());
        let waiter = match wait.work {
            Work::WorldStop => requester,
            _ => self.waiters.get(&wait.goroutine).cloned(),
        };
        let mut episode = Episode {
            during: draft.during,
            longest: wait,
            waiter,
            cause: charge.cause,
            suspects: charge.suspects.clone(),
            procs: charge.procs.len(),
            pause,
            sysmon: self.sysmon_during(wait.during),
            moments: Vec::new(),
            unsure: self
                .journal
                .losses
                .iter()
                .any(|loss| loss.touches(draft.during.widened(NEAR_A_LOSS))),
        };
        episode.moments = self.tell(&episode, &charge);
        episode
    }

    fn tell(&self, episode: &Episode, charge: &Charge) -> Vec<Moment> {
        let wait = &episode.longest;
        let Interval { from, to } = wait.during;
        if wait.work == Work::Thread {
            return self.tell_wait_for_cpu(wait);
        }
        let mut moments = self.tell_hold(wait, charge);
        if let Some(pause) = &episode.pause {
            let by_requester = |milestone, at| Moment::new(milestone, at, pause.requester, None);
            moments.push(by_requester(Milestone::StopTheWorld, pause.during.from));
            if !wait.ongoing {
                moments.push(by_requester(Milestone::WorldStopped, pause.stopping().to));
                moments.push(by_requester(Milestone::WorldRestart, pause.during.to));
            }
        }
        if wait.work == Work::Descriptor
            && let Some(at) = wait.polled_at.known().or((!wait.ongoing).then_some(to))
        {
            moments.push(Moment::new(Milestone::Poll, at, None, None).estimated());
        }
        moments.push(Moment::new(Milestone::WorkWaits, from, wait.tid, wait.p).estimated());
        if !wait.ongoing {
            let last = moments.iter().map(|moment| moment.at).max().unwrap_or(to);
            moments.push(Moment::new(Milestone::WorkRuns, to.max(last), None, None).estimated());
        }
        // Work is usually readied just before the call that keeps it waiting.
        moments.sort_by_key(|moment| moment.at);
        moments
    }

    fn tell_wait_for_cpu(&self, wait: &Wait) -> Vec<Moment> {
        let is_it =
            |chain: &&Chain| Some(chain.woken) == wait.tid && chain.running_at == wait.during.to;
        if let Some(chain) = self.journal.chains.iter().rev().find(is_it) {
            return chain.moments();
        }
        let own = self.cpus.waits_during(wait.during).find(|it| Some(it.tid) == wait.tid);
        let began = if own.is_some_and(|it| it.preempted) {
            Milestone::SwitchOut
        } else {
            Milestone::Woken
        };
        let mut moments = vec![Moment::new(began, wait.during.from, wait.tid, None)];
        if !wait.ongoing {
            moments.push(Moment::new(Milestone::SwitchIn, wait.during.to, wait.tid, None));
        }
        moments
    }

    /// How the P that weighed most was taken, and how it was got back.
    fn tell_hold(&self, wait: &Wait, charge: &Charge) -> Vec<Moment> {
        let Some((p, chief)) = &charge.chief else { return Vec::new() };
        let Some(timeline) = self.procs.get(usize::from(p.0)) else { return Vec::new() };
        let alike = timeline
            .during(wait.during)
            .filter(|(_, it)| (it.holder, it.state) == (chief.holder, chief.state));
        let alike: Vec<_> = alike.collect();
        let (Some((first, first_span)), Some((last, _))) = (alike.first(), alike.last()) else {
            return Vec::new();
        };
        let by_holder = |milestone, at| Moment::new(milestone, at, chief.holder, Some(*p));
        let entered = match chief.state {
            ProcState::Cgo => Milestone::EnterCgo,
            ProcState::Syscall => Milestone::EnterSyscall,
            ProcState::RawSyscall => Milestone::EnterRawSyscall,
            ProcState::PageFault => Milestone::PageFault,
            ProcState::RuntimeLock => Milestone::LockSleep,
            ProcState::OffCpu => Milestone::SwitchOut,
            _ => {
                let asked = alike.iter().find(|(_, span)| span.preempt_requested);
                let asked = asked.filter(|_| charge.cause == Cause::Found(Kind::UnpreemptibleCode));
                return Vec::from_iter(
                    asked.map(|(it, _)| by_holder(Milestone::Preemption, it.from).estimated()),
                );
            }
        };
        let mut moments =
            vec![Moment { timed: first_span.asleep, ..by_holder(entered, first.from) }];
        let held = Interval::new(first.from, last.to);
        let near_the_end = Interval::new(wait.during.from, wait.during.to + self.host.tick_period);
        let retakes = self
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
            let wakes =
                self.journal.sysmon_wakes.iter().filter(|(at, _)| (held.from..until).contains(at));
            let wakes = wakes.take(SYSMON_WAKES_TOLD);
            moments.extend(
                wakes.map(|&(at, tid)| Moment::new(Milestone::SysmonWake, at, Some(tid), Some(*p))),
            );
        }
        match retake {
            Some(chain) => moments.extend(Chain { p: chain.p.or(Some(*p)), ..*chain }.moments()),
            None if wait.ongoing || entered == Milestone::SwitchOut => {}
            None => moments.push(by_holder(Milestone::CallReturn, held.to.min(wait.during.to))),
        }
        moments
    }
}
