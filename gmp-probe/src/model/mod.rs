//! Events to timelines, wake chains and blamed stalls. It is incremental, keeps only the last
//! seconds, and knows nothing of I/O or clocks, so it is the same live, in replay and under test.
//!
//! Each folder is a tracker that owns its state. This file only passes events and results between
//! them.

mod cpu;
mod distribution;
mod gc;
pub mod goroutines;
mod interval;
mod memory;
mod observer;
mod scheduler;
mod sight;
mod stalls;
mod threads;
mod totals;
mod waits;

pub use cpu::Cpus;
pub use distribution::Distribution;
pub use gc::Gc;
pub use interval::Interval;
pub use memory::Memory;
pub use observer::Observer;
pub(crate) use observer::forward;
pub use scheduler::{Pause, ProcSpan, ProcState, ProcTimeline, ProcUse, QueueUse, Scheduler};
pub use sight::{Gap, Sight};
pub use stalls::{Cause, Kind, Stall, Step, StepKind, Suspect, Suspects, Sysmon};
pub use threads::{Accounts, Chain, SleepKind, Stages, Thread, ThreadState, Threads, is_call};
pub use totals::{Bills, Totals};
pub use waits::{Wait, Work};

use crate::event::{
    Absence, Coverage, CpuLimit, Ending, Event, Host, Program, Sample, SleepsSeen, What,
};
use gmp_probe_common::{
    ids::{Syscall, Tid},
    kinds::{Role, SleepReason},
    time::{Nanos, Timestamp},
};
use goroutines::Goroutines;
use stalls::{Evidence, Stalls};
use waits::Waits;

/// Stalls are settled after a `Clock` event, which says that all evidence so far is in.
const SETTLING_PERIOD: Nanos = Nanos::from_millis(40);
const SETTLING_WITHOUT_CLOCK: Nanos = Nanos::from_secs(1);
const PUBLISHING_DELAY: Nanos = Nanos::from_millis(100);
/// Shorter waits for a CPU are part of any wake.
const NOTABLE_WAIT: Nanos = Nanos::from_micros(500);
/// While every P is held, only sysmon takes samples at level `sampled`.
pub const SYSMONS_LONGEST_NAP: Nanos = Nanos::from_millis(10);

pub struct Model {
    host: Host,
    program: Option<Program>,
    threshold: Nanos,
    watched: Interval,
    ending: Option<Ending>,
    sight: Sight,
    threads: Threads,
    scheduler: Scheduler,
    cpus: Cpus,
    waits: Waits,
    stalls: Stalls,
    goroutines: Goroutines,
    gc: Gc,
    memory: Memory,
    totals: Totals,
}

impl Model {
    /// From the `Start` event. Waits shorter than `threshold` are not stalls.
    pub fn new(host: Host, at: Timestamp, threshold: Nanos) -> Self {
        Self {
            program: None,
            threshold,
            watched: Interval::new(at, at),
            ending: None,
            sight: Sight::default(),
            threads: Threads::new(at),
            scheduler: Scheduler::new(at, host.tick_period),
            cpus: Cpus::new(at, threshold),
            waits: Waits::new(threshold, host.tick_period, at),
            stalls: Stalls::new(at, threshold),
            goroutines: Goroutines::new(threshold),
            gc: Gc::new(threshold, host.tick_period),
            memory: Memory::default(),
            totals: Totals::default(),
            host,
        }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The last Go program that the process ran.
    pub fn program(&self) -> Option<&Program> {
        self.program.as_ref()
    }

    pub fn name(&self) -> &str {
        self.program.as_ref().map_or(&self.host.name, |program| &program.name)
    }

    pub fn syscall_name(&self, syscall: Option<Syscall>) -> Option<&'static str> {
        self.host.architecture.syscall_name(syscall?)
    }

    pub fn threshold(&self) -> Nanos {
        self.threshold
    }

    /// From the start to the latest event.
    pub fn watched(&self) -> Interval {
        self.watched
    }

    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    pub fn sight(&self) -> &Sight {
        &self.sight
    }

    pub fn threads(&self) -> &Threads {
        &self.threads
    }

    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// As many as GOMAXPROCS is now.
    pub fn procs(&self) -> &[ProcTimeline] {
        self.scheduler.procs()
    }

    pub fn cpus(&self) -> &Cpus {
        &self.cpus
    }

