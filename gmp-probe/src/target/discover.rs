//! Finds the Go processes that gmp-probe can see.

use super::{
    GoModule, TargetError,
    process::{Image, Process, ProcessError},
};
use anyhow::{Context, Result};
use gmp_probe_common::ids::Pid;
use rustc_hash::FxHashMap;

/// What one scan found.
#[derive(Debug, Default)]
pub struct Found {
    /// In order of pid. Those that gmp-probe does not support are here too.
    pub processes: Vec<Process>,
    /// How many processes could not be examined for lack of privilege.
    pub denied: usize,
}

/// Remembers its verdicts, so that a further scan reads only /proc.
#[derive(Default)]
pub struct Discovery {
    is_go: FxHashMap<Pid, (Image, bool)>,
}

impl Discovery {
    pub fn scan(&mut self) -> Result<Found> {
        let pids = pids()?;
        self.is_go.retain(|pid, _| pids.binary_search(pid).is_ok());

        let mut found = Found::default();
        for pid in pids {
            match self.go_process(pid) {
                Ok(process) => found.processes.extend(process),
                Err(TargetError::Process(error @ ProcessError::ForeignProc(_))) => Err(error)?,
                Err(TargetError::Process(ProcessError::Denied(_)) | TargetError::File(_)) => {
                    found.denied += 1;
                }
                // A kernel thread, or a process that has just exited.
                Err(_) => {}
            }
        }
        Ok(found)
    }

    fn go_process(&mut self, pid: Pid) -> Result<Option<Process>, TargetError> {
        let process = Process::open(pid)?;
        let image = process.image()?;
        let is_go = match self.is_go.get(&pid) {
            Some((known, is_go)) if *known == image => *is_go,
            _ => match GoModule::find(&process) {
                Ok(_) | Err(TargetError::Unsupported { .. }) => true,
                Err(TargetError::NotGo { .. }) => false,
                Err(error) => return Err(error),
            },
        };
        self.is_go.insert(pid, (image, is_go));
        Ok(is_go.then_some(process))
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
