//! Goroutines that keep taking new threads, by blocking in a call or under `LockOSThread`.

use super::{advice, finding::outline};
use crate::{
    event::{Absence, Event, Frame, Sleep, SleepsSeen, What, goroutines::GoroutineSample},
    model::{Distribution, Interval, Kind, Model, Suspect, Suspects, goroutines::classes, is_call},
    report::{Finding, Severity},
};
use gmp_probe_common::{
    ids::Tid,
    kinds::SleepReason,
    time::{Nanos, Timestamp},
};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A new thread is put down to one that blocked no longer ago than a retake takes.
const RETAKE_WITHIN: Nanos = Nanos::from_millis(50);
const NOTE_FROM: u64 = 16;
const PROBLEM_FROM: u64 = 50;
/// Threads that all start within this are one burst, as when a pool is filled.
const ONE_BURST: Nanos = Nanos::from_millis(200);
const BURST_PROBLEM_FROM: u64 = 200;
/// Calls of which none has returned in this time are taken never to.
const ENDLESS: Nanos = Nanos::from_secs(1);
const MAX_SITES: usize = 4096;

/// The threads that are blocked at one line of the program.
#[derive(Default)]
struct Crowd {
    now: u64,
    most: u64,
    /// In the last sample of the goroutines.
    sampled: u64,
}

#[derive(Default)]
pub struct ThreadGrowth {
    /// With the line, if that is known.
    blocked: FxHashMap<Tid, Option<Arc<Frame>>>,
    most_blocked: u64,
    last_blocked_at: Timestamp,
    crowds: FxHashMap<Arc<Frame>, Crowd>,
    /// By how much each crowd has grown: a frequent short call costs few threads.
    callers: Suspects,
    /// The time that each new thread took to start.
    starts: Distribution,
    started: Option<Interval>,
    /// How many of the blocked have come back.
    returns: u64,
}

fn keeps_its_thread(reason: SleepReason) -> bool {
    is_call(reason) || reason == SleepReason::LockedGoroutine
}

impl ThreadGrowth {
    #[inline]
    pub fn note(&mut self, event: &Event, model: &Model) {
        match &event.what {
            What::Counters(counters) if counters.new_thread => {
                self.note_start(event.at - (counters.running + counters.asleep) / 2, Nanos::ZERO)
            }
            What::Goroutines(sample) if model.sight().coverage().sleeps == SleepsSeen::Glimpsed => {
                self.count_crowds(sample)
            }
            What::Sleep(sleep) if keeps_its_thread(sleep.reason) => {
                self.last_blocked_at = event.at;
                if self.block(sleep)
                    && let Some(stack) = &sleep.stack
                {
                    self.callers.accuse(&Suspect::Code(stack.clone()), 1.0);
                }
            }
            What::AsleepAtStart(sleep) if keeps_its_thread(sleep.reason) => _ = self.block(sleep),
            // While short sleeps are summed, this may be the only word of one that has grown long.
            What::StillAway(absence)
                if keeps_its_thread(absence.reason) && !self.blocked.contains_key(&absence.tid) =>
            {
                let Absence { tid, reason, syscall, .. } = *absence;
                self.block(&Sleep { tid, reason, syscall, p: None, stack: None });
            }
            What::Resume(absence)
                if absence.new_thread && event.at - self.last_blocked_at < RETAKE_WITHIN =>
            {
                self.note_start(event.at, event.at - absence.runnable_at);
            }
            What::Resume(absence)
                if keeps_its_thread(absence.reason) || absence.left_at == Timestamp::NEVER =>
            {
                self.returns += u64::from(self.crowds_with(absence.tid) >= NOTE_FROM);
                self.unblock(absence.tid);
            }
            What::Exit { tid } => self.unblock(*tid),
            _ => {}
        }
    }

    fn note_start(&mut self, at: Timestamp, took: Nanos) {
        self.starts.record(took);
        let now = Interval::new(at, at);
        self.started = Some(self.started.map_or(now, |it| it.hull(now)));
    }

    /// Where no event tells of each sleep.
    fn count_crowds(&mut self, sample: &GoroutineSample) {
        let keeping = sample.groups.iter().filter(|group| group.keeps_thread);
        self.most_blocked =
            self.most_blocked.max(keeping.clone().map(|it| it.count).sum::<f64>() as u64);
        for class in classes(keeping.map(|it| (it, it.count)), |it| it.stack.culprit()) {
            let (stack, count) = (&class.example.stack, class.weight as u64);
            if self.crowds.len() < MAX_SITES {
                let crowd = self.crowds.entry(stack.culprit().clone()).or_default();
                self.returns += u64::from(count * 2 < std::mem::replace(&mut crowd.sampled, count));
                if count > crowd.most {
                    self.callers.accuse(&Suspect::Code(stack.clone()), (count - crowd.most) as f64);
                    crowd.most = count;
                }
            }
        }
    }

    /// How many are blocked where this thread is.
    fn crowds_with(&self, tid: Tid) -> u64 {
        self.blocked
            .get(&tid)
            .and_then(|site| self.crowds.get(site.as_ref()?))
            .map_or(0, |it| it.now)
    }

    /// Returns whether its crowd has never been so large.
    fn block(&mut self, sleep: &Sleep) -> bool {
        self.unblock(sleep.tid);
        let site = sleep.stack.as_ref().map(|stack| stack.culprit().clone());
        let site = site.filter(|it| self.crowds.len() < MAX_SITES || self.crowds.contains_key(it));
        self.blocked.insert(sleep.tid, site.clone());
        self.most_blocked = self.most_blocked.max(self.blocked.len() as u64);
        let Some(crowd) = site.map(|site| self.crowds.entry(site).or_default()) else {
            return false;
        };
        crowd.now += 1;
        let has_grown = crowd.now > crowd.most;
        crowd.most = crowd.most.max(crowd.now);
        has_grown
    }

    fn unblock(&mut self, tid: Tid) {
        if let Some(crowd) =
            self.blocked.remove(&tid).flatten().and_then(|it| self.crowds.get_mut(&it))
        {
            crowd.now -= 1;
        }
    }

    pub fn finding(&self, model: &Model) -> Option<Finding> {
        let (created, blocked, span) = (self.starts.count, self.most_blocked, self.started?.len());
        let severity = match created.min(blocked) {
            ..NOTE_FROM => return None,
            BURST_PROBLEM_FROM.. => Severity::Problem,
            PROBLEM_FROM.. if span > ONE_BURST => Severity::Problem,
            _ => Severity::Note,
        };
        let mut finding = outline(Kind::ThreadGrowth, severity, &self.starts, &self.callers, model);
        let is_a_call = !finding.stack.iter().any(|frame| frame.function == "runtime.gopark");
        if self.returns == 0 && span >= ENDLESS && is_a_call {
            finding.advice = vec![advice::ENDLESS_CALLS.into()];
        }
        Some(Finding {
            evidence: vec![format!(
                "{created} threads were created in {span}; up to {blocked} were blocked at once."
            )],
            ..finding
        })
    }
}