    pub fn cpu_limit(&self) -> Option<&CpuLimit> {
        self.cpus.limit()
    }

    pub fn goroutines(&self) -> &Goroutines {
        &self.goroutines
    }

    pub fn gc(&self) -> &Gc {
        &self.gc
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// The longest stall that no observer has been told of yet, if it has not ended. It may never.
    pub fn ongoing_stall(&self) -> Option<Stall> {
        let stopping =
            self.scheduler.world.open_pause().and_then(|it| self.wait_for_stop(it, true));
        self.stalls.ongoing(self.waits.ongoing().chain(stopping), &self.evidence())
    }

    /// No stall that observers have yet to be told of began before this.
    pub fn unsettled_since(&self) -> Timestamp {
        self.stalls.unsettled_since(self.oldest_open_wait(), self.watched.to)
    }

    #[inline]
    pub fn apply(&mut self, event: &Event, observer: &mut impl Observer) {
        if self.ending.is_some() {
            return;
        }
        let at = event.at.max(self.watched.from);
        self.totals.events += 1;
        if let What::End(ending) = event.what {
            return self.end(ending, at, observer);
        }
        self.watched.to = self.watched.to.max(at);
        let (threads, scheduler) = (&mut self.threads, &mut self.scheduler);
        match &event.what {
            What::Sleep(sleep) => scheduler.sleep(sleep, threads.sleep(sleep, at, observer), at),
            What::AsleepAtStart(sleep) if threads.assume_asleep(sleep, at) => {
                scheduler.sleep(sleep, None, at)
            }
            What::Wake(wake) => {
                threads.wake(wake, at, observer);
                scheduler.wake(wake, at);
            }
            What::Resume(absence) => self.resume(absence, at, observer),
            What::StillAway(absence) => {
                let released = threads.still_away(absence, at, observer);
                scheduler.release(released, absence.tid, absence.left_at);
            }
            What::Thread { tid, m, role } => threads.identify(*tid, *m, *role, at),
            What::Stage { tid, stage } => threads.stage(*tid, *stage, at),
            What::Sums { tid, sums } => threads.add_sums(*tid, sums, at, observer),
            What::Exit { tid } => {
                self.cpus.forget_thread(*tid);
                if threads
                    .get(*tid)
                    .is_none_or(|it| !matches!(it.role, Role::Worker | Role::Locked))
                {
                    self.stalls.journal.note_c_thread_exit(at);
                }
                scheduler.release(threads.exit(*tid, at, observer), *tid, at);
            }
            What::Tick(tick) => {
                scheduler.tick(tick, threads.tick(tick, at, observer), at);
                self.goroutines.tick(tick, self.host.tick_period);
                self.gc.tick(tick, at);
            }
            What::Goroutines(sample) => {
                self.gc.sample(sample);
                observer.holdups(self.goroutines.sample(sample, at));
            }
            What::Counters(counters) => threads.add_counters(counters, at, observer),
            What::Gc(state) => self.gc.note_state(state, at),
            What::Memory(state) => self.memory.note_state(state, at),
            What::MajorFault { mapping } => self.memory.faults_by_mapping.add(mapping.clone(), 1.0),
            What::Sample(sample) => self.sample(sample, at, observer),
            What::Waiter { goroutine, stack } => self.waits.describe(*goroutine, stack, at),
            What::Neighbours { tid, sightings } => self.cpus.note_neighbours(*tid, sightings),
            What::Program(program) => {
                scheduler.set_gomaxprocs(program.gomaxprocs);
                self.program = Some(Program::clone(program));
            }
            What::Coverage(coverage) => self.cover(*coverage, at, observer),
            What::Exec => self.start_afresh(Interval::new(at, at), observer),
            What::Lost { since, count } => {
                let gap = Interval::new(*since, at);
                self.sight.note_loss(gap, *count);
                threads.note_loss(at);
                self.start_afresh(gap, observer);
            }
            What::Quota(quota) => self.cpus.note_quota(quota, at),
            What::Latencies(buckets) => self.totals.note_latencies(buckets),
            What::Meter(meter) => self.totals.note_meter(meter),
            What::AsleepAtStart(_) | What::KernelStack { .. } => {}
            What::Start(_) | What::Clock | What::End(_) => {}
        }
        let is_clock = matches!(event.what, What::Clock);
        let period = if is_clock { SETTLING_PERIOD } else { SETTLING_WITHOUT_CLOCK };
        if self.watched.to - self.stalls.settled_at() >= period {
            self.settle(observer);
        }
    }

    fn evidence(&self) -> Evidence<'_> {
        let Self { host, sight, scheduler, cpus, waits, gc, memory, stalls, .. } = self;
        let (name, waiters, journal) = (self.name(), &waits.waiters, &stalls.journal);
        Evidence { host, name, sight, scheduler, cpus, waiters, gc, memory, journal }
    }

