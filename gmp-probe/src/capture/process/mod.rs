//! One watched process, from attach through any exec to its end.

mod census;
pub mod decode;
mod fault_sites;
mod gauges;
mod glimpses;
mod live_threads;
mod seed;
mod stacks;

use super::{
    Sink,
    bpf::{
        kernel,
        programs::Programs,
        tables::{Admission, Tables},
    },
    budget::levers,
    goroutines::{SamplerThread, Sampling},
    probes::tick::TickPlan,
};
use crate::{
    event::{Architecture, Coverage, Ending, Event, Host, Level, Meter, Program, SleepsSeen, What},
    os::read_clock,
    target::{
        Starting, Target, TargetError,
        process::{ClockOffset, Process},
    },
};
use anyhow::Result;
use census::Census;
use decode::Decoder;
use fault_sites::FaultSites;
use gauges::Gauges;
use glimpses::Glimpses;
use gmp_probe_common::{
    ids::Pid,
    kinds::RecordKind,
    maps::{Slot, TargetConfig, ThreadTrace},
    records::{Header, Lost},
    time::{Nanos, Timestamp},
};
use live_threads::LiveThreads;
use rustix::time::ClockId;
use stacks::Stacks;
use std::{mem, sync::Arc};

/// A Go runtime starts within milliseconds of its exec, unless it is a library that loads later.
const LONGEST_START: Nanos = Nanos::from_secs(5);

/// A wait for a CPU from which it is worth looking for a new limit.
const LIKE_THROTTLING: Nanos = Nanos::from_millis(5);

/// In one round.
const BUSY_TICKS: u32 = 2;
const QUIET_GC_PERIOD: Nanos = Nanos::from_secs(4);

const USUAL_TEARDOWN: Nanos = Nanos::from_millis(200);

enum Code {
    /// It has just called exec.
    Unread,
    Starting(Box<Starting>),
    /// The sampler is there once the program has been introduced, if a thread could be had.
    Go(Arc<Target>, Option<SamplerThread>),
    /// Nothing to do until the next exec.
    Other,
}

pub struct Watched {
    slot: Slot,
    process: Arc<Process>,
    admission: Option<Admission>,
    code: Code,
    config: TargetConfig,
    /// As last sent.
    coverage: Coverage,
    /// The hooks come off one by one, so later records would tell half-truths.
    cut_at: Option<Timestamp>,
    decoder: Decoder,
    glimpses: Glimpses,
    pub census: Census,
    fault_sites: FaultSites,
    live_threads: LiveThreads,
    gauges: Gauges,
    sampling: Arc<Sampling>,
    preempt_signals: u64,
    last_record: Timestamp,
    last_round: Timestamp,
    last_exit: Timestamp,
    leader_exit: Timestamp,
    last_exec: Timestamp,
    execs: u32,
    last_loss: Timestamp,
    quota_read_at: Timestamp,
    /// Since the last round. A limit that we do not know of yet may be the reason.
    waited_for_cpu: bool,
    /// Since the last round.
    ticks: u32,
    gc_read_at: Timestamp,
}

impl Watched {
    pub fn new(
        slot: Slot,
        process: Arc<Process>,
        target: Option<Target>,
        level: Level,
        sampling: Arc<Sampling>,
    ) -> Result<Self> {
        let mut watched = Self {
            slot,
            admission: None,
            code: Code::Other,
            config: TargetConfig {
                sampling: levers::sampling(level, 0),
                ..TargetConfig::default()
            },
            coverage: Coverage::NOTHING,
            cut_at: None,
            decoder: Decoder::default(),
            glimpses: Glimpses::default(),
            census: Census::default(),
            fault_sites: FaultSites::default(),
            live_threads: LiveThreads::default(),
            gauges: Gauges::open(&process, target.as_ref())?,
            sampling,
            preempt_signals: 0,
            last_record: Timestamp::NEVER,
            last_round: Timestamp::NEVER,
            last_exit: Timestamp::NEVER,
            leader_exit: Timestamp::NEVER,
            last_exec: Timestamp::NEVER,
            execs: 0,
            last_loss: Timestamp::NEVER,
            quota_read_at: Timestamp::NEVER,
            waited_for_cpu: false,
            ticks: 0,
            gc_read_at: Timestamp::NEVER,
            process,
        };
        if let Some(target) = target {
            watched.adopt(target)?;
        }
        Ok(watched)
    }

