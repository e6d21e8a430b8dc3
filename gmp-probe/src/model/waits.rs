//! Finds work that waited, by seeing the same work in one sample after another.
//!
//! A wait's ends each lie between two samples. Each is put where it is likeliest, but less than
//! a tick from a sighting, so a gap in the samples cannot make a wait long.

use super::{Interval, Thread};
use gmp_probe_common::{
    ids::{Address, PId, Tid},
    kinds::Role,
    records::{Proc, Sched, Turn},
    time::{Nanos, Timestamp},
    vocabulary,
};
use serde::Serialize;
use std::collections::VecDeque;

/// A turn's number wraps, so where goroutines pass this fast two sightings can be a coincidence.
const CHURN_WINDOW: Nanos = Nanos::from_millis(100);
const CHURN_PASSERS: u32 = 3;

vocabulary! {
    #[derive(Serialize)]
    #[serde(rename_all = "snake_case")]
    Work {
        /// Including one whose thread came back from a syscall, or in from C, and found no P.
        Goroutine = "goroutine",
        Timer = "timer",
        Descriptor = "descriptor",
        /// A thread that wanted a CPU.
        Thread = "thread",
        /// The goroutine that asked for the world to stop.
        WorldStop = "world_stop",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    pub work: Work,
    pub during: Interval,
    /// The P whose queue or timers it was in.
    pub p: Option<PId>,
    pub tid: Option<Tid>,
    /// Null if unknown.
    pub goroutine: Address,
    /// For a descriptor, when its goroutine was first seen in a queue. Never, if it was not.
    pub polled_at: Timestamp,
    /// It had not ended when last seen.
    pub ongoing: bool,
}

impl Wait {
    pub(super) fn of_thread(work: Work, during: Interval, tid: Option<Tid>) -> Self {
        let polled_at = Timestamp::NEVER;
        Self { work, during, p: None, tid, goroutine: Address::NULL, polled_at, ongoing: false }
    }
}

/// A wait that may not be over.
#[derive(Clone, Copy, Debug)]
struct Open {
    wait: Wait,
    /// A turn, a deadline or a place in a queue.
    key: u64,
    /// It has certainly waited from here to the end of `wait.during`.
    certain_from: Timestamp,
    /// How many more sightings it takes to believe in it.
    doubts: u32,
}

impl Open {
    fn new(
        work: Work,
        key: u64,
        goroutine: Address,
        p: Option<PId>,
        from: Timestamp,
        certain: Interval,
    ) -> Self {
        let wait =
            Wait { p, goroutine, ..Wait::of_thread(work, Interval::new(from, certain.to), None) };
        Self { wait, key, certain_from: certain.from, doubts: 0 }
    }

    fn sight(&mut self, at: Timestamp) {
        self.doubts = self.doubts.saturating_sub(1);
        self.wait.during.to = self.wait.during.to.max(at);
    }
}

/// Counts the goroutines that were seen in one place only once.
#[derive(Clone, Copy, Debug, Default)]
struct Churn {
    passers: u32,
    last: Timestamp,
}

impl Churn {
    fn note(&mut self, gone: &Open) {
        if gone.wait.during.to - gone.certain_from < Nanos::from_millis(1) {
            let at = gone.wait.during.to;
            self.passers =
                if at - self.last < CHURN_WINDOW { self.passers.saturating_add(1) } else { 1 };
            self.last = at;
        }
    }

    fn doubts(&self, now: Timestamp) -> u32 {
        if self.passers >= CHURN_PASSERS && now - self.last < CHURN_WINDOW { 2 } else { 0 }
    }
}

#[derive(Clone, Debug, Default)]
struct Local {
    seen_at: Timestamp,
    head: u32,
    tail: u32,
    /// One for the last goroutine of each batch of arrivals, oldest first.
    queue: VecDeque<Open>,
    runnext: Option<Open>,
    timer: Option<Open>,
    churn: Churn,
}

/// Decides which waits count, and collects them.
#[derive(Debug)]
struct Judge {
    threshold: Nanos,
    tick_period: Nanos,
    ended: Vec<Wait>,
}

impl Judge {
    /// An estimate must reach the threshold, and sightings must prove most of it.
    fn counts(&self, open: &Open, to: Timestamp) -> bool {
        let certain = open.wait.during.to - open.certain_from;
        open.doubts == 0
            && to - open.wait.during.from >= self.threshold
            && certain * 4 >= self.threshold * 3
    }

    /// It was gone by `gone_at`, and probably after `share` of the gap.
    fn close(&mut self, open: &Open, gone_at: Timestamp, share: (u32, u32)) {
        let last_seen = open.wait.during.to;
        let to = last_seen + self.part(gone_at - last_seen, share);
        if self.counts(open, to) {
            self.ended.push(Wait { during: Interval::new(open.wait.during.from, to), ..open.wait });
        }
    }

    fn part(&self, gap: Nanos, (numerator, denominator): (u32, u32)) -> Nanos {
        gap.min(self.tick_period) * numerator.into() / denominator.into()
    }

    /// When the last of `count` things that happened unseen in `gap` probably did.
    fn last_of(&self, count: u32, gap: Interval) -> Timestamp {
        gap.to - self.part(gap.len(), (1, count + 1))
    }
}

const HALF: (u32, u32) = (1, 2);

#[derive(Debug)]
pub(super) struct Waits {
    judge: Judge,
    /// Nothing is known of the time before this.
    floor: Timestamp,
    local: Vec<Local>,
    global: Vec<Open>,
    global_seen_at: Timestamp,
    global_churn: Churn,
}

impl Waits {
    pub fn new(threshold: Nanos, tick_period: Nanos, floor: Timestamp) -> Self {
        Self {
            judge: Judge { threshold, tick_period, ended: Vec::new() },
            floor,
            local: Vec::new(),
            global: Vec::new(),
            global_seen_at: Timestamp::NEVER,
            global_churn: Churn::default(),
        }
    }

    /// Only a P's holder adds to its queue, so new work came while that was `awake`.
    pub fn observe_proc(&mut self, proc: &Proc, awake: Interval, at: Timestamp) {
        let index = usize::from(proc.id.0);
        if self.local.len() <= index {
            self.local.resize_with(index + 1, Local::default);
        }
        let (local, judge, p) = (&mut self.local[index], &mut self.judge, Some(proc.id));
        let first_look = local.seen_at <= self.floor;
        let since = awake.from.max(local.seen_at).max(self.floor);
        let unseen = Interval::new(since, if awake.to > since { awake.to.min(at) } else { at });
        // What has been there since its holder fell asleep has certainly waited since.
        let certain = Interval::new(unseen.to, at);

        let left = proc.queue_head.wrapping_sub(local.head);
        while let Some(front) = local.queue.front()
            && let place = (front.key as u32).wrapping_sub(local.head)
            && (place < left || first_look)
        {
            judge.close(front, at, (place.min(left).saturating_add(1), left.saturating_add(1)));
            local.queue.pop_front();
        }
        local.queue.iter_mut().for_each(|open| open.sight(at));
        let queued = proc.queue_tail.wrapping_sub(proc.queue_head);
        let arrived = if first_look { queued } else { proc.queue_tail.wrapping_sub(local.tail) };
        if (1..=256).contains(&queued) && arrived > 0 && local.queue.len() < 256 {
            let (last, from) =
                (proc.queue_tail.wrapping_sub(1), judge.last_of(arrived.min(256), unseen));
            local.queue.push_back(Open::new(
                Work::Goroutine,
                last.into(),
                proc.oldest,
                p,
                from,
                certain,
            ));
        }
        if let Some(front) = local.queue.front_mut() {
            front.wait.goroutine = proc.oldest;
        }
        (local.head, local.tail, local.seen_at) = (proc.queue_head, proc.queue_tail, at);

        if let Some(gone) = follow(&mut local.runnext, proc.runnext.0, at) {
            local.churn.note(&gone);
            judge.close(&gone, at, HALF);
        }
        if local.runnext.is_none() && proc.runnext != Turn::NONE {
            let (key, from) = (proc.runnext.0, judge.last_of(1, unseen));
            let open = Open::new(Work::Goroutine, key, proc.runnext.goroutine(), p, from, certain);
            // With its holder asleep, nothing passes through.
            let doubts = if awake.to <= at { 0 } else { local.churn.doubts(at) };
            local.runnext = Some(Open { doubts, ..open });
        }

        if let Some(gone) = follow(&mut local.timer, proc.timer.0, at) {
            judge.close(&gone, at, HALF);
        }
        if local.timer.is_none() && proc.timer.known().is_some_and(|due| due <= at) {
            let due = Interval::new(proc.timer.max(self.floor), at);
            local.timer =
                Some(Open::new(Work::Timer, proc.timer.0, proc.timer_goroutine, p, due.from, due));
        }
    }

    /// `scheduled` says that a P has been through the scheduler since the last sample, and so may have
    /// polled: the descriptor that became ready then need not be the one that is waiting now.
    pub fn observe_global(
        &mut self,
        sched: &Sched,
        sampler: &Thread,
        scheduled: bool,
        at: Timestamp,
    ) {
        let (by_sysmon, resumed_at) = (sampler.role == Role::Sysmon, sampler.resumed_at);
        let seen = [sched.unpolled, sched.global_head, sched.followed];
        for gone in self.global.extract_if(.., |open| !seen.contains(&Turn(open.key))) {
            self.global_churn.note(&gone);
            self.judge.close(&gone, at, HALF);
        }
        self.global.iter_mut().for_each(|open| open.sight(at));
        let previous = std::mem::replace(&mut self.global_seen_at, at).max(self.floor);
        let ready_at =
            Some(sched.descriptor_ready_at).filter(|ready| (previous..=at).contains(ready));
        for turn in seen.into_iter().filter_map(Turn::known) {
            let unpolled = turn == sched.unpolled;
            if let Some(open) = self.global.iter_mut().find(|open| open.key == turn.0) {
                if !unpolled && open.wait.polled_at == Timestamp::NEVER {
                    open.wait.polled_at = at;
                }
                continue;
            }
            // What sysmon has just put in the global queue came from its own poll.
            let ready_at = ready_at.filter(|_| unpolled || by_sysmon && turn == sched.global_head);
            let from = ready_at
                .unwrap_or(self.judge.last_of(1, Interval::new(previous.max(resumed_at), at)));
            let work =
                if unpolled || ready_at.is_some() { Work::Descriptor } else { Work::Goroutine };
            let certain = Interval::new(ready_at.filter(|_| !scheduled).unwrap_or(at), at);
            let mut open = Open::new(work, turn.0, turn.goroutine(), None, from, certain);
            if work == Work::Goroutine {
                open.doubts = self.global_churn.doubts(at);
            } else if !unpolled {
                open.wait.polled_at = at;
            }
            self.global.push(open);
        }
    }

    /// Nothing has changed since the last sample.
    pub fn extend_global(&mut self, at: Timestamp) {
        self.global.iter_mut().for_each(|open| open.sight(at));
        self.global_seen_at = at;
    }

    fn open(&self) -> impl Iterator<Item = &Open> {
        let local =
            self.local.iter().flat_map(|it| it.queue.iter().chain(&it.runnext).chain(&it.timer));
        local.chain(&self.global)
    }

    /// The open waits that already count.
    pub fn ongoing(&self) -> impl Iterator<Item = Wait> {
        let counted = self.open().filter(|open| self.judge.counts(open, open.wait.during.to));
        counted.map(|open| Wait { ongoing: true, ..open.wait })
    }

    /// The start of the oldest wait that has been seen since `horizon` and may yet count.
    pub fn oldest_open(&self, horizon: Timestamp) -> Option<Timestamp> {
        self.open()
            .map(|open| open.wait.during)
            .filter(|it| it.to >= horizon)
            .map(|it| it.from)
            .min()
    }

    /// Ends every wait where it was last seen, and starts afresh at `floor`.
    pub fn abandon(&mut self, floor: Timestamp) {
        let ongoing: Vec<_> = self.ongoing().collect();
        self.judge.ended.extend(ongoing);
        self.local.clear();
        self.global.clear();
        self.floor = self.floor.max(floor);
    }

    pub fn take_ended(&mut self) -> impl Iterator<Item = Wait> {
        self.judge.ended.drain(..)
    }
}

/// Sights the open wait if it has this key; otherwise takes it out.
fn follow(open: &mut Option<Open>, key: u64, at: Timestamp) -> Option<Open> {
    let gone = open.take_if(|open| open.key != key);
    if let Some(open) = open {
        open.sight(at);
    }
    gone
}
