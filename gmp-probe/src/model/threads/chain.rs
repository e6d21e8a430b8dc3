//! A wake, from its cause to the woken thread's switch-in.

use crate::model::{Step, StepKind};
use gmp_probe_common::{
    ids::{PId, Tid},
    kinds::{Stage, WakeCause},
    time::{Nanos, Timestamp},
};

/// Stages older than this belong to an attempt that woke nobody.
const LONGEST_ATTEMPT: Nanos = Nanos::from_millis(20);

/// When the waker passed each stage; never, where the uprobes and futex hooks did not see it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stages {
    pub handoffp: Timestamp,
    pub startm: Timestamp,
    pub futex_wake: Timestamp,
}

impl Stages {
    /// Each stage begins a new attempt, as far as the later ones go.
    pub(super) fn note(&mut self, stage: Stage, at: Timestamp) {
        match stage {
            Stage::Handoffp => *self = Self { handoffp: at, ..Self::default() },
            Stage::Startm => (self.startm, self.futex_wake) = (at, Timestamp::NEVER),
            Stage::FutexWake => self.futex_wake = at,
            Stage::Stopm | Stage::NoSleeper => *self = Self::default(),
        }
    }

    /// The stages that led to a wake with this cause at `at`.
    #[inline]
    pub(super) fn take(&mut self, cause: WakeCause, new_thread: bool, at: Timestamp) -> Self {
        let seen = std::mem::take(self);
        let keep = |stage: Timestamp, applies: bool| {
            if applies && at - stage < LONGEST_ATTEMPT { stage } else { Timestamp::NEVER }
        };
        Self {
            handoffp: keep(seen.handoffp, cause == WakeCause::Handoff),
            startm: keep(seen.startm, passes_startm(cause) || new_thread),
            futex_wake: keep(seen.futex_wake, !new_thread),
        }
    }
}

fn passes_startm(cause: WakeCause) -> bool {
    use WakeCause::{Handoff, Poller, Ready, Timer, WorkSearch, Yield};
    matches!(cause, Ready | Handoff | Poller | Timer | WorkSearch | Yield)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chain {
    pub cause: WakeCause,
    /// None for an interrupt or another process.
    pub waker: Option<Tid>,
    pub woken: Tid,
    /// The P passed with the wake.
    pub p: Option<PId>,
    /// It is sysmon's handoff of a P that it has retaken.
    pub retake: bool,
    pub new_thread: bool,
    pub stages: Stages,
    pub runnable_at: Timestamp,
    pub running_at: Timestamp,
}

impl Chain {
    /// The first stage that was seen.
    #[inline]
    pub fn began_at(&self) -> Timestamp {
        let Stages { handoffp, startm, futex_wake } = self.stages;
        handoffp.known().or(startm.known()).or(futex_wake.known()).unwrap_or(self.runnable_at)
    }

    #[inline]
    pub fn latency(&self) -> Nanos {
        self.running_at - self.began_at()
    }

    /// In order. The waker's stack proves the stages that no probe timed; they get the next time.
    pub fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        if self.waker.is_some() {
            let Stages { handoffp, startm, futex_wake } = self.stages;
            let handoff = self.cause == WakeCause::Handoff;
            let last = if self.new_thread { StepKind::NewThread } else { StepKind::FutexWake };
            let stages = [
                (last, true, futex_wake.known().or(self.new_thread.then_some(self.runnable_at))),
                (
                    StepKind::Startm,
                    passes_startm(self.cause) || startm.known().is_some(),
                    startm.known(),
                ),
                (StepKind::Handoffp, handoff, handoffp.known()),
                (StepKind::Retake, self.retake, None),
            ];
            let mut next = self.runnable_at;
            for (kind, _, seen) in stages.into_iter().filter(|(_, passed, _)| *passed) {
                next = seen.unwrap_or(next).min(next);
                let step = Step::new(kind, next, self.waker, self.p);
                steps.push(Step { other: Some(self.woken), timed: seen.is_some(), ..step });
            }
            steps.reverse();
        } else {
            steps.push(Step::new(StepKind::Woken, self.runnable_at, Some(self.woken), None));
        }
        steps.push(Step::new(StepKind::SwitchIn, self.running_at, Some(self.woken), self.p));
        steps
    }
}
