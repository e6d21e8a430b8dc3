//! Finds work that waited, by seeing the same work in one sample after another.

mod sightings;
mod unread;
mod wait;
mod waiters;

pub use wait::{Wait, Work};
pub(super) use waiters::Waiters;

use super::{Gap, Interval, ProcTimeline, Thread, Threads};
use crate::event::{Sched, Stack};
use gmp_probe_common::{
    ids::{Address, Turn},
    kinds::Role,
    layout::RUN_QUEUE_SLOTS,
    time::{Nanos, Timestamp},
};
use sightings::{Churn, Judge, Open};
use std::collections::VecDeque;
use unread::Unread;

#[derive(Clone, Debug, Default)]
struct Local {
    seen_at: Timestamp,
    head: u32,
    tail: u32,
    /// One for the last goroutine of each batch of arrivals, oldest first.
    queue: VecDeque<Open>,
    runnext: Option<Open>,
    timer: Option<Open>,
    /// The last deadline seen, and when it first was.
    next_timer: (Timestamp, Timestamp),
    unread_timers: Unread,
    churn: Churn,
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
    unread_descriptors: Unread,
    unread: Vec<(Gap, Interval)>,
    pub waiters: Waiters,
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
            unread_descriptors: Unread::default(),
            unread: Vec::new(),
            waiters: Waiters::new(),
        }
    }

    pub fn describe(&mut self, goroutine: Address, stack: &Stack, at: Timestamp) {
        self.waiters.note(goroutine, stack, at);
    }

    /// Takes a P as it was last seen to be how it is at `at`.
    pub fn observe_proc(&mut self, timeline: &ProcTimeline, threads: &Threads, at: Timestamp) {
        // Only a P's holder adds to its queue, so new work came while that was awake.
        let (proc, awake) = (&timeline.seen, holder_awake(timeline, threads));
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

        // Whoever was at the head has waited in this queue for longer than those behind it.
        let head = local.queue.front().filter(|_| !first_look);
        if let Some(stack) = head.and_then(|it| self.waiters.stack_of(it.goroutine, it.first_seen))
        {
            local.queue.iter_mut().for_each(|open| open.wait.waiter = Some(stack.clone()));
        }
        let left = proc.queue_head.wrapping_sub(local.head);
        while let Some(front) = local.queue.front()
            && let place = (front.key as u32).wrapping_sub(local.head)
            && (place < left || first_look || proc.oldest.is_null())
        {
            judge.close(front, at, (place.min(left).saturating_add(1), left.saturating_add(1)));
            local.queue.pop_front();
        }
        local.queue.iter_mut().for_each(|open| open.sight(at));
        let queued = proc.queue_tail.wrapping_sub(proc.queue_head);
        let arrived = if first_look { queued } else { proc.queue_tail.wrapping_sub(local.tail) };
        if (1..=RUN_QUEUE_SLOTS).contains(&queued)
            && !proc.oldest.is_null()
            && arrived > 0
            && local.queue.len() < RUN_QUEUE_SLOTS as usize
        {
            let (last, from) = (
                proc.queue_tail.wrapping_sub(1),
                judge.last_of(arrived.min(RUN_QUEUE_SLOTS), unseen),
            );
            local.queue.push_back(Open::new(
                Work::Goroutine,
                last.into(),
                proc.oldest,
                p,
                from,
                certain,
            ));
        }
        if let Some(front) = local.queue.front_mut()
            && std::mem::replace(&mut front.goroutine, proc.oldest) != proc.oldest
        {
            front.first_seen = at;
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
        if local.next_timer.0 != proc.timer {
            local.next_timer = (proc.timer, if first_look { self.floor } else { at });
        }
        if local.timer.is_none() && proc.timer.known().is_some_and(|due| due <= at) {
            let due = Interval::new(proc.timer.max(self.floor), at);
            let open = Open::new(Work::Timer, proc.timer.0, proc.timer_goroutine, p, due.from, due);
            local.timer = Some(Open { first_seen: local.next_timer.1, ..open });
        }
        self.unread
            .extend(local.unread_timers.follow_timers(proc, at).map(|it| (Gap::UnreadTimers, it)));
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
        let unread = self.unread_descriptors.follow_descriptors(sched.descriptors_unread, at);
        self.unread.extend(unread.map(|it| (Gap::UnreadDescriptors, it)));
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

    fn counted(&self) -> impl Iterator<Item = Open> {
        let counted = self.open().filter(|open| self.judge.counts(open, open.wait.during.to));
        counted.map(|open| Open { wait: Wait { ongoing: true, ..open.wait.clone() }, ..*open })
    }

    /// The open waits that already count.
    pub fn ongoing(&self) -> impl Iterator<Item = Wait> {
        self.counted().map(|open| open.described(&self.waiters))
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
        let ongoing: Vec<_> = self.counted().collect();
        self.judge.ended.extend(ongoing);
        let timers = self.local.iter_mut().filter_map(|local| local.unread_timers.end());
        self.unread.extend(timers.map(|it| (Gap::UnreadTimers, it)));
        self.unread.extend(self.unread_descriptors.end().map(|it| (Gap::UnreadDescriptors, it)));
        self.local.clear();
        self.global.clear();
        self.floor = self.floor.max(floor);
    }

    pub fn take_ended(&mut self) -> impl Iterator<Item = Wait> {
        self.judge.ended.drain(..).map(|open| open.described(&self.waiters))
    }

    /// The stretches in which a wait that counts could have hidden.
    pub fn take_unread(&mut self) -> impl Iterator<Item = (Gap, Interval)> {
        self.unread.drain(..).filter(|(_, during)| during.len() >= self.judge.threshold)
    }
}

/// The holder's latest spell on a CPU; it has no end if that goes on.
fn holder_awake(timeline: &ProcTimeline, threads: &Threads) -> Interval {
    let span = timeline.current();
    let holder = span.holder.and_then(|tid| threads.get(tid));
    let from = holder.map_or(Timestamp::NEVER, |holder| holder.resumed_at);
    Interval::new(from, if span.asleep { span.from } else { Timestamp(u64::MAX) })
}

/// Sights the open wait if it has this key; otherwise takes it out.
fn follow(open: &mut Option<Open>, key: u64, at: Timestamp) -> Option<Open> {
    let gone = open.take_if(|open| open.key != key);
    if let Some(open) = open {
        open.sight(at);
    }
    gone
}
