//! Starts `-- PROGRAM ARGS` in two steps, so that probes can be in place before its first instruction.

use crate::{os::SudoCaller, sanitise::sanitise};
use anyhow::{Context, Result, anyhow};
use gmp_probe_common::ids::Pid;
use std::{
    ffi::OsString,
    io::{self, Read, Write},
    os::{
        fd::{AsRawFd, RawFd},
        unix::{ffi::OsStrExt, net::UnixStream, process::CommandExt},
    },
    process::{Child, Command, Stdio},
    thread::{self, JoinHandle},
};

/// A child that has forked and waits to exec. If this is dropped, the program never runs.
pub struct HeldProgram {
    name: String,
    pid: Pid,
    gate: UnixStream,
    /// `Command::spawn` returns only after the exec, so it needs a thread of its own.
    spawner: JoinHandle<io::Result<Child>>,
}

impl HeldProgram {
    /// Forks as the user who called sudo. `command_line` is the program and then its arguments.
    pub fn fork(command_line: &[OsString], stdout: Stdio) -> Result<Self> {
        let (program, arguments) = command_line.split_first().context("no program follows `--`")?;
        let name = sanitise(program.as_bytes());
        let mut command = Command::new(program);
        command.args(arguments).stdout(stdout);
        if let Some(caller) = SudoCaller::find() {
            caller.impersonate(&mut command);
        }

        let (mut gate, child_gate) = UnixStream::pair()?;
        let parent_end = gate.as_raw_fd();
        // SAFETY: `wait_at_gate` makes only async-signal-safe calls and does not allocate.
        unsafe { command.pre_exec(move || wait_at_gate(&child_gate, parent_end)) };
        let spawner = thread::spawn(move || command.spawn());

        let mut pid = [0; 4];
        if let Err(error) = gate.read_exact(&mut pid) {
            return Err(explain(&name, finish(spawner).err().unwrap_or(error)));
        }
        Ok(Self { name, pid: Pid(u32::from_ne_bytes(pid)), gate, spawner })
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Lets the child exec, and returns once it has. Wait on the [`Child`] for its status; until
    /// then its pid cannot be reused, so a process opened for it is the right one.
    pub fn release(mut self) -> Result<Child> {
        let started = self.gate.write_all(&[1]).and_then(|()| finish(self.spawner));
        started.map_err(|error| explain(&self.name, error))
    }
}

fn finish(spawner: JoinHandle<io::Result<Child>>) -> io::Result<Child> {
    spawner.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs in the child, between fork and exec.
fn wait_at_gate(mut gate: &UnixStream, parent_end: RawFd) -> io::Result<()> {
    // SAFETY: this is the child's copy, which nothing else uses. Left open, it would hide the
    // parent's death.
    unsafe { rustix::io::close(parent_end) };
    gate.write_all(&std::process::id().to_ne_bytes())?;
    if gate.read_exact(&mut [0]).is_err() {
        // SAFETY: `_exit` is async-signal-safe. Nobody may be left to hear of an error.
        unsafe { libc::_exit(1) }
    }
    Ok(())
}

fn explain(name: &str, error: io::Error) -> anyhow::Error {
    let remedy = match error.kind() {
        io::ErrorKind::NotFound if name.contains('=') => "to set a variable, put `env` before it",
        io::ErrorKind::NotFound if name.contains('/') => "check the path",
        io::ErrorKind::NotFound => "give its path, as in ./NAME; sudo replaces PATH with its own",
        io::ErrorKind::PermissionDenied => {
            "it must be a file that the user who called sudo may run"
        }
        _ => "check that it runs on its own",
    };
    anyhow!("cannot run {name}: {error}; {remedy}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::process::Process;

    fn fork(command_line: &[&str]) -> HeldProgram {
        let command_line: Vec<_> = command_line.iter().map(OsString::from).collect();
        HeldProgram::fork(&command_line, Stdio::null()).unwrap()
    }

    #[test]
    fn the_program_runs_under_the_announced_pid_only_when_released() {
        let held = fork(&["sh", "-c", "exit 7"]);
        let process = Process::open(held.pid()).unwrap();
        assert_eq!(process.executable_path().unwrap(), std::env::current_exe().unwrap());
        let mut child = held.release().unwrap();
        assert_eq!(Pid(child.id()), process.pid());
        assert_eq!(child.wait().unwrap().code(), Some(7));
    }

    #[test]
    fn a_missing_program_is_named_with_the_remedy() {
        let error = fork(&["no-such-program"]).release().unwrap_err().to_string();
        assert!(error.contains("cannot run no-such-program") && error.contains("PATH"), "{error}");
    }
}
