//! Holds what is attached, where another thread can take it all off.

use crate::capture::bpf::programs::Link;
use gmp_probe_common::{ids::Pid, kinds::Hook, time::Timestamp};
use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
};

/// How the kernel gets to a hook's program, cheapest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    Call,
    Trap,
    /// It must also step over the probed instruction.
    TwoTraps,
}

pub struct Attachment {
    pub hook: Hook,
    /// None for a hook that serves all processes.
    pub pid: Option<Pid>,
    pub entry: Entry,
    pub link: Link,
}

#[derive(Default)]
pub struct Links {
    pub attached: Vec<Attachment>,
    /// When the watchdog took everything off, until the collector has made up for that.
    pub cut_at: Option<Timestamp>,
    detaching: Vec<JoinHandle<()>>,
}

impl Links {
    /// Each link waits for the kernel's grace periods, so each gets a thread: the waits then overlap,
    /// and the ring is drained meanwhile.
    pub fn detach(&mut self, mut is_unwanted: impl FnMut(&Attachment) -> bool) {
        self.detaching.retain(|thread| !thread.is_finished());
        let unwanted = self.attached.extract_if(.., |it| is_unwanted(it));
        // If no thread can be had, the link is dropped here with the closure.
        let spawned = unwanted.map(|it| thread::Builder::new().spawn(|| drop(it.link)));
        self.detaching.extend(spawned.flatten());
    }

    /// Returns once the targets' text is as it was.
    pub fn detach_all(&mut self) {
        self.detach(|_| true);
        self.detaching.drain(..).for_each(|thread| drop(thread.join()));
    }
}

/// Nothing may be logged under its lock, since stderr can block.
#[derive(Clone, Default)]
pub struct SharedLinks(Arc<Mutex<Links>>);

impl SharedLinks {
    pub fn lock(&self) -> MutexGuard<'_, Links> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
