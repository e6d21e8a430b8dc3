//! All goroutines, in groups.

use super::{GStatus, Goroutine, Reader, Stack, StackEnd, ThreadSnapshot, block::pointers};
use anyhow::{Context, Result, ensure};
use gmp_probe_common::ids::{Address, GoId};
use rustc_hash::FxHashMap;

const MAX_GOROUTINES: u64 = 50_000_000;
/// Beyond this, goroutines are still counted, but without their stacks.
const MAX_GROUPS: usize = 20_000;
/// A batch takes a millisecond or two, which is how long a goroutine must keep still at first.
const BATCH: u64 = 1024;
/// Further tries at a goroutine that moved. Each needs it to keep still for microseconds.
const RETRIES: usize = 3;
/// Copied from each stack in bulk; frames above are read one by one.
const STACK_COPY_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug)]
pub enum CensusDepth<'a> {
    /// State and creation site only, at a fraction of the cost.
    Origins,
    /// A goroutine that counts as running has a stack only if one of these threads sleeps in it.
    Stacks(&'a [ThreadSnapshot]),
}

/// Goroutines that are alike in all but their ids.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GoroutineGroup {
    pub status: GStatus,
    /// An index into the binary's wait reasons; zero unless waiting.
    pub wait_reason: u8,
    pub start: Address,
    pub created_at: Address,
    pub stack: Stack,
}

#[derive(Clone, Copy, Debug)]
pub struct Members {
    pub count: u64,
    pub locked: u64,
    pub oldest: GoId,
    pub newest: GoId,
    /// The earliest `g.waitsince`, on the target's clock.
    pub waiting_since: Option<u64>,
}

impl Members {
    fn of(goroutine: &Goroutine) -> Self {
        Self {
            count: 1,
            locked: goroutine.is_locked.into(),
            oldest: goroutine.id,
            newest: goroutine.id,
            waiting_since: Some(goroutine.waiting_since).filter(|&since| since != 0),
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.count += other.count;
        self.locked += other.locked;
        self.oldest = self.oldest.min(other.oldest);
        self.newest = self.newest.max(other.newest);
        self.waiting_since = self.waiting_since.into_iter().chain(other.waiting_since).min();
    }
}

#[derive(Debug, Default)]
pub struct Census {
    pub groups: FxHashMap<GoroutineGroup, Members>,
}

impl Census {
    fn add(&mut self, goroutine: &Goroutine, stack: Stack) {
        let Goroutine { status, wait_reason, start, created_at, .. } = *goroutine;
        let mut group = GoroutineGroup { status, wait_reason, start, created_at, stack };
        if self.groups.len() >= MAX_GROUPS && !self.groups.contains_key(&group) {
            // A program has few `go` statements, so these still tell a leak from the crowd.
            group.stack = Stack::default();
            if self.groups.len() >= MAX_GROUPS * 2 && !self.groups.contains_key(&group) {
                (group.start, group.created_at) = Default::default();
            }
        }
        let member = Members::of(goroutine);
        self.groups.entry(group).and_modify(|members| members.absorb(member)).or_insert(member);
    }
}

impl Reader<'_> {
    pub fn census(&self, depth: CensusDepth) -> Result<Census> {
        self.ensure_same_program()?;
        let pid = self.target.process().pid();
        let all_gs = self.target.binary().all_gs();
        let all_gs = all_gs.with_context(|| format!("cannot list the goroutines of pid {pid}"))?;
        let len: u64 = self.memory.read_pod(all_gs.len)?;
        ensure!(
            len <= MAX_GOROUTINES,
            "pid {pid} has {len} goroutines; the limit is {MAX_GOROUTINES}"
        );

        let mut census = Census::default();
        let mut buffer = Vec::new();
        for first in (0..len).step_by(BATCH as usize) {
            // The array is replaced when it grows, and the old one is then freed.
            let array: Address = self.memory.read_pod(all_gs.array)?;
            let addresses = pointers(self.memory, array.plus(first * 8), BATCH.min(len - first))?;
            let batch = self.live_goroutines(&addresses, &mut buffer)?;
            let mut batch: Vec<_> = batch.into_iter().flatten().collect();
            if let CensusDepth::Stacks(threads) = depth {
                for _ in 0..=RETRIES {
                    for running in batch.extract_if(.., |it| it.is_on_its_stack()) {
                        census.add(&running, stack_of_thread(&running, threads));
                    }
                    batch = self.add_unmoved(&batch, &mut census, &mut buffer)?;
                }
            }
            batch.iter().for_each(|goroutine| census.add(goroutine, Stack::default()));
        }
        self.ensure_same_program()?;
        Ok(census)
    }

    fn live_goroutines(
        &self,
        addresses: &[Address],
        buffer: &mut Vec<u8>,
    ) -> Result<Vec<Option<Goroutine>>> {
        let goroutines = self.goroutines_at(addresses, buffer)?.into_iter();
        Ok(goroutines.map(|goroutine| goroutine.filter(|g| g.status.is_live())).collect())
    }

    /// Reads each stack, then each `g` again. Returns the new state of those that had changed.
    fn add_unmoved(
        &self,
        batch: &[Goroutine],
        census: &mut Census,
        buffer: &mut Vec<u8>,
    ) -> Result<Vec<Goroutine>> {
        let ranges = batch.iter().map(|g| {
            (g.saved.sp, g.stack_high.0.saturating_sub(g.saved.sp.0).min(STACK_COPY_BYTES) as usize)
        });
        let copies = batch.iter().zip(self.memory.read_batch(ranges, buffer)?);
        let walk =
            |(g, copy): (_, Option<_>)| self.unwinder.walk_goroutine(g, copy.unwrap_or_default());
        let stacks: Vec<_> = copies.map(walk).collect();

        let addresses: Vec<_> = batch.iter().map(|goroutine| goroutine.address).collect();
        let mut moved = self.live_goroutines(&addresses, buffer)?;
        for ((before, stack), after) in batch.iter().zip(stacks).zip(&mut moved) {
            // A goroutine at rest always has a whole stack, so a broken one was read in motion.
            if stack.end != StackEnd::Lost && after.take_if(|after| after == before).is_some() {
                census.add(before, stack);
            }
        }
        Ok(moved.into_iter().flatten().collect())
    }
}

fn stack_of_thread(goroutine: &Goroutine, threads: &[ThreadSnapshot]) -> Stack {
    let mut holders = threads.iter().filter(|thread| thread.p().is_some());
    let own = holders.find(|it| it.m.as_ref().is_some_and(|m| m.goroutine == Some(*goroutine)));
    own.map(|thread| thread.stack.clone()).unwrap_or_default()
}
