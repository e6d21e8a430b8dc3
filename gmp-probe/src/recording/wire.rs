//! How values become bytes. [`super::schema`] says which values, and in which order.

use super::symbols::{SymbolReader, SymbolWriter};
use gmp_probe_common::{
    ids::{Address, PId},
    records::{Proc, Sched},
    time::Timestamp,
};
use indexmap::IndexSet;
use integer_encoding::VarInt;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Far beyond the deepest stack and the runtime's histogram.
pub const MAX_LIST: usize = 1024;

/// The bytes are not what a writer makes.
#[derive(Debug)]
pub struct Malformed;

pub type Decoded<T> = Result<T, Malformed>;

/// What values are told relative to. Each chunk starts from the default.
#[derive(Default)]
pub struct Context {
    pub at: Timestamp,
    pub sched: Sched,
    pub procs: FxHashMap<PId, Proc>,
    pub addresses: IndexSet<Address, FxBuildHasher>,
}

#[derive(Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    pub context: Context,
    pub symbols: SymbolWriter,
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
        let mut buffer = [0; 10];
        let len = word.encode_var(&mut buffer);
        self.bytes.extend_from_slice(&buffer[..len]);
    }

    #[inline]
    pub fn difference(&mut self, word: u64, base: u64) {
        let signed = word.wrapping_sub(base).cast_signed();
        self.word(((signed << 1) ^ (signed >> 63)).cast_unsigned());
    }

    pub fn list(&mut self, items: &[impl Wire]) {
        let items = &items[..items.len().min(MAX_LIST)];
        self.word(items.len() as u64);
        items.iter().for_each(|item| self.put(item));
    }
}

pub struct Decoder<'a> {
    pub bytes: &'a [u8],
    pub context: Context,
    pub symbols: &'a mut SymbolReader,
}

impl Decoder<'_> {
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
        let zigzag = self.word()?;
        Ok(base.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()))
    }
}

pub trait Wire: Sized {
    fn put(&self, out: &mut Encoder);
    fn get(input: &mut Decoder) -> Decoded<Self>;
}

/// A value that is one number.
pub trait Word: Copy {
    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Decoded<Self>;
}

/// A value that is told by how it differs from the one before it.
pub trait Change: Sized {
    fn put_after(&self, before: &Self, out: &mut Encoder);
    fn get_after(before: &Self, input: &mut Decoder) -> Decoded<Self>;
}

impl<T: Word> Change for T {
    #[inline]
    fn put_after(&self, before: &Self, out: &mut Encoder) {
        out.difference(self.to_word(), before.to_word());
    }

    #[inline]
    fn get_after(before: &Self, input: &mut Decoder) -> Decoded<Self> {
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
            fn get(input: &mut Decoder) -> Decoded<Self> {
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
            |word| match word { $($code => Ok($type::$variant),)+ _ => Err(Malformed) }
        );
    )+};
}

macro_rules! fields {
    ($($type:ident { $($field:ident),+ $(,)? })+) => {$(
        impl Wire for $type {
            #[inline]
            fn put(&self, out: &mut Encoder) {
                $(out.put(&self.$field);)+
            }

            #[inline(always)]
            fn get(input: &mut Decoder) -> Decoded<Self> {
                Ok(Self { $($field: input.get()?),+ })
            }
        }
    )+};
}

/// A word with a bit for each field that has changed, and then the changes of those.
macro_rules! changes {
    ($($type:ident { $($bit:literal $field:ident),+; $($kept:ident),+ })+) => {$(
        impl Change for $type {
            fn put_after(&self, before: &Self, out: &mut Encoder) {
                out.word($(u64::from(self.$field != before.$field) << $bit)|+);
                $(if self.$field != before.$field {
                    self.$field.put_after(&before.$field, out);
                })+
            }

            #[inline]
            fn get_after(before: &Self, input: &mut Decoder) -> Decoded<Self> {
                let changed = input.word()?;
                Ok(Self {
                    $($field: match changed >> $bit & 1 {
                        0 => before.$field,
                        _ => Change::get_after(&before.$field, input)?,
                    },)+
                    $($kept: before.$kept,)+
                })
            }
        }
    )+};
}

pub(super) use {changes, codes, fields, newtypes, word};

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
    fn get(input: &mut Decoder) -> Decoded<Self> {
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
    fn get(input: &mut Decoder) -> Decoded<Self> {
        Ok(if input.get()? { Some(input.get()?) } else { None })
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Encoder) {
        out.list(self);
    }

    #[inline]
    fn get(input: &mut Decoder) -> Decoded<Self> {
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

    fn get(input: &mut Decoder) -> Decoded<Self> {
        input.get().map(Vec::into_boxed_slice)
    }
}

impl<T: Wire> Wire for Box<T> {
    fn put(&self, out: &mut Encoder) {
        T::put(self, out);
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        input.get().map(Box::new)
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Encoder) {
        out.put(&self.0);
        out.put(&self.1);
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        Ok((input.get()?, input.get()?))
    }
}
