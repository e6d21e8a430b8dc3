//! A census in names and lines, grouped as Go's goroutine profile groups it.

use super::culprit;
use crate::{
    event::{Frame, Origin},
    sanitise::sanitise,
    target::{
        Symboliser,
        process::ClockOffset,
        snapshot::{CensusDepth, GStatus, GoroutineGroup, Members, Reader, StackEnd},
    },
};
use anyhow::Result;
use gmp_probe_common::{
    ids::{Address, GoId},
    time::{Nanos, Timestamp},
};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::{cmp::Reverse, sync::Arc};

#[derive(Debug, Serialize)]
pub struct Goroutines {
    #[serde(skip)]
    pub at: Timestamp,
    /// The program's, as `runtime.NumGoroutine` counts them.
    pub total: u64,
    /// The runtime's own, such as the collector's workers. They are in no group.
    pub system: u64,
    /// Largest first.
    pub groups: Vec<Group>,
}

#[derive(Debug, Serialize)]
pub struct Group {
    pub count: u64,
    #[serde(flatten)]
    pub likeness: Likeness,
    /// Commonest first.
    pub created_by: Vec<CreationSite>,
    pub locked_to_thread: u64,
    pub oldest_id: GoId,
    pub newest_id: GoId,
    /// The runtime's own estimate, which exists only once a collection has seen the wait.
    #[serde(rename = "longest_wait_ns")]
    pub longest_wait: Option<Nanos>,
}

/// What the members of a group have in common.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Likeness {
    pub state: GStatus,
    pub wait_reason: Option<String>,
    pub function: Option<String>,
    #[serde(skip)]
    pub culprit: Option<Arc<Frame>>,
    pub stack: Vec<Arc<Frame>>,
    pub stack_status: StackEnd,
}

#[derive(Debug, Serialize)]
pub struct CreationSite {
    pub count: u64,
    #[serde(flatten)]
    pub frame: Arc<Frame>,
}

type Creators = FxHashMap<Arc<Frame>, u64>;

impl Goroutines {
    /// [`CensusDepth::Origins`] groups by state and goroutine function, and suits a live view.
    pub fn count(reader: &Reader, depth: CensusDepth, symbols: &mut Symboliser) -> Result<Self> {
        let target = reader.target();
        let at = ClockOffset::own()?.now();
        let clock = target.process().monotonic_offset()?;
        let wait_reasons = target.binary().wait_reasons().unwrap_or_default();

        let mut system = 0;
        let mut merged: FxHashMap<Likeness, (Members, Creators)> = FxHashMap::default();
        for (group, members) in reader.census(depth)?.groups {
            let Some(likeness) = Likeness::of(&group, &wait_reasons, symbols) else {
                system += members.count;
                continue;
            };
            let entry = merged.entry(likeness).and_modify(|(known, _)| known.absorb(members));
            let (_, creators) = entry.or_insert_with(|| (members, Creators::default()));
            if let Some(creator) = creator(group.created_at, symbols) {
                *creators.entry(creator).or_default() += members.count;
            }
        }

        let groups = merged.into_iter().map(|(likeness, (members, creators))| Group {
            count: members.count,
            likeness,
            created_by: commonest_first(creators),
            locked_to_thread: members.locked,
            oldest_id: members.oldest,
            newest_id: members.newest,
            longest_wait: members.waiting_since.map(|since| at - clock.to_host(since)),
        });
        let mut groups: Vec<_> = groups.collect();
        groups.sort_by_key(|group| (Reverse(group.count), group.oldest_id));
        Ok(Self { at, total: groups.iter().map(|group| group.count).sum(), system, groups })
    }
}

impl Likeness {
    /// `None` for the runtime's own goroutines, unless one runs a finalizer of the program's.
    fn of(
        group: &GoroutineGroup,
        wait_reasons: &[String],
        symbols: &mut Symboliser,
    ) -> Option<Self> {
        let start = symbols.function(group.start);
        let mut stack = symbols.frames(&group.stack.raw());
        // Go's tracebacks hide the compiler's wrappers, but show cgo's stubs.
        let is_stub = |name: &str| name.contains("._C") || name.starts_with("_cgoexp_");
        stack.retain(|frame| frame.origin != Origin::Generated || is_stub(&frame.function));
        if start.as_deref().is_some_and(starts_system_goroutine)
            && stack.iter().all(|frame| frame.origin != Origin::Program)
        {
            return None;
        }
        let reason = wait_reasons.get(usize::from(group.wait_reason)).filter(|it| !it.is_empty());
        let culprit = culprit(&stack, start);
        Some(Self {
            state: group.status,
            wait_reason: reason.map(sanitise),
            // Without a stack, the main goroutine is known only by the runtime's entry to it.
            function: culprit.as_ref().map(|frame| match frame.function.as_str() {
                "runtime.main" if stack.is_empty() => "main.main".into(),
                name => name.into(),
            }),
            culprit,
            stack,
            stack_status: group.stack.end,
        })
    }
}

pub(super) fn starts_system_goroutine(start: &Frame) -> bool {
    start
        .function
        .strip_prefix("runtime.")
        .is_some_and(|name| !["main", "corostart"].contains(&name))
}

fn creator(return_address: Address, symbols: &mut Symboliser) -> Option<Arc<Frame>> {
    let frame = symbols.frames_at(Address(return_address.0.checked_sub(1)?)).into_iter().next();
    // The main goroutine, which no `go` statement made.
    frame.filter(|frame| !["runtime.rt0_go", "runtime.newproc"].contains(&frame.function.as_str()))
}

fn commonest_first(creators: Creators) -> Vec<CreationSite> {
    let mut sites: Vec<_> =
        creators.into_iter().map(|(frame, count)| CreationSite { count, frame }).collect();
    sites.sort_by_key(|site| (Reverse(site.count), site.frame.function.clone(), site.frame.line));
    sites
}
