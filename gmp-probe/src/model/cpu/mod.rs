//! Why threads waited for a CPU, and when the whole process stood still.

mod user;

pub(super) use user::CpuUser;

use super::{Interval, Wait, Work};
use crate::event::{Absence, CpuLimit, Host, Quota, Sighting, Throttling};
use gmp_probe_common::{
    ids::Tid,
    kinds::{Role, SleepReason, WakeCause},
    time::{Nanos, Timestamp},
};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

const MAX_WAITS: usize = 1 << 14;
const MAX_SIGHTINGS: usize = 64;
/// sysmon never asks for a longer nap, so a longer one means that time stood still for the process.
const LONGEST_NAP: Nanos = Nanos::from_millis(10);

#[derive(Clone, Debug)]
pub(super) struct CpuWait {
    pub tid: Tid,
    pub during: Interval,
    pub cpu_user: CpuUser,
    pub preempted: bool,
    /// The thread runs Go code: it is not sysmon or a C thread.
    pub does_work: bool,
    pub is_sysmon: bool,
}

#[derive(Default)]
pub struct Cpus {
    started_at: Timestamp,
    threshold: Nanos,
    /// Who ran meanwhile, for the threads that are waiting.
    sightings: FxHashMap<Tid, Vec<Sighting>>,
    quota: Option<Quota>,
    first_throttling: Throttling,
    /// Of a thread that runs Go code.
    pub longest_wait: Nanos,
    /// Stopped or frozen.
    pub standstill: Nanos,
    /// In order of their ends.
    waits: VecDeque<CpuWait>,
    /// The cgroup's throttled time at each reading.
    throttled: VecDeque<(Timestamp, Nanos)>,
    /// SIGSTOP, the freezer, a debugger, or a virtual machine that was not run.
    standstills: VecDeque<Interval>,
}

/// Such a thread may find none. If there is any, the samples show it waiting.
fn only_looks_for_work(absence: &Absence) -> bool {
    matches!(absence.cause, WakeCause::Ready | WakeCause::WorkSearch | WakeCause::Yield)
        || absence.reason == SleepReason::StealBackoff
}

impl Cpus {
    pub(super) fn new(started_at: Timestamp, threshold: Nanos) -> Self {
        Self { started_at, threshold, ..Self::default() }
    }

    pub fn limit(&self) -> Option<&CpuLimit> {
        self.quota.as_ref()?.limit.as_ref()
    }

    /// Whether the process's cgroup could be read. None if that was never tried.
    pub fn is_quota_visible(&self) -> Option<bool> {
        self.quota.as_ref().map(|quota| quota.visible)
    }

    /// Since the start.
    pub fn throttling(&self) -> Throttling {
        let first = self.first_throttling;
        self.quota.as_ref().map_or_default(|Quota { throttling: last, .. }| Throttling {
            periods: last.periods.saturating_sub(first.periods),
            throttled_periods: last.throttled_periods.saturating_sub(first.throttled_periods),
            throttled_time: last.throttled_time - first.throttled_time,
        })
    }

    pub(super) fn note_neighbours(&mut self, tid: Tid, sightings: &[Sighting]) {
        let known = self.sightings.entry(tid).or_default();
        known.drain(..known.len().saturating_sub(MAX_SIGHTINGS));
        known.extend_from_slice(sightings);
    }

    pub(super) fn forget_thread(&mut self, tid: Tid) {
        self.sightings.remove(&tid);
    }

