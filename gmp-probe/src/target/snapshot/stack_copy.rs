//! Copies of goroutines' stacks, with the place of each frame.

use super::{GStatus, Goroutine, Reader, StackEnd, block::Block, unwind::Registers};
use crate::target::process::MemoryError;
use gmp_probe_common::ids::Address;

/// Frames above this much of a stack are read word by word.
const MAX_COPY_BYTES: u64 = 16 << 10;
/// The kernel charges for each range about what it does for a page of bytes.
const JOINED_BYTES: u64 = 4096;

/// A function that is in the middle of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Activation {
    /// Where it will go on.
    pub pc: Address,
    pub sp: Address,
}

#[derive(Debug, Default)]
pub struct StackCopy {
    /// Innermost first.
    pub frames: Vec<Activation>,
    pub(super) start: Address,
    pub(super) bytes: Vec<u8>,
}

impl StackCopy {
    pub fn word_at(&self, at: Address) -> Option<Address> {
        word_in(&self.bytes, self.start, at)
    }
}

pub(super) fn word_in(copy: &[u8], start: Address, at: Address) -> Option<Address> {
    let word = copy.get(at.0.checked_sub(start.0)? as usize..)?.first_chunk()?;
    Some(Address(u64::from_ne_bytes(*word)))
}

impl Reader<'_> {
    /// Dead goroutines too. `addresses` in ascending order are read fastest.
    pub fn goroutines_at(
        &self,
        addresses: &[Address],
        buffer: &mut Vec<u8>,
    ) -> Result<Vec<Option<Goroutine>>, MemoryError> {
        let mut runs: Vec<&[Address]> = Vec::new();
        let mut rest = addresses;
        while let Some(first) = rest.first() {
            let is_near = |at: &&Address| at.0.wrapping_sub(first.0) < JOINED_BYTES;
            let (run, after) = rest.split_at(rest.iter().take_while(is_near).count());
            runs.push(run);
            rest = after;
        }
        let distance = |run: &[Address], at: &Address| (at.0 - run[0].0) as usize;
        let len = |run: &[Address]| run.iter().map(|at| distance(run, at)).max().unwrap_or(0);
        let ranges = runs.iter().map(|run| (run[0], len(run) + self.g.bytes));
        let copies = runs.iter().zip(self.memory.read_batch(ranges, buffer)?);
        let goroutines = copies.flat_map(|(run, copy)| {
            run.iter().map(move |at| {
                Some(self.decode_goroutine(*at, Block(&copy?[distance(run, at)..][..self.g.bytes])))
            })
        });
        Ok(goroutines.collect())
    }

    /// Of goroutines that are not running. `None` where one moved so that its stack was broken.
    pub fn stack_copies(
        &self,
        goroutines: &[Goroutine],
        buffer: &mut Vec<u8>,
    ) -> Result<Vec<Option<StackCopy>>, MemoryError> {
        let len = |g: &Goroutine| g.stack_high.0.saturating_sub(g.saved.sp.0).min(MAX_COPY_BYTES);
        let ranges = goroutines.iter().map(|g| (g.saved.sp, len(g) as usize));
        let copies = goroutines.iter().zip(self.memory.read_batch(ranges, buffer)?);
        let walk = |(g, copy): (&Goroutine, Option<&[u8]>)| {
            let mut frames = Vec::with_capacity(16);
            let visit = |Registers { pc, sp, .. }| frames.push(Activation { pc, sp });
            let end = self.unwinder.visit_goroutine(g, copy?, visit).end;
            let (start, bytes) = (g.saved.sp, copy?.to_vec());
            (end != StackEnd::Lost).then_some(StackCopy { frames, start, bytes })
        };
        Ok(copies.map(walk).collect())
    }

    /// The outer frames of a goroutine that is running. The last few may have returned already.
    pub fn running_stack(&self, goroutine: &Goroutine) -> Option<StackCopy> {
        let (low, high) = (goroutine.stack_low.0, goroutine.stack_high.0);
        let start = Address(low.max(high.saturating_sub(MAX_COPY_BYTES)));
        let mut bytes = vec![0; high.checked_sub(start.0)? as usize];
        self.memory.read(start, &mut bytes).ok()?;
        let frames = self.unwinder.descend(goroutine.start, start, &bytes);
        let after = self.goroutine(goroutine.address)?;
        let stayed = (after.id, after.stack_high) == (goroutine.id, goroutine.stack_high);
        (stayed && after.status != GStatus::Dead).then_some(StackCopy { frames, start, bytes })
    }
}
