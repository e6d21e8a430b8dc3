//! The bytes of numbers, times, options and lists.

use super::{
    dialect::Dialect,
    wire::{Change, Decoded, Decoder, Encoder, MAX_LIST, Undecodable::Malformed, Wire, Word, word},
};
use gmp_probe_common::{
    ids::{Address, Turn},
    time::Timestamp,
};
use std::sync::Arc;

word!(u64, |value| value, |word| Ok(word));
word!(u32, |value| value.into(), |word| word.try_into().or(Err(Malformed)));
word!(u16, |value| value.into(), |word| word.try_into().or(Err(Malformed)));
word!(bool, |value| value.into(), |word| if word <= 1 { Ok(word == 1) } else { Err(Malformed) });
word!(f64, |value| value.to_bits(), |word| Ok(f64::from_bits(word)));

impl Word for Timestamp {
    fn to_word(self) -> u64 {
        self.0
    }

    fn from_word(word: u64) -> Decoded<Self> {
        Ok(Self(word))
    }
}

/// Whether it is known, and then how it differs from its event's time.
impl Wire for Timestamp {
    #[inline]
    fn put(&self, out: &mut Encoder) {
        out.put(&self.known().is_some());
        if self.known().is_some() {
            out.difference(self.0, out.context.at.0);
        }
    }

    #[inline(always)]
    fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        Ok(if input.get()? { Self(input.difference(input.context.at.0)?) } else { Self::NEVER })
    }
}

impl<T: Wire> Wire for Option<T> {
    #[inline]
    fn put(&self, out: &mut Encoder) {
        out.put(&self.is_some());
        self.iter().for_each(|value| out.put(value));
    }

    #[inline(always)]
    fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        Ok(if input.get()? { Some(input.get()?) } else { None })
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Encoder) {
        out.list(self);
    }

    #[inline]
    fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        let len = usize::from(input.get::<u16>()?);
        if len > MAX_LIST {
            return Err(Malformed);
        }
        let mut items = Vec::with_capacity(len);
        for _ in 0..len {
            items.push(input.get()?);
        }
        Ok(items)
    }
}

impl<T: Wire> Wire for Box<[T]> {
    fn put(&self, out: &mut Encoder) {
        out.list(self);
    }

    fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        input.get().map(Vec::into_boxed_slice)
    }
}

impl<T: Wire> Wire for Box<T> {
    fn put(&self, out: &mut Encoder) {
        T::put(self, out);
    }

    fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        input.get().map(Box::new)
    }
}

impl Wire for Arc<str> {
    fn put(&self, out: &mut Encoder) {
        out.put(&self.to_string());
    }

    fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        input.get::<String>().map(Into::into)
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Encoder) {
        out.put(&self.0);
        out.put(&self.1);
    }

    fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        Ok((input.get()?, input.get()?))
    }
}

impl Wire for Turn {
    #[inline]
    fn put(&self, out: &mut Encoder) {
        out.put(&self.goroutine());
        out.bytes.push(self.0 as u8);
    }

    #[inline]
    fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        Ok(Self::new(input.get()?, *input.bytes.split_off_first().ok_or(Malformed)?))
    }
}

macro_rules! told_whole {
    ($($type:ty),+) => {$(
        impl Change for $type {
            fn put_after(&self, _: &Self, out: &mut Encoder) {
                out.put(self);
            }

            fn get_after<D: Dialect>(_: &Self, input: &mut Decoder<D>) -> Decoded<Self> {
                input.get()
            }
        }
    )+};
}

told_whole!(Address, Turn);
