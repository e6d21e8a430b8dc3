//! Costly habits that make no single long wait.

use super::{finding::outline, thread_growth::ThreadGrowth};
use crate::{
    event::{Counters, Event, SleepsSeen, Stack, Tick, Wake, What},
    model::{Distribution, Kind, Model, Suspect, Suspects},
    report::{Finding, Severity},
};
use gmp_probe_common::{
    ids::Tid,
    kinds::{Activity, Role, SleepReason, WakeCause},
    sums::Sum,
    time::Nanos,
};

const FEWEST_WAKES: u64 = 100;
const LOCKED_NOTE_PER_SECOND: f64 = 200.0;
const LOCKED_PROBLEM_PER_SECOND: f64 = 2000.0;
const CHURN_PER_SECOND: f64 = 400.0;
/// A process that runs for less than this per wake spends much of its time on the wakes.
const LITTLE_WORK: Nanos = Nanos::from_micros(400);

/// Of the wakes. A healthy server wakes as often, but from many places.
const CHIEF_WAKERS_SHARE: f64 = 0.6;
const FEWEST_WAKERS_SEEN: u64 = 5;

#[derive(Default)]
pub struct Patterns {
    growth: ThreadGrowth,
    locked: Suspects,
    wakers: Suspects,
    wakes_sampled: u64,
    wakes_by_program: u64,
    /// The sleeps that only the kernel counted, of locked threads and of the other workers.
    counted_locked: u64,
    counted_workers: u64,
    /// Ticks that met a locked thread as it passed its P on or took one.
    handoffs_met: u64,
    /// And those that met one in a call, where it may sleep as often for its own reasons.
    locked_calls_met: u64,
}

impl Patterns {
    #[inline]
    pub fn note(&mut self, event: &Event, model: &Model) {
        self.growth.note(event, model);
        match &event.what {
            What::Sleep(sleep) if sleep.reason == SleepReason::LockedGoroutine => {
                vote(&mut self.locked, sleep.stack.as_ref())
            }
            What::Wake(Wake { stack: Some(stack), .. }) => self.note_waker(stack),
            What::Tick(Tick { tid, activity, stack: Some(stack), .. })
                if model.sight().coverage().sleeps == SleepsSeen::Glimpsed =>
            {
                let is_locked = role(*tid, model) == Role::Locked;
                if is_locked && *activity == Activity::Scheduler {
                    self.handoffs_met += 1;
                    vote(&mut self.locked, Some(stack));
                } else if is_locked && matches!(activity, Activity::Syscall | Activity::Cgo) {
                    self.locked_calls_met += 1;
                } else if stack.find(&["runtime.ready", "runtime.newproc"]).is_some()
                    && stack.find(&["runtime.startm"]).is_some()
                {
                    self.note_waker(stack);
                }
            }
            What::Counters(Counters { tid, sleeps, .. }) => match role(*tid, model) {
                Role::Locked => self.counted_locked = self.counted_locked.saturating_add(*sleeps),
                Role::Worker => self.counted_workers = self.counted_workers.saturating_add(*sleeps),
                _ => {}
            },
            _ => {}
        }
    }

    fn note_waker(&mut self, stack: &Stack) {
        self.wakes_sampled += 1;
        // Timers and the poller ready goroutines too, and no line of the program can help it.
        if stack.culprit().is_own() {
            self.wakes_by_program += 1;
            vote(&mut self.wakers, Some(stack));
        }
    }

    fn locked_wakes(&self, model: &Model) -> Distribution {
        let counted =
            if self.handoffs_met * 3 > self.locked_calls_met { self.counted_locked } else { 0 };
        with_more(model.threads().wakes().of(WakeCause::LockedGoroutine), counted)
    }

    pub fn findings(&self, model: &Model) -> impl Iterator<Item = Finding> {
        [self.growth.finding(model), self.locked_handoff(model), self.wake_churn(model)]
            .into_iter()
            .flatten()
    }

    fn locked_handoff(&self, model: &Model) -> Option<Finding> {
        let wakes = &self.locked_wakes(model);
        let rate = rate(wakes, model)?;
        let severity = grade(rate, LOCKED_NOTE_PER_SECOND, LOCKED_PROBLEM_PER_SECOND)?;
        Some(Finding {
            evidence: vec![format!(
                "{rate:.0} times a second one thread passed its P to a locked one and went to sleep."
            )],
            ..outline(Kind::LockedThreadHandoff, severity, wakes, &self.locked, model)
        })
    }

    /// Only ever a note: it wastes CPU, but nobody waits, and many healthy servers do it.
    fn wake_churn(&self, model: &Model) -> Option<Finding> {
        let wakes = &with_more(model.threads().wakes().of(WakeCause::Ready), self.counted_workers);
        // Talking to a locked goroutine readies goroutines too.
        if self.locked_wakes(model).count.saturating_mul(3) > wakes.count {
            return None;
        }
        let rate =
            rate(wakes, model)? * self.wakes_by_program as f64 / self.wakes_sampled.max(1) as f64;
        let running: Nanos = model.threads().all().map(|thread| thread.accounts.running()).sum();
        let work = running / wakes.count;
        let has_one_source = self.wakes_by_program >= FEWEST_WAKERS_SEEN
            && self.wakers.shares().next().is_some_and(|(_, it)| it >= CHIEF_WAKERS_SHARE);
        (rate >= CHURN_PER_SECOND && work < LITTLE_WORK && has_one_source).then(|| Finding {
            evidence: vec![format!("{rate:.0} wakes a second for ready goroutines, with {work} of CPU time in all for each.")],
            ..outline(Kind::WakeChurn, Severity::Note, wakes, &self.wakers, model)
        })
    }
}

fn role(tid: Tid, model: &Model) -> Role {
    model.threads().get(tid).map_or_default(|thread| thread.role)
}

/// The wakes that were only counted are taken to be like those that were timed.
fn with_more(timed: &Distribution, count: u64) -> Distribution {
    let mut all = timed.clone();
    if count > 0 {
        all.record_sum(Sum { count, total: timed.total / timed.count * count });
    }
    all
}

fn vote(suspects: &mut Suspects, stack: Option<&Stack>) {
    if let Some(stack) = stack {
        suspects.accuse(&Suspect::Code(stack.clone()), 1.0);
    }
}

/// Per second, if there are enough to tell.
fn rate(wakes: &Distribution, model: &Model) -> Option<f64> {
    (wakes.count >= FEWEST_WAKES).then(|| wakes.count as f64 / model.watched().len().as_secs_f64())
}

fn grade(value: f64, note: f64, problem: f64) -> Option<Severity> {
    (value >= note).then_some(if value >= problem { Severity::Problem } else { Severity::Note })
}
