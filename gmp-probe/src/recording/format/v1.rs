//! Reads format 1. Nothing else knows how that differs from today's.

use super::{
    dialect::Dialect,
    symbols::Symbol,
    wire::{Decoded, Decoder},
};
use crate::event::{Coverage, Event, Level, SleepsSeen, What};
use gmp_probe_common::ids::{Address, Turn};

/// In place of a symbol's number: its value follows.
const SPELT_OUT: u64 = 0;
const BACKGROUND: [&str; 2] = ["runtime.bgsweep", "runtime.bgscavenge"];

#[derive(Default)]
pub struct V1 {
    coverage: Coverage,
    /// The sweeper and the scavenger, which the first release took for waiting work.
    background: Vec<Address>,
}

impl Dialect for V1 {
    const CAN_GROW: bool = false;

    #[inline(always)]
    fn fields<'a, T>(
        input: &mut Decoder<'a, Self>,
        read: impl FnOnce(&mut Decoder<'a, Self>) -> Decoded<T>,
    ) -> Decoded<T> {
        read(input)
    }

    fn has_added_fields(_: &Decoder<Self>) -> bool {
        false
    }

    #[inline]
    fn symbol<T: Symbol>(input: &mut Decoder<Self>) -> Decoded<T> {
        match input.word()? {
            SPELT_OUT => T::define(input),
            number => input.symbols.get(number),
        }
    }

    #[inline]
    fn migrate(&mut self, mut event: Event, sink: &mut impl FnMut(&Event)) {
        let coverage = self.coverage_after(&event.what);
        self.leave_out_background(&mut event.what);
        sink(&event);
        if std::mem::replace(&mut self.coverage, coverage) != coverage {
            sink(&Event { at: event.at, what: What::Coverage(coverage) });
        }
    }
}

impl V1 {
    /// It has no `Coverage` events, but the others show what was looked at.
    fn coverage_after(&self, what: &What) -> Coverage {
        let mut coverage = self.coverage;
        match what {
            What::Start(_) => coverage.sleeps = SleepsSeen::All,
            // A process that had died before it could be read has no Ps.
            What::Program(program) => coverage.scheduler = program.gomaxprocs > 0,
            What::Exec => coverage.scheduler = false,
            What::Sums { .. } => coverage.sleeps = SleepsSeen::Notable,
            What::Meter(meter) if meter.level == Level::Summed => {
                coverage.sleeps = SleepsSeen::Notable
            }
            What::Meter(_) => coverage.sleeps = SleepsSeen::All,
            _ => {}
        }
        coverage
    }

    fn leave_out_background(&mut self, what: &mut What) {
        match what {
            What::Waiter { goroutine, stack } if stack.find(&BACKGROUND).is_some() => {
                self.background.retain(|known| known != goroutine);
                self.background.truncate(BACKGROUND.len() - 1);
                self.background.insert(0, *goroutine);
            }
            What::Sample(sample) => {
                for turn in [&mut sample.sched.global_head, &mut sample.sched.followed] {
                    if self.background.contains(&turn.goroutine()) {
                        *turn = Turn::NONE;
                    }
                }
            }
            What::Exec => self.background.clear(),
            _ => {}
        }
    }
}
