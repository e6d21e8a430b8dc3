//! A process's directory in /proc. Once open, it never shows a later process with the same pid.

use super::ProcessError;
use gmp_probe_common::ids::Pid;
use procfs::FromRead;
use rustix::fs::{
    CWD, Dir, FileType, Mode, OFlags, ResolveFlags, fstat, openat, openat2, readlinkat,
};
use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::ffi::OsStringExt,
    },
    path::{Path, PathBuf},
    str::FromStr,
};

/// Names a file without opening it, so that a FIFO or device has no say.
pub(super) const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
pub(super) const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC);

#[derive(Debug)]
pub(super) struct ProcDir {
    pid: Pid,
    fd: OwnedFd,
}

impl ProcDir {
    pub fn open(pid: Pid) -> Result<Self, ProcessError> {
        let fd = openat(CWD, format!("/proc/{pid}"), HANDLE, Mode::empty());
        Ok(Self { pid, fd: fd.map_err(|error| ProcessError::new(pid, error))? })
    }

    pub fn own() -> Result<Self, ProcessError> {
        Self::open(Pid(std::process::id()))
    }

    pub fn error(&self, error: impl Into<io::Error>) -> ProcessError {
        ProcessError::new(self.pid, error)
    }

    pub fn handle(&self, name: &str) -> io::Result<OwnedFd> {
        Ok(openat(&self.fd, name, HANDLE, Mode::empty())?)
    }

    /// Resolves `path` as the process would: no symlink or `..` leads out of its root.
    pub fn handle_in_root(&self, path: &Path) -> io::Result<OwnedFd> {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        Ok(openat2(self.handle("root")?, path, HANDLE, Mode::empty(), resolve)?)
    }

    pub fn link(&self, name: &str) -> Result<PathBuf, ProcessError> {
        let target = readlinkat(&self.fd, name, Vec::new()).map_err(|error| self.error(error))?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    pub fn bytes(&self, name: &str) -> Result<Vec<u8>, ProcessError> {
        let file = openat(&self.fd, name, READ, Mode::empty()).map_err(|e| self.error(e))?;
        let mut bytes = Vec::with_capacity(4096);
        // `take` hides the `File`, whose own `read_to_end` asks for a size that /proc lacks.
        File::from(file).take(u64::MAX).read_to_end(&mut bytes).map_err(|e| self.error(e))?;
        Ok(bytes)
    }

    /// Lossy, because the process chooses its name and paths, and they need not be UTF-8.
    pub fn text(&self, name: &str) -> Result<String, ProcessError> {
        Ok(String::from_utf8_lossy(&self.bytes(name)?).into_owned())
    }

    pub fn parse<T: FromRead>(&self, name: &str) -> Result<T, ProcessError> {
        T::from_read(self.text(name)?.as_bytes()).map_err(|e| self.error(io::Error::other(e)))
    }

    pub fn status_field<T: FromStr>(&self, key: &str) -> Result<T, ProcessError> {
        field(&self.text("status")?, key)
            .ok_or_else(|| self.error(io::Error::other(format!("its status has no {key}"))))
    }

    pub fn entries(&self, name: &str) -> Result<Vec<String>, ProcessError> {
        entries(&self.fd, Path::new(name), |_| true).map_err(|error| self.error(error))
    }
}

/// Opens a [`HANDLE`] for reading.
pub(super) fn open_regular(handle: OwnedFd) -> io::Result<File> {
    if !FileType::from_raw_mode(fstat(&handle)?.st_mode).is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
}

/// The names in a directory that `keep` accepts, without `.` and `..`.
pub(super) fn entries(
    parent: impl AsFd,
    path: &Path,
    keep: impl Fn(&rustix::fs::DirEntry) -> bool,
) -> io::Result<Vec<String>> {
    let dir = Dir::new(openat(parent, path, READ | OFlags::DIRECTORY, Mode::empty())?)?;
    let names = dir.map_while(Result::ok).filter(keep);
    let names = names.map(|entry| entry.file_name().to_string_lossy().into_owned());
    Ok(names.filter(|name| name != "." && name != "..").collect())
}

/// The value on the line `key: value` or `key value`.
pub(super) fn field<T: FromStr>(text: &str, key: &str) -> Option<T> {
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix([':', ' ']))?;
    value.trim().parse().ok()
}
