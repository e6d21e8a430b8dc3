//! Follows the Ps and the scheduler's shared state.

mod span;
mod timeline;
mod usage;
mod world;

pub use span::{ProcSpan, ProcState};
pub use timeline::ProcTimeline;
pub use usage::{ProcUse, QueueUse};
pub use world::Pause;
pub(super) use world::{Look, World};

use super::{Distribution, Interval, Observer, Sight};
use crate::event::{Absence, Proc, Sample, Sched, Sleep, Tick, Wake};
use gmp_probe_common::{
    ids::{PId, Tid},
    kinds::{Activity, Occasion, PStatus, SleepReason},
    time::{Nanos, Timestamp},
};

const MAX_PROCS: usize = 4096;

/// What the Ps of a sample have done since they were last seen.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// One has been through the scheduler.
    pub scheduled: bool,
    /// One has run since the open pause had stopped it.
    pub restarted: bool,
}

pub struct Scheduler {
    pub(super) world: World,
    /// They stay when GOMAXPROCS falls.
    procs: Vec<ProcTimeline>,
    gomaxprocs: u16,
    started_at: Timestamp,
    tick_period: Nanos,
    /// From ticks.
    pub spinning: Nanos,
    pub in_c: Nanos,
    pub forking: Nanos,
    /// In all the Ps' queues, as each was last seen.
    queued: u32,
    pub global_queue: QueueUse,
}

impl Scheduler {
    pub(super) fn new(started_at: Timestamp, tick_period: Nanos) -> Self {
        Self {
            world: World::new(tick_period),
            procs: Vec::new(),
            gomaxprocs: 0,
            started_at,
            tick_period,
            spinning: Nanos::ZERO,
            in_c: Nanos::ZERO,
            forking: Nanos::ZERO,
            queued: 0,
            global_queue: QueueUse::default(),
        }
    }

    /// As many as GOMAXPROCS is now.
    pub fn procs(&self) -> &[ProcTimeline] {
        &self.procs[..self.procs.len().min(self.gomaxprocs.into())]
    }

    /// As last sampled.
    pub fn sched(&self) -> &Sched {
        &self.world.latest
    }

    /// The lengths of the stops of the world that were seen.
    pub fn pauses(&self) -> &Distribution {
        &self.world.pause_lengths
    }

    pub(super) fn proc(&self, p: PId) -> Option<&ProcTimeline> {
        self.procs.get(usize::from(p.0))
    }

    #[inline]
    fn proc_mut(&mut self, p: Option<PId>) -> Option<&mut ProcTimeline> {
        self.procs.get_mut(usize::from(p?.0))
    }

    pub(super) fn set_gomaxprocs(&mut self, gomaxprocs: u16) {
        self.gomaxprocs = gomaxprocs;
        for id in self.procs.len()..usize::from(gomaxprocs).min(MAX_PROCS) {
            self.procs.push(ProcTimeline::new(PId(id as u16), self.started_at, self.tick_period));
        }
    }

    #[inline]
    pub(super) fn release(&mut self, p: Option<PId>, holder: Tid, at: Timestamp) {
        if let Some(timeline) = self.proc_mut(p) {
            timeline.release(holder, at);
        }
    }

    #[inline]
    pub(super) fn sleep(&mut self, sleep: &Sleep, released: Option<PId>, at: Timestamp) {
        self.release(released, sleep.tid, at);
        if let Some(timeline) = self.proc_mut(sleep.p) {
            timeline.sleep(sleep.tid, sleep.reason, sleep.stack.clone(), at);
            if sleep.reason == SleepReason::StopTheWorld && timeline.seen.status == PStatus::Stopped
            {
                self.world.note_requester(sleep.tid, sleep.stack.as_ref());
            }
        }
    }

    #[inline]
    pub(super) fn wake(&mut self, wake: &Wake, at: Timestamp) {
        if let Some(timeline) = self.proc_mut(wake.p) {
            timeline.hand_to(wake.woken, at);
        }
    }

