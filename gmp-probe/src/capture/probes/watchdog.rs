//! Takes the probes off when the collector cannot govern them: at Ctrl-Z, or when it is blocked.

use super::links::{Links, SharedLinks};
use crate::{os::is_ignored, target::process::ClockOffset};
use procfs::process::{ProcState, Process};
use rustix::{
    event::{PollFd, PollFlags, poll},
    time::{
        Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
        timerfd_settime,
    },
};
use signal_hook::{
    consts::{SIGTSTP, SIGTTIN, SIGTTOU},
    low_level,
};
use std::{
    io::{self, Read},
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::Arc,
    thread,
};

/// Two of the collector's longest pauses.
const PATIENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
const NEVER: Timespec = Timespec { tv_sec: 0, tv_nsec: 0 };

/// Its thread sleeps for as long as it is fed. It outlives this, since Ctrl-Z must go on working.
pub struct Watchdog(Arc<OwnedFd>);

impl Watchdog {
    /// It watches the calling thread, from the first feeding on.
    pub fn start(links: SharedLinks, clock: ClockOffset) -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = Arc::new(timerfd_create(TimerfdClockId::Monotonic, flags)?);
        let (suspensions, notifier) = UnixStream::pair()?;
        suspensions.set_nonblocking(true)?;
        for signal in [SIGTSTP, SIGTTIN, SIGTTOU].into_iter().filter(|it| !is_ignored(*it)) {
            low_level::pipe::register(signal, notifier.try_clone()?)?;
        }
        let collector = rustix::thread::gettid().as_raw_pid();
        let guard = Guard { links, clock, collector, timer: timer.clone(), suspensions };
        thread::Builder::new().name("watchdog".into()).spawn(move || {
            let _kept_open = notifier;
            loop {
                guard.wait_and_act();
            }
        })?;
        Ok(Self(timer))
    }

    pub fn feed(&self) {
        self.set(PATIENCE);
    }

    fn set(&self, period: Timespec) {
        let schedule = Itimerspec { it_value: period, it_interval: period };
        timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &schedule).expect("a valid timer");
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.set(NEVER);
    }
}

struct Guard {
    links: SharedLinks,
    clock: ClockOffset,
    collector: i32,
    timer: Arc<OwnedFd>,
    suspensions: UnixStream,
}

impl Guard {
    fn wait_and_act(&self) {
        let mut sources = [
            PollFd::new(&self.timer, PollFlags::IN),
            PollFd::new(&self.suspensions, PollFlags::IN),
        ];
        // It fails only if a signal interrupts it.
        _ = poll(&mut sources, None);
        // The collector may be attaching, and is no longer overdue once it has finished.
        let mut links = self.links.lock();
        if self.take_suspensions() {
            self.cut(&mut links);
            // The lock is held, or the collector could attach again before it stops.
            _ = low_level::emulate_default_handler(SIGTSTP);
            self.take_suspensions();
        } else if rustix::io::read(&self.timer, &mut [0; 8]).is_ok() && self.is_collector_blocked()
        {
            self.cut(&mut links);
        }
    }

    fn take_suspensions(&self) -> bool {
        let mut bytes = Vec::new();
        _ = (&self.suspensions).read_to_end(&mut bytes);
        !bytes.is_empty()
    }

    /// One that is only short of CPU will be back, and is watching just what it should.
    fn is_collector_blocked(&self) -> bool {
        let state = || Process::myself()?.task_from_tid(self.collector)?.stat()?.state();
        !matches!(state(), Ok(ProcState::Running))
    }

    fn cut(&self, links: &mut Links) {
        links.cut_at.get_or_insert(self.clock.now());
        links.detach_all();
    }
}