    /// Returns the wait if it kept work waiting for long enough to count. `ended` is the absence
    /// that it was part of, unless it goes on.
    pub(super) fn note_wait(
        &mut self,
        tid: Tid,
        role: Role,
        during: Interval,
        ended: Option<&Absence>,
        host: &Host,
    ) -> Option<Wait> {
        let cpu_user =
            CpuUser::among(&mut self.sightings.remove(&tid).unwrap_or_default(), during, host);
        let does_work = matches!(role, Role::Worker | Role::Locked | Role::Extra);
        if does_work && cpu_user != CpuUser::Collector {
            self.longest_wait = self.longest_wait.max(during.len());
        }
        let (preempted, is_sysmon) = (ended.is_some_and(|it| it.preempted), role == Role::Sysmon);
        self.waits.retain_back(MAX_WAITS - 1);
        self.waits.push_back(CpuWait { tid, during, cpu_user, preempted, does_work, is_sysmon });
        let counts =
            does_work && during.len() >= self.threshold && !ended.is_some_and(only_looks_for_work);
        counts.then(|| Wait {
            ongoing: ended.is_none(),
            ..Wait::of_thread(Work::Thread, during, Some(tid))
        })
    }

    pub(super) fn note_quota(&mut self, quota: &Quota, at: Timestamp) {
        self.throttled.push_back((at, quota.throttling.throttled_time));
        match &mut self.quota {
            // A process that leaves its cgroup on the way out still ran under the limit.
            Some(known) => {
                *known = Quota { limit: quota.limit.clone().or(known.limit.take()), ..*quota }
            }
            None => (self.first_throttling, self.quota) = (quota.throttling, Some(quota.clone())),
        }
    }

    /// Takes a stop, or one of sysmon's naps. Returns whether time stood still in it.
    pub(super) fn note_long_absence(
        &mut self,
        absence: &Absence,
        host: &Host,
        at: Timestamp,
    ) -> bool {
        let left_at = absence.left_at.known().unwrap_or(self.started_at);
        let away = Interval::new(left_at, absence.runnable_at.known().unwrap_or(at));
        let napped = || {
            absence.syscall.and_then(|it| host.architecture.syscall_name(it)) == Some("nanosleep")
        };
        if absence.reason == SleepReason::Stopped {
            self.note_standstill(away);
        } else if away.len() > LONGEST_NAP + self.threshold && napped() {
            self.note_standstill(Interval::new(away.from + LONGEST_NAP / 2, away.to));
        } else {
            return false;
        }
        true
    }

    pub(super) fn note_standstill(&mut self, during: Interval) {
        let known = self.standstills.pop_back_if(|last| last.touches(during));
        let whole = known.map_or(during, |known| known.hull(during));
        self.standstill += whole.len() - known.map_or_default(Interval::len);
        self.standstills.push_back(whole);
    }

    pub(super) fn waits_during(&self, window: Interval) -> impl Iterator<Item = &CpuWait> {
        let first = self.waits.partition_point(|wait| wait.during.to < window.from);
        self.waits.range(first..).filter(move |wait| wait.during.touches(window))
    }

    /// Throttling has no tracepoint. The kernel adds to its count when the throttling ends, so a wait
    /// that it caused has grown the count by the next reading.
    pub(super) fn was_throttled(&self, wait: &CpuWait) -> bool {
        let after = self.throttled.partition_point(|(at, _)| *at < wait.during.to);
        let before = self.throttled.partition_point(|(at, _)| *at <= wait.during.from);
        let reading =
            |index: usize| self.throttled.get(index).or(self.throttled.back()).map(|it| it.1);
        let grown = reading(after).unwrap_or_default()
            - reading(before.saturating_sub(1)).unwrap_or_default();
        grown > Nanos::ZERO && wait.during.is_mostly(grown)
    }

    pub(super) fn stood_still(&self, window: Interval) -> Nanos {
        window.covered_by(self.standstills.iter().copied())
    }

    pub(super) fn forget_before(&mut self, horizon: Timestamp) {
        self.waits.drain(..self.waits.partition_point(|wait| wait.during.to < horizon));
        self.throttled
            .drain(..self.throttled.partition_point(|(at, _)| *at < horizon).saturating_sub(1));
        self.standstills.retain(|standstill| standstill.to >= horizon);
    }
}
