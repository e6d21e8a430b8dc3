//! The hooks, in groups that go on and come off together.

use crate::event::Level;
use gmp_probe_common::kinds::Hook;

/// In the order in which they are attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeSet {
    /// Exits and execs.
    Lifecycle,
    /// The kernel's scheduler: who sleeps, who wakes whom, who waits for a CPU.
    Switches,
    /// Looks at running code and at Go's scheduler, from timer interrupts.
    Tick,
    /// Times packets that reach an idle host.
    Softirqs,
    Futex,
    /// In each target's own text.
    Uprobes,
}

impl ProbeSet {
    pub const ALL: [Self; 6] =
        [Self::Lifecycle, Self::Switches, Self::Tick, Self::Softirqs, Self::Futex, Self::Uprobes];

    pub fn hooks(self) -> &'static [Hook] {
        match self {
            Self::Lifecycle => &[Hook::SchedProcessExit, Hook::SchedProcessExec],
            // No switch may be seen before its wake can.
            Self::Switches => &[
                Hook::SchedWakeupNew,
                Hook::SchedWaking,
                Hook::SchedSwitch,
                Hook::SchedMigrateTask,
            ],
            Self::Tick => &[Hook::Tick, Hook::SignalGenerate],
            Self::Softirqs => &[Hook::SoftirqExit],
            Self::Futex => &[Hook::FutexEnter, Hook::FutexExit],
            Self::Uprobes => &[Hook::Stopm, Hook::Startm, Hook::Handoffp],
        }
    }

    pub fn of(hook: Hook) -> Self {
        Self::ALL
            .into_iter()
            .find(|set| set.hooks().contains(&hook))
            .expect("each hook is in a set")
    }

    pub fn is_used_at(self, level: Level) -> bool {
        level == Level::Full || !matches!(self, Self::Futex | Self::Uprobes)
    }
}

/// Without one of these, verdicts would be wrong. The others only add detail.
pub fn is_essential(hook: Hook) -> bool {
    matches!(ProbeSet::of(hook), ProbeSet::Lifecycle | ProbeSet::Switches | ProbeSet::Tick)
        && !matches!(hook, Hook::SchedMigrateTask | Hook::SignalGenerate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hook_is_in_one_set() {
        let mut hooks = ProbeSet::ALL.map(ProbeSet::hooks).concat();
        hooks.sort();
        assert_eq!(hooks, Hook::ALL);
    }
}
