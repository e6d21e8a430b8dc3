//! What a process has mapped, and the files behind it.

use super::{Process, ProcessError, proc_dir::open_regular};
use crate::sanitise::sanitise;
use anyhow::Context;
use gmp_probe_common::ids::Address;
use rustix::fs::fstat;
use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

/// One line of `/proc/PID/maps`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: Address,
    pub end: Address,
    /// Where `start` lies in the file.
    pub offset: u64,
    pub executable: bool,
    /// Zero if no file is mapped.
    pub inode: u64,
    /// As the kernel prints it, unsanitised: a path, perhaps with ` (deleted)` after it, a name
    /// such as `[vdso]`, or nothing.
    pub path: PathBuf,
}

impl Mapping {
    pub fn contains(&self, address: Address) -> bool {
        (self.start..self.end).contains(&address)
    }

    /// The sanitised last component of the path.
    pub fn name(&self) -> String {
        sanitise(file_name(&self.path).as_bytes())
    }

    /// By hand, because the procfs crate rejects paths that are not UTF-8 and panics on `/SYSV`.
    fn parse(line: &[u8]) -> Option<Self> {
        let mut columns = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(columns.next()?).ok();
        let (range, permissions, offset, _device, inode) =
            (next()?, next()?, next()?, next()?, next()?);
        let (start, end) = range.split_once('-')?;
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        Some(Self {
            start: Address(hex(start)?),
            end: Address(hex(end)?),
            offset: hex(offset)?,
            executable: permissions.contains('x'),
            inode: inode.parse().ok()?,
            path: OsStr::from_bytes(columns.next().unwrap_or_default().trim_ascii_start()).into(),
        })
    }
}

pub(super) fn file_name(path: &Path) -> &OsStr {
    let name = path.file_name().unwrap_or_default().as_bytes();
    OsStr::from_bytes(name.strip_suffix(b" (deleted)").unwrap_or(name))
}

impl Process {
    /// In order of address, as they are now.
    pub fn mappings(&self) -> Result<Vec<Mapping>, ProcessError> {
        let maps = self.dir.bytes("maps")?;
        Ok(maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
    }

    /// The `path` that the main program's mappings have now.
    pub fn executable_path(&self) -> Result<PathBuf, ProcessError> {
        let path = self.dir.link("exe")?;
        let lines: Vec<_> = path.as_os_str().as_bytes().split(|&byte| byte == b'\n').collect();
        Ok(OsStr::from_bytes(&lines.join(&br"\012"[..])).into())
    }

    /// Opens the very file that is mapped, even if it has been deleted or replaced.
    pub fn open_mapping(&self, mapping: &Mapping) -> anyhow::Result<File> {
        self.mapped_file(mapping).and_then(open_regular).with_context(|| {
            format!(
                "cannot open {}, which pid {} has mapped; run gmp-probe with sudo, or give it \
                 CAP_DAC_READ_SEARCH and, for a deleted library, CAP_CHECKPOINT_RESTORE",
                sanitise(mapping.path.as_os_str().as_bytes()),
                self.pid
            )
        })
    }

    fn mapped_file(&self, mapping: &Mapping) -> io::Result<OwnedFd> {
        // Only `map_files` always has the answer, but it alone needs CAP_CHECKPOINT_RESTORE.
        let link = format!("map_files/{:x}-{:x}", mapping.start.0, mapping.end.0);
        self.dir.handle(&link).or_else(|_| {
            if self.executable_path().is_ok_and(|path| path == mapping.path) {
                return self.dir.handle("exe");
            }
            // After a chroot, the kernel prints paths from our root and not from the process's.
            let root = self.dir.link("root").map_err(io::Error::other)?;
            let path = mapping.path.strip_prefix(root).unwrap_or(&mapping.path);
            let file = self.dir.handle_in_root(path)?;
            // Devices are not compared: overlayfs and btrfs show different ones here and there.
            if fstat(&file)?.st_ino != mapping.inode {
                return Err(io::Error::other("another file has taken its place"));
            }
            Ok(file)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_may_hold_spaces_and_any_bytes() {
        let line = b"00400000-00452000 r-xp 00001000 08:02 173521      /a b/c\xff (deleted)";
        let mapping = Mapping::parse(line).unwrap();
        assert_eq!((mapping.start, mapping.offset), (Address(0x40_0000), 0x1000));
        assert_eq!((mapping.inode, mapping.executable), (173_521, true));
        assert_eq!(mapping.name(), "c�");
        assert_eq!(Mapping::parse(b"1000-2000 rw-p 00000000 00:00 0 ").unwrap().name(), "");
    }
}
