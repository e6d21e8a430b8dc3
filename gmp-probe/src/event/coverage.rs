//! What a capture looks at. Silence means something only where it does.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    pub sleeps: SleepsSeen,
    /// Go's Ps, queues and timers are sampled. That takes a Go program whose layout has been read.
    pub scheduler: bool,
}

impl Coverage {
    /// The probes are off.
    pub const NOTHING: Self = Self { sleeps: SleepsSeen::None, scheduler: false };
}

/// Which of the threads' sleeps have events of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SleepsSeen {
    #[default]
    None,
    /// Only those that keep a P while something looks. The others come as `Counters`.
    Glimpsed,
    /// Those that are long or keep a P. The others come as `Sums`.
    Notable,
    All,
}

impl SleepsSeen {
    /// Threads sleep, and give up their Ps, without an event to say so.
    pub fn leaves_some_out(self) -> bool {
        matches!(self, Self::Glimpsed | Self::Notable)
    }
}
