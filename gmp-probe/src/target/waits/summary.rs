//! From sightings to the groups and resources of a sample.

use super::{
    duties::Duties,
    graph::Node,
    sighting::{Holders, Sighting},
    watchlist::Watchlist,
};
use crate::{
    event::goroutines::{Doing, Duty, Group, Holder, Resource},
    target::snapshot::{GStatus, Goroutine},
};
use gmp_probe_common::time::Nanos;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::{rc::Rc, time::Instant};

/// Holders come first, and are never among those that are left out.
const MAX_GROUPS: usize = 1024;

pub fn summarise(
    watchlist: &Watchlist,
    graph: &[Node],
    duties: &Duties,
    now: Instant,
) -> (Vec<Group>, Vec<Resource>) {
    let holders = graph.iter().flat_map(|node| &node.holders);
    let mut group_of: FxHashMap<_, _> = holders.map(|&(address, _)| (address, 0)).collect();
    let mut sightings: Vec<_> =
        watchlist.entries().filter_map(|it| Some((it.sighting.as_ref()?, it.weight))).collect();
    sightings.sort_by_key(|(it, _)| (!group_of.contains_key(&it.address()), it.address()));

    let mut groups = IndexMap::<_, Group, FxBuildHasher>::default();
    for (sighting, weight) in sightings {
        let holder = group_of.get_mut(&sighting.address());
        // The ticks tell better what runs.
        let count = if sighting.doing == Doing::Running { 0.0 } else { weight };
        if holder.is_none() && (count == 0.0 || groups.len() >= MAX_GROUPS) {
            continue;
        }
        let Sighting { trace, doing, want, .. } = sighting;
        let duty = duties.of(sighting, now);
        let is_of_interest = duty != Duty::Idle || holder.is_some();
        let (age, endpoint) = if is_of_interest {
            (sighting.age, sighting.endpoint.clone())
        } else {
            Default::default()
        };
        let is_wanted = |node: &Node| want.as_ref().is_some_and(|want| want.acts == node.want.acts);
        let resource = graph
            .iter()
            .position(is_wanted)
            .filter(|_| is_of_interest && doing.is_for_a_goroutine());
        let resource = resource.map(|index| index as u16);
        let apart = holder.is_some().then(|| sighting.address());
        let Goroutine { status, is_locked, .. } = sighting.turn.goroutine;
        let keeps_thread = is_locked || status == GStatus::Syscall;
        let is_lasting = age > Nanos::ZERO;
        let likeness =
            (Rc::as_ptr(trace), *doing, endpoint.clone(), duty, resource, is_lasting, keeps_thread);
        let entry = groups.entry((likeness, apart));
        if let Some(group) = holder {
            *group = entry.index() as u16;
        }
        let group = entry.or_insert_with(|| {
            let stack = trace.stack.clone();
            Group { stack, doing: *doing, endpoint, duty, count: 0.0, age, resource, keeps_thread }
        });
        (group.count, group.age) = (group.count + count, group.age.max(age));
    }

    let resource = |node: &Node| {
        let holders = node.holders.iter().filter_map(|&(address, activation)| {
            let frame = watchlist.get(address)?.trace.named_frame(activation)?;
            Some(Holder { group: *group_of.get(&address)?, frame })
        });
        Resource {
            address: node.want.resource(),
            holders: holders.collect(),
            needs_all: node.want.holders != Holders::Any,
            all_examined: node.all_examined,
        }
    };
    (groups.into_values().collect(), graph.iter().map(resource).collect())
}
