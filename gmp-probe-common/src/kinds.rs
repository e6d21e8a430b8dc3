//! The closed vocabularies of the records. Their snake-case names appear in JSON and metrics.

use bytemuck::{CheckedBitPattern, NoUninit};

/// Declares a byte-sized enum together with its names and the list of its values.
#[macro_export]
macro_rules! vocabulary {
    (
        $(#[$meta:meta])*
        $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+ }
    ) => {
        $(#[$meta])*
        #[repr(u8)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$variant_meta])* $variant,)+ }

        impl $name {
            pub const COUNT: usize = [$($text),+].len();
            /// In order of discriminant, so `value as usize` indexes it.
            pub const ALL: [Self; Self::COUNT] = [$(Self::$variant),+];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }

        impl ::core::fmt::Display for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

macro_rules! record_vocabulary {
    ($(#[$meta:meta])* $name:ident $variants:tt) => {
        vocabulary! {
            $(#[$meta])*
            #[derive(CheckedBitPattern, NoUninit, Default)]
            #[cfg_attr(feature = "serde", derive(serde::Serialize))]
            #[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
            $name $variants
        }
    };
}

record_vocabulary! {
    /// What a thread is to the runtime.
    Role {
        #[default]
        Unknown = "unknown",
        Worker = "worker",
        Sysmon = "sysmon",
        /// Wired to one goroutine by `LockOSThread`.
        Locked = "locked",
        Template = "template",
        /// A C thread that has called into Go.
        Extra = "extra",
        /// A thread without an M.
        CThread = "c_thread",
    }
}

record_vocabulary! {
    /// Why a thread gave up its CPU of its own accord.
    SleepReason {
        #[default]
        Unknown = "unknown",
        /// Parked for want of work.
        Idle = "idle",
        /// Parked until its locked goroutine can run.
        LockedGoroutine = "locked_goroutine",
        /// Back from a syscall or a C call, and found no P.
        NoP = "no_p",
        /// Stopped with the world, or waiting for the other Ps to stop or reach a safe point.
        StopTheWorld = "stop_the_world",
        Netpoll = "netpoll",
        Sysmon = "sysmon",
        /// The few microseconds that a thief waits before it takes `runnext`.
        StealBackoff = "steal_backoff",
        RuntimeLock = "runtime_lock",
        Syscall = "syscall",
        Cgo = "cgo",
        /// In the kernel without having told the runtime.
        RawSyscall = "raw_syscall",
        PageFault = "page_fault",
        /// Any other wait of the runtime's own.
        Runtime = "runtime",
        /// SIGSTOP, a debugger or the freezer.
        Stopped = "stopped",
    }
}

record_vocabulary! {
    /// Why a sleeping thread was woken.
    WakeCause {
        #[default]
        Unknown = "unknown",
        /// A goroutine was created or became runnable.
        Ready = "ready",
        /// A P was passed on by `handoffp`.
        Handoff = "handoff",
        /// A descriptor became ready, or a poll's results were injected.
        Poller = "poller",
        /// A deadline passed, or a new timer needed a thread to watch it.
        Timer = "timer",
        LockedGoroutine = "locked_goroutine",
        WorldRestart = "world_restart",
        /// A thread that found work woke another to look for more.
        WorkSearch = "work_search",
        /// A goroutine yielded or was preempted.
        Yield = "yield",
        /// A runtime lock or note was released.
        Runtime = "runtime",
        Signal = "signal",
        /// A syscall, C call or page fault finished.
        CallReturn = "call_return",
    }
}

record_vocabulary! {
    /// `p.status`, with the runtime's own numbering.
    PStatus {
        #[default]
        Idle = "idle",
        Running = "running",
        /// Unused from Go 1.26, which leaves the P marked running during a syscall.
        Syscall = "syscall",
        Stopped = "stopped",
        Dead = "dead",
    }
}

record_vocabulary! {
    /// What a thread on a CPU is doing.
    Activity {
        #[default]
        Goroutine = "goroutine",
        Scheduler = "scheduler",
        /// Looking for work.
        Spinning = "spinning",
        Syscall = "syscall",
        Cgo = "cgo",
    }
}

record_vocabulary! {
    /// What made a thread take a sample.
    Occasion {
        #[default]
        Tick = "tick",
        SwitchOut = "switch_out",
        /// It woke another thread to hand off a P or to restart the world.
        Wake = "wake",
    }
}

record_vocabulary! {
    /// What the detail layer sees.
    Stage {
        #[default]
        Stopm = "stopm",
        Startm = "startm",
        Handoffp = "handoffp",
        FutexWake = "futex_wake",
        /// A futex wake returned without having found a sleeper.
        NoSleeper = "no_sleeper",
    }
}

record_vocabulary! {
    RecordKind {
        #[default]
        Identity = "identity",
        Sleep = "sleep",
        Wake = "wake",
        Resume = "resume",
        Tick = "tick",
        Sample = "sample",
        Stack = "stack",
        Sightings = "sightings",
        Detail = "detail",
        Exit = "exit",
        Exec = "exec",
        Lost = "lost",
        KernelStack = "kernel_stack",
        MajorFault = "major_fault",
        Glimpse = "glimpse",
        Counters = "counters",
        /// It only wakes the collector, so that the governor has its turn.
        Alarm = "alarm",
    }
}

record_vocabulary! {
    /// Where a BPF program is attached.
    Hook {
        #[default]
        SchedSwitch = "sched_switch",
        SchedWaking = "sched_waking",
        SchedWakeupNew = "sched_wakeup_new",
        SchedMigrateTask = "sched_migrate_task",
        SchedProcessExit = "sched_process_exit",
        SchedProcessExec = "sched_process_exec",
        Tick = "tick:hrtimer_expire_exit",
        SoftirqExit = "softirq_exit",
        SignalGenerate = "signal_generate",
        FutexEnter = "futex:sys_enter",
        FutexExit = "futex:sys_exit",
        Stopm = "runtime.stopm",
        Startm = "runtime.startm",
        Handoffp = "runtime.handoffp",
        TimedSleep = "timed_sleep:hrtimer_setup",
        MajorFault = "major_fault",
        /// Runs over all tasks when the collector asks.
        Census = "census",
    }
}
