//! What ticks and samples mean for the Ps, the world and the waiting work.

use super::{
    Interval, Model, Observer, Pause, ProcTimeline, Threads, Wait, Work, queue_len,
    thread::Surroundings,
};
use crate::event::{Sample, Tick};
use gmp_probe_common::{
    ids::Tid,
    kinds::{Activity, Occasion, PStatus},
    records::Proc,
    time::Timestamp,
};

impl Model {
    pub(super) fn tick(
        &mut self,
        tick: &Tick,
        at: Timestamp,
        around: &mut Surroundings<impl Observer>,
    ) {
        let thread = self.threads.entry(tick.tid, at);
        thread.was_running(at, around);
        thread.p = tick.p;
        if tick.activity == Activity::Spinning {
            self.totals.spinning += self.host.tick_period;
        }
        if let Some(timeline) = tick.p.and_then(|p| self.procs.get_mut(usize::from(p.0))) {
            timeline.tick(tick, thread.resumed_at, at);
            if timeline.seen.status == PStatus::Stopped {
                self.world.note_requester(tick.tid, tick.stack.as_ref());
            }
        }
    }

    pub(super) fn sample(&mut self, sample: &Sample, at: Timestamp, observer: &mut impl Observer) {
        // Two CPUs can take samples in one order and send them in the other.
        if at < self.world.latest_at() {
            return;
        }
        let sched = &sample.sched;
        self.set_gomaxprocs(sched.gomaxprocs);
        let paused_since = self.world.open_pause().map(|pause| pause.during.from);
        let (mut restarted, mut scheduled) = (false, false);
        for proc in &sample.procs {
            let Some(timeline) = self.procs.get_mut(usize::from(proc.id.0)) else { continue };
            restarted |=
                paused_since.is_some_and(|since| has_run_since_stopping(timeline, proc, since));
            scheduled |= proc.schedtick != timeline.seen.schedtick;
            let holder = self.threads.running_m(proc.m);
            timeline.observe(proc, sched, holder, at);
            self.waits.observe_proc(proc, holder_awake(timeline, &self.threads), at);
            if let Some(holder) = holder.filter(|_| proc.status == PStatus::Running) {
                self.threads.entry(holder, at).p = Some(proc.id);
            }
        }
        let sampler = self.threads.entry(sample.tid, at);
        self.waits.observe_global(sched, sampler, scheduled, at);
        self.collect_waits();
        let queued = sample.procs.iter().any(|proc| queue_len(proc) > 0);
        if let Some(pause) = self.world.observe(sched, queued, restarted, at) {
            self.end_pause(&pause, false, observer);
        }
        self.totals.longest_global_queue = self.totals.longest_global_queue.max(sched.global_len);
        if sched.occasion == Occasion::Tick {
            self.totals.global_queue_samples += 1;
            self.totals.global_queue_total += u64::from(sched.global_len);
        }
    }

    /// A thread that can run Go code is about to. If none could since the last sample, that sample
    /// has held until now, and any timer in it that has fallen due has waited.
    #[inline]
    pub(super) fn thaw(&mut self, arriving: Option<Tid>, at: Timestamp) {
        let arriving = arriving.unwrap_or(Tid::NONE);
        if !(self.world.is_crowded() && self.procs().iter().all(|it| it.is_frozen(arriving))) {
            return;
        }
        for timeline in self.procs.iter().take(self.gomaxprocs.into()) {
            self.waits.observe_proc(&timeline.seen, holder_awake(timeline, &self.threads), at);
        }
        self.waits.extend_global(at);
    }

    pub(super) fn end_pause(&mut self, pause: &Pause, ongoing: bool, observer: &mut impl Observer) {
        self.totals.note_pause(pause);
        observer.pause(pause);
        if let Some(wait) = self.wait_for_stop(pause) {
            self.drafts.add(Wait { ongoing, ..wait }, wait.during.from);
        }
    }

    /// The requester waits for the world to stop, whether or not anybody else does.
    pub(super) fn wait_for_stop(&self, pause: &Pause) -> Option<Wait> {
        let stopping = Some(pause.stopping()).filter(|it| it.len() >= self.threshold)?;
        Some(Wait::of_thread(Work::WorldStop, stopping, pause.requester))
    }
}

fn has_run_since_stopping(timeline: &ProcTimeline, proc: &Proc, paused_since: Timestamp) -> bool {
    timeline.seen_at >= paused_since
        && timeline.seen.status == PStatus::Stopped
        && (proc.status != PStatus::Stopped || proc.schedtick != timeline.seen.schedtick)
}

/// The holder's latest spell on a CPU; it has no end if that goes on.
fn holder_awake(timeline: &ProcTimeline, threads: &Threads) -> Interval {
    let span = timeline.current();
    let holder = span.holder.and_then(|tid| threads.get(tid));
    let from = holder.map_or(Timestamp::NEVER, |holder| holder.resumed_at);
    Interval::new(from, if span.asleep { span.from } else { Timestamp(u64::MAX) })
}
