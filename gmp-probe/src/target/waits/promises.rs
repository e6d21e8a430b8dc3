//! What one goroutine is going to do next with each lock, channel and pool.

use super::{Examiner, sighting::Sighting};
use crate::target::{
    go::{Act, Root, SqlHandle, Term, Verb},
    snapshot::StackCopy,
};
use gmp_probe_common::ids::Address;

/// A deferred closure that calls a method through an interface, which calls another.
const MAX_INDIRECT_DEPTH: u8 = 3;
const MAX_INDIRECT_CALLS: u32 = 96;
const MAX_DEFERS: usize = 32;

/// The first thing that one frame does with one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Promise {
    pub verb: Verb,
    pub object: Address,
    pub activation: usize,
}

/// What a piece of code starts with.
#[derive(Clone, Copy, Default)]
struct Roots {
    sp: Option<Address>,
    context: Option<Address>,
    receiver: Option<Address>,
}

struct Gathering<'s> {
    stack: &'s StackCopy,
    activation: usize,
    calls_left: u32,
    promises: Vec<Promise>,
}

impl Examiner<'_> {
    /// Innermost frame first.
    pub fn promises<'s>(&mut self, sighting: &'s Sighting) -> &'s [Promise] {
        sighting.promises.get_or_init(|| {
            let stack = &sighting.stack;
            let mut found = Gathering {
                stack,
                activation: 0,
                calls_left: MAX_INDIRECT_CALLS,
                promises: vec![],
            };
            let deferred = self.deferred(sighting.turn.goroutine.address, stack);
            for (activation, frame) in stack.frames.iter().enumerate() {
                found.activation = activation;
                let roots = Roots { sp: Some(frame.sp), ..Roots::default() };
                let outlook = self.outlooks.resuming_at(frame.pc);
                self.gather(&outlook, roots, MAX_INDIRECT_DEPTH, &mut found);
                for &(_, closure) in deferred.iter().filter(|(sp, _)| *sp == frame.sp) {
                    let Some(entry) = self.words.on(stack, closure) else { continue };
                    let roots = Roots { context: Some(closure), ..Roots::default() };
                    self.gather_call(entry, roots, MAX_INDIRECT_DEPTH, &mut found);
                }
            }
            found.promises
        })
    }

    /// The activation in which a goroutine is going to do `verb` to `object`, unless it does
    /// something else to it first, as one that has yet to take a lock does.
    pub fn promised_in(&mut self, by: &Sighting, verb: Verb, object: Address) -> Option<usize> {
        let mut is_pending = by.want.as_ref().is_some_and(|want| want.pending == Some(object));
        // The function that waits may have a path on which it gives back what it has just got.
        let is_wanted = by.want.as_ref().is_some_and(|want| want.resource() == object);
        let is_outside_the_wait = |it: &&Promise| !is_wanted || it.activation > by.trace.subject;
        for promise in self.promises(by).iter().filter(is_outside_the_wait) {
            let promised = match promise.verb {
                Verb::Finish(handle) if verb == Verb::Return => {
                    (Verb::Return, self.pool_of(handle, promise.object).unwrap_or_default())
                }
                other => (other, promise.object),
            };
            if promised.1 != object {
                continue;
            }
            if !is_pending {
                return (promised.0 == verb).then_some(promise.activation);
            }
            is_pending = promised.0 != verb;
        }
        None
    }

    /// The `sql.DB` whose connection a handle has.
    fn pool_of(&mut self, handle: SqlHandle, at: Address) -> Option<Address> {
        let layout = self.sql?;
        let connection = match handle {
            SqlHandle::Driver => at,
            SqlHandle::Tx => self.words.pointer(at.field(layout.tx_connection?))?,
            SqlHandle::Conn => self.words.pointer(at.field(layout.conn_connection?))?,
            // The last `Next` gives the connection back, long before a deferred `Close`.
            SqlHandle::Rows if self.words.part(at.field(layout.rows_closed?))? as u8 != 0 => {
                return None;
            }
            SqlHandle::Rows => self.words.pointer(at.field(layout.rows_connection?))?,
        };
        self.words.pointer(connection)
    }

    /// The closures on the goroutine's list of deferred calls, each with its frame's stack pointer.
    fn deferred(&mut self, g: Address, stack: &StackCopy) -> Vec<(Address, Address)> {
        let (layout, mut calls) = (self.layout, Vec::new());
        let mut next = self.words.pointer(g.field(layout.g_defer));
        while let Some(record) = next.filter(|it| !it.is_null() && calls.len() < MAX_DEFERS) {
            let mut field = |offset| self.words.on(stack, record.field(offset));
            let Some(call) = field(layout.defer_sp).zip(field(layout.defer_closure)) else { break };
            calls.push(call);
            next = field(layout.defer_link);
        }
        calls
    }

    fn gather(&mut self, acts: &[Act], roots: Roots, depth: u8, found: &mut Gathering) {
        let stack = found.stack;
        for act in acts {
            let mut value = |term: Term| {
                let root = |root| match root {
                    Root::StackPointer => roots.sp,
                    Root::Context => roots.context,
                    Root::Argument(0) => roots.receiver,
                    Root::Zero | Root::Argument(_) => None,
                };
                term.evaluate(root, |at| self.words.on(stack, at))
            };
            match *act {
                Act::On(verb, object) => found.add(verb, value(object)),
                Act::Call { entry, context, receiver } if depth > 0 && found.calls_left > 0 => {
                    found.calls_left -= 1;
                    let Some(entry) = value(entry) else { continue };
                    let (context, receiver) =
                        (context.and_then(&mut value), receiver.and_then(&mut value));
                    self.gather_call(
                        entry,
                        Roots { sp: None, context, receiver },
                        depth - 1,
                        found,
                    );
                }
                Act::Call { .. } => {}
            }
        }
    }

    fn gather_call(&mut self, entry: Address, roots: Roots, depth: u8, found: &mut Gathering) {
        if self.binary.text().contains(entry) {
            let outlook = self.outlooks.calling(entry);
            self.gather(&outlook, roots, depth, found);
        }
    }
}

impl Gathering<'_> {
    fn add(&mut self, verb: Verb, object: Option<Address>) {
        let (Some(object), activation) = (object, self.activation) else { return };
        let mut in_this_frame =
            self.promises.iter().rev().take_while(|it| it.activation == activation);
        if !in_this_frame.any(|earlier| earlier.object == object) {
            self.promises.push(Promise { verb, object, activation });
        }
    }
}
