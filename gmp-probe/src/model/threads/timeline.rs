//! One thread's timeline: it is always in exactly one state.

use super::{Accounts, Restart, Stages};
use crate::{
    event::{Absence, M, Stack},
    model::{Interval, NOTABLE_WAIT, Observer},
};
use gmp_probe_common::{
    ids::{PId, Syscall, Tid},
    kinds::{Role, SleepReason},
    sums::Sums,
    time::{Nanos, Timestamp},
};

/// More than the longest tick.
const LONGEST_UNSEEN_RUN: Nanos = Nanos::from_millis(12);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ThreadState {
    /// While short absences are summed in the kernel, they are part of this.
    Running,
    WaitingForCpu,
    Asleep(SleepKind),
    /// Nothing looked, or events were lost.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SleepKind {
    pub reason: SleepReason,
    /// Only where the reason leaves it open.
    pub syscall: Option<Syscall>,
}

impl SleepKind {
    pub fn new(reason: SleepReason, syscall: Option<Syscall>) -> Self {
        Self { reason, syscall: syscall.filter(|_| is_call(reason)) }
    }
}

/// Whether the program, not the runtime, chose to block.
pub fn is_call(reason: SleepReason) -> bool {
    matches!(reason, SleepReason::Syscall | SleepReason::Cgo | SleepReason::RawSyscall)
}

#[derive(Clone, Debug)]
pub struct Thread {
    pub tid: Tid,
    pub m: Option<M>,
    pub role: Role,
    /// When we began to watch it.
    pub born: Timestamp,
    pub exited: bool,
    pub state: ThreadState,
    /// When it entered `state`, or exited.
    pub since: Timestamp,
    /// Where it sleeps, if that was captured.
    pub stack: Option<Stack>,
    pub accounts: Accounts,
    /// The P that it was last seen with.
    pub(super) p: Option<PId>,
    /// When it last came back from a sleep.
    pub(in crate::model) resumed_at: Timestamp,
    /// What the uprobes and futex hooks have seen of the wake that it is making, and of the one it awaits.
    pub(super) waking: Stages,
    pub(super) woken: Stages,
    /// The state is taken from /proc, and no event has borne it out.
    assumed: bool,
    confirmed_at: Timestamp,
    /// The state is the second part of a sleep whose first part has been counted.
    is_counted: bool,
    /// Tells one absence from the next.
    left_at: Timestamp,
}

/// What a change of state needs to know beyond the thread itself.
pub(super) struct Surroundings<'a, O> {
    pub lost_until: Timestamp,
    pub observer: &'a mut O,
}

impl Thread {
    pub(super) fn new(tid: Tid, born: Timestamp) -> Self {
        Self {
            tid,
            m: None,
            role: Role::Unknown,
            born,
            exited: false,
            state: ThreadState::Running,
            since: born,
            stack: None,
            accounts: Accounts::default(),
            p: None,
            resumed_at: born,
            waking: Stages::default(),
            woken: Stages::default(),
            is_counted: false,
            assumed: true,
            confirmed_at: born,
            left_at: Timestamp::NEVER,
        }
    }

    /// The one place where time is booked.
    #[inline(always)]
    fn enter(&mut self, state: ThreadState, at: Timestamp, observer: &mut impl Observer) {
        let during = Interval::new(self.since, at);
        match self.state {
            ThreadState::Asleep(kind) if self.is_counted => {
                self.accounts.prolong(kind, during.len())
            }
            state => self.accounts.book(state, during.len()),
        }
        self.is_counted = false;
        if !during.is_empty() {
            observer.thread_span(self, during, self.state);
        }
        (self.state, self.since, self.stack) = (state, during.to, None);
    }

    /// It was on a CPU at `at`. If that is news, what it did meanwhile is unknown.
    #[inline]
    pub(super) fn was_running(&mut self, at: Timestamp, around: &mut Surroundings<impl Observer>) {
        let lost = around.lost_until > self.confirmed_at;
        if self.assumed && !lost {
            // Had it been running for long, a tick would have found it; its switch-in went unreported.
            if at - self.since > LONGEST_UNSEEN_RUN {
                self.doubt_unseen_run(at);
                self.enter(ThreadState::Running, at, around.observer);
            }
            (self.state, self.stack) = (ThreadState::Running, None);
        } else if self.state != ThreadState::Running || lost {
            self.doubt(around.observer);
            self.enter(ThreadState::Running, at, around.observer);
        }
        (self.assumed, self.confirmed_at) = (false, self.confirmed_at.max(at));
    }

    /// A thread that was not found asleep at the start is running only if a tick soon says so.
    fn doubt_unseen_run(&mut self, at: Timestamp) {
        if self.assumed
            && self.state == ThreadState::Running
            && at - self.since > LONGEST_UNSEEN_RUN
        {
            self.state = ThreadState::Unknown;
        }
    }

