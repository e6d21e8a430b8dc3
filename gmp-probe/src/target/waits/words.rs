//! Single words of the target's memory, from a stack's copy where it has them.

use crate::target::{process::Memory, snapshot::StackCopy};
use gmp_probe_common::ids::Address;
use rustc_hash::FxHashMap;

/// Reads come in lines, because a pointer's neighbours are often wanted next.
const LINE_WORDS: usize = 16;
const LINE_BYTES: u64 = LINE_WORDS as u64 * 8;
const MAX_LINES: usize = 4096;
/// Below this is nothing but a small number, or a field of a nil pointer.
const LOWEST_ADDRESS: u64 = 1 << 16;

/// Remembers what it has read until it is told to forget, so keep it for one look only.
pub struct Words {
    memory: Memory,
    lines: FxHashMap<u64, Option<[Address; LINE_WORDS]>>,
}

impl Words {
    pub fn new(memory: Memory) -> Self {
        Self { memory, lines: FxHashMap::default() }
    }

    pub fn forget(&mut self) {
        self.lines.clear();
    }

    pub fn at(&mut self, at: Address) -> Option<Address> {
        if at.0 < LOWEST_ADDRESS || !at.0.is_multiple_of(8) {
            return None;
        }
        if self.lines.len() >= MAX_LINES {
            self.forget();
        }
        let start = at.0 & !(LINE_BYTES - 1);
        let line = self.lines.entry(start);
        let line = line.or_insert_with(|| self.memory.read_pod(Address(start)).ok());
        Some(line.as_ref()?[(at.0 - start) as usize / 8])
    }

    pub fn pointer(&mut self, at: Address) -> Option<Address> {
        self.at(at).filter(|word| !word.is_null())
    }

    /// The bytes from `at` to the end of its word, as a number.
    pub fn part(&mut self, at: Address) -> Option<u64> {
        Some(self.at(Address(at.0 & !7))?.0 >> (at.0 % 8 * 8))
    }

    pub fn on(&mut self, stack: &StackCopy, at: Address) -> Option<Address> {
        stack.word_at(at).or_else(|| self.at(at))
    }

    /// What the string or slice whose header is at `header` holds, unless that is over `limit`.
    pub fn bytes(&mut self, header: Address, limit: u64) -> Option<Vec<u8>> {
        let (start, len) = (self.pointer(header)?, self.at(header.plus(8))?.0);
        self.bytes_from(start, len, limit)
    }

    pub fn bytes_from(&mut self, start: Address, len: u64, limit: u64) -> Option<Vec<u8>> {
        let byte = |index| Some(self.part(start.plus(index))? as u8);
        (len <= limit).then(|| (0..len).map(byte).collect())?
    }
}
