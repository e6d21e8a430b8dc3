//! Causes that lie behind what the threads and Ps seem to do.

use super::{Cause, Evidence, Kind, Suspects, blame::code, charge::Charge};
use crate::{
    event::{RuntimeWork, Stack},
    model::{Interval, ProcSpan, Wait},
};

impl Evidence<'_> {
    pub(super) fn overrule(&self, mut charge: Charge, wait: &Wait) -> Charge {
        use Kind::{
            CpuContention, GcPressure, LostWakeup, MemoryPressure, PHeldInPageFault,
            RuntimeLockContention,
        };
        let window = wait.during;
        let is_fault = charge.cause == Cause::Found(PHeldInPageFault);
        let is_obscure =
            matches!(charge.cause, Cause::Host | Cause::Unexplained | Cause::Found(LostWakeup));
        // A fork holds the address space while it copies it, and whoever writes to memory then waits.
        if (is_fault || is_obscure || charge.cause == Cause::Found(CpuContention))
            && let Some(fork) = self.mostly_in(window, Kind::PHeldInRawSyscall, Stack::is_forking)
        {
            return fork;
        }
        // No P can run or steal timers while their heap is locked.
        let sorts_timers = |stack: &Stack| stack.runtime_work() == Some(RuntimeWork::Timers);
        if (is_obscure || charge.cause == Cause::Found(RuntimeLockContention))
            && let Some(sorting) = self.mostly_in(window, Kind::UnpreemptibleCode, sorts_timers)
        {
            return sorting;
        }
        if self.memory.was_short(window).is_some_and(|has_hurt| is_fault || is_obscure && has_hurt)
        {
            // Whoever faults is a victim.
            charge.suspects = Suspects::default();
            return charge.because(MemoryPressure);
        }
        if charge.cause == Cause::Found(GcPressure) {
            charge.suspects.clone_from(&self.gc.allocators);
        }
        charge
    }

    /// The charge to the Ps whose stacks pass `test`, if one did for most of `window`.
    fn mostly_in(
        &self,
        window: Interval,
        kind: Kind,
        test: impl Fn(&Stack) -> bool,
    ) -> Option<Charge> {
        let passes = |span: &ProcSpan| span.stack.as_ref().is_some_and(&test);
        let spans = self.scheduler.procs().iter().flat_map(|timeline| timeline.during(window));
        let extents = spans.filter(|(_, span)| passes(span)).map(|(extent, _)| extent);
        let judge = |_, span: &ProcSpan| passes(span).then(|| (Cause::Found(kind), code(span)));
        window.is_mostly(window.covered_by(extents)).then(|| self.tally(window, None, judge))
    }
}
