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
    /// Lets a process look at its own Ps when none of its threads runs.
    TimedSleeps,
    /// Tells which mappings fault. It comes on once a target needs it.
    Faults,
    Futex,
    /// In each target's own text.
    Uprobes,
}

impl ProbeSet {
    pub const ALL: [Self; 8] = [
        Self::Lifecycle,
        Self::Switches,
        Self::Tick,
        Self::Softirqs,
        Self::TimedSleeps,
        Self::Faults,
        Self::Futex,
        Self::Uprobes,
    ];

    pub fn hooks(self) -> &'static [Hook] {
        match self {
            Self::Lifecycle => &[Hook::SchedProcessExit, Hook::SchedProcessExec, Hook::Census],
            // No switch may be seen before its wake can.
            Self::Switches => &[
                Hook::SchedWakeupNew,
                Hook::SchedWaking,
                Hook::SchedSwitch,
                Hook::SchedMigrateTask,
                Hook::SignalGenerate,
            ],
            Self::Tick => &[Hook::Tick],
            Self::Softirqs => &[Hook::SoftirqExit],
            Self::TimedSleeps => &[Hook::TimedSleep],
            Self::Faults => &[Hook::MajorFault],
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
        match self {
            Self::Futex | Self::Uprobes => level == Level::Full,
            Self::Switches | Self::Softirqs => level != Level::Sampled,
            Self::TimedSleeps => level == Level::Sampled,
            Self::Lifecycle | Self::Tick | Self::Faults => true,
        }
    }

    /// Whether its cost follows the load, so that the governor can save it.
    pub fn can_be_shed(self) -> bool {
        !self.is_used_at(Level::Sampled)
    }
}

/// The hooks that `--probes all` attaches to any target.
pub fn usual_hooks() -> impl Iterator<Item = Hook> {
    let sets = ProbeSet::ALL.into_iter().filter(|set| set.is_used_at(Level::Full));
    let hooks = sets.flat_map(ProbeSet::hooks).copied();
    hooks.filter(|hook| !matches!(hook, Hook::Census | Hook::MajorFault))
}

/// Without one of these, verdicts would be wrong. The others only add detail.
pub fn is_essential(hook: Hook) -> bool {
    matches!(
        ProbeSet::of(hook),
        ProbeSet::Lifecycle | ProbeSet::Switches | ProbeSet::Tick | ProbeSet::TimedSleeps
    ) && !matches!(hook, Hook::SchedMigrateTask | Hook::SignalGenerate)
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
