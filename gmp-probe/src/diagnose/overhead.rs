//! The report's account of the capture's own cost.

use crate::{
    event::{BYSTANDER_BUDGET, Level},
    model::Bills,
    report::{Overhead, Probe},
};

pub fn probes(bills: &Bills) -> Vec<Probe> {
    bills.hits.iter().map(|(hook, &hits)| Probe { name: hook.name(), hits }).collect()
}

pub fn overhead(bills: &Bills) -> Overhead {
    let settings = bills.last.as_ref();
    let host_cpus = settings.map_or(1, |meter| meter.host_cpus);
    let share = bills.cost.share(bills.span, bills.target_cpu);
    let bystander_share = bills.cost.bystanders.share_of(bills.span * host_cpus.into());
    let budget = settings.and_then(|meter| meter.budget);
    let was_reached = |level: &Level| {
        settings.is_some_and(|it| it.ceiling < *level) && Some(*level) <= bills.lowest
    };
    Overhead {
        share,
        bystander_share,
        cost: bills.cost,
        span: bills.span,
        target_cpu: bills.target_cpu,
        budget,
        over_budget: budget
            .is_some_and(|budget| share > budget || bystander_share > BYSTANDER_BUDGET),
        level: bills.lowest,
        shed: Level::ALL.into_iter().filter(was_reached).filter_map(shed_at).collect(),
    }
}

fn shed_at(level: Level) -> Option<&'static str> {
    match level {
        Level::Full => None,
        Level::Base => Some("uprobes and futex hooks"),
        Level::Sparse => Some("most stacks and samples at ordinary sleeps"),
        Level::Summed => Some("events for sleeps under 1 ms, which were summed in the kernel"),
        Level::Sampled => Some("every hook on switches and wakes, but for short bursts"),
    }
}
