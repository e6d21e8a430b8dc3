//! How values become bytes. [`super::schema`] says which values, and in which order.

use super::{
    dialect::Dialect,
    symbols::{SymbolReader, SymbolWriter},
};
use crate::event::{Proc, Sched};
use Undecodable::Malformed;
use gmp_probe_common::{ids::PId, time::Timestamp};
use integer_encoding::VarInt;
use rustc_hash::FxHashMap;
use std::{marker::PhantomData, mem};

/// Far beyond the deepest stack and the runtime's histogram.
pub const MAX_LIST: usize = 1024;

#[derive(Debug)]
pub enum Undecodable {
    /// The bytes are not what a writer makes.
    Malformed,
    UnknownCode,
}

pub type Decoded<T> = Result<T, Undecodable>;

/// What values are told relative to. Each chunk starts from the default.
#[derive(Default)]
pub struct Context {
    pub at: Timestamp,
    pub sched: Sched,
    pub procs: FxHashMap<PId, Proc>,
}

#[derive(Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    pub context: Context,
    pub symbols: SymbolWriter,
    /// Of the symbols that the record being written is the first to use.
    definitions: Vec<u8>,
}

impl Encoder {
    #[inline]
    pub fn put(&mut self, value: &impl Wire) {
        value.put(self);
    }

    #[inline]
    pub fn word(&mut self, word: u64) {
        if word < 0x80 {
            return self.bytes.push(word as u8);
        }
        self.varint(word);
    }

    #[inline]
    fn varint(&mut self, number: impl VarInt) {
        let mut buffer = [0; 10];
        let len = number.encode_var(&mut buffer);
        self.bytes.extend_from_slice(&buffer[..len]);
    }

    #[inline]
    pub fn difference(&mut self, word: u64, base: u64) {
        self.varint(word.wrapping_sub(base).cast_signed());
    }

    /// Writes what `put` does, after its length.
    #[inline]
    pub fn fields(&mut self, put: impl FnOnce(&mut Self)) {
        let start = self.bytes.len();
        self.bytes.push(0);
        put(self);
        match self.bytes.len() - start - 1 {
            short @ ..0x80 => self.bytes[start] = short as u8,
            long => _ = self.bytes.splice(start..=start, long.encode_var_vec()),
        }
    }

    /// Writes an event's record, after the definitions that it needs.
    #[inline]
    pub fn record(&mut self, at: Timestamp, code: u64, put: impl FnOnce(&mut Self)) {
        let (start, before) = (self.bytes.len(), mem::replace(&mut self.context.at, at));
        self.difference(at.0, before.0);
        self.word(code);
        self.fields(put);
        if !self.definitions.is_empty() {
            self.bytes.splice(start..start, self.definitions.drain(..));
        }
    }

    /// Writes a symbol's record, which takes no time.
    #[cold]
    pub fn define(&mut self, code: u64, spell: impl FnOnce(&mut Self)) {
        let start = self.bytes.len();
        self.difference(0, 0);
        self.word(code);
        self.fields(spell);
        self.definitions.extend(self.bytes.drain(start..));
    }

    pub fn list(&mut self, items: &[impl Wire]) {
        let items = &items[..items.len().min(MAX_LIST)];
        self.word(items.len() as u64);
        items.iter().for_each(|item| self.put(item));
    }
}

pub struct Decoder<'a, D> {
    pub bytes: &'a [u8],
    pub context: Context,
    pub symbols: &'a mut SymbolReader,
    dialect: PhantomData<D>,
}

impl<'a, D: Dialect> Decoder<'a, D> {
    pub fn new(bytes: &'a [u8], symbols: &'a mut SymbolReader) -> Self {
        Self { bytes, context: Context::default(), symbols, dialect: PhantomData }
    }

    /// A field that was added later, and that an older writer left out.
    #[inline(always)]
    pub fn get_added<T: Wire + Default>(&mut self) -> Decoded<T> {
        if D::has_added_fields(self) { self.get() } else { Ok(T::default()) }
    }

    #[inline(always)]
    pub fn get<T: Wire>(&mut self) -> Decoded<T> {
        T::get(self)
    }

