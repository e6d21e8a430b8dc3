//! What differs between format versions, below the level of fields.

use super::{
    symbols::Symbol,
    wire::{Decoded, Decoder, Undecodable},
};
use crate::event::Event;

pub trait Dialect: Default {
    /// Whether a code that is not known is a newer writer's, and not damage.
    const CAN_GROW: bool;

    /// Reads the fields of one event or struct.
    fn fields<'a, T>(
        input: &mut Decoder<'a, Self>,
        read: impl FnOnce(&mut Decoder<'a, Self>) -> Decoded<T>,
    ) -> Decoded<T>;

    /// Whether the fields being read go on to those that were added later.
    fn has_added_fields(input: &Decoder<Self>) -> bool;

    fn symbol<T: Symbol>(input: &mut Decoder<Self>) -> Decoded<T>;

    /// Passes on what `event` means today.
    fn migrate(&mut self, event: Event, sink: &mut impl FnMut(&Event));
}

/// The format that is written. Each event and struct has a length, so a reader passes over the
/// events and the trailing fields that it does not know.
#[derive(Default)]
pub struct Current;

impl Dialect for Current {
    const CAN_GROW: bool = true;

    #[inline(always)]
    fn fields<'a, T>(
        input: &mut Decoder<'a, Self>,
        read: impl FnOnce(&mut Decoder<'a, Self>) -> Decoded<T>,
    ) -> Decoded<T> {
        let len = input.word()? as usize;
        let (own, rest) = input.bytes.split_at_checked(len).ok_or(Undecodable::Malformed)?;
        input.bytes = own;
        let value = read(input);
        input.bytes = rest;
        value
    }

    #[inline(always)]
    fn has_added_fields(input: &Decoder<Self>) -> bool {
        !input.bytes.is_empty()
    }

    #[inline(always)]
    fn symbol<T: Symbol>(input: &mut Decoder<Self>) -> Decoded<T> {
        let number = input.word()?;
        input.symbols.get(number)
    }

    #[inline(always)]
    fn migrate(&mut self, event: Event, sink: &mut impl FnMut(&Event)) {
        sink(&event);
    }
}
