//! What goroutines waited for, and where their time went.

use crate::event::{Frame, goroutines::Doing};
use gmp_probe_common::vocabulary;
use serde::Serialize;
use std::sync::Arc;

vocabulary! {
    #[derive(Serialize)]
    #[serde(rename_all = "snake_case")]
    WaitsOn {
        Running = "running",
        Scheduler = "scheduler",
        Lock = "lock",
        Pool = "pool",
        Channel = "channel",
        WaitGroup = "wait_group",
        Condition = "condition",
        Sleep = "sleep",
        Network = "network",
        Pipe = "pipe",
        File = "file",
        Syscall = "syscall",
        CCall = "c_call",
        Runtime = "runtime",
    }
}

/// What a goroutine was doing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Occupied {
    #[serde(skip)]
    pub doing: Doing,
    pub waits_on: WaitsOn,
    pub peer: Option<Arc<str>>,
    pub path: Option<Arc<str>>,
}

impl Occupied {
    pub fn new(doing: Doing, endpoint: Option<Arc<str>>) -> Self {
        let waits_on = match doing {
            Doing::Running => WaitsOn::Running,
            Doing::Runnable => WaitsOn::Scheduler,
            Doing::Lock => WaitsOn::Lock,
            Doing::Pool => WaitsOn::Pool,
            Doing::Send | Doing::Receive => WaitsOn::Channel,
            Doing::WaitGroup => WaitsOn::WaitGroup,
            Doing::Condition => WaitsOn::Condition,
            Doing::Sleep => WaitsOn::Sleep,
            Doing::Reply | Doing::Transmit | Doing::Listen => WaitsOn::Network,
            Doing::PipeRead | Doing::PipeWrite => WaitsOn::Pipe,
            Doing::File => WaitsOn::File,
            Doing::Syscall => WaitsOn::Syscall,
            Doing::CCall => WaitsOn::CCall,
            Doing::Runtime => WaitsOn::Runtime,
        };
        let is_peer = matches!(waits_on, WaitsOn::Network | WaitsOn::Pool);
        let (peer, path) = if is_peer { (endpoint, None) } else { (None, endpoint) };
        Self { doing, waits_on, peer, path }
    }

    pub fn endpoint(&self) -> Option<&str> {
        self.peer.as_deref().or(self.path.as_deref())
    }
}

/// One goroutine on the way from a victim to the root of its wait.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ChainLink {
    /// The victim's line, or the line at which a holder has what the link before it waits for.
    #[serde(flatten)]
    pub frame: Arc<Frame>,
    #[serde(flatten)]
    pub occupied: Occupied,
    /// The innermost line of the program's own, which may be further in.
    pub waits_at: Arc<Frame>,
    /// The function that this line calls.
    pub call: Option<String>,
    /// In the last link of a cycle: the index of the link that it waits for.
    pub held_by: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TimeSpent {
    #[serde(flatten)]
    pub frame: Arc<Frame>,
    #[serde(flatten)]
    pub occupied: Occupied,
    pub mean_goroutines: f64,
}

/// How the goroutines were sampled, and their means over the capture.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct GoroutineCounts {
    pub samples: u64,
    /// Of the goroutines, in each sample.
    pub share_read: f64,
    /// The sum of `time_spent`, with the rows that it leaves out.
    pub mean_busy: f64,
    pub mean_idle: f64,
}
