//! One piece of work that waited.

use crate::{event::Stack, model::Interval};
use gmp_probe_common::{
    ids::{PId, Tid},
    time::Timestamp,
    vocabulary,
};
use serde::Serialize;

vocabulary! {
    #[derive(Serialize)]
    #[serde(rename_all = "snake_case")]
    Work {
        /// Including one whose thread came back from a syscall, or in from C, and found no P.
        Goroutine = "goroutine",
        Timer = "timer",
        Descriptor = "descriptor",
        /// A thread that wanted a CPU.
        Thread = "thread",
        /// The goroutine that asked for the world to stop.
        WorldStop = "world_stop",
        /// A goroutine that had to help the garbage collector before it got its memory.
        Assist = "assist",
        /// A goroutine that was blocked on a lock, a pool, a channel, a peer or a file.
        Parked = "parked",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub work: Work,
    pub during: Interval,
    /// The P whose queue or timers it was in.
    pub p: Option<PId>,
    pub tid: Option<Tid>,
    /// Where its goroutine was, if that was seen.
    pub waiter: Option<Stack>,
    /// For a descriptor, when its goroutine was first seen in a queue. Never, if it was not.
    pub polled_at: Timestamp,
    /// It had not ended when last seen.
    pub ongoing: bool,
}

impl Wait {
    pub(in crate::model) fn of_thread(work: Work, during: Interval, tid: Option<Tid>) -> Self {
        let polled_at = Timestamp::NEVER;
        Self { work, during, p: None, tid, waiter: None, polled_at, ongoing: false }
    }
}
