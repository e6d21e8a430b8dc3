//! Costly habits that make no single long wait.

use super::{finding::outline, thread_growth::ThreadGrowth};
use crate::{
    event::{Event, Origin, Stack, Wake, What},
    model::{Distribution, Kind, Model, Suspect, Suspects},
    report::{Finding, Severity},
};
use gmp_probe_common::{
    kinds::{SleepReason, WakeCause},
    time::Nanos,
};

const FEWEST_WAKES: u64 = 100;
const LOCKED_NOTE_PER_SECOND: f64 = 200.0;
const LOCKED_PROBLEM_PER_SECOND: f64 = 2000.0;
const CHURN_PER_SECOND: f64 = 400.0;
/// A process that runs for less than this per wake spends much of its time on the wakes.
const LITTLE_WORK: Nanos = Nanos::from_millis(1);

#[derive(Default)]
pub struct Patterns {
    growth: ThreadGrowth,
    locked: Suspects,
    wakers: Suspects,
    wakes_sampled: u64,
    wakes_by_program: u64,
}

impl Patterns {
    #[inline]
    pub fn note(&mut self, event: &Event) {
        self.growth.note(event);
        match &event.what {
            What::Sleep(sleep) if sleep.reason == SleepReason::LockedGoroutine => {
                vote(&mut self.locked, sleep.stack.as_ref())
            }
            What::Wake(Wake { stack: Some(stack), .. }) => {
                self.wakes_sampled += 1;
                // Timers and the poller ready goroutines too, and no line of the program can help it.
                if stack.culprit().origin == Origin::Program {
                    self.wakes_by_program += 1;
                    vote(&mut self.wakers, Some(stack));
                }
            }
            _ => {}
        }
    }

    pub fn findings(&self, model: &Model) -> impl Iterator<Item = Finding> {
        [self.growth.finding(model), self.locked_handoff(model), self.wake_churn(model)]
            .into_iter()
            .flatten()
    }

    fn locked_handoff(&self, model: &Model) -> Option<Finding> {
        let wakes = model.threads().wakes().of(WakeCause::LockedGoroutine);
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
        let of = |cause| model.threads().wakes().of(cause);
        let wakes = of(WakeCause::Ready);
        // Talking to a locked goroutine readies goroutines too.
        if of(WakeCause::LockedGoroutine).count.saturating_mul(3) > wakes.count {
            return None;
        }
        let rate =
            rate(wakes, model)? * self.wakes_by_program as f64 / self.wakes_sampled.max(1) as f64;
        let running: Nanos = model.threads().all().map(|thread| thread.accounts.running()).sum();
        let work = running / wakes.count;
        (rate >= CHURN_PER_SECOND && work < LITTLE_WORK).then(|| Finding {
            evidence: vec![format!("{rate:.0} wakes a second for ready goroutines, with {work} of CPU time in all for each.")],
            ..outline(Kind::WakeChurn, Severity::Note, wakes, &self.wakers, model)
        })
    }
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
