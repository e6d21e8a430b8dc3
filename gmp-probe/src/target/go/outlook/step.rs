//! Machine code of either architecture, reduced to how it moves pointers, calls and branches.

use gmp_probe_common::ids::Address;

/// General registers keep the architecture's numbers. Each half of a vector register follows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Register(pub u8);

impl Register {
    pub const COUNT: usize = 64;
}

/// A register plus a constant, or a constant alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sum {
    pub base: Option<Register>,
    pub offset: i64,
}

impl Sum {
    pub fn of(base: Register, offset: i64) -> Self {
        Self { base: Some(base), offset }
    }

    pub fn constant(offset: i64) -> Self {
        Self { base: None, offset }
    }

    pub fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operand {
    Value(Sum),
    /// The word at this address.
    Load(Sum),
    Unknown,
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Value(Sum::of(register, 0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Set(Register, Operand),
    /// Writes a word, or part of one if the value is unknown.
    Store(Sum, Operand),
    /// An atomic compare-and-swap of 32 bits, which is how `Mutex.Lock` begins.
    Swap(Sum),
    /// An atomic addition to 32 bits, which is how `Unlock`, `RLock` and `RUnlock` begin.
    Add(Sum, Register),
    Call(Operand),
    Jump(Address),
    Branch(Address),
    /// A jump through the table at the address that this register has just been given.
    Switch(Register),
    /// A return, a trap, or a path that is not followed.
    Stop,
}

impl Step {
    pub fn call(entry: Address) -> Self {
        Self::Call(Operand::Value(Sum::constant(entry.0.cast_signed())))
    }
}

/// Steps in order of address. An instruction has one or more.
pub(super) type Steps = Vec<(Address, Step)>;

/// Go's calling convention on one architecture.
pub(super) struct Convention {
    pub stack_pointer: Register,
    /// Points to the closure that is called.
    pub context: Register,
    /// Empty where arguments are passed on the stack.
    pub arguments: &'static [u8],
    /// How far a call moves the stack pointer down.
    pub call_bytes: i64,
    /// From the caller's stack pointer to the first argument on the stack.
    pub first_argument: i64,
}
