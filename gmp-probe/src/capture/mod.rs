//! From the kernel to [`Event`]s: load, attach, drain, count losses and keep to the budget.

pub mod bpf;
mod budget;
mod census_plan;
mod goroutines;
mod options;
mod probes;
mod process;

pub use options::{Capacity, Options, Probes};
pub use probes::{UPROBE_NEEDS, usual_hooks};

use crate::{
    event::{Ending, Event, Level},
    target::{
        Target, TargetError,
        process::{ClockOffset, Process},
    },
};
use anyhow::{Context, Result};
use aya::maps::{MapData, RingBuf};
use aya_log::EbpfLogger;
use bpf::{
    programs::Programs,
    tables::{self, Tables},
};
use budget::{accounts::Accounts, governor::Governor, levers};
use census_plan::CensusPlan;
use gmp_probe_common::{
    ids::Pid,
    maps::Slot,
    time::{Nanos, Timestamp},
};
use goroutines::Sampling;
use probes::{Attachments, tick::TickPlan};
use process::{Watched, decode};
use procfs::{CurrentSI, KernelStats};
use std::{sync::Arc, time::Duration};
use tokio::io::{Interest, unix::AsyncFd};

/// Each wake finds the collector's caches cold, and costs as much as thousands of events.
const DRAIN_PERIOD: Duration = Duration::from_millis(500);
/// While the governor settles, events are streamed, or throttling must be timed.
const CLOSE_PERIOD: Duration = Duration::from_millis(100);
/// While a program starts, its sleeps have no reasons; when it ends, somebody waits for the report.
const URGENT_PERIOD: Duration = Duration::from_millis(1);
const SETTLING: Nanos = Nanos::from_millis(500);
/// The governor does not judge by less.
const SHORTEST_BILL: Nanos = Nanos::from_millis(2);
const STATEMENT_PERIOD: Nanos = Nanos::from_secs(1);
/// On standby, statements and censuses come this many times more seldom.
const STANDBY_SLOWNESS: u64 = 4;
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
    attachments: Attachments,
    tables: Tables,
    ring: AsyncFd<RingBuf<MapData>>,
    logger: EbpfLogger<&'static dyn log::Log>,
    governor: Governor,
    accounts: Accounts,
    sampling: Arc<Sampling>,
    /// By slot.
    watched: Vec<Option<Watched>>,
    tick: TickPlan,
    clock: ClockOffset,
    options: Options,
    /// The last drain left records in the ring.
    behind: bool,
    /// The probes are off, and the events have said so.
    is_cut: bool,
    settling_until: Timestamp,
    next_statement: Timestamp,
    /// Set while threads may hold sums that we have not read.
    next_sweep: Option<Timestamp>,
    census: CensusPlan,
    refusals: Vec<(Pid, TargetError)>,
}