    pub fn pid(&self) -> Pid {
        self.process.pid()
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    pub fn target(&self) -> Option<&Target> {
        if let Code::Go(target, _) = &self.code { Some(target) } else { None }
    }

    pub fn is_starting(&self) -> bool {
        matches!(self.code, Code::Unread | Code::Starting(_))
    }

    pub fn is_ending(&self, now: Timestamp) -> bool {
        now - self.leader_exit < USUAL_TEARDOWN
    }

    pub fn is_short_of_memory(&self) -> bool {
        self.gauges.is_short_of_memory
    }

    pub fn has_cpu_limit(&self) -> bool {
        self.gauges.has_cpu_limit()
    }

    /// A process ends a little after its last thread's exit is reported.
    pub fn lost_a_thread_lately(&self, now: Timestamp) -> bool {
        now - self.last_exit < Nanos::from_secs(1)
    }

    fn send(&mut self, at: Timestamp, what: What, sink: &mut impl Sink) {
        if let What::Resume(absence) = &what {
            self.waited_for_cpu |=
                absence.runnable_at.known().is_some_and(|since| at - since >= LIKE_THROTTLING);
        }
        self.ticks += u32::from(matches!(what, What::Tick(_)));
        self.live_threads.note(&what);
        sink(self.pid(), Event { at, what });
    }

    /// Turns the records on, and sends the state that they start from.
    pub fn begin(
        &mut self,
        tables: &mut Tables,
        programs: &mut Programs,
        tick: TickPlan,
        clock: ClockOffset,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let mut host = Host {
            pid: self.pid(),
            name: self.process.name().to_owned(),
            container: self.process.container(),
            architecture: Architecture::HOST,
            kernel: kernel::release(),
            allowed_cpus: self.process.allowed_cpus()?,
            collector: Pid(std::process::id()),
            tick_period: tick.period,
            unix_time: Nanos::ZERO,
        };
        self.admission = Some(tables.admit(programs, self.pid(), self.slot, self.config)?);
        let at = clock.now();
        host.unix_time = read_clock(ClockId::Realtime);
        self.send(at, What::Start(Box::new(host)), sink);
        self.read_quota(at, sink);
        self.gauges
            .memory_news(&self.process, at)
            .into_iter()
            .for_each(|it| self.send(at, it, sink));
        self.introduce(at, sink);
        Ok(())
    }

    fn adopt(&mut self, target: Target) -> Result<()> {
        let (sampling, ClockOffset(clock_offset)) =
            (self.config.sampling, self.process.monotonic_offset()?);
        let generation = self.execs.wrapping_add(1);
        self.config = TargetConfig {
            sampling,
            clock_offset,
            generation,
            ..TargetConfig::reading(*target.layout())
        };
        self.decoder.stacks = Some(Stacks::new(target.symboliser()));
        self.code = Code::Go(Arc::new(target), None);
        Ok(())
    }

    /// Sends the program, what is covered, and the state of the threads.
    pub fn introduce(&mut self, at: Timestamp, sink: &mut impl Sink) {
        // A process that has died since it was opened has nothing to read.
        let program = self.target().and_then(|target| {
            Some(Program {
                name: target.name(),
                go_version: target.go_version().to_string(),
                go_version_tested: target.go_version().is_tested(),
                gomaxprocs: target.gomaxprocs().ok()? as u16,
                other_runtimes: target.other_runtimes().into(),
            })
        });
        let scheduler = program.is_some();
        program
            .into_iter()
            .for_each(|program| self.send(at, What::Program(Box::new(program)), sink));
        self.cover(scheduler, at, sink);
        self.read_gc(at, sink);
        if let Code::Go(target, sampler) = &mut self.code {
            let started = SamplerThread::start(target.clone(), self.sampling.clone());
            *sampler =
                started.inspect_err(|error| log::warn!("cannot sample goroutines: {error:#}")).ok();
        }
        if let (Code::Go(target, _), Some(stacks)) = (&self.code, &mut self.decoder.stacks) {
            seed::threads(target, stacks, |what| {
                self.live_threads.note(&what);
                sink(self.process.pid(), Event { at, what });
            });
        }
    }

    fn cover(&mut self, scheduler: bool, at: Timestamp, sink: &mut impl Sink) {
        let sleeps = levers::sleeps_seen(self.config.sampling);
        self.announce(Coverage { sleeps, scheduler }, at, sink);
    }

    fn announce(&mut self, coverage: Coverage, at: Timestamp, sink: &mut impl Sink) {
        if mem::replace(&mut self.coverage, coverage) != coverage {
            self.send(at, What::Coverage(coverage), sink);
        }
    }

    pub fn ignore_records_after(&mut self, at: Timestamp) {
        self.cut_at = Some(at);
    }

    pub fn lose_sight(&mut self, at: Timestamp, sink: &mut impl Sink) {
        self.decoder.forget_threads();
        (self.glimpses, self.census) = Default::default();
        self.announce(Coverage::NOTHING, at, sink);
    }

    /// While the probes are off. The inner error is why the program cannot be traced.
    pub fn read_program_afresh(
        &mut self,
        tables: &mut Tables,
        clock: ClockOffset,
    ) -> Result<Result<(), TargetError>> {
        (self.code, self.last_exec, self.decoder.stacks) = (Code::Unread, clock.now(), None);
        self.execs = tables.state(self.slot)?.execs;
        self.config = TargetConfig { sampling: self.config.sampling, ..TargetConfig::default() };
        tables.configure(self.slot, self.config)?;
        Ok(self.try_to_read_program(tables, clock)?.map(drop))
    }

    pub fn regain_sight(&mut self, at: Timestamp, sink: &mut impl Sink) {
        self.cut_at = None;
        self.introduce(at, sink);
    }

    /// After an exec. The inner result is the program, once it can be read, or why it never will be.
    pub fn try_to_read_program(
        &mut self,
        tables: &mut Tables,
        clock: ClockOffset,
    ) -> Result<Result<Option<&Target>, TargetError>> {
        let opened = match mem::replace(&mut self.code, Code::Other) {
            Code::Starting(starting) => starting.retry(),
            _ => Target::open(self.process.clone()),
        };
        match opened {
            Ok(target) => self.adopt(target)?,
            Err(TargetError::NotStarted(starting))
                if clock.now() - self.last_exec < LONGEST_START =>
            {
                self.code = Code::Starting(starting);
                return Ok(Ok(None));
            }
            Err(refusal) => return Ok(Err(refusal)),
        }
        tables.configure(self.slot, self.config)?;
        Ok(Ok(self.target()))
    }

    pub fn set_level(&mut self, tables: &mut Tables, level: Level) -> Result<()> {
        self.config.sampling = levers::sampling(level, self.config.sampling.epoch);
        tables.configure(self.slot, self.config)
    }

    pub fn announce_level(&mut self, now: Timestamp, sink: &mut impl Sink) {
        (self.glimpses, self.census) = Default::default();
        self.cover(self.coverage.scheduler, now, sink);
    }

    pub fn receive(&mut self, header: Header, body: &[u8], sink: &mut impl Sink) {
        if self.cut_at.is_some_and(|cut| header.at >= cut) {
            return;
        }
        // A thread that is seen from outside may be past the news of its exit.
        use RecordKind::{Counters, Glimpse, Identity, Sightings};
        if matches!(header.kind, Counters | Glimpse | Identity | Sightings)
            && self.live_threads.has_just_exited(header.tid)
        {
            return;
        }
        if header.kind == RecordKind::Counters {
            return self.receive_totals(header, body, sink);
        }
        self.last_record = header.at;
        match header.kind {
            RecordKind::Glimpse => return self.receive_glimpse(header, body, sink),
            RecordKind::Tick => {
                let ended = self.glimpses.end_unseen(header.tid);
                self.send_glimpsed([ended], sink);
            }
            RecordKind::MajorFault => {
                let name = decode::whole(body)
                    .and_then(|it| self.fault_sites.name(it, &self.process, header.at));
                name.into_iter()
                    .for_each(|mapping| self.send(header.at, What::MajorFault { mapping }, sink));
            }
            RecordKind::Exit => {
                self.glimpses.forget(header.tid);
                self.census.forget(header.tid);
                self.last_exit = header.at;
                if header.urgent {
                    self.leader_exit = header.at;
                }
                let totals = decode::whole(body);
                if let Some(sums) = totals.and_then(|it| self.decoder.new_sums(header.tid, &it)) {
                    self.send(header.at, sums, sink);
                }
            }
            RecordKind::Exec => return self.note_exec(self.execs.wrapping_add(1), header.at, sink),
            RecordKind::Lost => self.last_loss = header.at,
            _ => {}
        }
        if let Some(what) = self.decoder.decode(header, body) {
            self.send(header.at, what, sink);
        }
    }

    fn receive_totals(&mut self, header: Header, body: &[u8], sink: &mut impl Sink) {
        if self.coverage.sleeps == SleepsSeen::Glimpsed
            && let Some(totals) = decode::whole(body)
        {
            for what in self.census.events(header.tid, totals, header.at).into_iter().flatten() {
                self.last_record = header.at;
                self.send(header.at, what, sink);
            }
        }
    }

    fn receive_glimpse(&mut self, header: Header, body: &[u8], sink: &mut impl Sink) {
        let (stack, is_wanted) =
            (self.decoder.stack_for(header), self.coverage.sleeps == SleepsSeen::Glimpsed);
        let Some(glimpse) = decode::whole(body).filter(|_| is_wanted) else { return };
        let events = self.glimpses.events(header.tid, header.at, glimpse, stack);
        self.send_glimpsed(events, sink);
    }

    fn send_glimpsed<const N: usize>(&mut self, events: [Option<Event>; N], sink: &mut impl Sink) {
        for Event { at, what } in events.into_iter().flatten() {
            self.census.note_told(&what, at);
            self.send(at, what, sink);
        }
    }

    fn read_gc(&mut self, now: Timestamp, sink: &mut impl Sink) {
        self.gc_read_at = now;
        if let Code::Go(target, _) = &self.code
            && let Some(state) = self.gauges.gc_news(target)
        {
            self.send(now, state, sink);
        }
    }

    fn note_exec(&mut self, execs: u32, at: Timestamp, sink: &mut impl Sink) {
        (self.execs, self.last_exec, self.code) = (execs, at, Code::Unread);
        self.decoder.stacks = None;
        self.gauges.note_exec();
        self.send(at, What::Exec, sink);
        self.cover(false, at, sink);
    }

    /// Passes on what a thread's state holds and no record has told: its sums, and an absence that
    /// has lasted at least `shortest`.
    pub fn sweep(
        &mut self,
        thread: &ThreadTrace,
        now: Timestamp,
        shortest: Nanos,
        sink: &mut impl Sink,
    ) {
        // Its state was read before the drain, and its exit has told the rest.
        if self.live_threads.has_just_exited(thread.tid) {
            return;
        }
        if let Some(sums) = self.decoder.new_sums(thread.tid, &thread.sums) {
            self.send(now, sums, sink);
        }
        let absence = decode::absence(thread.tid, &thread.absence);
        let is_current = thread.epoch == self.config.sampling.epoch as u32;
        if is_current && thread.off_cpu && absence.left_at + shortest <= now {
            self.send(now, What::StillAway(absence), sink);
        }
    }

    /// After each drain. Throttling is read often enough to say which waits it explains.
    pub fn end_round(&mut self, now: Timestamp, sink: &mut impl Sink) {
        self.pass_on_samples(sink);
        for tid in self.live_threads.end_round(&self.process) {
            let exit = self.decoder.exit(tid);
            self.send(now, exit, sink);
        }
        let (is_active, has_waited) =
            (self.last_record > self.last_round, mem::take(&mut self.waited_for_cpu));
        if is_active && self.gauges.refresh_limit(&self.process, now, has_waited)
            || self.has_cpu_limit() && self.last_record > self.quota_read_at
        {
            self.read_quota(now, sink);
        }
        self.last_round = now;
        if is_active {
            // A program that exits takes its figures with it, so a busy one's are read often.
            if mem::take(&mut self.ticks) >= BUSY_TICKS || now - self.gc_read_at >= QUIET_GC_PERIOD
            {
                self.read_gc(now, sink);
            }
            if let Some(reading) = self.gauges.memory_news(&self.process, now) {
                self.send(now, reading, sink);
            }
        }
        self.send(now, What::Clock, sink);
    }

    fn pass_on_samples(&self, sink: &mut impl Sink) {
        if let Code::Go(_, Some(sampler)) = &self.code {
            sampler.take_events().for_each(|event| sink(self.pid(), event));
        }
    }

    fn read_quota(&mut self, now: Timestamp, sink: &mut impl Sink) {
        let quota = self.gauges.quota();
        self.quota_read_at = now;
        self.send(now, quota, sink);
    }

    /// Since the last call.
    pub fn new_cpu_time(&mut self) -> Nanos {
        self.gauges.new_cpu_time(&self.process)
    }

    pub fn send_readings(
        &mut self,
        tables: &Tables,
        now: Timestamp,
        meter: &Meter,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let mut meter = Box::new(meter.clone());
        if now - self.last_record <= meter.span {
            let state = tables.state(self.slot)?;
            meter.preempt_signals = state.preempt_signals
                - mem::replace(&mut self.preempt_signals, state.preempt_signals);
            if state.execs != self.execs && now - self.last_loss <= meter.span {
                // Its record was among the lost.
                self.note_exec(state.execs, now, sink);
            }
            if let Code::Go(target, _) = &self.code
                && let Some(latencies) = self.gauges.new_latencies(target)
            {
                self.send(now, latencies, sink);
            }
        }
        self.send(now, What::Meter(meter), sink);
        Ok(())
    }

    /// Turns the records off.
    pub fn dismiss(&mut self, tables: &mut Tables) -> Result<()> {
        self.admission.take().map_or(Ok(()), |admission| tables.dismiss(&admission))
    }

    pub fn end(
        mut self,
        tables: &Tables,
        now: Timestamp,
        ending: Ending,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let state = tables.state(self.slot)?;
        if let Some(loss) =
            self.decoder.new_loss(Lost { since: state.lost_since, total: state.lost })
        {
            self.send(now, loss, sink);
        }
        self.pass_on_samples(sink);
        self.read_gc(now, sink);
        self.read_quota(now, sink);
        let at = if ending == Ending::TargetExited {
            self.last_exit.known().unwrap_or(now)
        } else {
            now
        };
        self.send(at, What::End(ending), sink);
        Ok(())
    }
}
