//! What registers and stack slots hold at one point of the code, as terms.

use super::{
    step::{Convention, Operand, Register, Sum},
    term::{Root, Term},
};

/// No function that matters writes so many slots, and each costs time at every branch.
const MAX_SLOTS: usize = 192;
/// How many words of arguments a function is followed with.
const ARGUMENT_WORDS: u8 = 9;

#[derive(Clone)]
pub(super) struct State<'a> {
    convention: &'a Convention,
    /// Those that are not listed are unknown.
    registers: Vec<(Register, Term)>,
    /// The words that have been written, by their distance from the first stack pointer. All others
    /// still hold what the goroutine's stack holds now.
    written: Vec<(i64, Option<Term>)>,
    /// Some writes were not kept, so no slot can be trusted.
    overflowed: bool,
}

impl<'a> State<'a> {
    /// After a call. Go keeps nothing in registers across one.
    pub fn resuming(convention: &'a Convention) -> Self {
        let registers = vec![(convention.stack_pointer, Term::of(Root::StackPointer))];
        Self { convention, registers, written: Vec::new(), overflowed: false }
    }

    /// At a function's entry. The root is the caller's stack pointer.
    pub fn entering(convention: &'a Convention) -> Self {
        let mut state = Self::resuming(convention);
        state.registers[0].1.offset -= convention.call_bytes;
        state.set(convention.context, Some(Term::of(Root::Context)));
        for (index, &register) in (0..ARGUMENT_WORDS).zip(convention.arguments) {
            state.set(Register(register), Some(Term::of(Root::Argument(index))));
        }
        state
    }

    pub fn get(&self, register: Register) -> Option<Term> {
        self.registers.iter().find(|(known, _)| *known == register).map(|(_, term)| *term)
    }

    pub fn set(&mut self, register: Register, value: Option<Term>) {
        debug_assert!(usize::from(register.0) < Register::COUNT);
        self.registers.retain(|(known, _)| *known != register);
        self.registers.extend(value.map(|term| (register, term)));
    }

    pub fn sum(&self, sum: Sum) -> Option<Term> {
        let base = sum.base.map_or(Some(Term::of(Root::Zero)), |register| self.get(register))?;
        Some(base.plus(sum.offset))
    }

    pub fn operand(&self, operand: Operand) -> Option<Term> {
        match operand {
            Operand::Value(sum) => self.sum(sum),
            Operand::Load(sum) => self.load(self.sum(sum)?),
            Operand::Unknown => None,
        }
    }

    /// Writes to the heap are not followed: the pointers that lead to a lock seldom change.
    pub fn load(&self, at: Term) -> Option<Term> {
        let Some(slot) = at.offset_from(Root::StackPointer) else { return at.load() };
        match self.written.iter().find(|(written, _)| *written == slot) {
            Some((_, value)) => *value,
            None => at.load().filter(|_| !self.overflowed),
        }
    }

    pub fn store(&mut self, at: Sum, value: Option<Term>) {
        if let Some(slot) = self.sum(at).and_then(|at| at.offset_from(Root::StackPointer)) {
            self.write(slot & !7, value.filter(|_| slot % 8 == 0));
        }
    }

    fn write(&mut self, slot: i64, value: Option<Term>) {
        match self.written.iter().position(|(written, _)| *written == slot) {
            Some(index) => self.written[index].1 = value,
            None if self.written.len() < MAX_SLOTS => self.written.push((slot, value)),
            None => self.overflowed = true,
        }
    }

    /// A word of the arguments of the call that is about to be made.
    pub fn argument(&self, index: u8) -> Option<Term> {
        let Convention { arguments, stack_pointer, first_argument, .. } = self.convention;
        if arguments.is_empty() {
            return self
                .load(self.get(*stack_pointer)?.plus(first_argument + i64::from(index) * 8));
        }
        self.get(Register(*arguments.get(usize::from(index))?))
    }

    /// A term of the function that is about to be called, in this one's terms.
    pub fn substitute(&self, term: Term) -> Option<Term> {
        let root = match term.root {
            Root::Zero => Term::of(Root::Zero),
            Root::StackPointer => self.get(self.convention.stack_pointer)?,
            Root::Context => self.get(self.convention.context)?,
            Root::Argument(index) => self.argument(index)?,
        };
        let loaded = term.loads().iter().try_fold(root, |base, &at| self.load(base.plus(at)))?;
        Some(loaded.plus(term.offset))
    }

    pub fn return_from_call(&mut self) {
        self.registers.retain(|(register, _)| *register == self.convention.stack_pointer);
    }

    /// Keeps what two paths agree on.
    pub fn join(&mut self, other: &Self) {
        self.registers.retain(|known| other.registers.contains(known));
        for (slot, value) in &mut self.written {
            let theirs = other.load(Term::of(Root::StackPointer).plus(*slot));
            value.take_if(|value| Some(*value) != theirs);
        }
        for &(slot, theirs) in &other.written {
            if self.load(Term::of(Root::StackPointer).plus(slot)) != theirs {
                self.write(slot, None);
            }
        }
        self.overflowed |= other.overflowed;
    }
}