impl Collector {
    pub fn start(options: Options) -> Result<Self> {
        let tick = TickPlan::for_this_host(options.threshold);
        let clock = ClockOffset::own()?;
        let host_switches = || anyhow::Ok((clock.now(), KernelStats::current()?.ctxt as f64));
        let (began, switches_before) = host_switches()?;
        let mut programs = Programs::load(options.capacity, tick)?;
        let (now, switches) = host_switches()?;
        // The kernel counts the switch to a thread and the switch away from it.
        let governor = Governor::new(
            &options,
            (switches - switches_before) / 2.0 / (now - began).as_secs_f64(),
        );
        let tables = Tables::take_from(&mut programs.bpf)?;
        let ring = tables::take(&mut programs.bpf, "RECORDS")?;
        // SAFETY: the ring owns its descriptor, and is never replaced.
        let ring = unsafe { AsyncFd::register_with_interest(ring, Interest::READABLE) }?;
        let logger = EbpfLogger::init(&mut programs.bpf)?;
        let mut attachments = Attachments::new(programs, tick, clock)?;
        attachments.fit(governor.level(), [].into_iter())?;
        Ok(Self {
            ring,
            logger,
            accounts: Accounts::open(clock.now(), &tables)?,
            sampling: Sampling::new(options.threshold),
            watched: (0..options.capacity.targets).map(|_| None).collect(),
            attachments,
            tables,
            governor,
            tick,
            clock,
            next_statement: clock.now() + STATEMENT_PERIOD,
            options,
            behind: false,
            is_cut: false,
            settling_until: Timestamp::NEVER,
            next_sweep: None,
            census: CensusPlan::default(),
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
        self.reattach_after_cut(sink)?;
        let most = self.watched.len();
        let free = self.watched.iter().position(Option::is_none);
        let index =
            free.with_context(|| format!("already watching {most} processes, the most at once"))?;
        if let Some(target) = &target {
            self.attachments.follow(target);
        }
        self.share_out_sampling(self.pids().count() + 1);
        let (slot, level) = (Slot(index as u16), self.governor.level());
        let mut watched = Watched::new(slot, process, target, level, self.sampling.clone())?;
        let is_first = self.pids().next().is_none();
        if is_first {
            // Loading the programs is no cost of watching.
            self.accounts = Accounts::open(self.now(), &self.tables)?;
        }
        watched.begin(
            &mut self.tables,
            &mut self.attachments.programs,
            self.tick,
            self.clock,
            sink,
        )?;
        if is_first {
            // Nor is reading the threads, with all its syscalls, but the target's hits meanwhile are.
            self.accounts.keep_only_hits(&self.tables)?;
            self.next_statement = self.now() + STATEMENT_PERIOD;
        }
        self.settling_until = self.now() + SETTLING;
        self.watched[index] = Some(watched);
        if level == Level::Sampled {
            self.take_census(sink)?;
            self.census.hurry();
        } else if level == Level::Summed {
            self.next_sweep = self.next_sweep.or(Some(self.now() + SWEEP_PERIOD));
        }
        Ok(())
    }

    /// Something looks wrong, so on standby the hooks come on for a while, if they can be afforded.
    pub fn look_closer(&mut self) {
        self.governor.look_closer();
    }

    /// Whether the kernel would start the timers that a low threshold needs.
    pub fn try_timers(&mut self) -> Result<()> {
        let timers = self.attachments.programs.start_timers(Nanos::from_secs(1));
        timers.map(drop).map_err(|error| probes::tick::explain_refusal(&error))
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
        } else if now < self.settling_until && self.governor.is_feeling_its_way() {
            census_plan::FIRST_PERIOD.into()
        } else if self.options.every_sleep
            || now < self.settling_until && !self.governor.is_standing_by()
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
        self.attachments.keep_alive();
        self.reattach_after_cut(sink)?;
        let now = self.now();
        // Read before the drain, so that what the ring holds can overrule it.
        let swept = self.next_sweep.is_some_and(|due| due <= now).then(|| self.sweep());
        let slowness = if self.governor.is_standing_by() { STANDBY_SLOWNESS } else { 1 };
        if self.governor.level() == Level::Sampled && self.census.is_due(now, slowness) {
            self.take_census(sink)?;
        }
        let caught_up = self.drain(sink);
        self.behind = !caught_up;
        for thread in swept.iter().flatten().filter(|_| caught_up) {
            if let Some(Some(watched)) = self.watched.get_mut(usize::from(thread.slot.0)) {
                watched.sweep(thread, now, levers::SUM_BELOW, sink);
            }
        }
        self.follow_execs(sink)?;
        self.govern(now, sink)?;
        let is_statement_due = now >= self.next_statement;
        if is_statement_due {
            self.next_statement = now + STATEMENT_PERIOD * slowness;
            self.send_readings(now, sink)?;
        }
        let mut exited = Vec::new();
        for watched in self.watched.iter_mut().flatten() {
            if caught_up {
                watched.end_round(now, sink);
            }
            if (is_statement_due || watched.lost_a_thread_lately(now))
                && !watched.process().is_alive()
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
        self.notice_cut(sink);
        if self.governor.level() == Level::Sampled && ending != Ending::TargetExited && !self.is_cut
        {
            self.take_census(sink)?;
        }
        if let Some(watched) = &mut self.watched[index] {
            watched.dismiss(&mut self.tables)?;
        }
        let now = self.now();
        self.accounts.settle(now, &self.tables, &self.attachments)?;
        self.send_readings(now, sink)?;
        self.attachments.unfollow(pid);
        self.drain(sink);
        let Some(mut watched) = self.watched[index].take() else { return Ok(()) };
        for thread in self.tables.threads().iter().filter(|it| usize::from(it.slot.0) == index) {
            watched.sweep(thread, now, Nanos::ZERO, sink);
            self.tables.forget(thread);
        }
        watched.end(&self.tables, now, ending, sink)
    }

    /// If the watchdog has taken the probes off, says so in each process's events.
    fn notice_cut(&mut self, sink: &mut impl Sink) {
        let Some(at) = self.attachments.take_cut() else { return };
        self.is_cut = true;
        self.watched.iter_mut().flatten().for_each(|watched| watched.ignore_records_after(at));
        while !self.drain(sink) {}
        // What BPF remembers of the threads is out of date.
        self.tables.threads().iter().for_each(|thread| self.tables.forget(thread));
        self.watched.iter_mut().flatten().for_each(|watched| watched.lose_sight(at, sink));
    }

    fn reattach_after_cut(&mut self, sink: &mut impl Sink) -> Result<()> {
        self.notice_cut(sink);
        if !std::mem::take(&mut self.is_cut) {
            return Ok(());
        }
        for watched in self.watched.iter_mut().flatten() {
            // It may have called exec meanwhile.
            if let Err(refusal) = watched.read_program_afresh(&mut self.tables, self.clock)?
                && watched.process().is_alive()
            {
                self.refusals.push((watched.pid(), refusal));
            }
        }
        self.fit_probes()?;
        self.census = CensusPlan::default();
        let now = self.now();
        self.watched.iter_mut().flatten().for_each(|watched| watched.regain_sight(now, sink));
        self.accounts.settle(now, &self.tables, &self.attachments).map(drop)
    }

    fn fit_probes(&mut self) -> Result<()> {
        let targets = self.watched.iter().flatten().filter_map(Watched::target);
        self.attachments.fit(self.governor.level(), targets)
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

    fn take_census(&mut self, sink: &mut impl Sink) -> Result<()> {
        let began = self.now();
        self.attachments.programs.take_census().context("cannot read the threads' counters")?;
        let ended = self.now();
        self.drain(sink);
        let mut switches = 0;
        for Watched { census, .. } in self.watched.iter_mut().flatten() {
            census.close(began);
            switches += census.take_arrivals();
        }
        self.census.note(began, ended, switches);
        Ok(())
    }

    fn sweep(&mut self) -> Vec<gmp_probe_common::maps::ThreadTrace> {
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
            self.attachments.unfollow(watched.pid());
            match watched.try_to_read_program(&mut self.tables, self.clock)? {
                Ok(Some(target)) => self.attachments.follow(target),
                Ok(None) => continue,
                Err(refusal) => self.refusals.push((watched.pid(), refusal)),
            }
            // The sleeps so far have no reasons, and must come before the look that gives them one.
            self.drain(sink);
            let now = self.now();
            self.watched[slot].iter_mut().for_each(|watched| watched.introduce(now, sink));
            if self.pids().count() == 1 {
                // Shedding probes would not make reading a program cheaper.
                self.accounts.settle(now, &self.tables, &self.attachments)?;
            }
        }
        Ok(())
    }

    fn govern(&mut self, now: Timestamp, sink: &mut impl Sink) -> Result<()> {
        if now - self.accounts.settled_at() < SHORTEST_BILL {
            return Ok(());
        }
        let before = self.governor.level();
        let mut bill = self.accounts.settle(now, &self.tables, &self.attachments)?;
        bill.switches_per_second =
            bill.switches_per_second.or(self.census.take_switches_per_second());
        self.share_out_sampling(self.pids().count());
        self.attachments.review_softirqs(self.accounts.softirq_rate, now);
        self.attachments.wants_faults =
            self.watched.iter().flatten().any(Watched::is_short_of_memory);
        let level = self.governor.decide(bill, self.accounts.basis());
        if level == before { self.fit_probes() } else { self.change_level(before, level, sink) }
    }

    fn share_out_sampling(&self, targets: usize) {
        let budget = self.options.sampling_budget(self.governor.is_pressed());
        self.sampling.share_out(budget, targets, self.accounts.basis().target_cpus);
    }

    /// Each sleep is counted once: by the hooks, or between two censuses.
    fn change_level(&mut self, before: Level, level: Level, sink: &mut impl Sink) -> Result<()> {
        log::info!("capturing at level {level}");
        if level != Level::Sampled {
            self.fit_probes()?;
        }
        if before == Level::Sampled {
            self.take_census(sink)?;
            self.census = CensusPlan::default();
        }
        let now = self.now();
        let mut watched = self.watched.iter_mut().flatten();
        watched.try_for_each(|watched| watched.set_level(&mut self.tables, level))?;
        // The last records of the hooks belong before the news that they are off.
        if level == Level::Sampled {
            self.drain(sink);
        }
        self.watched.iter_mut().flatten().for_each(|watched| watched.announce_level(now, sink));
        if level == Level::Sampled {
            self.take_census(sink)?;
            self.fit_probes()?;
        } else if level == Level::Summed {
            self.next_sweep = Some(now + SWEEP_PERIOD);
        }
        Ok(())
    }

    /// The costs, and the figures for which once a second is often enough.
    fn send_readings(&mut self, now: Timestamp, sink: &mut impl Sink) -> Result<()> {
        let target_cpu = self.watched.iter_mut().flatten().map(Watched::new_cpu_time).sum();
        let meter = self.accounts.statement(target_cpu, &mut self.governor);
        let mut watched = self.watched.iter_mut().flatten();
        watched.try_for_each(|watched| watched.send_readings(&self.tables, now, &meter, sink))
    }
}
