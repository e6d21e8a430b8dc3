//! How many goroutines and threads were queued, waiting or at work, over time.

use super::Series;
use crate::{
    event::{
        Event, RuntimeWork, Sample, Stack, Tick, What,
        goroutines::{Doing, Duty, GoroutineSample},
    },
    model::{Kind, Model},
};
use gmp_probe_common::{
    ids::{PId, Tid},
    time::{Nanos, Timestamp},
};
use std::collections::{BTreeMap, VecDeque};

#[derive(Default)]
pub struct Counts {
    pub local_queues: BTreeMap<PId, Series>,
    pub global_queue: Series,
    /// All the queues together, each as it was last sampled.
    pub runnable: Series,
    /// The goroutines that are neither running nor idle.
    pub waiting: Series,
    /// Those of them that queue where a wait has reached the threshold.
    pub held_up: BTreeMap<Kind, Series>,
    pub threads: Series,
    /// The threads whose last tick found them at work for the garbage collector.
    pub in_gc: Series,
    queued_locally: u32,
    /// Those threads, by the time of that tick.
    gc_ticks: VecDeque<(Timestamp, Tid)>,
}

impl Counts {
    /// Returns how many readings it added.
    #[inline]
    pub(super) fn note(&mut self, event: &Event, model: &Model) -> usize {
        let at = event.at;
        let expired = self.expire_gc_ticks(at, model.host().tick_period);
        let threads = self.threads.set(at, model.threads().live().len() as u32);
        let own = match &event.what {
            What::Sample(sample) => self.note_queues(sample, at),
            What::Goroutines(sample) => self.note_goroutines(sample, at, model),
            What::Tick(tick) => self.note_tick(tick, at),
            _ => 0,
        };
        expired + threads + own
    }

    fn note_queues(&mut self, sample: &Sample, at: Timestamp) -> usize {
        let mut added = 0;
        for proc in &sample.procs {
            let (queue, len) = (self.local_queues.entry(proc.id).or_default(), proc.queue_len());
            self.queued_locally = self.queued_locally + len - queue.latest();
            added += queue.set(at, len);
        }
        let global = sample.sched.global_len;
        added
            + self.global_queue.set(at, global)
            + self.runnable.set(at, global.saturating_add(self.queued_locally))
    }

    fn note_goroutines(&mut self, sample: &GoroutineSample, at: Timestamp, model: &Model) -> usize {
        // Whatever changed did so some time since the sample before.
        let (from, holdups) = (at - sample.span / 2, model.goroutines().holdups());
        let waiting =
            sample.groups.iter().filter(|it| it.duty != Duty::Idle && it.doing != Doing::Running);
        let mut added = self.waiting.set(from, whole(waiting.map(|group| group.count)));
        holdups.iter().for_each(|holdup| _ = self.held_up.entry(holdup.kind).or_default());
        for (kind, series) in &mut self.held_up {
            let own = holdups.iter().filter(|it| it.kind == *kind);
            added += series.set(from, whole(own.map(|it| it.waiting)));
        }
        added
    }

    fn note_tick(&mut self, tick: &Tick, at: Timestamp) -> usize {
        self.gc_ticks.retain(|(_, tid)| *tid != tick.tid);
        if tick.stack.as_ref().and_then(Stack::runtime_work).is_some_and(RuntimeWork::is_gc) {
            self.gc_ticks.push_back((at, tick.tid));
        }
        self.in_gc.set(at, self.gc_ticks.len() as u32)
    }

    /// A tick stands for one period. The next may come a little late, and gets half a period more.
    #[inline]
    fn expire_gc_ticks(&mut self, now: Timestamp, period: Nanos) -> usize {
        let mut added = 0;
        while let Some((at, _)) = self.gc_ticks.pop_front_if(|(at, _)| now - *at > period * 3 / 2) {
            added += self.in_gc.set(at + period, self.gc_ticks.len() as u32);
        }
        added
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Series> {
        let Self { global_queue, runnable, waiting, threads, in_gc, .. } = self;
        let keyed = self.local_queues.values().chain(self.held_up.values());
        keyed.chain([global_queue, runnable, waiting, threads, in_gc])
    }

    pub(super) fn all_mut(&mut self) -> impl Iterator<Item = &mut Series> {
        let Self { local_queues, held_up, global_queue, runnable, waiting, threads, in_gc, .. } =
            self;
        let keyed = local_queues.values_mut().chain(held_up.values_mut());
        keyed.chain([global_queue, runnable, waiting, threads, in_gc])
    }
}

/// A goroutine that was picked at random stands for a fraction of others too.
fn whole(counts: impl Iterator<Item = f64>) -> u32 {
    counts.sum::<f64>().round() as u32
}
