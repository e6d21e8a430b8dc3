//! From the kernel to [`Event`]s: load, attach, drain, count losses and keep to the budget.

mod accounts;
pub mod btf;
mod decode;
mod detail;
mod gauges;
mod governor;
pub mod kernel;
mod options;
mod programs;
mod roster;
mod seed;
mod softirqs;
mod stacks;
mod tables;
mod tick;
mod watched;

pub use detail::UPROBE_NEEDS;
pub use options::{Capacity, Options, Probes};

use crate::{
    clock::read_clock,
    event::{Ending, Event},
    meter::Level,
    target::{
        Target, TargetError,
        process::{ClockOffset, Process},
    },
};
use accounts::Accounts;
use anyhow::{Context, Result};
use aya::maps::{MapData, RingBuf};
use aya_log::EbpfLogger;
use detail::DetailLayer;
use gmp_probe_common::{
    ids::Pid,
    kinds::Hook,
    maps::Slot,
    time::{Nanos, Timestamp},
};
use governor::Governor;
use programs::Programs;
use rustix::time::ClockId;
use softirqs::SoftirqHook;
use std::{sync::Arc, time::Duration};
use tables::Tables;
use tick::TickPlan;
use tokio::io::{Interest, unix::AsyncFd};
use watched::Watched;

/// Each wake finds the collector's caches cold, and costs as much as thousands of events.
const DRAIN_PERIOD: Duration = Duration::from_millis(250);
/// While the governor settles, events are streamed, or throttling must be timed.
const CLOSE_PERIOD: Duration = Duration::from_millis(100);
/// While a program starts, its sleeps have no reasons; when it ends, somebody waits for the report.
const URGENT_PERIOD: Duration = Duration::from_millis(1);
const SETTLING: Nanos = Nanos::from_millis(500);
const HOUSEKEEPING_PERIOD: Nanos = Nanos::from_secs(1);
/// So that a flood cannot keep the governor, or Ctrl-C, from its turn.
const MAX_RECORDS_PER_DRAIN: usize = 1 << 18;
const SWEEP_PERIOD: Nanos = Nanos::from_millis(250);
/// With many threads, sweeps are spaced to take this many times less than all our time.
const SWEEP_RESTRAINT: u64 = 2000;

/// Takes each event with the process that it is about.
pub trait Sink: FnMut(Pid, Event) {}
impl<F: FnMut(Pid, Event)> Sink for F {}

/// One set of BPF programs, with one budget, for any number of processes. It pins nothing, so that
/// any death of ours leaves nothing behind. It needs a tokio runtime.
pub struct Collector {
    programs: Programs,
    tables: Tables,
    ring: AsyncFd<RingBuf<MapData>>,
    logger: EbpfLogger<&'static dyn log::Log>,
    detail: DetailLayer,
    softirqs: SoftirqHook,
    governor: Governor,
    accounts: Accounts,
    /// By slot.
    watched: Vec<Option<Watched>>,
    tick: TickPlan,
    clock: ClockOffset,
    streaming: bool,
    /// The last drain left records in the ring.
    behind: bool,
    settling_until: Timestamp,
    next_housekeeping: Timestamp,
    /// Set while threads may hold sums that we have not read.
    next_sweep: Option<Timestamp>,
    refusals: Vec<(Pid, TargetError)>,
}

impl Collector {
    pub fn start(options: Options) -> Result<Self> {
        let tick = TickPlan::for_this_host(options.threshold);
        let mut programs = Programs::start(options.capacity, tick)?;
        let mut governor = Governor::new(options.probes, options.budget, options.every_sleep);
        if options.probes == Probes::Auto && !options.detail {
            governor.forgo_detail();
        }
        let mut detail = DetailLayer::default();
        if governor.level() == Level::Full {
            detail.attach(&mut programs, []);
        }
        let softirqs = SoftirqHook::attach(&mut programs);
        if let SoftirqHook::On(_) = softirqs {
            programs.attached.push(Hook::SoftirqExit);
        }
        let clock = ClockOffset::own()?;
        let tables = Tables::take_from(&mut programs.bpf)?;
        let ring = tables::take(&mut programs.bpf, "RECORDS")?;
        // SAFETY: the ring owns its descriptor, and is never replaced.
        let ring = unsafe { AsyncFd::register_with_interest(ring, Interest::READABLE) }?;
        Ok(Self {
            ring,
            logger: EbpfLogger::init(&mut programs.bpf)?,
            accounts: Accounts::open(clock.now(), &tables)?,
            watched: (0..options.capacity.targets).map(|_| None).collect(),
            programs,
            tables,
            detail,
            softirqs,
            governor,
            tick,
            clock,
            next_housekeeping: clock.now() + HOUSEKEEPING_PERIOD,
            streaming: options.every_sleep,
            behind: false,
            settling_until: Timestamp::NEVER,
            next_sweep: None,
            refusals: Vec::new(),
        })
    }

