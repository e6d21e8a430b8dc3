//! The tables that give a value, such as a line or a frame size, for each pc of a function.

use super::{Architecture, pclntab::Pclntab, varint};
use gmp_probe_common::ids::Address;
use std::{cell::Cell, iter};

const CHUNK_BYTES: usize = 128;
/// Ample for the deepest inlining at the end of the longest generated function.
const BUDGET_BYTES: usize = 2 << 20;

/// Decodes the tables for one question. They share a budget, so no question takes long.
pub(super) struct PcValues<'a> {
    table: &'a Pclntab,
    entry: Address,
    budget: Cell<usize>,
}

impl<'a> PcValues<'a> {
    pub fn new(table: &'a Pclntab, entry: Address) -> Self {
        Self { table, entry, budget: Cell::new(BUDGET_BYTES) }
    }

    /// A table is a run of (value change, pc advance) pairs. Negative values mean "none".
    pub fn get(&self, table_offset: u32, pc: Address) -> Option<u32> {
        if table_offset == 0 {
            return None;
        }
        let instruction_bytes = match self.table.architecture {
            Architecture::Amd64 => 1,
            Architecture::Arm64 => 4,
        };
        let mut bytes = self.stream(self.table.module.pc_tables.plus(table_offset.into()));
        let wanted = pc.0.checked_sub(self.entry.0)?;
        let (mut value, mut reached) = (-1_i32, 0_u64);
        while reached <= wanted {
            let zigzag = varint(&mut bytes)?;
            if zigzag == 0 && reached > 0 {
                return None;
            }
            value = value.wrapping_add((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32));
            reached += u64::from(varint(&mut bytes)?) * instruction_bytes;
        }
        value.try_into().ok()
    }

    fn stream(&self, mut at: Address) -> impl Iterator<Item = u8> {
        let chunks = iter::from_fn(move || {
            self.budget.set(self.budget.get().checked_sub(CHUNK_BYTES)?);
            let mut chunk = [0; CHUNK_BYTES];
            let len = self.table.elf.read(at, &mut chunk).len();
            at = at.plus(len as u64);
            (len > 0).then(|| chunk.into_iter().take(len))
        });
        chunks.flatten()
    }
}
