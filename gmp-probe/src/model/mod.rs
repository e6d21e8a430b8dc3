//! Events to timelines, wake chains and blamed stalls. It is incremental, keeps only the last
//! seconds, and knows nothing of I/O or clocks, so it is the same live, in replay and under test.

mod blame;
mod chain;
mod cpu;
mod distribution;
mod episode;
mod interval;
mod moment;
mod observer;
mod procs;
mod samples;
mod story;
mod suspects;
mod switches;
mod thread;
mod threads;
mod totals;
mod waits;
mod world;

pub use chain::{Chain, Stages};
pub use distribution::Distribution;
pub use episode::{Cause, Episode, Kind, Sysmon};
pub use interval::Interval;
pub use moment::{Milestone, Moment};
pub use observer::{Both, Observer};
pub use procs::{ProcSpan, ProcState, ProcTimeline, ProcUse, queue_len};
pub use suspects::{Suspect, Suspects};
pub use thread::{Accounts, SleepKind, Thread, ThreadState, is_call};
pub use threads::Threads;
pub use totals::{Bills, Totals};
pub use waits::{Wait, Work};
pub use world::Pause;

use crate::{
    event::{Ending, Event, Host, Program, What},
    frame::Stack,
    target::process::CpuLimit,
};
use cpu::Cpus;
use episode::{Draft, Drafts};
use gmp_probe_common::{
    ids::{Address, PId, Tid},
    records::Sched,
    time::{Nanos, Timestamp},
};
use rustc_hash::{FxHashMap, FxHashSet};
use story::Journal;
use thread::Surroundings;
use waits::Waits;
use world::World;

/// An episode is judged this long after its end, when the waits for a CPU that overlap it have
/// ended and the cgroup's counters have been read.
const VERDICT_DELAY: Nanos = Nanos::from_millis(150);
const PUBLISHING_DELAY: Nanos = Nanos::from_millis(100);
/// How much history is kept, unless an older wait is still open.
const MEMORY: Nanos = Nanos::from_secs(2);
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
    last_upkeep: Timestamp,
    threads: Threads,
    procs: Vec<ProcTimeline>,
    gomaxprocs: u16,
    world: World,
    cpus: Cpus,
    waits: Waits,
    /// Where each goroutine was when it was last seen waiting.
    waiters: FxHashMap<Address, Stack>,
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
            last_upkeep: at,
            threads: Threads::default(),
            procs: Vec::new(),
            gomaxprocs: 0,
            world: World::new(host.tick_period),
            cpus: Cpus::default(),
            waits: Waits::new(threshold, host.tick_period, at),
            waiters: FxHashMap::default(),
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

    /// The longest stall that no observer has been told of yet, as it looks so far. It may be one
    /// that never ends.
    pub fn pending_episode(&self) -> Option<Episode> {
        let longest = self.pending_waits().max_by_key(|wait| wait.during.len())?;
        Some(self.conclude(Draft { during: longest.during, longest }))
    }

    fn pending_waits(&self) -> impl Iterator<Item = Wait> {
        let stopping = self.world.open_pause().and_then(|pause| self.wait_for_stop(pause));
        let stopping = stopping.map(|wait| Wait { ongoing: true, ..wait });
        self.drafts
            .longest()
            .chain(self.waits.ongoing().filter(|wait| !is_background(wait, &self.waiters)))
            .chain(stopping)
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
            What::Waiter { goroutine, stack } => self.note_waiter(*goroutine, stack),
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

    fn note_waiter(&mut self, goroutine: Address, stack: &Stack) {
        if self.waiters.len() >= MAX_WAITERS {
            self.waiters.clear();
        }
        self.waiters.insert(goroutine, stack.clone());
    }

    fn lose(&mut self, gap: Interval, count: u64, observer: &mut impl Observer) {
        self.totals.lost_events = self.totals.lost_events.saturating_add(count);
        self.lost_until = self.lost_until.max(gap.to);
        self.journal.note_loss(gap);
        self.start_afresh(gap, observer);
    }

    /// Nothing that was sampled before `gap` says anything of the time after it.
    fn start_afresh(&mut self, gap: Interval, observer: &mut impl Observer) {
        self.abandon_waits(gap.to, observer);
        self.procs.iter_mut().for_each(|timeline| timeline.lose_track(gap.from));
    }

    fn abandon_waits(&mut self, at: Timestamp, observer: &mut impl Observer) {
        self.waits.abandon(at);
        self.collect_waits();
        if let Some(pause) = self.world.abandon() {
            self.end_pause(&pause, true, observer);
        }
    }

    fn collect_waits(&mut self) {
        let bridge = self.longest_bridge();
        for wait in self.waits.take_ended().filter(|wait| !is_background(wait, &self.waiters)) {
            let before = Interval::new(wait.during.from - bridge, wait.during.from);
            self.drafts.add(wait, self.world.backlog_from(before));
        }
    }

    /// Long waits are one episode if short ones fill a gap between them of no more than this.
    fn longest_bridge(&self) -> Nanos {
        (self.threshold * 2).min(VERDICT_DELAY)
    }

    #[cold]
    fn keep_up(&mut self, observer: &mut impl Observer) {
        self.last_upkeep = self.now;
        self.review_stopped_threads();
        let open_since = self.waits.oldest_open(self.now - MEMORY);
        let open_since =
            open_since.into_iter().chain(self.world.open_pause().map(|it| it.during.from)).min();
        let settled =
            (open_since.unwrap_or(self.now) - self.longest_bridge()).min(self.now - VERDICT_DELAY);
        // One endless wait must not hold back every verdict.
        self.conclude_before(settled.max(self.now - MEMORY * 30), observer);
        let needed = self.drafts.longest().map(|wait| wait.during.from).chain(open_since).min();
        let horizon = needed.unwrap_or(self.now).min(self.now - MEMORY).max(self.now - MEMORY * 30);
        for timeline in &mut self.procs {
            timeline.publish(self.now - PUBLISHING_DELAY, observer);
            timeline.forget_before(horizon);
        }
        self.world.forget_before(horizon);
        self.cpus.forget_before(horizon);
    }

    fn conclude_before(&mut self, horizon: Timestamp, observer: &mut impl Observer) {
        self.procs.iter_mut().for_each(|timeline| timeline.expire(self.now));
        for draft in self.drafts.take_ended_before(horizon) {
            observer.episode(&self.conclude(draft));
        }
    }

    fn end(&mut self, ending: Ending, at: Timestamp, around: &mut Surroundings<impl Observer>) {
        // After an exit, the collector's last readings are later than the process's last moment.
        let last_change = self.threads.all().map(|thread| thread.since).max();
        self.now = if ending == Ending::TargetExited {
            at.max(last_change.unwrap_or(at))
        } else {
            at.max(self.now)
        };
        self.ending = Some(ending);
        self.thaw(None, self.now);
        self.end_waits_for_cpu();
        self.review_stopped_threads();
        let end = self.now;
        self.abandon_waits(end, around.observer);
        self.conclude_before(Timestamp(u64::MAX), around.observer);
        for timeline in &mut self.procs {
            timeline.publish(end, around.observer);
            timeline.lose_track(end);
        }
        self.threads.live_mut().for_each(|thread| thread.close(end, around));
    }
}

/// The sweeper and the scavenger step aside for any other work, so their waits harm nobody.
fn is_background(wait: &Wait, waiters: &FxHashMap<Address, Stack>) -> bool {
    let stack = waiters.get(&wait.goroutine).filter(|_| wait.p.is_none());
    stack.is_some_and(|stack| stack.find(&["runtime.bgsweep", "runtime.bgscavenge"]).is_some())
}
