//! The functions whose effect is known by name.

use super::{Act, SqlHandle, Verb, state::State, term::Root};

const MAX_SELECT_CASES: i64 = 16;
const SELECT_CASE_BYTES: i64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Known {
    /// It acts on the argument with this index.
    Acts(Verb, u8),
    Select,
    /// It takes a record on the stack, of a call that the compiler did not put in line.
    Defer,
    WaitGroupAdd,
    /// The lock that `os.File` and `net.Conn` have for reads, and another for writes.
    Descriptor(Verb),
    /// It panics, or starts its caller again.
    Fatal,
    /// The write barrier and the copying routines, which keep the caller's registers.
    Transparent,
    Irrelevant,
}

impl Known {
    pub fn of(name: &str) -> Option<Self> {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let finish = |handle| Self::Acts(Verb::Finish(handle), 0);
        Some(match name {
            "runtime.chansend1" | "runtime.selectnbsend" => Self::Acts(Verb::Send, 0),
            "runtime.chanrecv1" | "runtime.chanrecv2" => Self::Acts(Verb::Receive, 0),
            "runtime.selectnbrecv" => Self::Acts(Verb::Receive, 1),
            "runtime.closechan" => Self::Acts(Verb::Close, 0),
            "runtime.deferprocStack" => Self::Defer,
            "runtime.selectgo" => Self::Select,
            "sync.(*WaitGroup).Add" => Self::WaitGroupAdd,
            "internal/poll.(*fdMutex).rwlock" => Self::Descriptor(Verb::Take),
            "internal/poll.(*fdMutex).rwunlock" => Self::Descriptor(Verb::Release),
            "sync.(*Cond).Signal" | "sync.(*Cond).Broadcast" => Self::Acts(Verb::Return, 0),
            "database/sql.(*DB).putConn" => Self::Acts(Verb::Return, 0),
            "database/sql.(*driverConn).releaseConn" => finish(SqlHandle::Driver),
            "database/sql.(*Tx).Commit" | "database/sql.(*Tx).rollback" => finish(SqlHandle::Tx),
            "database/sql.(*Conn).close" => finish(SqlHandle::Conn),
            "database/sql.(*Rows).close" | "database/sql.(*Rows).Next" => finish(SqlHandle::Rows),
            _ if name.ends_with("/semaphore.(*Weighted).Release") => Self::Acts(Verb::Return, 0),
            _ if name.ends_with("/semaphore.(*Weighted).Acquire") => Self::Acts(Verb::Borrow, 0),
            _ if name.ends_with("/semaphore.(*Weighted).TryAcquire") => Self::Acts(Verb::Borrow, 0),
            "runtime.gopanic" | "runtime.throw" | "runtime.fatal" => Self::Fatal,
            _ if starts(&["runtime.panic", "runtime.goPanic", "runtime.morestack"]) => Self::Fatal,
            _ if starts(&["runtime.gcWriteBarrier", "gcWriteBarrier", "runtime.duff"]) => {
                Self::Transparent
            }
            _ if starts(&["runtime.", "context.", "fmt.", "time.", "reflect."]) => Self::Irrelevant,
            _ => return None,
        })
    }

    /// What a call does, given the state in which it is made.
    pub fn acts(self, state: &State) -> Option<Vec<Act>> {
        let first = state.argument(0);
        let constant = |index| state.argument(index)?.offset_from(Root::Zero);
        match self {
            Self::Acts(verb, index) => Some(vec![Act::On(verb, state.argument(index)?)]),
            Self::WaitGroupAdd => {
                (constant(1)? < 0).then_some(vec![Act::On(Verb::Release, first?)])
            }
            // Each is known by its semaphore: `rsema` at 8 and `wsema` at 12.
            Self::Descriptor(verb) => {
                Some(vec![Act::On(verb, first?.plus(if constant(1)? == 0 { 12 } else { 8 }))])
            }
            // The sends come first in the array of cases, and each case begins with its channel.
            Self::Select => {
                let (sends, receives) = (constant(3)?, constant(4)?);
                let cases = (0..sends.saturating_add(receives).min(MAX_SELECT_CASES)).map(|case| {
                    let verb = if case < sends { Verb::Send } else { Verb::Receive };
                    Some(Act::On(verb, state.load(first?.plus(case * SELECT_CASE_BYTES))?))
                });
                Some(cases.flatten().collect())
            }
            Self::Defer | Self::Fatal | Self::Transparent | Self::Irrelevant => None,
        }
    }
}
