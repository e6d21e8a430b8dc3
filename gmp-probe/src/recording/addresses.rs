//! The same few Ms and goroutines recur in sample after sample, so each chunk numbers them.

use super::{
    symbols::NEW,
    wire::{Change, Decoded, Decoder, Encoder, Malformed, Wire},
};
use gmp_probe_common::{ids::Address, records::Turn};

impl Wire for Address {
    #[inline]
    fn put(&self, out: &mut Encoder) {
        let newest = out.context.addresses.last().copied().unwrap_or_default();
        match out.context.addresses.insert_full(*self) {
            (index, false) => out.word(index as u64 + 1),
            (_, true) => {
                out.word(NEW);
                out.difference(self.0, newest.0);
            }
        }
    }

    #[inline]
    fn get(input: &mut Decoder) -> Decoded<Self> {
        let number = input.word()?;
        let known = &input.context.addresses;
        if number != NEW {
            return known.get_index(number as usize - 1).copied().ok_or(Malformed);
        }
        let newest = known.last().copied().unwrap_or_default();
        let address = Self(input.difference(newest.0)?);
        input.context.addresses.insert(address);
        Ok(address)
    }
}

impl Wire for Turn {
    #[inline]
    fn put(&self, out: &mut Encoder) {
        out.put(&self.goroutine());
        out.bytes.push(self.0 as u8);
    }

    #[inline]
    fn get(input: &mut Decoder) -> Decoded<Self> {
        Ok(Self::new(input.get()?, *input.bytes.split_off_first().ok_or(Malformed)?))
    }
}

macro_rules! told_whole {
    ($($type:ty),+) => {$(
        impl Change for $type {
            fn put_after(&self, _: &Self, out: &mut Encoder) {
                out.put(self);
            }

            fn get_after(_: &Self, input: &mut Decoder) -> Decoded<Self> {
                input.get()
            }
        }
    )+};
}

told_whole!(Address, Turn);
