//! Finds the directories of a process's cgroup and of its ancestors.
//!
//! The kernel prints cgroup paths and mount roots relative to the reader's cgroup namespace, so
//! either may start with `..`.

use super::{
    Process, ProcessError,
    proc_dir::{HANDLE, ProcDir, READ, entries},
};
use gmp_probe_common::ids::Pid;
use procfs::{ProcessCGroups, process::MountInfos};
use rustix::fs::{Mode, OFlags, ResolveFlags, fstatfs, openat2};
use std::{
    fs::File,
    io,
    os::fd::OwnedFd,
    path::{Component, Path, PathBuf},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    V1,
    V2,
}

/// Where a process is in the hierarchy that has `controller`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Membership {
    controller: &'static str,
    pub version: Version,
    pub path: PathBuf,
}

/// One cgroup's directory.
#[derive(Debug)]
pub(super) struct Cgroup {
    pub path: PathBuf,
    dir: OwnedFd,
}

impl Cgroup {
    pub fn open(&self, name: &str) -> io::Result<File> {
        open_beneath(&self.dir, Path::new(name), READ).map(File::from)
    }

    pub fn read(&self, name: &str) -> Option<String> {
        self.open(name).and_then(io::read_to_string).ok()
    }
}

impl Membership {
    pub fn of(process: &Process, controller: &'static str) -> Result<Option<Self>, ProcessError> {
        let ProcessCGroups(groups) = process.dir.parse("cgroup")?;
        let v1 =
            groups.iter().find(|group| group.controllers.iter().any(|name| name == controller));
        let v2 = groups.iter().find(|group| group.hierarchy == 0);
        let found = v1.map(|group| (Version::V1, group)).or(v2.map(|group| (Version::V2, group)));
        Ok(found.map(|(version, group)| Self {
            controller,
            version,
            path: group.pathname.clone().into(),
        }))
    }

    /// The cgroup and then its ancestors, as far up as any mount shows them. Our own mounts come
    /// first; a sidecar sees the cgroup only through the process's.
    pub fn ancestry(&self, process: &Process) -> Vec<Cgroup> {
        let through = |viewer: &ProcDir| self.ancestry_through(viewer, process.pid);
        let own = ProcDir::own().ok().and_then(|own| through(&own));
        own.or_else(|| through(&process.dir)).unwrap_or_default()
    }

    fn ancestry_through(&self, viewer: &ProcDir, pid: Pid) -> Option<Vec<Cgroup>> {
        let MountInfos(mounts) = viewer.parse("mountinfo").ok()?;
        let mounts = mounts.iter().filter(|mount| match self.version {
            Version::V1 => {
                mount.fs_type == "cgroup" && mount.super_options.contains_key(self.controller)
            }
            Version::V2 => mount.fs_type == "cgroup2",
        });
        let ancestries = mounts.filter_map(|mount| {
            let top = viewer.handle_in_root(&mount.mount_point).ok().filter(is_cgroup_fs)?;
            let (unnamed, rest) = below(Path::new(&mount.root), &self.path)?;
            let leaf = search(&top, PathBuf::from("."), unnamed, rest, pid)?;
            let levels = leaf.ancestors().map_while(|level| {
                let dir = open_beneath(&top, level, HANDLE).ok()?;
                let path = Path::new(&mount.root).join(level);
                let names = path.components().filter(|part| *part != Component::ParentDir);
                Some(Cgroup { path: names.collect(), dir })
            });
            Some(levels.collect::<Vec<_>>())
        });
        ancestries.max_by_key(Vec::len)
    }
}

impl Process {
    /// Whether its cgroup is frozen, as by `docker pause`. Its threads then look asleep.
    pub fn is_frozen(&self) -> bool {
        let Ok(Some(membership)) = Membership::of(self, "freezer") else { return false };
        let (file, frozen) = match membership.version {
            Version::V1 => ("freezer.state", "FROZEN"),
            Version::V2 => ("cgroup.events", "frozen 1"),
        };
        let state = membership.ancestry(self).first().and_then(|cgroup| cgroup.read(file));
        state.is_some_and(|state| state.lines().any(|line| line == frozen))
    }
}

/// The way down from a mount's root to `path`: first some levels whose names our cgroup
/// namespace hides, then a known rest.
fn below<'p>(root: &Path, path: &'p Path) -> Option<(usize, &'p Path)> {
    let climbs = |path: &Path| path.components().filter(|c| *c == Component::ParentDir).count();
    let unnamed = climbs(root).checked_sub(climbs(path))?;
    let shared = root.ancestors().nth(unnamed)?;
    Some((unnamed, path.strip_prefix(shared).ok()?))
}

/// Tries every directory `unnamed` levels below `from` for the one whose `rest` holds `pid`.
fn search(top: &OwnedFd, from: PathBuf, unnamed: usize, rest: &Path, pid: Pid) -> Option<PathBuf> {
    if unnamed == 0 {
        return Some(from.join(rest));
    }
    let holds_pid = |leaf: &PathBuf| {
        let members = open_beneath(top, &leaf.join("cgroup.procs"), READ).map(File::from);
        let members = members.and_then(io::read_to_string).unwrap_or_default();
        members.lines().any(|member| member.parse() == Ok(pid.0))
    };
    let children = entries(top, &from, |entry| entry.file_type().is_dir()).ok()?;
    let leaves = children.iter().map(|child| search(top, from.join(child), unnamed - 1, rest, pid));
    leaves.flatten().find(holds_pid)
}

/// A container may have mounted anything over its cgroup files.
fn open_beneath(dir: &OwnedFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(openat2(dir, path, flags, Mode::empty(), ResolveFlags::BENEATH | ResolveFlags::NO_XDEV)?)
}

fn is_cgroup_fs(dir: &OwnedFd) -> bool {
    fstatfs(dir)
        .is_ok_and(|fs| matches!(fs.f_type, libc::CGROUP_SUPER_MAGIC | libc::CGROUP2_SUPER_MAGIC))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_way_down_from_a_mount_is_found_from_any_namespace() {
        let way = |root, path| below(Path::new(root), Path::new(path));
        assert_eq!(way("/", "/pod/app"), Some((0, Path::new("pod/app"))));
        assert_eq!(way("/pod", "/pod/app"), Some((0, Path::new("app"))));
        assert_eq!(way("/../app", "/../app"), Some((0, Path::new(""))));
        assert_eq!(way("/../../..", "/../app"), Some((2, Path::new("app"))));
        assert_eq!(way("/", "/../app"), None);
        assert_eq!(way("/other", "/pod/app"), None);
    }
}
