//! What a goroutine is going to do with locks, channels and pools, read from its machine code.
//!
//! Go records no owner in a mutex. But the owner is the goroutine that is going to unlock it without
//! locking it first, and code shows that. Nothing survives a call in a register, so the address that
//! a later `Unlock` will get can always be worked out from the frame, a constant, or what they point
//! to. An outlook lists such acts with a recipe for each address:
//!
//! ```text
//! CALL time.Sleep           <- the goroutine is parked here
//! MOVQ 0x18(SP), AX
//! MOVL $-1, CX
//! LOCK XADDL CX, 0x10(AX)   Release, of the word at SP+0x18, plus 0x10
//! ```
//!
//! The recipe names this instance of the lock, and uses no word that the code itself would not use,
//! so a stale pointer cannot mislead it. Code that is not understood gives no act.

mod amd64;
mod arm64;
mod callee;
mod flow;
mod state;
mod step;
mod term;

pub use term::{Root, Term};

use super::{Architecture, Function, GoBinary};
use callee::Known;
use flow::Flow;
use gmp_probe_common::{ids::Address, layout::Offset};
use rustc_hash::FxHashMap;
use state::State;
use std::rc::Rc;
use step::{Convention, Step, Steps};

const MAX_FUNCTION_BYTES: u64 = 48 << 10;
/// Code that releases something for its caller is short, and long code is dear to follow.
const MAX_CALLEE_BYTES: u64 = 1024;
/// A deferred closure, the method that it wraps, and two helpers.
const CALL_DEPTH: u8 = 4;
const MAX_ACTS: usize = 128;
const MAX_CACHED: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Of a lock.
    Take,
    /// Of a lock, or a count of a `WaitGroup`.
    Release,
    Send,
    Receive,
    Close,
    /// From a pool.
    Borrow,
    /// To a pool, or a signal to those who wait on a `sync.Cond`.
    Return,
    /// Of a handle that has one of `database/sql`'s connections unless it is finished already.
    Finish(SqlHandle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlHandle {
    Rows,
    Tx,
    Conn,
    /// The pool's own record of the connection.
    Driver,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    On(Verb, Term),
    /// Of a closure or through an interface, so that only the process's memory can tell the callee.
    Call {
        entry: Term,
        context: Option<Term>,
        receiver: Option<Term>,
    },
}

/// Acts in an order in which they can happen: where one leads to another, it comes first.
pub type Outlook = Rc<[Act]>;

pub struct Outlooks<'b> {
    binary: &'b GoBinary,
    convention: &'static Convention,
    /// `_defer.fn`.
    defer_closure: Offset,
    resumed: FxHashMap<Address, Outlook>,
    /// By entry, and by how many more calls were followed.
    called: FxHashMap<(Address, u8), Outlook>,
    known: FxHashMap<Address, Option<Known>>,
}

impl<'b> Outlooks<'b> {
    pub fn new(binary: &'b GoBinary, defer_closure: Offset) -> Self {
        let convention = match binary.architecture() {
            Architecture::Amd64 => &amd64::CONVENTION,
            Architecture::Arm64 if binary.version().minor() < 18 => {
                &Convention { arguments: &[], ..arm64::CONVENTION }
            }
            Architecture::Arm64 => &arm64::CONVENTION,
        };
        let (resumed, called, known) = Default::default();
        Self { binary, convention, defer_closure, resumed, called, known }
    }

    /// From a return address to the end of its function. The root is that frame's stack pointer.
    pub fn resuming_at(&mut self, pc: Address) -> Outlook {
        if let Some(outlook) = self.resumed.get(&pc) {
            return outlook.clone();
        }
        if self.resumed.len() + self.called.len() + self.known.len() > MAX_CACHED {
            *self = Self::new(self.binary, self.defer_closure);
        }
        let function = self.binary.function_at(pc);
        let function = function.filter(|it| self.known(it.code().start) != Some(Known::Irrelevant));
        let state = State::resuming(self.convention);
        let outlook: Outlook =
            function.map(|it| self.follow(&it, pc, state, CALL_DEPTH)).unwrap_or_default().into();
        self.resumed.insert(pc, outlook.clone());
        outlook
    }

    /// Of a whole call of the function at `entry`.
    pub fn calling(&mut self, entry: Address) -> Outlook {
        self.of_callee(entry, CALL_DEPTH - 1)
    }

    fn of_callee(&mut self, entry: Address, depth: u8) -> Outlook {
        if let Some(outlook) = self.called.get(&(entry, depth)) {
            return outlook.clone();
        }
        let state = State::entering(self.convention);
        let acts = match self.known(entry) {
            Some(known) => known.acts(&state),
            None => (self.binary.function_at(entry))
                .filter(|it| it.code().start == entry && it.code().len <= MAX_CALLEE_BYTES)
                .map(|function| self.follow(&function, entry, state, depth)),
        };
        let outlook: Outlook = acts.unwrap_or_default().into();
        self.called.insert((entry, depth), outlook.clone());
        outlook
    }

    fn known(&mut self, entry: Address) -> Option<Known> {
        let by_name = || Known::of(&self.binary.function_at(entry)?.name()?);
        *self.known.entry(entry).or_insert_with(by_name)
    }