    #[inline]
    fn resume(&mut self, absence: &Absence, at: Timestamp, observer: &mut impl Observer) {
        let world = &self.scheduler.world;
        let back = self.threads.resume(absence, at, |sleep| world.restart_during(sleep), observer);
        self.scheduler.release(back.released, absence.tid, absence.left_at);
        if let Some(chain) = back.chain.filter(|chain| back.waited.is_some() || chain.retake) {
            self.stalls.journal.note_chain(chain);
        }
        if let Some(waited) = back.waited {
            self.note_wait_for_cpu(absence.tid, back.role, waited, Some(absence));
        }
        if back.role == Role::Sysmon || absence.reason == SleepReason::Stopped {
            let stood_still = self.cpus.note_long_absence(absence, &self.host, at);
            let napped =
                absence.runnable_at.known().unwrap_or(at) - absence.left_at >= NOTABLE_WAIT;
            if !stood_still && napped && self.scheduler.world.is_crowded() {
                self.stalls.journal.note_sysmon_wake(at, absence.tid);
            }
        }
        if (back.p.is_some() || absence.new_thread) && !absence.end_is_guessed {
            self.thaw(Some(absence.tid), at);
        }
        self.scheduler.resume(absence, back.p, back.waited, at);
    }

    /// `ended` is the absence that it was part of, unless it goes on.
    fn note_wait_for_cpu(
        &mut self,
        tid: Tid,
        role: Role,
        during: Interval,
        ended: Option<&Absence>,
    ) {
        if let Some(wait) = self.cpus.note_wait(tid, role, during, ended, &self.host) {
            self.stalls.add(wait, during.from);
        }
    }

    fn sample(&mut self, sample: &Sample, at: Timestamp, observer: &mut impl Observer) {
        // Two CPUs can take samples in one order and send them in the other.
        if at < self.scheduler.world.latest_at() {
            return;
        }
        if self.sight.coverage().sleeps == SleepsSeen::Glimpsed
            && at - self.scheduler.world.latest_at() <= SYSMONS_LONGEST_NAP * 5 / 4
        {
            // No event tells of the thread that sysmon has just woken.
            self.thaw(None, at);
        }
        let progress =
            self.scheduler.observe_procs(sample, |proc| self.threads.holder_of(proc), at);
        for timeline in sample.procs.iter().filter_map(|proc| self.scheduler.proc(proc.id)) {
            self.waits.observe_proc(timeline, &self.threads, at);
        }
        let sampler = self.threads.introduce(sample.tid, at);
        self.waits.observe_global(&sample.sched, sampler, progress.scheduled, at);
        self.collect_waits();
        if let Some(pause) = self.scheduler.observe_world(sample, progress.restarted, at) {
            self.end_pause(&pause, false, observer);
        }
    }

    /// A thread that can run Go code is about to. If none could since the last sample, that sample
    /// has held until now, and any timer in it that has fallen due has waited.
    #[inline]
    fn thaw(&mut self, arriving: Option<Tid>, at: Timestamp) {
        let sees_handoffs = self.sight.coverage().sleeps != SleepsSeen::Glimpsed;
        if self.scheduler.is_frozen(arriving, sees_handoffs) {
            for timeline in self.scheduler.procs() {
                self.waits.observe_proc(timeline, &self.threads, at);
            }
            self.waits.extend_global(at);
        }
    }

    fn collect_waits(&mut self) {
        self.waits.take_unread().for_each(|(gap, during)| self.sight.note_gap(gap, during));
        for wait in self.waits.take_ended() {
            let before =
                Interval::new(wait.during.from - self.stalls.longest_bridge(), wait.during.from);
            self.stalls.add(wait, self.scheduler.world.backlog_from(before));
        }
    }

    fn end_pause(&mut self, pause: &Pause, ongoing: bool, observer: &mut impl Observer) {
        observer.pause(pause);
        if let Some(wait) = self.wait_for_stop(pause, ongoing) {
            self.stalls.add(wait, pause.during.from);
        }
    }

