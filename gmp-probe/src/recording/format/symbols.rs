//! Names, frames, stacks and addresses are defined once, and numbered from then on.
//!
//! A definition is a record of its own, so that it is not lost with an event that is skipped.

use super::{
    dialect::Dialect,
    wire::{Decoded, Decoder, Encoder, Undecodable::Malformed, Wire},
};
use crate::{
    event::{Frame, Stack},
    sanitise::sanitise,
};
use gmp_probe_common::ids::Address;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::{mem::size_of_val, sync::Arc};

/// At this weight the writer closes its chunk and starts afresh, so that days fit in memory.
const FULL: usize = 8 << 20;
/// The event that fills the tables may go beyond that.
const MOST_READ: usize = FULL * 2;
const ENTRY_WEIGHT: usize = 64;

#[derive(Default)]
pub struct SymbolWriter {
    names: FxHashMap<String, u64>,
    frames: FxHashMap<Arc<Frame>, u64>,
    /// By address, which holding the stack keeps from being reused.
    stacks: FxHashMap<usize, (u64, Stack)>,
    addresses: IndexSet<Address, FxBuildHasher>,
    weight: usize,
}

impl SymbolWriter {
    pub fn is_full(&self) -> bool {
        self.weight >= FULL
    }

    /// Goroutines come and go, so each chunk numbers its own addresses.
    pub fn start_chunk(&mut self, afresh: bool) {
        if afresh {
            *self = Self::default();
        }
        self.addresses.clear();
    }
}

#[derive(Default)]
pub struct SymbolReader {
    names: Vec<String>,
    frames: Vec<Arc<Frame>>,
    stacks: Vec<Stack>,
    addresses: Vec<Address>,
    weight: usize,
}

impl SymbolReader {
    pub fn start_chunk(&mut self, afresh: bool) {
        if afresh {
            *self = Self::default();
        }
        self.addresses.clear();
    }

    /// Numbers count from 1.
    #[inline(always)]
    pub fn get<T: Symbol>(&mut self, number: u64) -> Decoded<T> {
        T::table(self).get((number as usize).wrapping_sub(1)).cloned().ok_or(Malformed)
    }
}

pub trait Symbol: Clone {
    /// Of the record that defines one.
    const CODE: u64;

    fn table(symbols: &mut SymbolReader) -> &mut Vec<Self>;
    /// About what an entry takes in memory until the tables start afresh.
    fn weight(&self) -> usize;
    fn known_number(&self, symbols: &SymbolWriter) -> Option<u64>;
    /// Gives it the next number.
    fn number(&self, symbols: &mut SymbolWriter) -> u64;
    fn spell(&self, out: &mut Encoder);
    fn read_spelling<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self>;

    /// Reads a value, and gives it the next number.
    fn define<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        let value = Self::read_spelling(input)?;
        input.symbols.weight += value.weight();
        Self::table(input.symbols).push(value.clone());
        if input.symbols.weight <= MOST_READ { Ok(value) } else { Err(Malformed) }
    }
}

macro_rules! numbered {
    ($($type:ty),+) => {$(
        impl Wire for $type {
            #[inline]
            fn put(&self, out: &mut Encoder) {
                let number = self.known_number(&out.symbols).unwrap_or_else(|| {
                    out.define(Self::CODE, |out| self.spell(out));
                    out.symbols.weight += self.weight();
                    self.number(&mut out.symbols)
                });
                out.word(number);
            }

            #[inline(always)]
            fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
                D::symbol(input)
            }
        }
    )+};
}

numbered!(String, Arc<Frame>, Stack, Address);

impl Symbol for String {
    const CODE: u64 = 124;

    fn table(symbols: &mut SymbolReader) -> &mut Vec<Self> {
        &mut symbols.names
    }

    fn weight(&self) -> usize {
        ENTRY_WEIGHT + self.len()
    }

    fn known_number(&self, symbols: &SymbolWriter) -> Option<u64> {
        symbols.names.get(self).copied()
    }

    fn number(&self, symbols: &mut SymbolWriter) -> u64 {
        symbols.names.insert(self.clone(), symbols.names.len() as u64 + 1);
        symbols.names.len() as u64
    }

    fn spell(&self, out: &mut Encoder) {
        out.word(self.len() as u64);
        out.bytes.extend_from_slice(self.as_bytes());
    }

    fn read_spelling<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        let len = input.word()? as usize;
        input.bytes.split_off(..len).map(sanitise).ok_or(Malformed)
    }
}

impl Symbol for Arc<Frame> {
    const CODE: u64 = 125;

    fn table(symbols: &mut SymbolReader) -> &mut Vec<Self> {
        &mut symbols.frames
    }

    fn weight(&self) -> usize {
        self.function.weight() + self.file.weight()
    }

    fn known_number(&self, symbols: &SymbolWriter) -> Option<u64> {
        symbols.frames.get(self).copied()
    }

    fn number(&self, symbols: &mut SymbolWriter) -> u64 {
        symbols.frames.insert(self.clone(), symbols.frames.len() as u64 + 1);
        symbols.frames.len() as u64
    }

    fn spell(&self, out: &mut Encoder) {
        Frame::put(self, out);
    }

    fn read_spelling<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        input.get().map(Arc::new)
    }
}

impl Symbol for Stack {
    const CODE: u64 = 126;

    fn table(symbols: &mut SymbolReader) -> &mut Vec<Self> {
        &mut symbols.stacks
    }

    fn weight(&self) -> usize {
        ENTRY_WEIGHT + size_of_val(self.frames())
    }

    fn known_number(&self, symbols: &SymbolWriter) -> Option<u64> {
        symbols.stacks.get(&self.frames().as_ptr().addr()).map(|(number, _)| *number)
    }

    fn number(&self, symbols: &mut SymbolWriter) -> u64 {
        let number = symbols.stacks.len() as u64 + 1;
        symbols.stacks.insert(self.frames().as_ptr().addr(), (number, self.clone()));
        number
    }

    fn spell(&self, out: &mut Encoder) {
        out.list(self.frames());
    }

    fn read_spelling<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        Stack::new(input.get()?).ok_or(Malformed)
    }
}

/// It is spelt as its difference from the one before.
impl Symbol for Address {
    const CODE: u64 = 127;

    fn table(symbols: &mut SymbolReader) -> &mut Vec<Self> {
        &mut symbols.addresses
    }

    fn weight(&self) -> usize {
        0
    }

    #[inline]
    fn known_number(&self, symbols: &SymbolWriter) -> Option<u64> {
        symbols.addresses.get_index_of(self).map(|index| index as u64 + 1)
    }

    fn number(&self, symbols: &mut SymbolWriter) -> u64 {
        symbols.addresses.insert_full(*self).0 as u64 + 1
    }

    fn spell(&self, out: &mut Encoder) {
        out.difference(self.0, out.symbols.addresses.last().map_or(0, |last| last.0));
    }

    fn read_spelling<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        input.difference(input.symbols.addresses.last().map_or(0, |last| last.0)).map(Self)
    }
}