    #[inline(always)]
    pub fn word(&mut self) -> Decoded<u64> {
        let (word, len) = match self.bytes {
            [small @ ..0x80, ..] => (u64::from(*small), 1),
            bytes => u64::decode_var(bytes).ok_or(Malformed)?,
        };
        self.bytes = &self.bytes[len..];
        Ok(word)
    }

    #[inline(always)]
    pub fn difference(&mut self, base: u64) -> Decoded<u64> {
        let (difference, len) = i64::decode_var(self.bytes).ok_or(Malformed)?;
        self.bytes = &self.bytes[len..];
        Ok(base.wrapping_add_signed(difference))
    }
}

pub trait Wire: Sized {
    fn put(&self, out: &mut Encoder);
    fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self>;
}

/// A value that is one number.
pub trait Word: Copy {
    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Decoded<Self>;
}

/// A value that is told by how it differs from the one before it.
pub trait Change: Sized {
    fn put_after(&self, before: &Self, out: &mut Encoder);
    fn get_after<D: Dialect>(before: &Self, input: &mut Decoder<D>) -> Decoded<Self>;
}

impl<T: Word> Change for T {
    #[inline]
    fn put_after(&self, before: &Self, out: &mut Encoder) {
        out.difference(self.to_word(), before.to_word());
    }

    #[inline]
    fn get_after<D: Dialect>(before: &Self, input: &mut Decoder<D>) -> Decoded<Self> {
        Self::from_word(input.difference(before.to_word())?)
    }
}

macro_rules! word {
    ($type:ty, |$value:ident| $to_word:expr, |$word:ident| $from_word:expr) => {
        impl Word for $type {
            #[inline]
            fn to_word(self) -> u64 {
                let $value = self;
                $to_word
            }

            #[inline]
            fn from_word($word: u64) -> Decoded<Self> {
                $from_word
            }
        }

        impl Wire for $type {
            #[inline]
            fn put(&self, out: &mut Encoder) {
                out.word(self.to_word());
            }

            #[inline(always)]
            fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
                Self::from_word(input.word()?)
            }
        }
    };
}

macro_rules! newtypes {
    ($($type:ident),+) => {$(
        word!($type, |value| value.0.to_word(), |word| Word::from_word(word).map($type));
    )+};
}

macro_rules! codes {
    ($($type:ident { $($code:literal $variant:ident),+ $(,)? })+) => {$(
        word!(
            $type,
            |value| match value { $($type::$variant => $code),+ },
            |word| match word { $($code => Ok($type::$variant),)+ _ => Err(Undecodable::UnknownCode) }
        );
    )+};
}

/// The fields after a semicolon were added later, and have their defaults in older files.
macro_rules! fields {
    ($($type:ident { $($field:ident),+ $(,)? $(; $($added:ident),+ $(,)?)? })+) => {$(
        impl Wire for $type {
            #[inline]
            fn put(&self, out: &mut Encoder) {
                out.fields(|out| {
                    $(out.put(&self.$field);)+
                    $($(out.put(&self.$added);)+)?
                });
            }

            #[inline(always)]
            fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
                D::fields(input, |input| {
                    Ok(Self { $($field: input.get()?,)+ $($($added: input.get_added()?,)+)? })
                })
            }
        }
    )+};
}

/// A word with a bit for each field that has changed, and then the changes of those.
macro_rules! changes {
    ($($type:ident { $($bit:literal $field:ident),+ $(,)? $(; $($kept:ident),+)? })+) => {$(
        impl Change for $type {
            fn put_after(&self, before: &Self, out: &mut Encoder) {
                out.word($(u64::from(self.$field != before.$field) << $bit)|+);
                $(if self.$field != before.$field {
                    self.$field.put_after(&before.$field, out);
                })+
            }

            #[inline]
            fn get_after<D: Dialect>(before: &Self, input: &mut Decoder<D>) -> Decoded<Self> {
                let changed = input.word()?;
                Ok(Self {
                    $($field: match changed >> $bit & 1 {
                        0 => before.$field,
                        _ => Change::get_after(&before.$field, input)?,
                    },)+
                    $($($kept: before.$kept,)+)?
                })
            }
        }
    )+};
}

pub(super) use changes;
pub(super) use codes;
pub(super) use fields;
pub(super) use newtypes;
pub(super) use word;
