//! The one rule that charges a wait to a cause: what kept the work from running for most of it?
//!
//! Causes outside the runtime come first, since what the Ps seem to do under them is only an echo.

use super::{
    Cause, Journal, Kind, Suspect, Sysmon,
    charge::{Charge, Tally},
};
use crate::{
    event::{Frame, Host, Neighbour, RuntimeWork, Stack},
    model::{
        Cpus, Gc, Interval, Memory, ProcSpan, ProcState, ProcTimeline, Scheduler, Sight, Wait,
        Work,
        cpu::{CpuUser, CpuWait},
        scheduler::Look,
        waits::Waiters,
    },
};
use gmp_probe_common::{
    ids::{PId, Turn},
    time::{Nanos, Timestamp},
};

/// Where no limit is known.
const USUAL_QUOTA_PERIOD: Nanos = Nanos::from_millis(100);
/// A polled goroutine would have run at once if its P went through its queue this many times.
const BRISK_ROUNDS: u64 = 8;
/// A stall is judged up to a second after it began.
const YIELD_MEMORY: Nanos = Nanos::from_secs(2);
const FAULT_MEMORY: Nanos = Nanos::from_millis(500);

/// sysmon takes a P back from a call at its second look.
const LONGEST_RETAKE: Nanos = Nanos::from_millis(20);

/// All that blame depends on.
pub(in crate::model) struct Evidence<'a> {
    pub host: &'a Host,
    pub name: &'a str,
    pub sight: &'a Sight,
    pub scheduler: &'a Scheduler,
    pub cpus: &'a Cpus,
    pub waiters: &'a Waiters,
    pub gc: &'a Gc,
    pub memory: &'a Memory,
    pub journal: &'a Journal,
}