    /// A thread is back on a CPU, with `p`, after it has `waited` for one.
    #[inline]
    pub(super) fn resume(
        &mut self,
        absence: &Absence,
        p: Option<PId>,
        waited: Option<Interval>,
        at: Timestamp,
    ) {
        if absence.reason == SleepReason::StopTheWorld {
            self.world.note_stopping(absence.tid, absence.runnable_at.known().unwrap_or(at));
        }
        if let Some(timeline) = self.proc_mut(p) {
            if absence.p.is_some() && timeline.current().holder != Some(absence.tid) {
                timeline.hand_to(absence.tid, absence.runnable_at);
            }
            timeline.resume(absence, waited, at);
        }
    }

    pub(super) fn tick(&mut self, tick: &Tick, resumed_at: Timestamp, at: Timestamp) {
        match tick.activity {
            Activity::Spinning => self.spinning += self.tick_period,
            Activity::Cgo => self.in_c += self.tick_period,
            _ if tick.stack.as_ref().is_some_and(|it| it.is_in_syscall() && it.is_forking()) => {
                self.forking += self.tick_period
            }
            _ => {}
        }
        if let Some(timeline) = self.proc_mut(tick.p) {
            timeline.tick(tick, resumed_at, at);
            if timeline.seen.status == PStatus::Stopped {
                self.world.note_requester(tick.tid, tick.stack.as_ref());
            }
        }
    }

    pub(super) fn observe_procs(
        &mut self,
        sample: &Sample,
        mut holder_of: impl FnMut(&Proc) -> Option<Tid>,
        at: Timestamp,
    ) -> Progress {
        self.set_gomaxprocs(sample.sched.gomaxprocs);
        let paused_since = self.world.open_pause().map(|pause| pause.during.from);
        let mut progress = Progress::default();
        for proc in &sample.procs {
            let Some(timeline) = self.proc_mut(Some(proc.id)) else { continue };
            progress.restarted |=
                paused_since.is_some_and(|since| has_run_since_stopping(timeline, proc, since));
            progress.scheduled |= proc.schedtick != timeline.seen.schedtick;
            let queued_before = timeline.queue_len();
            timeline.observe(proc, &sample.sched, holder_of(proc), at);
            self.queued = self.queued - queued_before + proc.queue_len();
        }
        progress
    }

    /// Returns the pause that has ended, if any.
    pub(super) fn observe_world(
        &mut self,
        sample: &Sample,
        restarted: bool,
        at: Timestamp,
    ) -> Option<Pause> {
        let Sample { sched, procs, .. } = sample;
        self.global_queue.note(sched.global_len, sched.occasion == Occasion::Tick);
        let is_queued = procs.iter().any(|proc| proc.queue_len() > 0);
        self.world.observe(sched, if is_queued { self.queued } else { 0 }, restarted, at)
    }

    /// Whether the last sample still holds, since no thread but `arriving` can run Go code.
    #[inline]
    pub(super) fn is_frozen(&self, arriving: Option<Tid>, sees_handoffs: bool) -> bool {
        let arriving = arriving.unwrap_or(Tid::NONE);
        let is_frozen =
            |it: &ProcTimeline| it.is_frozen(arriving) && (sees_handoffs || it.current().asleep);
        self.world.is_crowded() && self.procs().iter().all(is_frozen)
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        self.procs.iter_mut().for_each(|timeline| timeline.expire(now));
    }

    pub(super) fn lose_track(&mut self, since: Timestamp) {
        self.procs.iter_mut().for_each(|timeline| timeline.lose_track(since));
    }

    pub(super) fn publish(
        &mut self,
        until: Timestamp,
        sight: &Sight,
        observer: &mut impl Observer,
    ) {
        self.procs.iter_mut().for_each(|timeline| timeline.publish(until, sight, observer));
    }

    pub(super) fn forget_before(&mut self, horizon: Timestamp) {
        self.procs.iter_mut().for_each(|timeline| timeline.forget_before(horizon));
        self.world.forget_before(horizon);
    }
}

fn has_run_since_stopping(timeline: &ProcTimeline, proc: &Proc, paused_since: Timestamp) -> bool {
    timeline.seen_at >= paused_since
        && timeline.seen.status == PStatus::Stopped
        && (proc.status != PStatus::Stopped || proc.schedtick != timeline.seen.schedtick)
}