    /// Nothing is known after the last evidence.
    fn doubt(&mut self, observer: &mut impl Observer) {
        if self.state == ThreadState::Running {
            self.enter(ThreadState::Unknown, self.confirmed_at, observer);
        }
        (self.state, self.stack) = (ThreadState::Unknown, None);
    }

    #[inline]
    pub(super) fn leave(
        &mut self,
        state: ThreadState,
        at: Timestamp,
        around: &mut Surroundings<impl Observer>,
    ) {
        self.was_running(at, around);
        self.enter(state, at, around.observer);
        self.left_at = at;
    }

    /// Returns whether the thread's own events leave room for it.
    pub(super) fn assume_asleep(&mut self, kind: SleepKind) -> bool {
        let unnamed =
            matches!(self.state, ThreadState::Asleep(it) if it.reason == SleepReason::Unknown);
        if self.assumed || unnamed {
            self.state = ThreadState::Asleep(kind);
        }
        self.assumed || unnamed
    }

    /// Whether the thread has been heard of since this absence began, and is not in it.
    pub(super) fn has_outlived(&self, absence: &Absence) -> bool {
        absence.left_at != self.left_at && absence.left_at < self.confirmed_at
            || absence.left_at == self.left_at && self.state == ThreadState::Running
    }

    /// Begins `absence`, unless an event of its own has. Returns the P that the thread has then
    /// given up: a sleep that keeps one always has an event.
    #[inline]
    pub(super) fn join(
        &mut self,
        absence: &Absence,
        around: &mut Surroundings<impl Observer>,
    ) -> Option<PId> {
        let asleep = ThreadState::Asleep(SleepKind::new(absence.reason, absence.syscall));
        let away = if absence.preempted { ThreadState::WaitingForCpu } else { asleep };
        match absence.left_at.known() {
            Some(left_at) if left_at != self.left_at => {
                self.leave(away, left_at, around);
                return self.p.take_if(|_| !absence.preempted);
            }
            Some(_) => {}
            None if absence.new_thread => self.state = ThreadState::WaitingForCpu,
            None if !self.assumed => self.doubt(around.observer),
            None if self.state != ThreadState::Running => {}
            None if absence.runnable_at.known().is_some() => self.state = asleep,
            None => self.state = ThreadState::WaitingForCpu,
        }
        None
    }

    pub(super) fn is_parked_for_stop(&self) -> bool {
        self.p.is_none()
            && self.state == ThreadState::Asleep(SleepKind::new(SleepReason::StopTheWorld, None))
    }

    /// A thread that parks for a stop of the world joins the idle ones, and sleeps on after the
    /// restart unless it is needed. From the restart it is idle.
    #[inline]
    pub(super) fn review_stop(
        &mut self,
        until: Timestamp,
        restart: impl Restart,
        observer: &mut impl Observer,
    ) {
        if self.is_parked_for_stop()
            && let Some(restart) = restart(Interval::new(self.since, until))
            && until - restart >= NOTABLE_WAIT
        {
            let idle = ThreadState::Asleep(SleepKind::new(SleepReason::Idle, None));
            if restart - self.since >= NOTABLE_WAIT {
                self.enter(idle, restart, observer);
                self.is_counted = true;
            }
            self.state = idle;
        }
    }

    /// Brings the timeline up to `now`, when the thread is still, or was until now, in `absence`.
    #[inline]
    pub(super) fn follow(
        &mut self,
        absence: &Absence,
        now: Timestamp,
        observer: &mut impl Observer,
    ) {
        if let Some(runnable_at) = absence.runnable_at.known()
            && self.state != ThreadState::WaitingForCpu
        {
            self.enter(ThreadState::WaitingForCpu, runnable_at.min(now), observer);
        }
        (self.assumed, self.confirmed_at) = (false, self.confirmed_at.max(now));
    }

    /// To have been away briefly, it must have been running.
    pub(super) fn add_sums(&mut self, sums: &Sums, at: Timestamp) {
        self.accounts.add_sums(sums);
        if self.assumed && self.state == ThreadState::Running {
            (self.assumed, self.confirmed_at) = (false, self.confirmed_at.max(at));
        }
    }

    #[inline]
    pub(super) fn resume(
        &mut self,
        absence: &Absence,
        at: Timestamp,
        observer: &mut impl Observer,
    ) {
        self.enter(ThreadState::Running, at, observer);
        if !absence.preempted {
            self.resumed_at = at;
        }
    }

    /// Ends a gap in which nothing looked.
    pub(super) fn start_over(&mut self, at: Timestamp, observer: &mut impl Observer) {
        if self.state == ThreadState::Unknown {
            self.enter(ThreadState::Running, at, observer);
            (self.assumed, self.confirmed_at, self.p) = (true, self.since, None);
        }
    }

    /// Ends the timeline.
    pub(super) fn close(&mut self, at: Timestamp, around: &mut Surroundings<impl Observer>) {
        if around.lost_until > self.confirmed_at && !self.assumed {
            self.doubt(around.observer);
        }
        self.doubt_unseen_run(at);
        self.enter(ThreadState::Unknown, at, around.observer);
    }
}