    /// The requester waits for the world to stop, whether or not anybody else does.
    fn wait_for_stop(&self, pause: &Pause, ongoing: bool) -> Option<Wait> {
        let stopping = Some(pause.stopping()).filter(|it| it.len() >= self.threshold)?;
        let wait = Wait::of_thread(Work::WorldStop, stopping, pause.requester);
        Some(Wait { ongoing, waiter: pause.request.clone(), ..wait })
    }

    #[cold]
    fn cover(&mut self, coverage: Coverage, at: Timestamp, observer: &mut impl Observer) {
        let before = self.sight.change(coverage, at);
        if coverage.sleeps == SleepsSeen::None {
            self.threads.close(at, observer);
        } else if before.sleeps == SleepsSeen::None {
            self.threads.regain_sight(at, observer);
        }
        if (before.sleeps == SleepsSeen::Glimpsed) != (coverage.sleeps == SleepsSeen::Glimpsed) {
            self.threads.set_glimpsed(coverage.sleeps == SleepsSeen::Glimpsed, at);
        }
        if before.scheduler != coverage.scheduler {
            self.start_afresh(Interval::new(at, at), observer);
        }
    }

    /// Nothing that was sampled before `gap` says anything of the time after it.
    fn start_afresh(&mut self, gap: Interval, observer: &mut impl Observer) {
        self.abandon_waits(gap.to, observer);
        self.scheduler.lose_track(gap.from);
    }

    fn abandon_waits(&mut self, at: Timestamp, observer: &mut impl Observer) {
        self.waits.abandon(at);
        self.collect_waits();
        if let Some(pause) = self.scheduler.world.abandon() {
            self.end_pause(&pause, true, observer);
        }
    }

    fn oldest_open_wait(&self) -> Option<Timestamp> {
        let pause = self.scheduler.world.open_pause().map(|pause| pause.during.from);
        self.waits.oldest_open(self.watched.to - stalls::MEMORY).into_iter().chain(pause).min()
    }

    /// Tells the observer of the stalls whose evidence is in, and forgets what is no longer needed.
    #[cold]
    fn settle(&mut self, observer: &mut impl Observer) {
        let (now, open_since) = (self.watched.to, self.oldest_open_wait());
        self.review_threads(observer);
        self.conclude_before(self.stalls.settled_before(open_since, now), observer);
        self.scheduler.publish(now - PUBLISHING_DELAY, &self.sight, observer);
        let horizon = self.stalls.horizon(open_since, now);
        self.scheduler.forget_before(horizon);
        self.cpus.forget_before(horizon);
        self.memory.forget_before(horizon);
    }

    fn review_threads(&mut self, observer: &mut impl Observer) {
        let world = &self.scheduler.world;
        self.threads.review(self.watched.to, |sleep| world.restart_during(sleep), observer);
    }

    fn conclude_before(&mut self, horizon: Timestamp, observer: &mut impl Observer) {
        self.scheduler.expire(self.watched.to);
        for wait in self.gc.take_long_assists(horizon.max(self.watched.to)) {
            let from = wait.during.from;
            self.stalls.add(wait, from);
        }
        for draft in self.stalls.take_ended_before(horizon, self.watched.to) {
            observer.stall(&self.stalls.conclude(draft, &self.evidence()));
        }
    }

    fn end(&mut self, ending: Ending, at: Timestamp, observer: &mut impl Observer) {
        // After an exit, the collector's last readings are later than the process's last moment.
        let last_change = self.threads.all().map(|thread| thread.since).max().unwrap_or(at);
        let end =
            at.max(if ending == Ending::TargetExited { last_change } else { self.watched.to });
        (self.watched.to, self.ending) = (end, Some(ending));
        self.review_threads(observer);
        if let Some(since) = self.threads.stopped_since() {
            self.cpus.note_standstill(Interval::new(since, end));
        }
        self.thaw(None, end);
        for (tid, role, since) in self.threads.waiting_for_cpu() {
            self.note_wait_for_cpu(tid, role, Interval::new(since, end), None);
        }
        self.abandon_waits(end, observer);
        self.conclude_before(Timestamp(u64::MAX), observer);
        self.scheduler.publish(end, &self.sight, observer);
        self.scheduler.lose_track(end);
        self.threads.close(end, observer);
    }
}
