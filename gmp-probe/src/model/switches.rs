//! What a thread's sleeps, wakes and returns to a CPU mean for the threads and the Ps.

use super::{
    Chain, Interval, Model, Observer, SleepKind, Thread, ThreadState, cpu_waits::NOTABLE_WAIT,
    thread::Surroundings,
};
use crate::event::{Absence, M, Sleep, Wake};
use gmp_probe_common::{
    ids::Tid,
    kinds::{PStatus, Role, SleepReason, Step, WakeCause},
    maps::Sums,
    time::Timestamp,
};

impl Model {
    pub(super) fn identify(&mut self, tid: Tid, m: Option<M>, role: Role, at: Timestamp) {
        let thread = self.threads.entry(tid, at);
        if m.is_some() || thread.m.is_none() {
            thread.role = role;
        }
        if let Some(m) = m {
            self.threads.attach_m(tid, m, at);
        }
    }

    pub(super) fn asleep_at_start(&mut self, sleep: &Sleep, at: Timestamp) {
        if self
            .threads
            .entry(sleep.tid, at)
            .assume_asleep(SleepKind::new(sleep.reason, sleep.syscall))
        {
            self.take_to_sleep(sleep, at);
        }
    }

    #[inline]
    pub(super) fn sleep(
        &mut self,
        sleep: &Sleep,
        at: Timestamp,
        around: &mut Surroundings<impl Observer>,
    ) {
        let thread = self.threads.entry(sleep.tid, at);
        thread.leave(ThreadState::Asleep(SleepKind::new(sleep.reason, sleep.syscall)), at, around);
        if std::mem::take(&mut thread.waking).handoffp.known().is_some() {
            self.totals.idle_handoffs += 1;
        }
        if sleep.p.or(thread.p).is_some()
            || sleep.stack.is_some()
            || sleep.reason == SleepReason::StopTheWorld
        {
            self.take_to_sleep(sleep, at);
        }
    }

    /// Its stack, and its P or the lack of one.
    fn take_to_sleep(&mut self, sleep: &Sleep, at: Timestamp) {
        let thread = self.threads.entry(sleep.tid, at);
        thread.stack.clone_from(&sleep.stack);
        if sleep.reason == SleepReason::StopTheWorld && sleep.p.is_none() {
            self.parked_for_stop.insert(sleep.tid);
        }
        // A stopped thread keeps its P, but BPF does not look.
        let kept = sleep.p.or(thread.p.filter(|_| sleep.reason == SleepReason::Stopped));
        if let Some(old) = std::mem::replace(&mut thread.p, kept).filter(|old| Some(*old) != kept)
            && let Some(timeline) = self.procs.get_mut(usize::from(old.0))
        {
            timeline.release(sleep.tid, at);
        }
        if let Some(timeline) = sleep.p.and_then(|p| self.procs.get_mut(usize::from(p.0))) {
            timeline.sleep(sleep.tid, sleep.reason, sleep.stack.clone(), at);
            if sleep.reason == SleepReason::StopTheWorld && timeline.seen.status == PStatus::Stopped
            {
                self.world.note_requester(sleep.tid, sleep.stack.as_ref());
            }
        }
    }

    /// A thread that parks for a stop of the world joins the idle ones, and sleeps on after the
    /// restart unless it is needed. Such a sleep is idle. Returns whether it still counts as stopped.
    fn review_stopped_thread(&mut self, tid: Tid, until: Timestamp) -> bool {
        let asleep = |reason| ThreadState::Asleep(SleepKind::new(reason, None));
        let parked = |it: &&Thread| it.state == asleep(SleepReason::StopTheWorld) && it.p.is_none();
        let Some(thread) = self.threads.get(tid).filter(parked) else { return false };
        let sleep = Interval::new(thread.since, until);
        let paused = sleep.covered_by(self.world.pauses_during(sleep).map(|pause| pause.during));
        let stopped = sleep.is_mostly(paused + NOTABLE_WAIT);
        if !stopped {
            self.threads.entry(tid, until).state = asleep(SleepReason::Idle);
        }
        stopped
    }

    pub(super) fn review_stopped_threads(&mut self) {
        let mut parked = std::mem::take(&mut self.parked_for_stop);
        parked.retain(|tid| self.review_stopped_thread(*tid, self.now));
        self.parked_for_stop = parked;
    }

    pub(super) fn step(&mut self, tid: Tid, step: Step, at: Timestamp) {
        let waking = &mut self.threads.entry(tid, at).waking;
        let gives_up = matches!(step, Step::Handoffp | Step::Stopm);
        self.totals.idle_handoffs += u64::from(gives_up && waking.handoffp.known().is_some());
        self.totals.steps[step as usize] += 1;
        waking.note(step, at);
    }

