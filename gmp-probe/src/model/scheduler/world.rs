//! The scheduler's shared state over time, and its stops of the world.

use crate::{
    event::{Sched, Stack},
    model::{Distribution, Interval},
};
use gmp_probe_common::{
    ids::Tid,
    kinds::Occasion,
    time::{Nanos, Timestamp},
};
use std::collections::VecDeque;

const MAX_LOOKS: usize = 1 << 15;
const PAUSES_KEPT: usize = 64;
/// Some thread is on a CPU or wakes often throughout a pause, and is sampled at every level.
const LONGEST_UNSEEN_PAUSE: Nanos = Nanos::from_millis(50);
const GC_FUNCTIONS: [&str; 3] =
    ["runtime.gcStart", "runtime.gcMarkDone", "runtime.gcMarkTermination"];

/// A stop of the world that a sample saw. Most of those under a millisecond go unseen.
#[derive(Clone, Debug, PartialEq)]
pub struct Pause {
    /// From the request to the restart.
    pub during: Interval,
    /// When the last P stopped.
    pub stopped_at: Timestamp,
    pub requester: Option<Tid>,
    pub request: Option<Stack>,
}

impl Pause {
    pub fn stopping(&self) -> Interval {
        Interval::new(self.during.from, self.stopped_at.min(self.during.to))
    }

    /// None if the requester's stack was not seen.
    pub fn is_for_gc(&self) -> Option<bool> {
        Some(self.request.as_ref()?.find(&GC_FUNCTIONS).is_some())
    }
}

/// What a sample says of the conditions for waiting work.
#[derive(Clone, Copy, Debug)]
pub(in crate::model) struct Look {
    pub at: Timestamp,
    pub p_free: bool,
    /// How much work was waiting, if only briefly.
    pub backlog: u32,
    pub searching: bool,
    pub polling: bool,
    pub sysmon_asleep: bool,
}

pub(in crate::model) struct World {
    pub latest: Sched,
    latest_at: Timestamp,
    looks: VecDeque<Look>,
    open: Option<Pause>,
    pauses: VecDeque<Pause>,
    pub pause_lengths: Distribution,
    tick_period: Nanos,
}

impl World {
    pub fn new(tick_period: Nanos) -> Self {
        let (looks, pauses) = (VecDeque::new(), VecDeque::new());
        Self {
            latest: Sched::default(),
            latest_at: Timestamp::NEVER,
            looks,
            open: None,
            pauses,
            pause_lengths: Distribution::default(),
            tick_period,
        }
    }

    /// Whether new work would find no P.
    pub fn is_crowded(&self) -> bool {
        self.latest_at.known().is_some() && self.latest.is_crowded()
    }

    pub fn latest_at(&self) -> Timestamp {
        self.latest_at
    }

    pub fn open_pause(&self) -> Option<&Pause> {
        self.open.as_ref()
    }

    /// Returns the pause that has ended, if any. `restarted` says that a P has run since the open
    /// pause had stopped it, so that this must be another.
    pub fn observe(
        &mut self,
        sched: &Sched,
        queued: u32,
        restarted: bool,
        at: Timestamp,
    ) -> Option<Pause> {
        let gap = at - self.latest_at;
        let unseen = (gap / 2).min(self.tick_period / 2);
        let ended = self.open.take_if(|_| !sched.world_stopping || restarted).map(|mut pause| {
            // Some thread is on a CPU or wakes often throughout a pause, so a long gap hides its end.
            let is_the_restart = sched.occasion == Occasion::Wake
                && !sched.world_stopping
                && gap < self.tick_period * 2;
            pause.during.to = if is_the_restart { at } else { pause.during.to + unseen };
            self.remember(pause)
        });
        if sched.world_stopping {
            // Threads park within microseconds of the request, whereas a tick comes at any time.
            let from = if sched.occasion == Occasion::Tick { at - unseen } else { at };
            let new = || Pause {
                during: Interval::new(from, at),
                stopped_at: from,
                requester: None,
                request: None,
            };
            self.open.get_or_insert_with(new).during.to = at;
        }
        if self.looks.len() >= MAX_LOOKS {
            self.looks.pop_front();
        }
        self.looks.push_back(Look {
            at,
            p_free: !sched.is_crowded(),
            backlog: queued
                .saturating_add(sched.global_len)
                .max(sched.unpolled.known().is_some().into()),
            searching: sched.spinning > 0,
            polling: sched.polling,
            sysmon_asleep: sched.sysmon_asleep,
        });
        (self.latest, self.latest_at) = (*sched, at);
        ended
    }

