//! The exit statuses.

use crate::{
    event::Ending,
    report::{Report, Verdict},
};
use std::process::ExitCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Done = 0,
    Failed = 1,
    WrongUsage = 2,
    Problem = 3,
}

impl Status {
    pub fn of_check(has_failed: bool) -> Self {
        if has_failed { Self::Problem } else { Self::Done }
    }

    pub fn of_report(report: &Report, check: bool) -> Self {
        let was_last_chance = report.capture.ending == Some(Ending::TargetExited);
        match report.verdict {
            Verdict::Problem => Self::of_check(check),
            Verdict::Unsure if check || was_last_chance => Self::Failed,
            Verdict::Unsure | Verdict::Stopped | Verdict::Ok => Self::Done,
        }
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}
