//! Follows one sample's wait-for graph from a waiter to the root of its wait.

use super::site::{site, site_from};
use crate::{
    event::goroutines::{Doing, Duty, GoroutineSample, Group, Holder, Resource},
    event::{Frame, Stack},
};
use gmp_probe_common::time::Nanos;
use std::sync::Arc;

const MAX_LINKS: usize = 8;
/// Goroutines that have waited for each other this long are not about to be rescued.
pub const STUCK_AFTER: Nanos = Nanos::from_secs(1);

/// One goroutine on the way.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    /// Where it is going to release what the link before it waits for. For the first, its site.
    pub frame: Arc<Frame>,
    pub stack: Stack,
    pub doing: Doing,
    pub endpoint: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// The last link waits for no goroutine, or for one that is not known.
    Root,
    /// The last link waits for the one at this index.
    Cycle(usize),
    /// What the last link waits for has no holder among all the goroutines.
    Abandoned,
}

/// The holders, from the first to the root. The victim is not among them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Chain {
    pub links: Vec<Link>,
    pub end: End,
}

impl Link {
    pub fn of_victim(group: &Group) -> Self {
        Self::new(group, site(&group.stack))
    }

    fn new(group: &Group, frame: &Arc<Frame>) -> Self {
        let Group { stack, doing, endpoint, .. } = group.clone();
        Self { frame: frame.clone(), stack, doing, endpoint }
    }

    fn is_in(&self, function: &str) -> bool {
        self.stack.find(&[function]).is_some()
    }

    pub fn site(&self) -> &Arc<Frame> {
        site(&self.stack)
    }
}

impl Chain {
    /// Who is to blame for the waits of a victim that is `doing` this, and at which line.
    pub fn culprit(&self, doing: Doing) -> Option<(&Link, &Arc<Frame>)> {
        let link = match (self.end, doing) {
            (End::Cycle(first), _) => match self.links.get(first..)? {
                [writer, reader]
                    if writer.is_in("sync.(*RWMutex).Lock")
                        && reader.is_in("sync.(*RWMutex).RLock") =>
                {
                    Some(reader)
                }
                cycle => cycle.first(),
            },
            // A holder that is itself queued for a lock is a victim, as a writer behind readers is.
            (_, Doing::Lock) => self.links.iter().find(|link| link.doing != Doing::Lock),
            _ => self.links.first(),
        }?;
        // A worker's loop is the same for every job.
        Some((link, if doing == Doing::Send { link.site() } else { &link.frame }))
    }
}

pub struct Graph<'s> {
    sample: &'s GoroutineSample,
    /// By resource: no goroutine can ever end a wait for it.
    is_dead: Vec<bool>,
}

impl<'s> Graph<'s> {
    pub fn new(sample: &'s GoroutineSample) -> Self {
        let mut graph = Self { sample, is_dead: vec![true; sample.resources.len()] };
        // Each round clears those that somebody outside the rest can release.
        while let Some(alive) =
            (0..graph.is_dead.len()).find(|&it| graph.is_dead[it] && !graph.seems_dead(it))
        {
            graph.is_dead[alive] = false;
        }
        graph
    }

    fn seems_dead(&self, index: usize) -> bool {
        let Resource { holders, needs_all, all_examined, .. } = &self.sample.resources[index];
        let mut stuck =
            holders.iter().map(|holder| self.group(holder).is_some_and(|it| self.is_stuck(it)));
        match holders[..] {
            [] => *all_examined && *needs_all,
            _ if *needs_all => stuck.any(|it| it),
            _ => stuck.all(|it| it),
        }
    }

    /// A select has other ways out, such as a timer.
    pub fn is_stuck(&self, group: &Group) -> bool {
        let has_other_ways =
            group.doing != Doing::Pool && group.stack.find(&["runtime.selectgo"]).is_some();
        group.age >= STUCK_AFTER
            && !has_other_ways
            && group.resource.is_some_and(|it| self.is_dead.get(usize::from(it)) == Some(&true))
    }

    fn group(&self, holder: &Holder) -> Option<&'s Group> {
        self.sample.groups.get(usize::from(holder.group))
    }

    pub fn resource(&self, waiter: &Group) -> Option<&'s Resource> {
        self.sample.resources.get(usize::from(waiter.resource?))
    }

    /// One for each holder of what `waiter` waits for. None if the holder is not known.
    pub fn chains(&self, waiter: &Group) -> Vec<Chain> {
        let Some(resource) = self.resource(waiter) else { return Vec::new() };
        if resource.holders.is_empty() && resource.all_examined {
            return vec![Chain { links: Vec::new(), end: End::Abandoned }];
        }
        let is_stuck = |holder: &&Holder| self.group(holder).is_some_and(|it| self.is_stuck(it));
        let are_some_stuck = resource.holders.iter().any(|it| is_stuck(&it));
        let holders = resource.holders.iter().filter(|it| !are_some_stuck || is_stuck(it));
        holders.map(|first| self.chain_from(first)).collect()
    }

    /// Where a later link has several holders, the one that has waited longest leads on.
    fn chain_from(&self, first: &Holder) -> Chain {
        let (mut links, mut visited, mut holder) = (Vec::new(), Vec::new(), first);
        let end = loop {
            if let Some(index) = visited.iter().position(|&group| group == holder.group) {
                break End::Cycle(index);
            }
            let Some(group) = self.group(holder).filter(|_| links.len() < MAX_LINKS) else {
                break End::Root;
            };
            visited.push(holder.group);
            links.push(Link::new(group, site_from(&group.stack, holder.frame.into())));
            let Some(resource) = self.resource(group) else { break End::Root };
            let urgency =
                |holder: &&Holder| self.group(holder).map(|it| (self.is_stuck(it), it.age));
            match resource.holders.iter().max_by_key(urgency) {
                Some(next) => holder = next,
                None if resource.all_examined => break End::Abandoned,
                None => break End::Root,
            }
        };
        Chain { links, end }
    }

    /// The indices of the groups that wait in their own right. One that holds up others is part of
    /// their chain instead, unless it is in a cycle with nobody behind it.
    pub fn victims(&self) -> Vec<usize> {
        let groups = &self.sample.groups;
        let holders = self.sample.resources.iter().flat_map(|resource| &resource.holders);
        let mut is_holder = vec![false; groups.len()];
        for holder in holders.filter(|it| usize::from(it.group) < groups.len()) {
            is_holder[usize::from(holder.group)] = true;
        }
        let mut order: Vec<_> =
            (0..groups.len()).filter(|&it| super::matters(&groups[it])).collect();
        order.sort_by_key(|&index| is_holder[index]);
        let mut is_reached = vec![false; groups.len()];
        order.retain(|&victim| {
            let is_victim = !is_reached[victim];
            let mut next = vec![victim];
            while let Some(index) = next.pop() {
                // Requests may be behind a slow disk in ways that no chain shows.
                let stays_apart =
                    |it: &Group| it.doing == Doing::File && groups[victim].duty != Duty::Request;
                if is_reached.get(index) == Some(&false) && !stays_apart(&groups[index]) {
                    is_reached[index] = true;
                    let holders =
                        self.resource(&groups[index]).into_iter().flat_map(|it| &it.holders);
                    next.extend(holders.map(|holder| usize::from(holder.group)));
                }
            }
            is_victim
        });
        order
    }
}
