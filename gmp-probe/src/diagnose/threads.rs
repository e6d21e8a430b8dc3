//! The report's account of each thread.

use crate::{
    model::{Accounts, Distribution, Model, SleepKind},
    report::{SleepStats, Sleeps, ThreadReport, Times, Unlisted},
};
use gmp_probe_common::kinds::WakeCause;
use std::collections::BTreeMap;

/// Ms in order, and then the threads without one.
pub fn listed(model: &Model) -> Vec<ThreadReport> {
    let mut threads: Vec<_> = (model.threads().all())
        .map(|thread| ThreadReport {
            tid: thread.tid,
            m_id: thread.m.map(|m| m.id),
            role: thread.role,
            exited: thread.exited,
            observed: thread.since - thread.born,
            times: times(&thread.accounts, model),
        })
        .collect();
    threads.sort_by_key(|thread| (thread.m_id.is_none(), thread.m_id, thread.tid, !thread.exited));
    threads
}

pub fn unlisted(model: &Model) -> Option<Unlisted> {
    let (count, accounts) = model.threads().retired();
    (count > 0).then(|| Unlisted { count, times: times(accounts, model) })
}

fn times(accounts: &Accounts, model: &Model) -> Times {
    let syscall = |kind: &SleepKind| model.syscall_name(kind.syscall);
    let all = sleeps_by(accounts, |_| Some(())).remove(&());
    Times {
        running: accounts.running(),
        run_queue: accounts.run_queue,
        unknown: accounts.unknown(),
        sleeps: Sleeps {
            all: all.unwrap_or(SleepStats::from(&Distribution::default())),
            by_reason: sleeps_by(accounts, |kind| Some(kind.reason)),
            by_syscall: sleeps_by(accounts, syscall),
        },
        woken_by: WakeCause::ALL
            .into_iter()
            .zip(accounts.wakes)
            .filter(|(_, count)| *count > 0)
            .collect(),
    }
}

fn sleeps_by<K: Ord>(
    accounts: &Accounts,
    key: impl Fn(&SleepKind) -> Option<K>,
) -> BTreeMap<K, SleepStats> {
    let mut merged = BTreeMap::<K, Distribution>::new();
    for (kind, sleeps) in &accounts.sleeps {
        if let Some(key) = key(kind) {
            merged.entry(key).or_default().merge(sleeps);
        }
    }
    merged.into_iter().map(|(key, sleeps)| (key, SleepStats::from(&sleeps))).collect()
}
