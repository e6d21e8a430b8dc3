//! Follows each thread through its sleeps, wakes and waits for a CPU.

mod accounts;
mod chain;
mod table;
mod timeline;
mod wakes;

pub use accounts::Accounts;
pub use chain::{Chain, Stages};
pub use timeline::{SleepKind, Thread, ThreadState, is_call};
pub use wakes::WakeTotals;

use super::{Interval, NOTABLE_WAIT, Observer};
use crate::event::{Absence, Counters, M, Proc, Sleep, Tick, Wake};
use gmp_probe_common::{
    ids::{PId, Tid},
    kinds::{PStatus, Role, SleepReason, Stage, WakeCause},
    sums::Sums,
    time::Timestamp,
};
use rustc_hash::FxHashSet;
use table::Table;
use timeline::Surroundings;

/// Says when the world restarted during a sleep that began in a stop, if it has.
pub(super) trait Restart: Fn(Interval) -> Option<Timestamp> {}
impl<F: Fn(Interval) -> Option<Timestamp>> Restart for F {}

/// What a thread's return to a CPU means beyond the thread.
pub(super) struct Return {
    pub role: Role,
    /// The P that it had given up, if its sleep made no event to say so.
    pub released: Option<PId>,
    pub p: Option<PId>,
    /// For a CPU, if that is worth noting.
    pub waited: Option<Interval>,
    pub chain: Option<Chain>,
}

#[derive(Default)]
pub struct Threads {
    table: Table,
    wakes: WakeTotals,
    started_at: Timestamp,
    lost_until: Timestamp,
    parked_for_stop: FxHashSet<Tid>,
    stopped_since: Option<Timestamp>,
}

impl Threads {
    pub(super) fn new(started_at: Timestamp) -> Self {
        Self { started_at, ..Self::default() }
    }

    pub fn get(&self, tid: Tid) -> Option<&Thread> {
        self.table.get(tid)
    }

    pub fn live(&self) -> impl ExactSizeIterator<Item = &Thread> {
        self.table.live()
    }

    pub fn most_at_once(&self) -> usize {
        self.table.most_before_an_exit.max(self.live().len())
    }

    /// The live threads, and those that exited lately.
    pub fn all(&self) -> impl Iterator<Item = &Thread> {
        self.table.all()
    }

    /// How many threads are no longer listed, and their accounts together.
    pub fn retired(&self) -> (u64, &Accounts) {
        (self.table.retired_count, &self.table.retired)
    }

    pub fn wakes(&self) -> &WakeTotals {
        &self.wakes
    }

    /// Since when every thread has been held by a stop signal, a debugger or the freezer.
    pub fn stopped_since(&self) -> Option<Timestamp> {
        self.stopped_since
    }

    /// In order of tid, each with its role and since when.
    pub(super) fn waiting_for_cpu(&self) -> Vec<(Tid, Role, Timestamp)> {
        let waiting = self.live().filter(|thread| thread.state == ThreadState::WaitingForCpu);
        let mut waiting: Vec<_> = waiting.map(|it| (it.tid, it.role, it.since)).collect();
        waiting.sort();
        waiting
    }

    pub(super) fn introduce(&mut self, tid: Tid, at: Timestamp) -> &Thread {
        self.table.entry(tid, at)
    }

    pub(super) fn identify(&mut self, tid: Tid, m: Option<M>, role: Role, at: Timestamp) {
        let thread = self.table.entry(tid, at);
        if m.is_some() || thread.m.is_none() {
            thread.role = role;
        }
        if let Some(m) = m {
            self.table.attach_m(tid, m, at);
        }
    }

    /// The thread whose M has this P. It is taken to keep the P until it sleeps.
    pub(super) fn holder_of(&mut self, proc: &Proc) -> Option<Tid> {
        let holder = self.table.running_m(proc.m)?;
        if proc.status == PStatus::Running {
            self.table.get_mut(holder)?.p = Some(proc.id);
        }
        Some(holder)
    }

    /// Returns whether the thread's own events leave room for this sleep.
    pub(super) fn assume_asleep(&mut self, sleep: &Sleep, at: Timestamp) -> bool {
        let thread = self.table.entry(sleep.tid, at);
        let fits = thread.assume_asleep(SleepKind::new(sleep.reason, sleep.syscall));
        if fits {
            (thread.stack, thread.p) = (sleep.stack.clone(), sleep.p);
            self.parked_for_stop.extend(thread.is_parked_for_stop().then_some(sleep.tid));
        }
        fits
    }