    fn steps(&self, function: &Function) -> Steps {
        let code = function.machine_code(MAX_FUNCTION_BYTES);
        match self.binary.architecture() {
            Architecture::Amd64 => amd64::steps(&code, function.code().start),
            Architecture::Arm64 => arm64::steps(&code, function.code().start),
        }
    }

    /// The first two arguments of the call that follows the one that returns to `pc`.
    pub fn next_arguments(&mut self, pc: Address) -> Option<[Term; 2]> {
        let mut state = State::resuming(self.convention);
        for (_, step) in
            self.steps(&self.binary.function_at(pc)?).into_iter().skip_while(|(at, _)| *at < pc)
        {
            match step {
                Step::Call(_) => return Some([state.argument(0)?, state.argument(1)?]),
                Step::Set(..) | Step::Store(..) => _ = self.take_step(step, &mut state, 0),
                _ => break,
            }
        }
        None
    }

    /// Goes through the code once. A loop's later rounds do what its first did, so they are left out.
    fn follow(&mut self, function: &Function, from: Address, state: State, depth: u8) -> Vec<Act> {
        let (steps, binary) = (&self.steps(function), self.binary);
        let is_fatal = &mut |entry| self.known(entry) == Some(Known::Fatal);
        let blocks = Flow { steps, function, elf: binary.elf(), is_fatal }.blocks_from(from);

        let mut states = vec![None; blocks.len()];
        states[0] = Some(state);
        let (mut acts, mut deferred) = (Vec::new(), Vec::new());
        for (index, block) in blocks.iter().enumerate() {
            let Some(mut state) = states[index].take() else { continue };
            for &(_, step) in &steps[block.steps.clone()] {
                let step = match step {
                    // A wrapper ends by jumping to the method that it wraps.
                    Step::Jump(target) if !function.code().contains(target) => Step::call(target),
                    step => step,
                };
                deferred.extend(self.deferred_by(step, &state, depth).into_iter().flatten());
                acts.extend(self.take_step(step, &mut state, depth).into_iter().flatten());
            }
            for &successor in block.successors.iter().filter(|&&successor| successor > index) {
                match &mut states[successor] {
                    Some(other) => State::join(other, &state),
                    empty => *empty = Some(state.clone()),
                }
            }
        }
        let mut distinct = Vec::new();
        for act in acts.into_iter().chain(deferred) {
            if distinct.len() < MAX_ACTS && !distinct.contains(&act) {
                distinct.push(act);
            }
        }
        distinct
    }

    /// What the closure that a `defer` statement hands to the runtime is going to do.
    fn deferred_by(&mut self, step: Step, state: &State, depth: u8) -> Option<Vec<Act>> {
        let Step::Call(callee) = step else { return None };
        let entry = constant_address(state.operand(callee)?)?;
        (self.known(entry)? == Known::Defer).then_some(())?;
        let closure = state.load(state.argument(0)?.plus(self.defer_closure.0.into()))?;
        let mut state = state.clone();
        state.return_from_call();
        state.set(self.convention.context, Some(closure));
        self.call(state.load(closure)?, &state, depth)
    }

    fn take_step(&mut self, step: Step, state: &mut State, depth: u8) -> Option<Vec<Act>> {
        match step {
            Step::Set(register, value) => state.set(register, state.operand(value)),
            Step::Store(at, value) => state.store(at, state.operand(value)),
            Step::Swap(at) => return Some(vec![Act::On(Verb::Take, state.sum(at)?)]),
            Step::Add(at, amount) => {
                let verb = match state.get(amount)?.offset_from(Root::Zero)? as i32 {
                    1 => Verb::Take,
                    -1 => Verb::Release,
                    _ => return None,
                };
                return Some(vec![Act::On(verb, state.sum(at)?)]);
            }
            Step::Call(callee) => {
                let entry = state.operand(callee);
                let known = entry.and_then(constant_address).and_then(|entry| self.known(entry));
                let acts = match known {
                    Some(Known::Transparent) => return None,
                    Some(known) => known.acts(state),
                    None => entry.and_then(|entry| self.call(entry, state, depth)),
                };
                state.return_from_call();
                return acts;
            }
            Step::Jump(_) | Step::Branch(_) | Step::Switch(_) | Step::Stop => {}
        }
        None
    }

    fn call(&mut self, entry: Term, state: &State, depth: u8) -> Option<Vec<Act>> {
        let (context, receiver) = (state.get(self.convention.context), state.argument(0));
        // With neither, it could reach only global locks, and helpers for those are inlined.
        context.or(receiver)?;
        let Some(entry) = constant_address(entry) else {
            return Some(vec![Act::Call { entry, context, receiver }]);
        };
        let ours = |term| state.substitute(term);
        let outlook = self.of_callee(entry, depth.checked_sub(1)?);
        let acts = outlook.iter().filter_map(|&act| match act {
            Act::On(verb, object) => Some(Act::On(verb, ours(object)?)),
            Act::Call { entry, context, receiver } => Some(Act::Call {
                entry: ours(entry)?,
                context: context.and_then(ours),
                receiver: receiver.and_then(ours),
            }),
        });
        Some(acts.collect())
    }
}

fn constant_address(term: Term) -> Option<Address> {
    term.offset_from(Root::Zero).map(|offset| Address(offset.cast_unsigned()))
}