impl Evidence<'_> {
    pub(super) fn blame(&self, wait: &Wait) -> Charge {
        self.overrule(self.nearest_cause(wait), wait)
    }

    fn nearest_cause(&self, wait: &Wait) -> Charge {
        let window = wait.during;
        let waits_for_cpu = || self.cpus.waits_during(window).filter(|it| it.does_work);
        let throttled =
            waits_for_cpu().filter(|it| self.cpus.was_throttled(it)).map(|it| it.during);
        let pauses = self.scheduler.world.pauses_during(window).map(|pause| pause.during);
        if window.is_mostly(self.cpus.stood_still(window)) {
            Charge::new(Cause::Host)
        } else if window.is_mostly(window.covered_by(throttled)) {
            self.quota_spenders(window)
        } else if wait.work == Work::Thread {
            self.cpu_users(window, waits_for_cpu().filter(|it| Some(it.tid) == wait.tid))
        } else if wait.work == Work::Assist {
            Charge::new(Cause::Found(Kind::GcPressure))
        } else if window.is_mostly(window.covered_by(pauses)) {
            self.world_holders(window)
        } else if !window.is_mostly(self.scheduler.world.time_when(window, |look| look.p_free))
            || self.c_thread_left_no_p_free(window)
        {
            self.proc_holders(wait)
        } else if window.is_mostly(window.covered_by(waits_for_cpu().map(|it| it.during))) {
            // A P was free, and the thread that would have used it had no CPU.
            self.cpu_users(window, waits_for_cpu())
        } else {
            // Free Ps that come and go need not steal from a held one.
            self.missing_wake(wait)
                .or_else(|| Some(self.proc_holders(wait)).filter(|it| it.cause.is_hold()))
                .unwrap_or(Charge::new(Cause::Unexplained))
        }
    }

    /// What ran in the period that used the quota up.
    fn quota_spenders(&self, window: Interval) -> Charge {
        let period = self.cpus.limit().map_or(USUAL_QUOTA_PERIOD, |limit| limit.period);
        let spending = Interval::new(window.from.min(window.to - period), window.to);
        let spends = |_, span: &ProcSpan| {
            (!span.asleep && span.stack.is_some())
                .then(|| (Cause::Found(Kind::CpuThrottled), code(span)))
        };
        self.tally(spending, None, spends).because(Kind::CpuThrottled)
    }

    fn cpu_users<'a>(&self, window: Interval, waits: impl Iterator<Item = &'a CpuWait>) -> Charge {
        let mut tally = Tally::default();
        for wait in waits {
            let (cause, suspect) = self.charge_for_cpu(wait);
            tally.add(cause, suspect, window.overlap(wait.during).as_secs_f64());
        }
        tally.heaviest()
    }

    fn charge_for_cpu(&self, wait: &CpuWait) -> (Cause, Option<Suspect>) {
        let contention =
            |process| (Cause::Found(Kind::CpuContention), Some(Suspect::Process(process)));
        match &wait.cpu_user {
            _ if self.cpus.was_throttled(wait) => (Cause::Found(Kind::CpuThrottled), None),
            CpuUser::Neighbour(process) => contention(process.clone()),
            CpuUser::Own => {
                contention(Neighbour { pid: Some(self.host.pid), name: self.name.into() })
            }
            CpuUser::Collector => (Cause::Collector, None),
            CpuUser::Nobody => (Cause::Host, None),
        }
    }

    /// The charge for a span in which the P's holder had no CPU. With more Ps than CPUs they take turns,
    /// so if the process's own threads had it, the Ps were as busy as they could be, and the charge is `busy`.
    fn charge_for_holder(
        &self,
        extent: Interval,
        span: &ProcSpan,
        busy: Cause,
    ) -> (Cause, Option<Suspect>) {
        let own = self.cpus.waits_during(extent).filter(|wait| Some(wait.tid) == span.holder);
        match own.max_by_key(|wait| wait.during.overlap(extent)) {
            Some(wait)
                if wait.cpu_user != CpuUser::Own
                    || self.scheduler.procs().len() <= self.host.allowed_cpus as usize =>
            {
                self.charge_for_cpu(wait)
            }
            _ => (busy, None),
        }
    }

    /// Until the world has stopped these are the Ps that would not; afterwards, the requester's.
    fn world_holders(&self, window: Interval) -> Charge {
        let cause = Cause::Found(Kind::SlowStopTheWorld);
        let paused = |extent| {
            self.scheduler
                .world
                .pauses_during(extent)
                .any(|pause| pause.during.overlap(extent) > Nanos::ZERO)
        };
        let is_glimpsed = self.sight.has_glimpsed_since(window.from);
        let is_requesting = |stack: &Stack| stack.find(&["runtime.stopTheWorldWithSema"]).is_some();
        let charge = self.tally(window, None, |extent, span| match span.state {
            ProcState::Stopped | ProcState::Idle | ProcState::Handoff | ProcState::Unknown => None,
            _ if !paused(extent) => None,
            // The requester naps while it waits for the others, which no glimpse sees.
            ProcState::Running if is_glimpsed && span.stack.as_ref().is_some_and(is_requesting) => {
                None
            }
            ProcState::OffCpu => Some(self.charge_for_holder(extent, span, cause)),
            _ => Some((cause, code(span))),
        });
        if charge.cause == Cause::Unexplained { Charge::new(cause) } else { charge }
    }

    fn proc_holders(&self, wait: &Wait) -> Charge {
        let busy =
            if self.only_a_poll_was_missing(wait) { Kind::NetpollStarved } else { Kind::PShortage };
        let stubborn: Vec<_> = self
            .scheduler
            .procs()
            .iter()
            .flat_map(|it| unpreemptible_turns(it, wait.during))
            .collect();
        let is_glimpsed = self.sight.has_glimpsed_since(wait.during.from);
        let faulting = if is_glimpsed { self.faulting_near(wait.during) } else { Vec::new() };
        let judge = |extent, span: &ProcSpan| {
            let is_between_faults =
                || span.stack.as_ref().is_some_and(|stack| faulting.contains(&place(stack)));
            let work = span.stack.as_ref().and_then(Stack::runtime_work);
            let kind = match span.state {
                // Whoever runs meets ticks, so this holder was away, and was not among those glimpsed.
                ProcState::Running if is_glimpsed && span.stack.is_none() => {
                    return Some((Cause::Unexplained, None));
                }
                ProcState::Running if is_between_faults() => Kind::PHeldInPageFault,
                ProcState::Running if work.is_some_and(RuntimeWork::is_gc) => Kind::GcPressure,
                ProcState::Running if work == Some(RuntimeWork::Timers) => Kind::UnpreemptibleCode,
                ProcState::Running if stubborn.contains(&span.turn) => Kind::UnpreemptibleCode,
                // The scheduler only does what goroutines ask of it.
                ProcState::Running if span.stack.as_ref().is_some_and(Stack::is_scheduler) => {
                    return Some((Cause::Found(busy), self.yielder_near(extent)));
                }
                ProcState::Running => busy,
                ProcState::Cgo => Kind::PHeldInCgo,
                ProcState::Syscall => Kind::PHeldInSyscall,
                ProcState::RawSyscall => Kind::PHeldInRawSyscall,
                ProcState::PageFault => Kind::PHeldInPageFault,
                ProcState::RuntimeLock => Kind::RuntimeLockContention,
                ProcState::OffCpu => {
                    return Some(self.charge_for_holder(extent, span, Cause::Found(busy)));
                }
                ProcState::Unknown | ProcState::Idle => return Some((Cause::Unexplained, None)),
                ProcState::Handoff | ProcState::Stopped => return None,
            };
            Some((Cause::Found(kind), code(span)))
        };
        let mut charge = self.tally(wait.during, wait.p, judge);
        if is_glimpsed && charge.cause == Cause::Unexplained {
            // The holders that were seen stand for the rest, and those that were away come first.
            let seen = |extent, span: &ProcSpan| {
                judge(extent, span).filter(|(cause, _)| *cause != Cause::Unexplained)
            };
            let away = |extent, span: &ProcSpan| {
                seen(extent, span).filter(|_| span.asleep || span.state == ProcState::OffCpu)
            };
            charge = self.tally(wait.during, wait.p, away);
            if charge.cause == Cause::Unexplained {
                charge = self.tally(wait.during, wait.p, seen);
            }
        }
        if charge.cause.is_hold() {
            // Any held P would have stolen the work once it was free, so among holds all weigh alike.
            return self.tally(wait.during, None, |extent, span| {
                judge(extent, span).filter(|(cause, _)| cause.is_hold())
            });
        }
        let is_unfounded = charge.cause == Cause::Unexplained
            || charge.cause == Cause::Found(busy) && charge.seen_share() < 0.5;
        if is_unfounded && self.c_thread_left_no_p_free(wait.during) {
            Charge::new(Cause::Found(Kind::PHeldInCgo))
        } else if charge.cause == Cause::Found(busy) && charge.seen_share() == 0.0 {
            // Busy Ps meet ticks. Without one, "busy" is only what we took them for.
            Charge::new(Cause::Unexplained)
        } else {
            charge
        }
    }

    /// A thread that has called into Go leaves its P as if it were in C, even when it exits. It may
    /// never have slept with that P, so only the looks after its exit show that the P was taken.
    fn c_thread_left_no_p_free(&self, window: Interval) -> bool {
        let is_near = |at: &&Timestamp| (window.from - LONGEST_RETAKE..window.to).contains(at);
        self.journal.c_thread_exits.iter().filter(is_near).any(|&exit| {
            let since = Interval::new(exit.max(window.from), window.to);
            self.scheduler.world.looks_during(since).next().is_some_and(|look| !look.p_free)
        })
    }

    /// Glimpses meet few faults of a train, and ticks meet the kernel's work between them.
    fn faulting_near(&self, window: Interval) -> Vec<Place<'_>> {
        let near = window.widened(FAULT_MEMORY);
        let spans = self.scheduler.procs().iter().flat_map(|it| it.during(near));
        let faults = spans.filter(|(_, span)| span.state == ProcState::PageFault);
        let mut places: Vec<_> =
            faults.filter_map(|(_, it)| it.stack.as_ref()).map(place).collect();
        places.dedup();
        places
    }

    /// A goroutine that loops on `Gosched` is seldom running at a tick, but often seen in a queue.
    fn yielder_near(&self, extent: Interval) -> Option<Suspect> {
        let (seen_at, stack) = self.waiters.last_yield.as_ref()?;
        extent.widened(YIELD_MEMORY).contains(*seen_at).then(|| Suspect::Code(stack.clone()))
    }

    /// Whether the Ps went through their queues briskly while a descriptor waited to be polled. If
    /// the queues were slow too, the process is simply saturated.
    fn only_a_poll_was_missing(&self, wait: &Wait) -> bool {
        let unpolled =
            Interval::new(wait.during.from, wait.polled_at.known().unwrap_or(wait.during.to));
        let is_brisk = |timeline: &ProcTimeline| {
            let spans: Vec<_> = timeline
                .during(unpolled.widened(self.host.tick_period / 2))
                .map(|(_, span)| span)
                .filter(|it| it.stack.is_some())
                .collect();
            let [first, .., last] = spans[..] else { return false };
            let queued: u64 = spans.iter().map(|span| u64::from(span.queue_len) + 1).sum();
            u64::from(last.schedtick.wrapping_sub(first.schedtick)) * spans.len() as u64
                >= BRISK_ROUNDS * queued
        };
        wait.work == Work::Descriptor
            && wait.during.is_mostly(unpolled.len())
            && self.scheduler.procs().iter().any(is_brisk)
    }

    /// A P was free, and no thread was kept from a CPU.
    fn missing_wake(&self, wait: &Wait) -> Option<Charge> {
        let (window, nearby) = (wait.during, wait.during.widened(self.host.tick_period));
        let is_watched = |look: &Look| look.p_free && look.polling && wait.work != Work::Goroutine;
        let is_unattended = |look: &Look| look.p_free && !look.searching && !is_watched(look);
        let is_glimpsed = self.sight.has_glimpsed_since(window.from);
        // The looks at its ends may be from before the wait or after it, so no single one decides.
        let nearly_always = |test: &dyn Fn(&Look) -> bool| {
            if is_glimpsed {
                // There are few. The one before the wait may be from long before, and the last is
                // often that of the thread that ends it.
                let looks = self.scheduler.world.looks_during(window);
                let all_but_last = looks.clone().count().saturating_sub(1).max(1);
                return looks.take(all_but_last).filter(|look| test(look)).count() == all_but_last;
            }
            self.scheduler.world.time_when(window, test) * 4 >= window.len() * 3
        };
        let kind = match wait.work {
            _ if nearly_always(&is_watched) => return Some(Charge::new(Cause::Host)),
            _ if !nearly_always(&is_unattended)
                || !is_glimpsed && self.scheduler.world.looks_during(nearby).count() < 2 =>
            {
                return None;
            }
            Work::Descriptor => Kind::NetpollStarved,
            _ => Kind::LostWakeup,
        };
        let busy = |_, span: &ProcSpan| Some((Cause::Found(kind), Some(code(span)?)));
        Some(self.tally(wait.during, wait.p, busy).because(kind))
    }

    /// Weighs every P's spans in `window`. Busy Ps do not steal, so work that is on one P waits for
    /// that P above all: it weighs as much as all the Ps together.
    pub(super) fn tally(
        &self,
        window: Interval,
        own: Option<PId>,
        judge: impl Fn(Interval, &ProcSpan) -> Option<(Cause, Option<Suspect>)>,
    ) -> Charge {
        let mut tally = Tally::default();
        for timeline in self.scheduler.procs() {
            let factor =
                if own == Some(timeline.id) { self.scheduler.procs().len() + 1 } else { 1 };
            for (extent, span) in timeline.during(window) {
                let Some((cause, suspect)) = judge(extent, span) else { continue };
                let weight = window.overlap(extent).as_secs_f64() * factor as f64;
                tally.add(cause, suspect, weight).note_span(timeline.id, span, weight);
            }
        }
        tally.heaviest()
    }

    pub(super) fn sysmon_during(&self, window: Interval) -> Sysmon {
        let starved = self.cpus.waits_during(window).filter(|it| it.is_sysmon).map(|it| it.during);
        if window.is_mostly(window.covered_by(starved)) {
            Sysmon::Starved
        } else if window
            .is_mostly(self.scheduler.world.time_when(window, |look| look.sysmon_asleep))
        {
            Sysmon::Asleep
        } else {
            Sysmon::Looking
        }
    }
}

/// The innermost function, and the line of the program that it works for.
type Place<'a> = (&'a str, &'a Frame);

fn place(stack: &Stack) -> Place<'_> {
    (&stack.frames()[0].function, stack.culprit())
}

pub(super) fn code(span: &ProcSpan) -> Option<Suspect> {
    span.stack.clone().map(Suspect::Code)
}

/// The goroutines that ran on through two ticks or more after being asked to yield, for a fifth of
/// the window at least.
fn unpreemptible_turns(timeline: &ProcTimeline, window: Interval) -> Vec<Turn> {
    let asked: Vec<_> =
        timeline.during(window).filter(|(_, span)| span.preempt_requested).collect();
    let runs = asked.chunk_by(|a, b| a.1.turn == b.1.turn).filter(|run| {
        let ignored: Nanos = run.iter().map(|(extent, _)| window.overlap(*extent)).sum();
        run.len() >= 2 && ignored * 5 >= window.len()
    });
    runs.map(|run| run[0].1.turn).collect()
}