    #[inline]
    pub(super) fn wake(
        &mut self,
        wake: &Wake,
        at: Timestamp,
        around: &mut Surroundings<impl Observer>,
    ) {
        let waker = self.threads.entry(wake.waker, at);
        waker.was_running(at, around);
        let stages = waker.waking.take(wake.cause, wake.new_thread, at);
        self.threads.entry(wake.woken, at).woken = stages;
        if let Some(timeline) = wake.p.and_then(|p| self.procs.get_mut(usize::from(p.0))) {
            timeline.hand_to(wake.woken, at);
        }
    }

    pub(super) fn still_away(
        &mut self,
        absence: &Absence,
        at: Timestamp,
        around: &mut Surroundings<impl Observer>,
    ) {
        // One that has exited since the sweep must not come back.
        if self.threads.get(absence.tid).is_some_and(|thread| !thread.has_outlived(absence)) {
            self.threads.entry(absence.tid, at).follow(absence, at, around);
        }
    }

    #[inline]
    pub(super) fn resume(
        &mut self,
        absence: &Absence,
        at: Timestamp,
        around: &mut Surroundings<impl Observer>,
    ) {
        if absence.reason == SleepReason::StopTheWorld {
            self.review_stopped_thread(absence.tid, absence.runnable_at.known().unwrap_or(at));
        }
        let first_seen = absence.left_at.known().or(absence.runnable_at.known()).unwrap_or(at);
        let thread = self.threads.entry(absence.tid, first_seen.clamp(self.started_at, at));
        thread.follow(absence, at, around);
        let waited = Interval::new(thread.since, at);
        let waited = (thread.state == ThreadState::WaitingForCpu && waited.len() >= NOTABLE_WAIT)
            .then_some(waited);
        thread.resume(absence, at, around.observer);
        // They may be those of an earlier wake, whose switch-in was lost or never came.
        let stages = thread.woken.take(absence.cause, absence.new_thread, absence.runnable_at);
        let (stages, role) = (absence.waker.map(|_| stages).unwrap_or_default(), thread.role);
        thread.p = absence.p.or(thread.p);
        let p = thread.p;
        let woken = !absence.preempted && absence.runnable_at.known().is_some();
        if woken {
            thread.accounts.wakes[absence.cause as usize] += 1;
            let waker = absence
                .waker
                .filter(|_| absence.cause == WakeCause::Handoff)
                .and_then(|waker| self.threads.get(waker));
            let chain = Chain {
                cause: absence.cause,
                waker: absence.waker,
                woken: absence.tid,
                p: absence.p,
                retake: waker.is_some_and(|waker| waker.role == Role::Sysmon),
                new_thread: absence.new_thread,
                stages,
                runnable_at: absence.runnable_at.max(self.started_at).min(at),
                running_at: at,
            };
            self.totals.note_wake(&chain);
            self.totals.threads_created += u64::from(absence.new_thread);
            around.observer.wake(&chain);
            if waited.is_some() || chain.retake {
                self.journal.note_chain(chain);
            }
        }
        if let Some(waited) = waited {
            self.note_wait_for_cpu(absence.tid, waited, Some(absence));
        }
        if role == Role::Sysmon || absence.reason == SleepReason::Stopped {
            self.note_long_absence(absence, at);
        }
        if absence.reason == SleepReason::StopTheWorld {
            self.world.note_stopping(absence.tid, absence.runnable_at.known().unwrap_or(at));
        }
        if p.is_some() || absence.new_thread {
            self.thaw(Some(absence.tid), at);
        }
        if let Some(timeline) = p.and_then(|p| self.procs.get_mut(usize::from(p.0))) {
            if absence.p.is_some() && timeline.current().holder != Some(absence.tid) {
                timeline.hand_to(absence.tid, absence.runnable_at);
            }
            timeline.resume(absence, waited, at);
        }
    }

    pub(super) fn add_sums(&mut self, tid: Tid, sums: &Sums, at: Timestamp) {
        self.threads.entry(tid, at).accounts.add_sums(sums);
        self.totals.note_sums(sums);
    }

    pub(super) fn exit(
        &mut self,
        tid: Tid,
        at: Timestamp,
        around: &mut Surroundings<impl Observer>,
    ) {
        let thread = self.threads.entry(tid, at);
        thread.was_running(at, around);
        thread.close(at, around);
        if let Some(timeline) = thread.p.and_then(|p| self.procs.get_mut(usize::from(p.0))) {
            timeline.release(tid, at);
        }
        self.threads.bury(tid);
    }
}