    /// On the clock that events carry.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn watch(&mut self, target: Target, sink: &mut impl Sink) -> Result<()> {
        self.admit(target.process().clone(), Some(target), sink)
    }

    /// Watches a process that has yet to exec a Go program.
    pub fn await_program(&mut self, process: Arc<Process>, sink: &mut impl Sink) -> Result<()> {
        self.admit(process, None, sink)
    }

    fn admit(
        &mut self,
        process: Arc<Process>,
        target: Option<Target>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let most = self.watched.len();
        let free = self.watched.iter().position(Option::is_none);
        let index =
            free.with_context(|| format!("already watching {most} processes, the most at once"))?;
        if let Some(target) = &target {
            self.detail.follow(&mut self.programs, target);
        }
        let mut watched = Watched::new(Slot(index as u16), process, target, self.governor.level())?;
        watched.begin(&mut self.tables, &mut self.programs, self.tick, self.clock, sink)?;
        if self.pids().next().is_none() {
            // Loading the programs is no cost of watching.
            self.accounts = Accounts::open(self.now(), &self.tables)?;
            self.next_housekeeping = self.now() + HOUSEKEEPING_PERIOD;
        }
        self.settling_until = self.now() + SETTLING;
        self.watched[index] = Some(watched);
        Ok(())
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.watched.iter().flatten().map(Watched::pid)
    }

    /// The program that a watched process runs now, if it is Go.
    pub fn target(&self, pid: Pid) -> Option<&Target> {
        self.watched.iter().flatten().find(|watched| watched.pid() == pid)?.target()
    }

    /// Why programs that watched processes have exec'd cannot be traced. They stay watched, since
    /// they may exec again.
    pub fn take_refusals(&mut self) -> Vec<(Pid, TargetError)> {
        std::mem::take(&mut self.refusals)
    }

    /// Returns when it is time to [`Self::collect`]. It can be cancelled without loss.
    pub async fn wait(&self) {
        let (now, watched) = (self.now(), || self.watched.iter().flatten());
        let period = if self.behind {
            return tokio::task::yield_now().await;
        } else if watched().any(|it| it.is_starting() || it.is_ending(now)) {
            URGENT_PERIOD
        } else if self.streaming
            || now < self.settling_until
            || watched().any(Watched::has_cpu_limit)
        {
            CLOSE_PERIOD
        } else {
            DRAIN_PERIOD
        };
        if let Ok(Ok(mut backlog)) = tokio::time::timeout(period, self.ring.readable()).await {
            backlog.clear_ready();
        }
    }

    /// Passes on all that has happened. A process that has exited gets its `End` and is dropped.
    pub fn collect(&mut self, sink: &mut impl Sink) -> Result<()> {
        let now = self.now();
        // Read before the drain, so that what the ring holds can overrule it.
        let swept = self.next_sweep.is_some_and(|due| due <= now).then(|| self.sweep());
        let before = read_clock(ClockId::ThreadCPUTime);
        let caught_up = self.drain(sink);
        self.accounts.draining += read_clock(ClockId::ThreadCPUTime) - before;
        self.behind = !caught_up;
        for thread in swept.iter().flatten().filter(|_| caught_up) {
            if let Some(Some(watched)) = self.watched.get_mut(usize::from(thread.slot.0)) {
                watched.sweep(thread, now, governor::SUM_BELOW, sink);
            }
        }
        self.follow_execs(sink)?;
        self.govern(now)?;
        let housekeeping = now >= self.next_housekeeping;
        if housekeeping {
            self.next_housekeeping = now + HOUSEKEEPING_PERIOD;
            self.keep_house(now, sink)?;
        }
        let mut exited = Vec::new();
        for watched in self.watched.iter_mut().flatten() {
            if caught_up {
                watched.end_round(now, sink);
            }
            if (housekeeping || watched.lost_a_thread_lately(now)) && !watched.process().is_alive()
            {
                exited.push(watched.pid());
            }
        }
        exited.into_iter().try_for_each(|pid| self.release(pid, Ending::TargetExited, sink))
    }

    /// Stops watching a process, and passes on its last events.
    pub fn release(&mut self, pid: Pid, ending: Ending, sink: &mut impl Sink) -> Result<()> {
        let is_it = |watched: &Option<Watched>| watched.as_ref().is_some_and(|it| it.pid() == pid);
        let Some(index) = self.watched.iter().position(is_it) else { return Ok(()) };
        if let Some(watched) = &mut self.watched[index] {
            watched.dismiss(&mut self.tables)?;
        }
        let now = self.now();
        self.accounts.settle(now, &self.tables, &self.detail)?;
        self.keep_house(now, sink)?;
        self.detail.unfollow(pid);
        self.drain(sink);
        let Some(mut watched) = self.watched[index].take() else { return Ok(()) };
        for thread in self.tables.threads().iter().filter(|it| usize::from(it.slot.0) == index) {
            watched.sweep(thread, now, Nanos::ZERO, sink);
            self.tables.forget(thread);
        }
        watched.end(&self.tables, now, ending, sink)
    }

    /// Returns whether the ring is empty.
    fn drain(&mut self, sink: &mut impl Sink) -> bool {
        self.logger.flush();
        let ring = self.ring.get_mut();
        for _ in 0..MAX_RECORDS_PER_DRAIN {
            let Some(record) = ring.next() else { return true };
            if let Some((header, body)) = decode::split(&record)
                && let Some(Some(watched)) = self.watched.get_mut(usize::from(header.slot.0))
            {
                watched.receive(header, body, sink);
            }
        }
        false
    }

    fn sweep(&mut self) -> Vec<gmp_probe_common::maps::ThreadState> {
        let began = self.now();
        let threads = self.tables.threads();
        let pause = SWEEP_PERIOD.max((self.now() - began) * SWEEP_RESTRAINT);
        self.next_sweep = (self.governor.level() == Level::Summed).then_some(began + pause);
        threads
    }

    fn follow_execs(&mut self, sink: &mut impl Sink) -> Result<()> {
        for slot in 0..self.watched.len() {
            let Some(watched) = self.watched[slot].as_mut().filter(|it| it.is_starting()) else {
                continue;
            };
            self.detail.unfollow(watched.pid());
            match watched.try_to_read_program(&mut self.tables, self.clock)? {
                Ok(Some(target)) => self.detail.follow(&mut self.programs, target),
                Ok(None) => continue,
                Err(refusal) => self.refusals.push((watched.pid(), refusal)),
            }
            // The sleeps so far have no reasons, and must come before the look that gives them one.
            self.drain(sink);
            let now = self.now();
            self.watched[slot].iter_mut().for_each(|watched| watched.introduce(now, sink));
            if self.pids().count() == 1 {
                // Shedding probes would not make reading a program cheaper.
                self.accounts.settle(now, &self.tables, &self.detail)?;
            }
        }
        Ok(())
    }

    fn govern(&mut self, now: Timestamp) -> Result<()> {
        if !self.accounts.is_due(now) {
            return Ok(());
        }
        let before = self.governor.level();
        let bill = self.accounts.settle(now, &self.tables, &self.detail)?;
        self.softirqs.review(&mut self.programs, self.accounts.softirq_rate, now);
        let level = self.governor.decide(bill, self.accounts.basis());
        if level == before {
            return Ok(());
        }
        log::info!("capturing at level {level}");
        self.settling_until = now + SETTLING;
        match level {
            Level::Full => {
                let targets = self.watched.iter().flatten().filter_map(Watched::target);
                self.detail.attach(&mut self.programs, targets);
            }
            Level::Summed => self.next_sweep = Some(now + SWEEP_PERIOD),
            Level::Base | Level::Sparse => self.detail.detach(),
        }
        let mut watched = self.watched.iter_mut().flatten();
        watched.try_for_each(|watched| watched.set_level(&mut self.tables, level))
    }

    /// The work that once a second is often enough for.
    fn keep_house(&mut self, now: Timestamp, sink: &mut impl Sink) -> Result<()> {
        let target_cpu = self.watched.iter_mut().flatten().map(Watched::new_cpu_time).sum();
        let meter =
            self.accounts.statement(target_cpu, &mut self.governor, &self.programs.attached);
        let mut watched = self.watched.iter_mut().flatten();
        watched.try_for_each(|watched| watched.keep_house(&self.tables, now, &meter, sink))
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.detail.discard(self.programs.detach());
        self.detail.finish();
    }
}
