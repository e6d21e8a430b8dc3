//! Makes sleeps and waits out of glimpses of a thread, while no hook sees them begin or end.

use crate::event::{Absence, Event, Sleep, Stack, What};
use gmp_probe_common::{
    ids::Tid,
    kinds::{SleepReason, WakeCause},
    records::Glimpse,
    time::{Nanos, Timestamp},
};
use rustc_hash::FxHashMap;

/// After a longer gap between two glimpses, when the absence ended is anybody's guess.
const LONGEST_GAP: Nanos = Nanos::from_millis(30);

/// An absence that was still going on when it was last seen.
struct Open {
    absence: Absence,
    arrivals: u64,
    seen_at: Timestamp,
}

#[derive(Default)]
pub struct Glimpses {
    open: FxHashMap<Tid, Open>,
    /// The arrival whose wait was last told. The thread itself may see that wait too.
    told: FxHashMap<Tid, u64>,
}

impl Glimpses {
    pub fn forget(&mut self, tid: Tid) {
        self.open.remove(&tid);
        self.told.remove(&tid);
    }

    /// The thread runs, and no glimpse has told since when.
    pub fn end_unseen(&mut self, tid: Tid) -> Option<Event> {
        let open = self.open.remove(&tid)?;
        Some(Event { at: open.seen_at, what: What::Resume(open.absence) })
    }

    /// What has ended since the last glimpse, and what has begun.
    pub fn events(
        &mut self,
        tid: Tid,
        now: Timestamp,
        glimpse: Glimpse,
        stack: Option<Stack>,
    ) -> [Option<Event>; 2] {
        if let Some(open) = self.open.get_mut(&tid).filter(|it| it.arrivals == glimpse.arrivals) {
            open.seen_at = now;
            open.absence.runnable_at =
                open.absence.runnable_at.known().unwrap_or(glimpse.queued_at);
            return [None, None];
        }
        let ended = match self.open.remove(&tid) {
            Some(open) => open.end(&glimpse, now),
            None => {
                own_wait(tid, &glimpse).filter(|_| self.told.get(&tid) != Some(&glimpse.arrivals))
            }
        };
        if ended.is_some() {
            self.told.insert(tid, glimpse.arrivals);
        }
        [ended, self.begin(tid, now, &glimpse, stack)]
    }

    fn begin(
        &mut self,
        tid: Tid,
        now: Timestamp,
        glimpse: &Glimpse,
        stack: Option<Stack>,
    ) -> Option<Event> {
        let (left_at, p) = (glimpse.left_at.known()?, glimpse.p.known()?);
        let absence = match glimpse.queued_at.known() {
            Some(queued_at) if glimpse.reason == SleepReason::Unknown => {
                wait_for_cpu(tid, queued_at)
            }
            _ => Absence {
                runnable_at: glimpse.queued_at,
                preempted: false,
                reason: glimpse.reason,
                syscall: glimpse.syscall.known(),
                ..wait_for_cpu(tid, left_at)
            },
        };
        self.open.insert(tid, Open { absence, arrivals: glimpse.arrivals, seen_at: now });
        let sleep =
            Sleep { tid, reason: absence.reason, syscall: absence.syscall, p: Some(p), stack };
        (!absence.preempted).then_some(Event { at: left_at, what: What::Sleep(sleep) })
    }
}

impl Open {
    fn end(self, glimpse: &Glimpse, now: Timestamp) -> Option<Event> {
        let latest = glimpse.arrived_at.max(self.seen_at);
        let at = match glimpse.arrivals.wrapping_sub(self.arrivals) {
            1 => latest,
            // A thread that waited throughout has been able to do little since.
            _ if glimpse.recent_wait >= (now - self.seen_at) / 2 => latest,
            _ if self.absence.runnable_at.known().is_some() => self.seen_at,
            // One sleep that was met stands for those of a train that were not.
            _ if latest - self.seen_at <= LONGEST_GAP => {
                let what = What::Resume(Absence { end_is_guessed: true, ..self.absence });
                return Some(Event { at: self.seen_at + (latest - self.seen_at) / 2, what });
            }
            _ => self.seen_at,
        };
        Some(Event { at, what: What::Resume(self.absence) })
    }
}

fn own_wait(tid: Tid, glimpse: &Glimpse) -> Option<Event> {
    let what = What::Resume(wait_for_cpu(tid, glimpse.arrived_at - glimpse.recent_wait));
    (glimpse.recent_wait > Nanos::ZERO).then_some(Event { at: glimpse.arrived_at, what })
}

pub(super) fn wait_for_cpu(tid: Tid, since: Timestamp) -> Absence {
    let (reason, syscall, waker, p) = Default::default();
    let cause = WakeCause::Unknown;
    Absence {
        tid,
        left_at: since,
        runnable_at: since,
        preempted: true,
        new_thread: false,
        reason,
        syscall,
        cause,
        waker,
        p,
        end_is_guessed: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gmp_probe_common::ids::PId;

    fn ms(millis: u64) -> Timestamp {
        Timestamp(millis * 1_000_000)
    }

    fn times(glimpses: &mut Glimpses, now: u64, glimpse: Glimpse) -> [Option<Timestamp>; 2] {
        glimpses.events(Tid(7), ms(now), glimpse, None).map(|event| Some(event?.at))
    }

    #[test]
    fn a_hold_is_told_once_from_when_it_began_to_when_it_ended() {
        let glimpses = &mut Glimpses::default();
        let asleep = Glimpse {
            arrivals: 4,
            left_at: ms(103),
            p: PId(0),
            reason: SleepReason::Cgo,
            ..Glimpse::default()
        };
        assert_eq!(times(glimpses, 110, asleep), [None, Some(ms(103))]);
        assert_eq!(times(glimpses, 120, asleep), [None, None]);
        let back = Glimpse { arrivals: 5, arrived_at: ms(127), p: PId::NONE, ..Glimpse::default() };
        assert_eq!(times(glimpses, 130, back), [Some(ms(127)), None]);
    }

    #[test]
    fn a_wait_for_a_cpu_that_two_threads_see_is_told_once() {
        let glimpses = &mut Glimpses::default();
        let queued =
            Glimpse { arrivals: 4, left_at: ms(100), queued_at: ms(100), ..Glimpse::default() };
        assert_eq!(times(glimpses, 110, queued), [None, None]);
        let back = Glimpse { arrivals: 5, arrived_at: ms(118), p: PId::NONE, ..Glimpse::default() };
        assert_eq!(times(glimpses, 120, back), [Some(ms(118)), None]);
        assert_eq!(
            times(glimpses, 121, Glimpse { recent_wait: Nanos::from_millis(18), ..back }),
            [None, None]
        );
    }
}