    /// Returns the P that the thread has given up, if any.
    #[inline]
    pub(super) fn sleep(
        &mut self,
        sleep: &Sleep,
        at: Timestamp,
        observer: &mut impl Observer,
    ) -> Option<PId> {
        let around = &mut Surroundings { lost_until: self.lost_until, observer };
        let thread = self.table.entry(sleep.tid, at);
        thread.leave(ThreadState::Asleep(SleepKind::new(sleep.reason, sleep.syscall)), at, around);
        thread.stack.clone_from(&sleep.stack);
        self.wakes.idle_handoffs +=
            u64::from(std::mem::take(&mut thread.waking).handoffp.known().is_some());
        // A stopped thread keeps its P, but BPF does not look.
        let kept = sleep.p.or(thread.p.filter(|_| sleep.reason == SleepReason::Stopped));
        let released = std::mem::replace(&mut thread.p, kept).filter(|old| Some(*old) != kept);
        if thread.is_parked_for_stop() {
            self.parked_for_stop.insert(sleep.tid);
        }
        released
    }

    pub(super) fn stage(&mut self, tid: Tid, stage: Stage, at: Timestamp) {
        let waking = &mut self.table.entry(tid, at).waking;
        let gives_up = matches!(stage, Stage::Handoffp | Stage::Stopm);
        self.wakes.idle_handoffs += u64::from(gives_up && waking.handoffp.known().is_some());
        self.wakes.without_sleeper += u64::from(stage == Stage::NoSleeper);
        waking.note(stage, at);
    }

    #[inline]
    pub(super) fn wake(&mut self, wake: &Wake, at: Timestamp, observer: &mut impl Observer) {
        let around = &mut Surroundings { lost_until: self.lost_until, observer };
        let waker = self.table.entry(wake.waker, at);
        waker.was_running(at, around);
        let stages = waker.waking.take(wake.cause, wake.new_thread, at);
        self.table.entry(wake.woken, at).woken = stages;
    }

    /// Returns when the thread last came back from a sleep.
    pub(super) fn tick(
        &mut self,
        tick: &Tick,
        at: Timestamp,
        observer: &mut impl Observer,
    ) -> Timestamp {
        let thread = self.table.entry(tick.tid, at);
        thread.was_running(at, &mut Surroundings { lost_until: self.lost_until, observer });
        thread.p = tick.p;
        thread.resumed_at
    }

    /// Returns the P that the thread turns out to have given up.
    pub(super) fn still_away(
        &mut self,
        absence: &Absence,
        at: Timestamp,
        observer: &mut impl Observer,
    ) -> Option<PId> {
        // One that has exited since the sweep must not come back.
        let thread = self.table.get_mut(absence.tid).filter(|it| !it.has_outlived(absence))?;
        let released =
            thread.join(absence, &mut Surroundings { lost_until: self.lost_until, observer });
        thread.follow(absence, at, observer);
        self.parked_for_stop.extend(thread.is_parked_for_stop().then_some(absence.tid));
        released
    }

    #[inline]
    pub(super) fn resume(
        &mut self,
        absence: &Absence,
        at: Timestamp,
        restart: impl Restart,
        observer: &mut impl Observer,
    ) -> Return {
        let first_seen = absence.left_at.known().or(absence.runnable_at.known()).unwrap_or(at);
        let thread = self.table.entry(absence.tid, first_seen.clamp(self.started_at, at));
        let released =
            thread.join(absence, &mut Surroundings { lost_until: self.lost_until, observer });
        thread.review_stop(absence.runnable_at.known().unwrap_or(at), restart, observer);
        thread.follow(absence, at, observer);
        let waited = Interval::new(thread.since, at);
        let is_notable = thread.state == ThreadState::WaitingForCpu && waited.len() >= NOTABLE_WAIT;
        thread.resume(absence, at, observer);
        // They may be those of an earlier wake, whose switch-in was lost or never came.
        let stages = thread.woken.take(absence.cause, absence.new_thread, absence.runnable_at);
        thread.p = absence.p.or(thread.p);
        let (role, p) = (thread.role, thread.p);
        let was_woken = !absence.preempted && absence.runnable_at.known().is_some();
        thread.accounts.wakes[absence.cause as usize] += u64::from(was_woken);
        let chain = was_woken.then(|| self.chain(absence, stages, at));
        if let Some(chain) = &chain {
            self.wakes.note(chain);
            observer.wake(chain);
        }
        Return { role, released, p, waited: is_notable.then_some(waited), chain }
    }

