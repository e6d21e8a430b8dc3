//! The signals that end a command in good order.

use crate::os::is_ignored;
use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    flag,
    iterator::Signals,
    low_level,
};
use std::{io, os::fd::AsFd, sync::Arc, thread, time::Duration};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Long enough for a recording to reach its disk meanwhile.
const PATIENCE_WITH_READER: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    /// None under `nohup`.
    hangup: Option<Signal>,
}

impl StopSignals {
    pub fn listen() -> Result<Self> {
        end_at_sigterm_if_blocked()?;
        let outlives_terminal = is_ignored(SIGHUP);
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: (!outlives_terminal).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {}
        }
    }
}

/// Once the capture is over, there is nothing left to end in good order.
pub fn end_at_once_from_now() -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, Arc::new(true.into()))?;
    }
    Ok(())
}

/// Good order includes the report, which a reader that has paused would never take.
fn end_at_sigterm_if_blocked() -> io::Result<()> {
    let mut requests = Signals::new([SIGTERM])?;
    thread::Builder::new().name("sigterm".into()).spawn(move || {
        requests.forever().next();
        while takes_output(io::stdout()) && takes_output(io::stderr()) {
            thread::sleep(Duration::from_millis(100));
        }
        _ = low_level::emulate_default_handler(SIGTERM);
    })?;
    Ok(())
}

fn takes_output(stream: impl AsFd) -> bool {
    poll(&mut [PollFd::new(&stream, PollFlags::OUT)], Some(&PATIENCE_WITH_READER)) != Ok(0)
}
