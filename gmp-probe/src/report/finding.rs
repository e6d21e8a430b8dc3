//! What went wrong, who is to blame, and who waited.

use super::{ChainLink, Spread};
use crate::{
    event::{Frame, Stack},
    model::{Kind, StepKind, Work},
};
use gmp_probe_common::{
    ids::{PId, Pid, Tid},
    time::Nanos,
};
use serde::Serialize;
use std::{cmp::Ordering, sync::Arc};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Problem,
    Note,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub key: FindingKey,
    pub kind: Kind,
    pub severity: Severity,
    pub summary: String,
    /// For a pattern, the threads created or the wakes.
    pub episodes: u64,
    #[serde(rename = "delay_ns")]
    pub delay: Spread,
    /// With that of its echoes.
    pub harm: Harm,
    /// From the victim to the root of its wait. Only the kinds that come from samples of the
    /// goroutines have one.
    pub chain: Vec<ChainLink>,
    pub culprit: Option<Culprit>,
    /// The line nearest to the culprit that the program's authors can change.
    pub caller: Option<Arc<Frame>>,
    pub stack: Vec<Arc<Frame>>,
    /// Where the thread at the root slept in the kernel, innermost first.
    pub kernel_stack: Vec<String>,
    /// The culprit and the runners-up, with their shares of the delay.
    pub suspects: Vec<Share>,
    pub waiting: Option<Waiting>,
    /// A pattern has none.
    pub worst: Option<Worst>,
    pub broken_link: Option<StepKind>,
    pub evidence: Vec<String>,
    pub advice: Vec<String>,
    /// Events were lost near one of its episodes.
    pub unsure: bool,
    /// What else this has caused.
    pub echoes: Vec<Finding>,
}

/// The one measure of every finding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Harm {
    /// Of the capture, in which such work waited.
    pub share_of_time: f64,
    /// How much work waited, averaged over the whole capture.
    pub mean_waiting: f64,
    /// The standard error of that.
    pub mean_waiting_error: f64,
}

impl Harm {
    /// Of both together. They may have come at the same time, so the shares do not add up.
    pub fn with(self, other: Self) -> Self {
        Self {
            share_of_time: self.share_of_time.max(other.share_of_time),
            mean_waiting: self.mean_waiting + other.mean_waiting,
            mean_waiting_error: self.mean_waiting_error.hypot(other.mean_waiting_error),
        }
    }

    /// Of short waits that add up to `total` in `span`.
    pub fn of_sum(total: Nanos, span: Nanos) -> Self {
        let mean_waiting = total.share_of(span);
        Self { share_of_time: mean_waiting.min(1.0), mean_waiting, mean_waiting_error: 0.0 }
    }
}

impl Finding {
    /// With no figures, evidence or advice yet.
    pub fn new(kind: Kind, severity: Severity, summary: &str, culprit: Option<Culprit>) -> Self {
        Self {
            key: FindingKey::new(kind, culprit.as_ref()),
            kind,
            severity,
            summary: summary.into(),
            episodes: 0,
            delay: Spread::default(),
            harm: Harm::default(),
            chain: Vec::new(),
            culprit,
            caller: None,
            stack: Vec::new(),
            kernel_stack: Vec::new(),
            suspects: Vec::new(),
            waiting: None,
            worst: None,
            broken_link: None,
            evidence: Vec::new(),
            advice: Vec::new(),
            unsure: false,
            echoes: Vec::new(),
        }
    }

    /// With the culprit's stack.
    pub fn at(self, stack: Option<&Stack>) -> Self {
        Self {
            caller: stack.and_then(Stack::caller).cloned(),
            stack: stack.map_or_default(|it| it.frames().to_vec()),
            ..self
        }
    }

    /// The more harmful comes first. Habits come after stalls, since nobody notices any one of their waits.
    pub fn by_harm(&self, other: &Self) -> Ordering {
        let class = |it: &Self| (it.severity, it.kind.is_pattern());
        class(self)
            .cmp(&class(other))
            .then(other.harm.mean_waiting.total_cmp(&self.harm.mean_waiting))
    }

    pub fn is_problem(&self) -> bool {
        self.severity == Severity::Problem
    }
}

/// The same for the same fault in another capture or build: it has no line, address or pid.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct FindingKey(String);

impl FindingKey {
    pub fn new(kind: Kind, culprit: Option<&Culprit>) -> Self {
        Self(match culprit {
            Some(Culprit::Code { frame, .. }) => format!("{kind}:{}", frame.named_function()),
            Some(Culprit::Process { process, .. }) => format!("{kind}:{process}"),
            None => kind.to_string(),
        })
    }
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

impl Culprit {
    pub fn frame(&self) -> Option<&Arc<Frame>> {
        if let Self::Code { frame, .. } = self { Some(frame) } else { None }
    }
}

impl From<Arc<Frame>> for Culprit {
    fn from(frame: Arc<Frame>) -> Self {
        Self::Code { frame, calls: Vec::new() }
    }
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
    pub steps: Vec<ReportedStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReportedStep {
    pub step: StepKind,
    #[serde(rename = "at_ns")]
    pub at: Nanos,
    pub tid: Option<Tid>,
    pub p: Option<PId>,
    /// False if its time is an estimate.
    pub timed: bool,
    pub text: String,
}