    fn remember(&mut self, pause: Pause) -> Pause {
        if self.pauses.len() >= PAUSES_KEPT
            && let Some(shortest) =
                (0..self.pauses.len()).min_by_key(|it| self.pauses[*it].during.len())
        {
            self.pauses.remove(shortest);
        }
        self.pause_lengths.record(pause.during.len());
        self.pauses.push_back(pause.clone());
        pause
    }

    /// This thread has a stopped P and is not parked, so it is the one that asked.
    pub fn note_requester(&mut self, tid: Tid, stack: Option<&Stack>) {
        if let Some(pause) = &mut self.open {
            pause.requester = Some(tid);
            pause.request = pause.request.take().or(stack.cloned());
        }
    }

    /// The requester was still waiting for a P at `at`.
    pub fn note_stopping(&mut self, tid: Tid, at: Timestamp) {
        if let Some(pause) = self.open.as_mut().filter(|pause| pause.requester == Some(tid)) {
            pause.stopped_at = at;
            pause.during.to = pause.during.to.max(at);
        }
    }

    /// Ends the open pause where it was last seen.
    pub fn abandon(&mut self) -> Option<Pause> {
        self.latest_at = Timestamp::NEVER;
        self.open.take().map(|pause| self.remember(pause))
    }

    pub fn pauses_during(&self, window: Interval) -> impl Iterator<Item = &Pause> {
        self.pauses.iter().chain(&self.open).filter(move |pause| pause.during.touches(window))
    }

    /// When the stop that `sleep` began in was over, unless it may still go on.
    pub fn restart_during(&self, sleep: Interval) -> Option<Timestamp> {
        let beginning = Interval::new(sleep.from, sleep.from + self.tick_period);
        let Some(pause) = self.pauses_during(beginning).next() else {
            // Too short for a sample to see.
            return Some(sleep.from);
        };
        let goes_on =
            self.open.as_ref() == Some(pause) && sleep.to - pause.during.to < LONGEST_UNSEEN_PAUSE;
        (!goes_on).then_some(pause.during.to)
    }

    pub fn looks_during(&self, window: Interval) -> impl Iterator<Item = &Look> + Clone {
        let first = self.looks.partition_point(|look| look.at < window.from);
        self.looks.range(first..).take_while(move |look| look.at <= window.to)
    }

    /// The first of the unbroken run of looks, up to the end of `window`, that found a backlog and
    /// no free P.
    pub fn backlog_from(&self, window: Interval) -> Timestamp {
        let until = self.looks.partition_point(|look| look.at < window.to);
        let run = self
            .looks
            .range(..until)
            .rev()
            .take_while(|look| look.at >= window.from && look.backlog > 0 && !look.p_free);
        run.last().map_or(window.to, |look| look.at)
    }

    /// For how much of `window` the latest look passed `test`.
    pub fn time_when(&self, window: Interval, test: impl Fn(&Look) -> bool) -> Nanos {
        self.spans(window).filter(|(look, _)| test(look)).map(|(_, span)| span).sum()
    }

    /// The time that goroutines spent in the queues during `window`, summed over them.
    pub fn time_queued(&self, window: Interval) -> Nanos {
        self.spans(window).map(|(look, span)| span * look.backlog.into()).sum()
    }

    /// Each look, with the part of `window` in which it was the latest.
    fn spans(&self, window: Interval) -> impl Iterator<Item = (&Look, Nanos)> {
        let first = self.looks.partition_point(|look| look.at <= window.from).saturating_sub(1);
        let looks = self.looks.range(first..).take_while(move |look| look.at < window.to);
        let ends = self.looks.iter().skip(first + 1).map(|next| next.at).chain([window.to]);
        looks.zip(ends).map(move |(look, to)| (look, window.overlap(Interval::new(look.at, to))))
    }

    pub fn forget_before(&mut self, horizon: Timestamp) {
        self.looks.drain(..self.looks.partition_point(|look| look.at < horizon).saturating_sub(1));
        self.pauses.retain(|pause| pause.during.to >= horizon);
    }
}
