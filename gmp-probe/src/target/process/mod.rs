//! A live process as the kernel shows it. Nothing here knows about Go.

mod cgroup;
mod clock;
mod container;
mod mapping;
mod memory;
mod memory_limit;
mod proc_dir;
mod quota;
mod thread;

pub use clock::ClockOffset;
pub use mapping::Mapping;
pub use memory::{Memory, MemoryError};
pub use memory_limit::MemoryLimits;
pub use quota::CpuQuota;
pub use thread::{KernelWait, Task, TaskState};

use crate::sanitise::sanitise;
use gmp_probe_common::ids::Pid;
use proc_dir::{ProcDir, field};
use procfs::process::{Stat, StatFlags};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{AtFlags, FileType, StatxFlags, statx},
    io::Errno,
    process::{PidfdFlags, pidfd_open},
    thread::sched_getaffinity,
};
use std::{
    fs, io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

/// Why a process cannot be examined.
#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    #[error("there is no process with pid {0}; `gmp-probe list` shows the Go processes")]
    NotFound(Pid),
    #[error("pid {0} has exited and is a zombie; `gmp-probe list` shows the running Go processes")]
    Zombie(Pid),
    #[error(
        "pid {0} is a kernel thread, not a Go program; `gmp-probe list` shows the Go processes"
    )]
    KernelThread(Pid),
    #[error(
        "no permission to read pid {0}; run gmp-probe with sudo, or in a container give it \
         CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH (`gmp-probe doctor` lists all that it needs)"
    )]
    Denied(Pid),
    #[error(
        "cannot look up pid {0}: /proc does not show gmp-probe's pid namespace; \
         mount it with `mount -t proc proc /proc`, or enter the mount namespace too"
    )]
    ForeignProc(Pid),
    #[error("cannot read pid {0} in /proc")]
    Io(Pid, #[source] io::Error),
}

impl ProcessError {
    fn new(pid: Pid, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::SRCH) => Self::NotFound(pid),
            Some(Errno::ACCESS | Errno::PERM) => Self::Denied(pid),
            _ => Self::Io(pid, error),
        }
    }
}

/// Tells cheaply whether a pid still runs the same code.
#[derive(Debug, PartialEq, Eq)]
pub struct Image {
    start_ticks: u64,
    executable: PathBuf,
    /// Changes when a library is loaded.
    library_size: String,
}

/// One process, never confused with a later one that has the same pid. It stays valid over exec.
#[derive(Debug)]
pub struct Process {
    pid: Pid,
    pidfd: OwnedFd,
    dir: ProcDir,
    name: String,
}

impl Process {
    /// The kernel cuts `comm` to this length.
    pub const COMM_BYTES: usize = 15;

    /// `id` may be that of any of the process's threads.
    pub fn open(id: Pid) -> Result<Self, ProcessError> {
        let own_pid = std::process::id().to_string();
        if !fs::read_link("/proc/self").is_ok_and(|link| link == Path::new(&own_pid)) {
            return Err(ProcessError::ForeignProc(id));
        }
        let status = ProcDir::open(id)?.text("status")?;
        let pid = field(&status, "Tgid").map(Pid).ok_or(ProcessError::NotFound(id))?;
        let dir = ProcDir::open(pid)?;
        let raw = rustix::process::Pid::from_raw(pid.0 as i32).ok_or(ProcessError::NotFound(id))?;
        let pidfd = pidfd_open(raw, PidfdFlags::empty()).map_err(|e| ProcessError::new(pid, e))?;

        // Reading through `dir` after opening the pidfd proves that both name the same process.
        let stat: Stat = dir.parse("stat")?;
        if stat.flags & StatFlags::PF_KTHREAD.bits() != 0 {
            return Err(ProcessError::KernelThread(pid));
        }
        if matches!(stat.state, 'Z' | 'X') {
            return Err(ProcessError::Zombie(pid));
        }
        // The kernel shows this link only to those who may inspect the process.
        let executable = dir.link("exe")?;
        let name = full_name(&dir.bytes("comm")?, &executable);
        Ok(Self { pid, pidfd, dir, name })
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub fn is_alive(&self) -> bool {
        let mut exit = [PollFd::new(&self.pidfd, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut exit, Some(&Timespec::default()))) == Ok(0)
    }

    /// The sanitised name that the process had when it was opened.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// After an exec, that of the new program.
    pub fn name_now(&self) -> Option<String> {
        Some(full_name(&self.dir.bytes("comm").ok()?, &self.dir.link("exe").ok()?))
    }

    pub fn memory(&self) -> Memory {
        Memory::of(self.pid)
    }

    /// A path, or what /proc shows in its place: `socket:[N]`, `pipe:[N]`.
    pub fn descriptor_name(&self, descriptor: u32) -> Option<String> {
        Some(sanitise(self.dir.link(&format!("fd/{descriptor}")).ok()?.as_os_str().as_bytes()))
    }

    /// Whether the descriptor is a pipe, with a name or without, or a terminal or other device.
    pub fn is_stream(&self, descriptor: u32) -> bool {
        let handle = self.dir.handle(&format!("fd/{descriptor}"));
        let kind = |handle| {
            // A file system that hangs must not hang us, so it is not asked for fresh facts.
            let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
            Some(FileType::from_raw_mode(
                statx(handle, "", flags, StatxFlags::TYPE).ok()?.stx_mode.into(),
            ))
        };
        matches!(handle.ok().and_then(kind), Some(FileType::Fifo | FileType::CharacterDevice))
    }

    pub fn image(&self) -> Result<Image, ProcessError> {
        Ok(Image {
            start_ticks: self.dir.parse::<Stat>("stat")?.starttime,
            executable: self.dir.link("exe")?,
            library_size: self.dir.status_field("VmLib")?,
        })
    }

    /// How many CPUs the main thread may run on.
    pub fn allowed_cpus(&self) -> Result<u32, ProcessError> {
        // Unlike the mask in /proc, this leaves out CPUs that are offline or not plugged in.
        let allowed = sched_getaffinity(rustix::process::Pid::from_raw(self.pid.0 as i32));
        Ok(allowed.map_err(|error| ProcessError::new(self.pid, error))?.count())
    }
}

/// `comm`, or the executable's name where `comm` is only the start of it.
fn full_name(comm: &[u8], executable: &Path) -> String {
    let comm = comm.strip_suffix(b"\n").unwrap_or(comm);
    let file = mapping::file_name(executable).as_bytes();
    sanitise(if comm.len() == Process::COMM_BYTES && file.starts_with(comm) { file } else { comm })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_comm_is_completed_from_the_executable() {
        let executable = Path::new("/bin/kube-controller-manager (deleted)");
        assert_eq!(full_name(b"kube-controller\n", executable), "kube-controller-manager");
        assert_eq!(full_name(b"kube\n", executable), "kube");
    }
}
