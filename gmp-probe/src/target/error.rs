//! Why a process cannot be a target.

use super::{
    Starting,
    go::BinaryError,
    process::{MemoryError, Process, ProcessError},
};
use gmp_probe_common::ids::Pid;

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error("pid {pid} ({name}) is not a Go program; `gmp-probe list` shows the Go processes")]
    NotGo { pid: Pid, name: String },
    #[error(
        "cannot trace pid {pid} ({name}): {reason}; gmp-probe reads 64-bit programs built by \
         go1.17 to go1.27, unless they are packed or obfuscated"
    )]
    Unsupported { pid: Pid, name: String, reason: String },
    /// [`Starting::retry`] tries again in microseconds.
    #[error("the Go runtime of pid {} has not started yet; try again once it runs", .0.pid())]
    NotStarted(Box<Starting>),
    #[error(transparent)]
    Process(#[from] ProcessError),
    #[error(transparent)]
    Memory(#[from] MemoryError),
    #[error(transparent)]
    File(anyhow::Error),
}

impl TargetError {
    pub(super) fn from_binary(process: &Process, error: BinaryError) -> Self {
        let (pid, name) = (process.pid(), process.name_now().unwrap_or(process.name().into()));
        match error {
            BinaryError::NotGo => Self::NotGo { pid, name },
            BinaryError::Unsupported(reason) => Self::Unsupported { pid, name, reason },
        }
    }
}
