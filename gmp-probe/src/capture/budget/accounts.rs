//! What capturing costs: measured where we can time it, and counted times a calibrated price where
//! the time is the kernel's.

use super::governor::{Basis, Bill, Governor};
use crate::{
    capture::{
        bpf::tables::Tables,
        probes::{Attachments, Entry, ProbeSet},
    },
    event::{Cost, Meter},
    os::read_clock,
};
use anyhow::Result;
use gmp_probe_common::{
    kinds::Hook,
    maps::Counters,
    time::{Nanos, Timestamp},
};
use rustix::time::ClockId;

// docs/performance.md says how these were measured.
/// To call a program on a tracepoint.
const DISPATCH: Nanos = Nanos(95);
const EMULATED_TRAP: Nanos = Nanos(930);
const STEPPED_TRAP: Nanos = Nanos(11_400);

/// The collector's part in a run of a hook that can be shed.
const RECORD: Nanos = Nanos(150);

/// The targets' use of the CPUs is not worked out over less.
const SHORTEST_STATEMENT: Nanos = Nanos::from_millis(20);

pub struct Accounts {
    settled_at: Timestamp,
    counters: Counters,
    own_cpu: Nanos,
    /// A second on each CPU, in the last settlement's span.
    pub softirq_rate: f64,
    host_cpus: u32,
    /// How many CPUs the targets used in the last statement's span.
    target_cpus: f64,
    /// Since the last statement.
    span: Nanos,
    cost: Cost,
    hits: [u64; Hook::COUNT],
    attached: [bool; Hook::COUNT],
}

impl Accounts {
    pub fn open(now: Timestamp, tables: &Tables) -> Result<Self> {
        Ok(Self {
            settled_at: now,
            counters: tables.counters()?,
            own_cpu: read_clock(ClockId::ProcessCPUTime),
            softirq_rate: 0.0,
            host_cpus: aya::util::online_cpus().map_err(|(_, error)| error)?.len() as u32,
            target_cpus: 0.0,
            span: Nanos::ZERO,
            cost: Cost::default(),
            hits: [0; Hook::COUNT],
            attached: [false; Hook::COUNT],
        })
    }

    /// Of what has happened since the last settlement, only the targets' own hits will count.
    pub fn keep_only_hits(&mut self, tables: &Tables) -> Result<()> {
        let (now, before) = (tables.counters()?, &mut self.counters);
        for at in 0..Hook::COUNT {
            before.runs[at] = now.runs[at].saturating_sub(now.hits[at] - before.hits[at]);
        }
        self.own_cpu = read_clock(ClockId::ProcessCPUTime);
        Ok(())
    }

    pub fn settled_at(&self) -> Timestamp {
        self.settled_at
    }

    pub fn basis(&self) -> Basis {
        Basis { target_cpus: self.target_cpus, host_cpus: self.host_cpus }
    }

    /// Prices all that has happened since the last call.
    pub fn settle(
        &mut self,
        now: Timestamp,
        tables: &Tables,
        attachments: &Attachments,
    ) -> Result<Bill> {
        let counters = tables.counters()?;
        let before = std::mem::replace(&mut self.counters, counters);
        let own_cpu = read_clock(ClockId::ProcessCPUTime);
        let own_syscalls = DISPATCH * (counters.other_syscalls - before.other_syscalls);
        let mut cost = Cost {
            collector: own_cpu - std::mem::replace(&mut self.own_cpu, own_cpu),
            dispatch: own_syscalls,
            ..Cost::default()
        };
        let mut bill = Bill { hooks: own_syscalls, ..Bill::default() };
        for (hook, entry) in Hook::ALL.into_iter().zip(attachments.entries()) {
            let at = hook as usize;
            self.attached[at] |= entry.is_some();
            let (runs, hits) =
                (counters.runs[at] - before.runs[at], counters.hits[at] - before.hits[at]);
            self.hits[at] += hits;
            let (bpf, before) = (counters.busy[at] - before.busy[at], cost);
            cost.bpf += bpf;
            match (ProbeSet::of(hook), entry) {
                (ProbeSet::Uprobes, Some(Entry::TwoTraps)) => cost.traps += STEPPED_TRAP * hits,
                (ProbeSet::Uprobes, _) => cost.traps += EMULATED_TRAP * hits,
                // It runs on the collector's own time.
                _ if hook == Hook::Census => cost.bpf = before.bpf,
                _ => {
                    cost.dispatch += DISPATCH * hits;
                    cost.bystanders += DISPATCH * runs.saturating_sub(hits);
                }
            }
            if ProbeSet::of(hook).can_be_shed() {
                bill.hooks += cost.own() - before.own() + (RECORD * hits).min(cost.collector / 4);
                bill.bystanders += cost.bystanders - before.bystanders;
            }
        }
        (cost.bystanders, bill.bystanders) =
            (cost.bystanders - own_syscalls, bill.bystanders - own_syscalls);
        let span = now - std::mem::replace(&mut self.settled_at, now);
        self.span += span;
        self.cost += cost;
        let (switch, softirq) = (Hook::SchedSwitch as usize, Hook::SoftirqExit as usize);
        // A sleep passes the hook twice.
        let switches = (counters.hits[switch] - before.hits[switch]) as f64 / 2.0;
        bill.switches_per_second =
            attachments.entries()[switch].map(|_| switches / span.as_secs_f64());
        self.softirq_rate = (counters.runs[softirq] - before.runs[softirq]) as f64
            / span.as_secs_f64()
            / f64::from(self.host_cpus);
        Ok(Bill { span, fixed: cost.own() - bill.hooks, ..bill })
    }

    /// Sums up the settlements since the last statement.
    pub fn statement(&mut self, target_cpu: Nanos, governor: &mut Governor) -> Meter {
        let (hits, attached) = (std::mem::take(&mut self.hits), std::mem::take(&mut self.attached));
        let attached = Hook::ALL.into_iter().filter(|hook| attached[*hook as usize]);
        let span = std::mem::take(&mut self.span);
        if span >= SHORTEST_STATEMENT {
            self.target_cpus = target_cpu.share_of(span);
        }
        Meter {
            span,
            level: governor.take_lowest_level(),
            ceiling: governor.ceiling(),
            budget: governor.budget(),
            cost: std::mem::take(&mut self.cost),
            target_cpu,
            host_cpus: self.host_cpus,
            hits: attached.map(|hook| (hook, hits[hook as usize])).collect(),
            preempt_signals: 0,
        }
    }
}
