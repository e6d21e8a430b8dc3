//! Delay by culprit stack, and sleep time by stack.

use crate::{
    event::Stack,
    model::{Cause, Interval, Observer, SleepKind, Stall, Suspect, Thread, ThreadState},
};
use gmp_probe_common::{kinds::SleepReason, sums::Sums, time::Nanos};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

#[derive(PartialEq, Eq, Hash)]
pub enum Site {
    Stall { cause: Cause, stack: Option<Stack>, process: Option<String> },
    Sleep { kind: SleepKind, stack: Option<Stack> },
}

#[derive(Default)]
pub struct Profile(IndexMap<Site, Nanos, FxBuildHasher>);

impl Profile {
    pub fn sites(&self) -> impl Iterator<Item = (&Site, Nanos)> {
        self.0.iter().map(|(site, time)| (site, *time))
    }

    fn add(&mut self, site: Site, time: Nanos) {
        if time > Nanos::ZERO {
            *self.0.entry(site).or_default() += time;
        }
    }
}

impl Observer for Profile {
    fn thread_span(&mut self, thread: &Thread, during: Interval, state: ThreadState) {
        if let ThreadState::Asleep(kind) = state {
            self.add(Site::Sleep { kind, stack: thread.stack.clone() }, during.len());
        }
    }

    fn sums(&mut self, _: &Thread, sums: &Sums) {
        for (reason, sum) in SleepReason::ALL.into_iter().zip(sums.sleeps) {
            self.add(Site::Sleep { kind: SleepKind::new(reason, None), stack: None }, sum.total);
        }
    }

    fn stall(&mut self, stall: &Stall) {
        let (cause, delay) = (stall.cause, stall.delay());
        let site = |suspect: Option<&Suspect>| Site::Stall {
            cause,
            stack: suspect.and_then(Suspect::stack).cloned(),
            process: match suspect {
                Some(Suspect::Process(process)) => Some(format!("process {}", process.name)),
                _ => None,
            },
        };
        let mut rest = delay;
        for (suspect, share) in stall.suspects.shares().skip(1) {
            let part = Nanos((delay.0 as f64 * share) as u64).min(rest);
            self.add(site(Some(suspect)), part);
            rest = rest - part;
        }
        self.add(site(stall.suspects.chief()), rest);
    }
}
