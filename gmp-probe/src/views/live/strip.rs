//! A timeline cut into cells, each of which is drawn as one character.

use crate::model::{Interval, ProcState, ThreadState};
use gmp_probe_common::{
    kinds::SleepReason,
    time::{Nanos, Timestamp},
    vocabulary,
};
use std::collections::VecDeque;

pub const CELL: Nanos = Nanos::from_millis(250);
pub const CELLS_KEPT: usize = 160;
/// Trouble is brief, so it would never show if the commonest state had the cell.
const NOTABLE: Nanos = Nanos::from_millis(10);
/// For what any busy thread does a little of.
const SUBSTANTIAL: Nanos = Nanos::from_millis(50);

vocabulary! {
    /// The states of threads and Ps, as far as a strip tells them apart.
    Look {
        /// Before the thread or the capture began.
        Absent = "",
        Idle = "idle",
        Running = "running",
        Cgo = "C call",
        Syscall = "syscall",
        RawSyscall = "raw syscall",
        PageFault = "page fault",
        RuntimeLock = "runtime lock",
        NoCpu = "waits for CPU",
        NoP = "waits for P",
        Stopped = "stopped",
        Netpoll = "netpoll",
        Unknown = "unknown",
    }
}

impl Look {
    /// How much of a cell it needs to take that from running and idling.
    fn claim(self) -> Nanos {
        match self {
            Self::Absent | Self::Idle | Self::Running | Self::Netpoll => Nanos(u64::MAX),
            Self::Cgo | Self::RawSyscall | Self::PageFault | Self::RuntimeLock | Self::Stopped => {
                NOTABLE
            }
            Self::Syscall | Self::NoCpu => NOTABLE * 2,
            Self::NoP => SUBSTANTIAL,
            Self::Unknown => CELL - SUBSTANTIAL,
        }
    }
}

impl From<SleepReason> for Look {
    fn from(reason: SleepReason) -> Self {
        use SleepReason as Reason;
        match reason {
            Reason::Idle
            | Reason::LockedGoroutine
            | Reason::Sysmon
            | Reason::StealBackoff
            | Reason::Runtime => Self::Idle,
            Reason::NoP => Self::NoP,
            Reason::StopTheWorld | Reason::Stopped => Self::Stopped,
            Reason::Netpoll => Self::Netpoll,
            Reason::RuntimeLock => Self::RuntimeLock,
            Reason::Syscall => Self::Syscall,
            Reason::Cgo => Self::Cgo,
            Reason::RawSyscall => Self::RawSyscall,
            Reason::PageFault => Self::PageFault,
            Reason::Unknown => Self::Unknown,
        }
    }
}

impl From<ThreadState> for Look {
    fn from(state: ThreadState) -> Self {
        match state {
            ThreadState::Running => Self::Running,
            ThreadState::WaitingForCpu => Self::NoCpu,
            ThreadState::Asleep(kind) => kind.reason.into(),
            ThreadState::Unknown => Self::Unknown,
        }
    }
}

impl From<ProcState> for Look {
    fn from(state: ProcState) -> Self {
        match state {
            ProcState::Unknown => Self::Unknown,
            ProcState::Idle => Self::Idle,
            ProcState::Running => Self::Running,
            ProcState::Cgo => Self::Cgo,
            ProcState::Syscall => Self::Syscall,
            ProcState::RawSyscall => Self::RawSyscall,
            ProcState::PageFault => Self::PageFault,
            ProcState::RuntimeLock => Self::RuntimeLock,
            ProcState::Handoff | ProcState::OffCpu => Self::NoCpu,
            ProcState::Stopped => Self::Stopped,
        }
    }
}

/// What one cell shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub look: Look,
    /// The percentage of the cell spent running.
    pub busy: u8,
}

impl Mark {
    pub const fn all(look: Look) -> Self {
        Self { look, busy: if matches!(look, Look::Running) { 100 } else { 0 } }
    }

    fn of(times: &[Nanos; Look::COUNT]) -> Self {
        let time = |look: &Look| times[*look as usize];
        let busy = (time(&Look::Running).share_of(CELL) * 100.0).round() as u8;
        let claimed = Look::ALL.into_iter().filter(|it| time(it) >= it.claim()).max_by_key(time);
        let running = (busy > 0).then_some(Look::Running);
        let commonest = || Look::ALL.into_iter().rev().max_by_key(time);
        Self { look: claimed.or(running).or_else(commonest).unwrap_or(Look::Absent), busy }
    }
}

/// The cells are counted from the clock's zero.
pub fn cell_of(at: Timestamp) -> u64 {
    at.0 / CELL.0
}

pub fn start_of(cell: u64) -> Timestamp {
    Timestamp(cell * CELL.0)
}

#[derive(Default)]
pub struct Strip {
    /// The cells before that of `until`.
    marks: VecDeque<Mark>,
    /// The times in the cell of `until`.
    open: [Nanos; Look::COUNT],
    until: Timestamp,
}

impl Strip {
    /// Time that the strip has had already is ignored.
    #[inline]
    pub fn paint(&mut self, during: Interval, look: Look) {
        self.paint_mixed(during, look, (look, 0.0));
    }

    /// `other` takes that share of the time.
    #[inline]
    pub fn paint_mixed(&mut self, during: Interval, look: Look, (other, share): (Look, f64)) {
        self.until = self.until.max(during.to - CELL * (CELLS_KEPT as u64 + 1));
        if self.marks.is_empty() {
            self.until = self.until.max(during.from);
        }
        while self.until < during.to {
            let cell_end = start_of(cell_of(self.until) + 1);
            let piece = cell_end.min(during.to) - self.until;
            let others = Nanos((piece.0 as f64 * share) as u64);
            self.open[other as usize] += others;
            self.open[look as usize] += piece - others;
            self.until = self.until + piece;
            if self.until == cell_end {
                self.marks.drain(..self.marks.len().saturating_sub(CELLS_KEPT - 1));
                self.marks.push_back(Mark::of(&std::mem::take(&mut self.open)));
            }
        }
    }

    /// The cells before `end`, oldest first. Any that the strip has yet to reach are blank.
    pub fn marks_before(&self, end: u64) -> Vec<Mark> {
        let mut marks: Vec<_> = self.marks.iter().copied().collect();
        let len = (marks.len() as u64 + end).saturating_sub(cell_of(self.until));
        marks.resize(len.min(2 * CELLS_KEPT as u64) as usize, Mark::all(Look::Absent));
        marks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn painted(spans: &[(u64, Look)]) -> Vec<Mark> {
        let (mut strip, mut at) = (Strip::default(), start_of(1000));
        for &(millis, look) in spans {
            let to = at + Nanos::from_millis(millis);
            strip.paint(Interval::new(at, to), look);
            at = to;
        }
        strip.marks_before(cell_of(at))
    }

    #[test]
    fn a_short_hold_shows_over_running_and_running_over_idling() {
        use Look::{Cgo, Idle, Running};
        let marks = painted(&[(235, Running), (15, Cgo), (225, Idle), (25, Running), (300, Idle)]);
        let mark = |look, busy| Mark { look, busy };
        assert_eq!(marks, [mark(Cgo, 94), mark(Running, 10), mark(Idle, 0)]);
    }

    #[test]
    fn a_sleep_of_days_fills_the_strip_and_no_more() {
        let marks = painted(&[(500, Look::Running), (400_000_000, Look::Netpoll)]);
        assert_eq!(marks, [Mark::all(Look::Netpoll); CELLS_KEPT]);
    }
}
