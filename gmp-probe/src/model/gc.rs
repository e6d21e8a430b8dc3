//! What the garbage collector costs: the runtime's own counts, and the ticks that met it.

use super::{Interval, Suspect, Suspects, Wait, Work};
use crate::event::{
    GcState, Origin, RuntimeWork, Stack, Tick,
    goroutines::{Doing, GoroutineSample},
};
use gmp_probe_common::{
    ids::Address,
    time::{Nanos, Timestamp},
};

/// At each reading, so that a process that runs for days is blamed on what allocates now.
const FADING: f64 = 0.95;
/// An assist goes on if it meets another tick within so many periods.
const MISSED_TICKS: u64 = 3;

/// A goroutine that was made to help the collector before it got its memory.
struct Assist {
    goroutine: Address,
    /// From its first tick to its last.
    seen: Interval,
    stack: Stack,
}

#[derive(Default)]
pub struct Gc {
    threshold: Nanos,
    tick_period: Nanos,
    pub latest: Option<GcState>,
    /// These count from the start of the capture.
    pub cycles: u64,
    pub cycles_by_limit: u64,
    pub paused: Nanos,
    /// The process's CPU time, and the collector's part. What it did on idle Ps is in neither.
    pub all_cpu: Nanos,
    pub cpu: Nanos,
    /// Those of its ticks that have a stack of their own.
    stacks_taken: u64,
    /// The goroutines' time in assists, running and parked.
    pub assisting: Nanos,
    pub parked: Nanos,
    pub allocators: Suspects,
    read_at: Timestamp,
    /// Between the last two readings, if there were several cycles.
    cycle_period: Option<Nanos>,
    open: Vec<Assist>,
    ended: Vec<Wait>,
}

impl Gc {
    pub(super) fn new(threshold: Nanos, tick_period: Nanos) -> Self {
        Self { threshold, tick_period, ..Self::default() }
    }

    pub fn is_paced_by_limit(&self) -> bool {
        self.cycles_by_limit * 2 > self.cycles
            || self.cycles == 0 && self.latest.is_some_and(|it| it.is_paced_by_limit())
    }

    /// The collector's share of the CPU time, less its standard error.
    pub fn least_cpu_share(&self) -> f64 {
        let share = self.cpu.share_of(self.all_cpu);
        share - (share * (1.0 - share) / self.stacks_taken.max(1) as f64).sqrt()
    }

    pub(super) fn note_state(&mut self, state: &GcState, at: Timestamp) {
        let since = std::mem::replace(&mut self.read_at, at);
        if let Some(before) = self.latest.replace(*state) {
            let cycles = state.cycles.saturating_sub(before.cycles);
            self.cycle_period = (cycles > 1).then(|| (at - since) / cycles);
            self.cycles = self.cycles.saturating_add(cycles);
            self.cycles_by_limit = self
                .cycles_by_limit
                .saturating_add(if state.is_paced_by_limit() { cycles } else { 0 });
            self.paused += state.paused - before.paused;
        }
        self.allocators.fade(FADING);
    }

    pub(super) fn tick(&mut self, tick: &Tick, at: Timestamp) {
        let (work, goroutine) =
            (tick.stack.as_ref().and_then(Stack::runtime_work), tick.turn.goroutine());
        if work != Some(RuntimeWork::IdleMarking) {
            self.all_cpu += self.tick_period;
            self.stacks_taken += u64::from(!tick.stack_is_borrowed);
            self.cpu +=
                if work.is_some_and(RuntimeWork::is_gc) { self.tick_period } else { Nanos::ZERO };
        }
        let Some(stack) = &tick.stack else { return };
        if stack.is_allocating() && stack.culprit().origin == Origin::Program {
            self.allocators.accuse(&Suspect::Code(stack.clone()), 1.0);
        }
        if work == Some(RuntimeWork::Assist) {
            self.assisting += self.tick_period;
        }
        let is_assisting = work == Some(RuntimeWork::Assist) && !tick.stack_is_borrowed;
        self.close(|it| it.goroutine == goroutine && !is_assisting, at);
        if is_assisting {
            match self.open.iter_mut().find(|it| it.goroutine == goroutine) {
                Some(assist) => assist.seen.to = at,
                None => self.open.push(Assist {
                    goroutine,
                    seen: Interval::new(at, at),
                    stack: stack.clone(),
                }),
            }
        }
    }

    pub(super) fn sample(&mut self, sample: &GoroutineSample) {
        let parked = sample.groups.iter().filter(|it| {
            it.doing == Doing::Runtime && it.stack.runtime_work() == Some(RuntimeWork::Assist)
        });
        for group in parked {
            self.parked += Nanos((sample.span.0 as f64 * group.count) as u64);
            self.allocators.accuse(&Suspect::Code(group.stack.clone()), group.count);
        }
    }

    fn close(&mut self, has_ended: impl Fn(&Assist) -> bool, now: Timestamp) {
        let (period, threshold) = (self.tick_period, self.threshold);
        let ended = self
            .open
            .extract_if(.., |it| has_ended(it) || now - it.seen.to > period * MISSED_TICKS);
        // Two brief assists in a row meet two ticks as well, so the ticks alone must span the threshold.
        self.ended.extend(ended.filter(|it| it.seen.len() >= threshold).map(|it| Wait {
            waiter: Some(it.stack),
            ..Wait::of_thread(Work::Assist, it.seen.widened(period / 2), None)
        }));
    }

    /// The assists that reached the threshold and have ended by `now`.
    pub(super) fn take_long_assists(&mut self, now: Timestamp) -> impl Iterator<Item = Wait> {
        self.close(|_| false, now);
        // An assist ends with its cycle, so ticks that span many cycles have met many assists.
        let longest = self.cycle_period.map_or(Nanos(u64::MAX), |period| period * 3);
        self.ended.drain(..).filter(move |it| it.during.len() <= longest)
    }
}
