//! What went wrong, who is to blame, and who waited.

use super::Spread;
use crate::{
    frame::Frame,
    model::{Kind, Milestone, Work},
};
use gmp_probe_common::{
    ids::{PId, Pid, Tid},
    time::Nanos,
};
use serde::Serialize;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Problem,
    Note,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    pub summary: String,
    /// For a pattern, the threads created or the wakes.
    pub episodes: u64,
    #[serde(rename = "delay_ns")]
    pub delay: Spread,
    pub culprit: Option<Culprit>,
    pub stack: Vec<Arc<Frame>>,
    /// The culprit and the runners-up, with their shares of the delay.
    pub suspects: Vec<Share>,
    pub waiting: Option<Waiting>,
    /// A pattern has none.
    pub worst: Option<Worst>,
    pub broken_link: Option<Milestone>,
    pub evidence: Vec<String>,
    pub advice: Vec<String>,
    /// Events were lost near one of its episodes.
    pub unsure: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Culprit {
    Code {
        #[serde(flatten)]
        frame: Arc<Frame>,
        /// What it was in, outermost first: a C function, a library function, a syscall.
        calls: Vec<String>,
    },
    Process {
        process: String,
        pid: Option<Pid>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Share {
    #[serde(flatten)]
    pub culprit: Culprit,
    pub share: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Waiting {
    pub work: Work,
    /// Where the goroutine was, if that was seen.
    #[serde(flatten)]
    pub frame: Option<Arc<Frame>>,
    pub tid: Option<Tid>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Worst {
    #[serde(rename = "at_ns")]
    pub at: Nanos,
    #[serde(rename = "delay_ns")]
    pub delay: Nanos,
    /// It had not ended when the capture did.
    pub ongoing: bool,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    pub step: Milestone,
    #[serde(rename = "at_ns")]
    pub at: Nanos,
    pub tid: Option<Tid>,
    pub p: Option<PId>,
    /// False if its time is an estimate.
    pub timed: bool,
    pub text: String,
}
