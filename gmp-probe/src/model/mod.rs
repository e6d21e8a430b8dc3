//! Events to timelines, wake chains and blamed stalls. It is incremental, keeps only the last
//! seconds, and knows nothing of I/O or clocks, so it is the same live, in replay and under test.

mod accounts;
mod blame;
mod cause;
mod chain;
mod charge;
mod cpu;
mod cpu_waits;
mod distribution;
mod episode;
mod interval;
mod moment;
mod observer;
mod proc_span;
mod procs;
mod samples;
mod sightings;
mod story;
mod suspects;
mod switches;
mod thread;
mod threads;
mod totals;
mod upkeep;
mod wait;
mod waits;
mod world;

pub use accounts::Accounts;
pub use cause::{Cause, Kind};
pub use chain::{Chain, Stages};
pub use distribution::Distribution;
pub use episode::{Episode, Sysmon};
pub use interval::Interval;
pub use moment::{Milestone, Moment};
pub use observer::{Both, Observer};
pub use proc_span::{ProcSpan, ProcState};
pub use procs::{ProcTimeline, ProcUse, queue_len};
pub use suspects::{Suspect, Suspects};
pub use thread::{SleepKind, Thread, ThreadState, is_call};
pub use threads::Threads;
pub use totals::{Bills, Totals};
pub use wait::{Wait, Work};
pub use world::Pause;

use crate::{
    event::{Ending, Event, Host, Program, What},
    frame::Stack,
    target::process::CpuLimit,
};
use cpu::Cpus;
use episode::Drafts;
use gmp_probe_common::{
    ids::{Address, PId, Syscall, Tid},
    records::Sched,
    time::{Nanos, Timestamp},
};
use rustc_hash::{FxHashMap, FxHashSet};
use story::Journal;
use thread::Surroundings;
use waits::Waits;
use world::World;

/// Upkeep follows a `Clock` event, which says that all evidence so far is in.
const UPKEEP_PERIOD: Nanos = Nanos::from_millis(40);
const UPKEEP_WITHOUT_CLOCK: Nanos = Nanos::from_secs(1);
const MAX_PROCS: usize = 4096;
const MAX_WAITERS: usize = 4096;

pub struct Model {
    host: Host,
    threshold: Nanos,
    program: Option<Program>,
    started_at: Timestamp,
    now: Timestamp,
    ending: Option<Ending>,
    lost_until: Timestamp,
    stopped_since: Option<Timestamp>,
    last_upkeep: Timestamp,
    threads: Threads,
    procs: Vec<ProcTimeline>,
    gomaxprocs: u16,
    world: World,
    cpus: Cpus,
    waits: Waits,
    /// Where each goroutine was when it was last seen waiting.
    waiters: FxHashMap<Address, Stack>,
    last_yield: Option<(Timestamp, Stack)>,
    parked_for_stop: FxHashSet<Tid>,
    drafts: Drafts,
    journal: Journal,
    totals: Totals,
}

impl Model {
    /// From the `Start` event. Waits shorter than `threshold` are not stalls.
    pub fn new(host: Host, at: Timestamp, threshold: Nanos) -> Self {
        Self {
            threshold,
            program: None,
            started_at: at,
            now: at,
            ending: None,
            lost_until: Timestamp::NEVER,
            stopped_since: None,
            last_upkeep: at,
            threads: Threads::default(),
            procs: Vec::new(),
            gomaxprocs: 0,
            world: World::new(host.tick_period),
            cpus: Cpus::default(),
            waits: Waits::new(threshold, host.tick_period, at),
            waiters: FxHashMap::default(),
            last_yield: None,
            parked_for_stop: FxHashSet::default(),
            drafts: Drafts::default(),
            journal: Journal::default(),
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
        Interval::new(self.started_at, self.now)
    }

    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    pub fn threads(&self) -> &Threads {
        &self.threads
    }

    /// Since when every thread has been held by a stop signal, a debugger or the freezer.
    pub fn stopped_since(&self) -> Option<Timestamp> {
        self.stopped_since
    }

    /// As many as GOMAXPROCS is now.
    pub fn procs(&self) -> &[ProcTimeline] {
        &self.procs[..self.procs.len().min(self.gomaxprocs.into())]
    }

    /// As last sampled.
    pub fn sched(&self) -> &Sched {
        &self.world.latest
    }

    pub fn cpu_limit(&self) -> Option<&CpuLimit> {
        self.totals.quota.as_ref()?.limit.as_ref()
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    #[inline]
    pub fn apply(&mut self, event: &Event, observer: &mut impl Observer) {
        if self.ending.is_some() {
            return;
        }
        let at = event.at.max(self.started_at);
        self.totals.events += 1;
        if !matches!(event.what, What::End(_)) {
            self.now = self.now.max(at);
        }
        let around = &mut Surroundings { lost_until: self.lost_until, observer };
        match &event.what {
            What::Sleep(sleep) => self.sleep(sleep, at, around),
            What::Wake(wake) => self.wake(wake, at, around),
            What::Resume(absence) => self.resume(absence, at, around),
            What::StillAway(absence) => self.still_away(absence, at, around),
            What::AsleepAtStart(sleep) => self.asleep_at_start(sleep, at),
            What::Thread { tid, m, role } => self.identify(*tid, *m, *role, at),
            What::Rivals { tid, sightings } => self.note_rivals(*tid, sightings, at),
            What::Step { tid, step } => self.step(*tid, *step, at),
            What::Sums { tid, sums } => self.add_sums(*tid, sums, at),
            What::Exit { tid } => self.exit(*tid, at, around),
            What::Tick(tick) => self.tick(tick, at, around),
            What::Sample(sample) => self.sample(sample, at, around.observer),
            What::Waiter { goroutine, stack } => self.note_waiter(*goroutine, stack, at),
            What::Program(program) => {
                self.set_gomaxprocs(program.gomaxprocs);
                self.program = Some(Program::clone(program));
            }
            What::Exec => self.start_afresh(Interval::new(at, at), around.observer),
            What::Lost { since, count } => {
                self.lose(Interval::new(*since, at), *count, around.observer)
            }
            What::Quota(quota) => {
                self.cpus.note_quota(quota, at);
                self.totals.note_quota(quota);
            }
            What::Latencies(buckets) => self.totals.note_latencies(buckets),
            What::Meter(meter) => self.totals.note_meter(meter),
            What::End(ending) => return self.end(*ending, at, around),
            What::Start(_) | What::Clock => {}
        }
        let period =
            if matches!(event.what, What::Clock) { UPKEEP_PERIOD } else { UPKEEP_WITHOUT_CLOCK };
        if self.now - self.last_upkeep >= period {
            self.keep_up(observer);
        }
    }

    fn set_gomaxprocs(&mut self, gomaxprocs: u16) {
        self.gomaxprocs = gomaxprocs;
        for id in self.procs.len()..usize::from(gomaxprocs).min(MAX_PROCS) {
            self.procs.push(ProcTimeline::new(
                PId(id as u16),
                self.started_at,
                self.host.tick_period,
            ));
        }
    }

    fn note_waiter(&mut self, goroutine: Address, stack: &Stack, at: Timestamp) {
        if stack.has_yielded() {
            self.last_yield = Some((at, stack.clone()));
        }
        if self.waiters.len() >= MAX_WAITERS {
            self.waiters.clear();
        }
        self.waiters.insert(goroutine, stack.clone());
    }
}
