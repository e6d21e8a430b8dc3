//! Warnings and diagnostics, on stderr.

use log::LevelFilter::{Debug, Error, Warn};
use std::{
    io::{self, IsTerminal, Write},
    sync::{Mutex, MutexGuard, PoisonError},
};

const MAX_HELD: usize = 1000;

/// Set while a full screen covers stderr.
static BACKLOG: Mutex<Option<Backlog>> = Mutex::new(None);

#[derive(Default)]
struct Backlog {
    lines: Vec<String>,
    latest: Option<String>,
    stderr_is_covered: bool,
}

fn backlog() -> MutexGuard<'static, Option<Backlog>> {
    BACKLOG.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start(verbosity: u8) {
    let (own, libraries) =
        [(Warn, Error), (Debug, Warn), (Debug, Debug)][usize::from(verbosity.min(2))];
    env_logger::Builder::new()
        .filter_level(libraries)
        .filter_module("gmp_probe", own)
        .format(|out, record| {
            let line = format!("gmp-probe: {}\n", record.args());
            if let Some(backlog) = &mut *backlog() {
                backlog.latest = Some(record.args().to_string());
                if backlog.stderr_is_covered {
                    backlog.lines.extend((backlog.lines.len() < MAX_HELD).then_some(line));
                    return Ok(());
                }
            }
            out.write_all(line.as_bytes())
        })
        .init();
}

/// A line on stderr. If that is full or closed, the results still matter.
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write;
        _ = writeln!(anstream::stderr(), $($text)*);
    }};
}
pub(super) use say;

/// Keeps log lines off the terminal until it is dropped, and then prints them.
pub struct Held(());

impl Held {
    pub fn begin() -> Self {
        let stderr_is_covered = io::stderr().is_terminal();
        *backlog() = Some(Backlog { stderr_is_covered, ..Backlog::default() });
        Self(())
    }

    /// The last message since the last call.
    pub fn take_latest(&self) -> Option<String> {
        backlog().as_mut()?.latest.take()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let lines = backlog().take().unwrap_or_default().lines;
        // It fails only if the terminal has gone.
        _ = io::stderr().write_all(lines.concat().as_bytes());
    }
}
