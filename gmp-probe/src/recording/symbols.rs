//! Names, frames and stacks are spelt out at their first use, and numbered from then on.

use super::wire::{Decoded, Decoder, Encoder, Malformed, Wire};
use crate::{
    frame::{Frame, Stack},
    sanitise::sanitise,
};
use rustc_hash::FxHashMap;
use std::{mem::size_of_val, sync::Arc};

/// In place of a number: the value follows, and takes the next number of its table, from 1.
pub const NEW: u64 = 0;
/// At this weight the writer closes its chunk and starts afresh, so that days fit in memory.
const FULL: usize = 8 << 20;
/// The event that fills the tables may go beyond that.
const MOST_READ: usize = FULL * 2;
const ENTRY_WEIGHT: usize = 64;

/// About what an entry takes in memory.
trait Weight {
    fn weight(&self) -> usize;
}

impl Weight for String {
    fn weight(&self) -> usize {
        ENTRY_WEIGHT + self.len()
    }
}

impl Weight for Arc<Frame> {
    fn weight(&self) -> usize {
        self.function.weight() + self.file.weight()
    }
}

impl Weight for Stack {
    fn weight(&self) -> usize {
        ENTRY_WEIGHT + size_of_val(self.frames())
    }
}

#[derive(Default)]
pub struct SymbolWriter {
    names: FxHashMap<String, u64>,
    frames: FxHashMap<Arc<Frame>, u64>,
    /// By address, which holding the stack keeps from being reused.
    stacks: FxHashMap<usize, (u64, Stack)>,
    weight: usize,
}

impl SymbolWriter {
    pub fn is_full(&self) -> bool {
        self.weight >= FULL
    }
}

#[derive(Default)]
pub struct SymbolReader {
    names: Vec<String>,
    frames: Vec<Arc<Frame>>,
    stacks: Vec<Stack>,
    weight: usize,
}

#[inline]
fn look_up<T: Clone + Weight>(
    input: &mut Decoder,
    table: impl Fn(&mut SymbolReader) -> &mut Vec<T>,
    spell: impl FnOnce(&mut Decoder) -> Decoded<T>,
) -> Decoded<T> {
    let number = input.word()?;
    if number != NEW {
        return table(input.symbols).get(number as usize - 1).cloned().ok_or(Malformed);
    }
    let value = spell(input)?;
    input.symbols.weight += value.weight();
    table(input.symbols).push(value.clone());
    if input.symbols.weight <= MOST_READ { Ok(value) } else { Err(Malformed) }
}

impl Wire for String {
    fn put(&self, out: &mut Encoder) {
        if let Some(&number) = out.symbols.names.get(self) {
            return out.word(number);
        }
        out.word(NEW);
        out.word(self.len() as u64);
        out.bytes.extend_from_slice(self.as_bytes());
        out.symbols.weight += self.weight();
        out.symbols.names.insert(self.clone(), out.symbols.names.len() as u64 + 1);
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        let spell = |input: &mut Decoder| {
            let len = input.word()? as usize;
            input.bytes.split_off(..len).map(sanitise).ok_or(Malformed)
        };
        look_up(input, |symbols| &mut symbols.names, spell)
    }
}

impl Wire for Arc<Frame> {
    fn put(&self, out: &mut Encoder) {
        if let Some(&number) = out.symbols.frames.get(self) {
            return out.word(number);
        }
        out.word(NEW);
        Frame::put(self, out);
        out.symbols.weight += self.weight();
        out.symbols.frames.insert(self.clone(), out.symbols.frames.len() as u64 + 1);
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        look_up(input, |symbols| &mut symbols.frames, |input| input.get().map(Arc::new))
    }
}

impl Wire for Stack {
    fn put(&self, out: &mut Encoder) {
        let address = self.frames().as_ptr().addr();
        if let Some(&(number, _)) = out.symbols.stacks.get(&address) {
            return out.word(number);
        }
        out.word(NEW);
        out.list(self.frames());
        out.symbols.weight += self.weight();
        out.symbols.stacks.insert(address, (out.symbols.stacks.len() as u64 + 1, self.clone()));
    }

    #[inline]
    fn get(input: &mut Decoder) -> Decoded<Self> {
        let spell = |input: &mut Decoder| Stack::new(input.get()?).ok_or(Malformed);
        look_up(input, |symbols| &mut symbols.stacks, spell)
    }
}
