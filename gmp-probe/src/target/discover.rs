//! Finds the Go processes that gmp-probe can see.

use super::{
    GoModule, TargetError,
    process::{Process, ProcessError},
};
use anyhow::{Context, Result};
use gmp_probe_common::ids::Pid;

/// What one scan found.
#[derive(Debug, Default)]
pub struct Found {
    /// In order of pid. Those that gmp-probe does not support are here too.
    pub processes: Vec<Process>,
    /// How many processes could not be examined for lack of privilege.
    pub denied: usize,
}

pub fn scan() -> Result<Found> {
    let mut found = Found::default();
    for pid in pids()? {
        match go_process(pid) {
            Ok(process) => found.processes.push(process),
            Err(TargetError::Process(error @ ProcessError::ForeignProc(_))) => Err(error)?,
            Err(TargetError::Process(ProcessError::Denied(_)) | TargetError::File(_)) => {
                found.denied += 1;
            }
            // Not Go, a kernel thread, or a process that has just exited.
            Err(_) => {}
        }
    }
    Ok(found)
}

fn go_process(pid: Pid) -> Result<Process, TargetError> {
    let process = Process::open(pid)?;
    match GoModule::find(&process) {
        Ok(_) | Err(TargetError::Unsupported { .. }) => Ok(process),
        Err(error) => Err(error),
    }
}

/// Of all processes, in order.
pub fn pids() -> Result<Vec<Pid>> {
    let entries = std::fs::read_dir("/proc").context("cannot list the processes in /proc")?;
    let pid = |entry: std::fs::DirEntry| entry.file_name().to_str()?.parse().ok().map(Pid);
    let mut pids: Vec<_> = entries.flatten().filter_map(pid).collect();
    pids.sort();
    Ok(pids)
}
