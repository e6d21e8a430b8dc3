//! Work that may have waited where the samples did not reach.

use crate::{event::Proc, model::Interval};
use gmp_probe_common::time::Timestamp;

/// A stretch in which a search was left unfinished, sample after sample.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Unread(Option<Interval>);

impl Unread {
    /// Returns the stretch if the P has moved on from its stopped timers before they were all read.
    pub fn follow_timers(&mut self, proc: &Proc, at: Timestamp) -> Option<Interval> {
        let ended = self.0.take().filter(|it| it.from != proc.buried_timer);
        let found_one = proc.timer.known().is_some_and(|due| due <= at);
        if proc.timers_unread && !found_one {
            self.0 = Some(Interval::new(proc.buried_timer, at));
        }
        ended
    }

    /// Returns the stretch if it has ended.
    pub fn follow_descriptors(&mut self, unread: bool, at: Timestamp) -> Option<Interval> {
        if !unread {
            return self.end();
        }
        self.0.get_or_insert(Interval::new(at, at)).to = at;
        None
    }

    pub fn end(&mut self) -> Option<Interval> {
        self.0.take()
    }
}
