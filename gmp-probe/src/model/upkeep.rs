//! Takes waits to episodes once all the evidence is in, and forgets what is no longer needed.

use super::{Episode, Interval, Model, Observer, Wait, episode::Draft, thread::Surroundings};
use crate::{event::Ending, frame::Stack};
use gmp_probe_common::{
    ids::Address,
    time::{Nanos, Timestamp},
};
use rustc_hash::FxHashMap;

/// An episode is judged this long after its end, when the waits for a CPU that overlap it have
/// ended and the cgroup's counters have been read.
const VERDICT_DELAY: Nanos = Nanos::from_millis(150);
const PUBLISHING_DELAY: Nanos = Nanos::from_millis(100);
/// How much history is kept, unless an older wait is still open.
const MEMORY: Nanos = Nanos::from_secs(2);

impl Model {
    /// The longest stall that no observer has been told of yet, if it has not ended. It may never.
    pub fn ongoing_episode(&self) -> Option<Episode> {
        let longest = self.pending_waits().max_by_key(|wait| wait.during.len())?;
        longest.ongoing.then(|| self.conclude(Draft { during: longest.during, longest }))
    }

    fn pending_waits(&self) -> impl Iterator<Item = Wait> {
        let stopping = self.world.open_pause().and_then(|pause| self.wait_for_stop(pause));
        let stopping = stopping.map(|wait| Wait { ongoing: true, ..wait });
        let ongoing = self.waits.ongoing().filter(|wait| !is_background(wait, &self.waiters));
        self.drafts.longest().chain(ongoing).chain(stopping)
    }

    pub(super) fn lose(&mut self, gap: Interval, count: u64, observer: &mut impl Observer) {
        self.totals.lost_events = self.totals.lost_events.saturating_add(count);
        self.lost_until = self.lost_until.max(gap.to);
        self.journal.note_loss(gap);
        self.start_afresh(gap, observer);
    }

    /// Nothing that was sampled before `gap` says anything of the time after it.
    pub(super) fn start_afresh(&mut self, gap: Interval, observer: &mut impl Observer) {
        self.abandon_waits(gap.to, observer);
        self.procs.iter_mut().for_each(|timeline| timeline.lose_track(gap.from));
    }

    fn abandon_waits(&mut self, at: Timestamp, observer: &mut impl Observer) {
        self.waits.abandon(at);
        self.collect_waits();
        if let Some(pause) = self.world.abandon() {
            self.end_pause(&pause, true, observer);
        }
    }

    pub(super) fn collect_waits(&mut self) {
        let bridge = self.longest_bridge();
        for wait in self.waits.take_ended().filter(|wait| !is_background(wait, &self.waiters)) {
            let before = Interval::new(wait.during.from - bridge, wait.during.from);
            self.drafts.add(wait, self.world.backlog_from(before));
        }
    }

    /// Long waits are one episode if short ones fill a gap between them of no more than this.
    fn longest_bridge(&self) -> Nanos {
        (self.threshold * 2).min(VERDICT_DELAY)
    }

    #[cold]
    pub(super) fn keep_up(&mut self, observer: &mut impl Observer) {
        self.last_upkeep = self.now;
        self.stopped_since = self.threads.stopped_since();
        self.review_stopped_threads();
        let open_since = self.waits.oldest_open(self.now - MEMORY);
        let open_since =
            open_since.into_iter().chain(self.world.open_pause().map(|it| it.during.from)).min();
        let settled =
            (open_since.unwrap_or(self.now) - self.longest_bridge()).min(self.now - VERDICT_DELAY);
        // One endless wait must not hold back every verdict.
        self.conclude_before(settled.max(self.now - MEMORY * 30), observer);
        let needed = self.drafts.longest().map(|wait| wait.during.from).chain(open_since).min();
        let horizon = needed.unwrap_or(self.now).min(self.now - MEMORY).max(self.now - MEMORY * 30);
        for timeline in &mut self.procs {
            timeline.publish(self.now - PUBLISHING_DELAY, observer);
            timeline.forget_before(horizon);
        }
        self.world.forget_before(horizon);
        self.cpus.forget_before(horizon);
    }

    fn conclude_before(&mut self, horizon: Timestamp, observer: &mut impl Observer) {
        self.procs.iter_mut().for_each(|timeline| timeline.expire(self.now));
        for draft in self.drafts.take_ended_before(horizon) {
            observer.episode(&self.conclude(draft));
        }
    }

    pub(super) fn end(
        &mut self,
        ending: Ending,
        at: Timestamp,
        around: &mut Surroundings<impl Observer>,
    ) {
        // After an exit, the collector's last readings are later than the process's last moment.
        let last_change = self.threads.all().map(|thread| thread.since).max();
        self.now = if ending == Ending::TargetExited {
            at.max(last_change.unwrap_or(at))
        } else {
            at.max(self.now)
        };
        self.ending = Some(ending);
        self.stopped_since = self.threads.stopped_since();
        if let Some(since) = self.stopped_since {
            self.totals.standstill += self.cpus.note_standstill(Interval::new(since, self.now));
        }
        self.thaw(None, self.now);
        self.end_waits_for_cpu();
        self.review_stopped_threads();
        let end = self.now;
        self.abandon_waits(end, around.observer);
        self.conclude_before(Timestamp(u64::MAX), around.observer);
        for timeline in &mut self.procs {
            timeline.publish(end, around.observer);
            timeline.lose_track(end);
        }
        self.threads.live_mut().for_each(|thread| thread.close(end, around));
    }
}

/// The BPF programs leave the sweeper and the scavenger out, but recordings of 0.1.0 have their waits.
fn is_background(wait: &Wait, waiters: &FxHashMap<Address, Stack>) -> bool {
    let stack = waiters.get(&wait.goroutine).filter(|_| wait.p.is_none());
    stack.is_some_and(|stack| stack.find(&["runtime.bgsweep", "runtime.bgscavenge"]).is_some())
}
