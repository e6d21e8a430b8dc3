//! One look at what the goroutines are doing, and at who they wait for.

use super::Stack;
use gmp_probe_common::{ids::Address, time::Nanos, vocabulary};
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GoroutineSample {
    /// The time that it stands for: since the sample before.
    pub span: Nanos,
    /// The share of the goroutines that were read. The groups' counts make up for the rest.
    pub share_read: f64,
    pub groups: Vec<Group>,
    /// What the lasting waits are for.
    pub resources: Vec<Resource>,
}

/// Goroutines that are alike.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub stack: Stack,
    pub doing: Doing,
    /// A peer's `HOST:PORT`, or a file's path.
    pub endpoint: Option<Arc<str>>,
    pub duty: Duty,
    pub count: f64,
    /// How long the oldest of these waits has been seen to last. Zero if it was seen only once.
    pub age: Nanos,
    /// An index into the sample's resources.
    pub resource: Option<u16>,
    /// Each has a thread to itself: it is in a call, or under `LockOSThread`.
    pub keeps_thread: bool,
}

impl Group {
    /// Whether the wait is known to have reached the threshold.
    pub fn is_lasting(&self) -> bool {
        self.age > Nanos::ZERO
    }
}

/// One lock, pool, channel or `WaitGroup`.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub address: Address,
    /// The goroutines that can end the wait.
    pub holders: Vec<Holder>,
    /// The wait ends only when all the holders have acted, and not when any one has.
    pub needs_all: bool,
    /// Every goroutine was examined, and none of the others has any part in it.
    pub all_examined: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    /// An index into the sample's groups. Holders are in groups of their own.
    pub group: u16,
    /// The frame of that group's stack whose code is going to act.
    pub frame: u16,
}

vocabulary! {
    /// Whether anybody minds that a goroutine waits.
    Duty {
        /// It waits by design: for work, a client, a tick, its consumer or the end.
        Idle = "idle",
        /// It lives long, and is at work.
        Background = "background",
        /// It is under a server's handler, or is one of a kind that keeps arriving.
        Request = "request",
    }
}

vocabulary! {
    Doing {
        Running = "running",
        /// Ready, and waiting for the scheduler.
        Runnable = "runnable",
        Lock = "lock",
        Pool = "pool",
        /// Sending on a full channel.
        Send = "send",
        /// Receiving from an empty channel, or from several.
        Receive = "receive",
        WaitGroup = "wait_group",
        Condition = "condition",
        Sleep = "sleep",
        /// Reading from a connection that the process made.
        Reply = "reply",
        /// Connecting, or writing to any connection.
        Transmit = "transmit",
        /// Accepting a connection, or reading from one that was accepted.
        Listen = "listen",
        PipeRead = "pipe_read",
        PipeWrite = "pipe_write",
        File = "file",
        Syscall = "syscall",
        CCall = "c_call",
        /// Parked by the runtime, mostly for the garbage collector.
        Runtime = "runtime",
    }
}

impl Doing {
    /// It is in a queue for something that other goroutines have.
    pub fn is_queueing(self) -> bool {
        matches!(self, Self::Lock | Self::Pool | Self::Send)
    }

    /// Only another goroutine can end the wait.
    pub fn is_for_a_goroutine(self) -> bool {
        self.is_queueing() || matches!(self, Self::Receive | Self::WaitGroup)
    }

    /// A finding can be made of it, if it lasts.
    pub fn can_hurt(self) -> bool {
        self.is_queueing()
            || matches!(self, Self::Reply | Self::Transmit | Self::PipeWrite | Self::File)
    }
}
