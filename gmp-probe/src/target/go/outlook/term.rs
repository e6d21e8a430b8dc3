//! A value that code will use, as a recipe from what is known before it runs.

use gmp_probe_common::ids::Address;

/// Enough to get from a stack slot through a closure and two structs to a lock.
const MAX_LOADS: usize = 5;

/// What is known when the code starts or resumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    Zero,
    StackPointer,
    /// The closure that a function is called through.
    Context,
    /// A word of a function's arguments.
    Argument(u8),
}

/// Start at the root; for each load, add its offset and read a word; then add `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    pub(super) root: Root,
    loads: [i64; MAX_LOADS],
    load_count: u8,
    pub(super) offset: i64,
}

impl Term {
    pub(super) fn of(root: Root) -> Self {
        Self { root, loads: [0; MAX_LOADS], load_count: 0, offset: 0 }
    }

    pub(super) fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }

    /// The word at this address.
    pub(super) fn load(mut self) -> Option<Self> {
        *self.loads.get_mut(usize::from(self.load_count))? = self.offset;
        Some(Self { load_count: self.load_count + 1, offset: 0, ..self })
    }

    pub(super) fn loads(&self) -> &[i64] {
        &self.loads[..usize::from(self.load_count)]
    }

    /// Its distance from `root`, if it is no more than that.
    pub(super) fn offset_from(self, root: Root) -> Option<i64> {
        (self.root == root && self.load_count == 0).then_some(self.offset)
    }

    pub fn evaluate(
        &self,
        root: impl FnOnce(Root) -> Option<Address>,
        mut word_at: impl FnMut(Address) -> Option<Address>,
    ) -> Option<Address> {
        let start = if self.root == Root::Zero { Address::NULL } else { root(self.root)? };
        let load = |base: Address, offset: &i64| {
            word_at(base.plus(offset.cast_unsigned())).filter(|word| !word.is_null())
        };
        Some(self.loads().iter().try_fold(start, load)?.plus(self.offset.cast_unsigned()))
    }
}
