//! One goroutine, for as long as it stays where it is.

use super::{promises::Promise, trace::Trace};
use crate::{
    event::goroutines::Doing,
    target::{
        go::Verb,
        snapshot::{Goroutine, StackCopy},
    },
};
use gmp_probe_common::{ids::Address, time::Nanos};
use std::{cell::OnceCell, rc::Rc, sync::Arc, time::Instant};

/// A `g` at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub goroutine: Goroutine,
    /// From Go 1.26 nothing in a `g` tells one syscall from the next, but its thread counts them.
    pub syscalls: u32,
}

impl Turn {
    pub fn continues(&self, earlier: &Self) -> bool {
        self.goroutine.has_rested_since(&earlier.goroutine) && self.syscalls == earlier.syscalls
    }
}

pub struct Sighting {
    pub turn: Turn,
    pub since: Instant,
    /// How long it has been seen to last, once that is the threshold or more.
    pub age: Nanos,
    pub trace: Rc<Trace>,
    pub stack: StackCopy,
    /// It did not move while its stack was read, so what the stack's words say can be trusted.
    pub is_steady: bool,
    /// It was read after the others of its sample.
    pub is_late: bool,
    pub doing: Doing,
    pub endpoint: Option<Arc<str>>,
    /// What it waits for. Channels are read only when somebody minds the wait.
    pub want: Option<Want>,
    pub has_unread_channels: bool,
    pub promises: OnceCell<Vec<Promise>>,
}

impl Sighting {
    /// Of its `g`.
    pub fn address(&self) -> Address {
        self.turn.goroutine.address
    }
}

/// What another goroutine must do to end a wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Want {
    /// Any one will do. The first names the resource.
    pub acts: Vec<(Verb, Address)>,
    pub holders: Holders,
    /// What the waiter will have once it wakes. Its promise to give that back does not count yet.
    pub pending: Option<Address>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holders {
    /// So that two candidates discredit each other.
    One,
    All,
    Any,
}

impl Want {
    pub fn of(verb: Verb, object: Address, holders: Holders, pending: Option<Address>) -> Self {
        Self { acts: vec![(verb, object)], holders, pending }
    }

    pub fn resource(&self) -> Address {
        self.acts[0].1
    }
}