    #[inline]
    fn chain(&self, absence: &Absence, stages: Stages, at: Timestamp) -> Chain {
        let Absence { cause, waker, tid: woken, p, new_thread, .. } = *absence;
        let is_sysmon = |tid| self.get(tid).is_some_and(|thread| thread.role == Role::Sysmon);
        Chain {
            cause,
            waker,
            woken,
            p,
            retake: cause == WakeCause::Handoff && waker.is_some_and(is_sysmon),
            new_thread,
            stages: waker.map_or_default(|_| stages),
            runnable_at: absence.runnable_at.max(self.started_at).min(at),
            running_at: at,
        }
    }

    pub(super) fn add_sums(
        &mut self,
        tid: Tid,
        sums: &Sums,
        at: Timestamp,
        observer: &mut impl Observer,
    ) {
        let thread = self.table.entry(tid, at);
        thread.add_sums(sums, at);
        observer.sums(thread, sums);
        self.wakes.note_sums(sums);
    }

    pub(super) fn add_counters(
        &mut self,
        counters: &Counters,
        at: Timestamp,
        observer: &mut impl Observer,
    ) {
        let born = at - (counters.running + counters.run_queue + counters.asleep);
        let thread = self.table.entry(counters.tid, born.max(self.started_at));
        // One that a glimpse has found asleep with a P stays so until another finds it gone.
        if thread.p.is_none() || thread.state == ThreadState::Running {
            thread.was_running(at, &mut Surroundings { lost_until: self.lost_until, observer });
        }
        thread.accounts.add_counters(counters);
        self.wakes.threads_created += u64::from(counters.new_thread);
    }

    /// While threads are only glimpsed, what one does between two events is as unknown as after a loss.
    pub(super) fn set_glimpsed(&mut self, is_glimpsed: bool, at: Timestamp) {
        self.lost_until = if is_glimpsed { Timestamp(u64::MAX) } else { at };
    }

    /// Returns the P that the thread had.
    pub(super) fn exit(
        &mut self,
        tid: Tid,
        at: Timestamp,
        observer: &mut impl Observer,
    ) -> Option<PId> {
        let around = &mut Surroundings { lost_until: self.lost_until, observer };
        let thread = self.table.entry(tid, at);
        thread.was_running(at, around);
        thread.close(at, around);
        let p = thread.p;
        self.table.bury(tid);
        p
    }

    pub(super) fn note_loss(&mut self, until: Timestamp) {
        self.lost_until = self.lost_until.max(until);
    }

    /// The probes are on, and the threads are as new to us as at the start.
    pub(super) fn regain_sight(&mut self, at: Timestamp, observer: &mut impl Observer) {
        self.table.live_mut().for_each(|thread| thread.start_over(at, observer));
    }

    /// Brings up to date what no event of a thread's own tells.
    pub(super) fn review(
        &mut self,
        now: Timestamp,
        restart: impl Restart,
        observer: &mut impl Observer,
    ) {
        self.parked_for_stop.retain(|tid| {
            self.table.get_mut(*tid).is_some_and(|thread| {
                thread.review_stop(now, &restart, observer);
                thread.is_parked_for_stop()
            })
        });
        let stopped = ThreadState::Asleep(SleepKind::new(SleepReason::Stopped, None));
        let later =
            |last: Timestamp, it: &Thread| (it.state == stopped).then(|| last.max(it.since));
        self.stopped_since =
            self.table.live().try_fold(Timestamp::NEVER, later).and_then(Timestamp::known);
    }

    /// The capture has ended, or the probes have come off.
    pub(super) fn close(&mut self, at: Timestamp, observer: &mut impl Observer) {
        let around = &mut Surroundings { lost_until: self.lost_until, observer };
        self.table.live_mut().for_each(|thread| thread.close(at, around));
    }
}
