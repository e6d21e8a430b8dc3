//! Cgroups of the tests' own, under either version.

use anyhow::{Context, Result};
use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering},
};

const MOUNT: &str = "/sys/fs/cgroup";

pub struct Cgroup {
    dir: PathBuf,
}

fn is_v2() -> bool {
    Path::new(MOUNT).join("cgroup.controllers").exists()
}

impl Cgroup {
    pub fn new(controller: &str) -> Result<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        let top = Path::new(MOUNT).join(if is_v2() { "" } else { controller });
        Self::make(&top, &format!("gmp-probe-test-{}-{number}", std::process::id()))
    }

    /// Drop it before its parent.
    pub fn child(&self, name: &str) -> Result<Self> {
        Self::make(&self.dir, name)
    }

    fn make(parent: &Path, name: &str) -> Result<Self> {
        if is_v2() {
            fs::write(parent.join("cgroup.subtree_control"), "+cpu")?;
        }
        let dir = parent.join(name);
        fs::create_dir(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
        Ok(Self { dir })
    }

    /// A shell command that moves the shell here.
    pub fn entry(&self) -> String {
        format!("echo $$ > {}/cgroup.procs", self.dir.display())
    }

    /// A shell command that mounts this hierarchy in place of the host's, as a container has it.
    pub fn remount() -> String {
        let kind = if is_v2() {
            "cgroup2"
        } else {
            "cgroup -o \"$(awk -F: '$2 ~ /(^|,)cpu(,|$)/ { print $2 }' /proc/self/cgroup)\""
        };
        format!("umount -R {MOUNT} && mount -t {kind} none {MOUNT}")
    }

    pub fn admit(&self, pid: u32) -> Result<()> {
        Ok(fs::write(self.dir.join("cgroup.procs"), pid.to_string())?)
    }

    pub fn members(&self) -> Result<fs::File> {
        Ok(fs::File::options().write(true).open(self.dir.join("cgroup.procs"))?)
    }

    /// For a cgroup of the memory controller.
    pub fn memory() -> Result<Self> {
        if is_v2() {
            fs::write(Path::new(MOUNT).join("cgroup.subtree_control"), "+memory")?;
        }
        Self::new("memory")
    }

    /// Leaves so many bytes for files, beside what its members have allocated.
    pub fn limit_memory(&self, room: u64) -> Result<()> {
        let (field, file) =
            if is_v2() { ("anon ", "memory.max") } else { ("rss ", "memory.limit_in_bytes") };
        let stat = fs::read_to_string(self.dir.join("memory.stat"))?;
        let used: u64 = stat
            .lines()
            .find_map(|line| line.strip_prefix(field))
            .context("no memory.stat")?
            .parse()?;
        Ok(fs::write(self.dir.join(file), (used + room).to_string())?)
    }

    /// The period is the default, 100 ms.
    pub fn limit(&self, quota_millis: u32) -> Result<()> {
        let file = if is_v2() { "cpu.max" } else { "cpu.cfs_quota_us" };
        Ok(fs::write(self.dir.join(file), (quota_millis * 1000).to_string())?)
    }

    /// Limits the writes to the disk that `path` is on. The controller is `blkio`.
    pub fn throttle_writes(&self, path: &Path, per_second: u32) -> Result<()> {
        let device = fs::metadata(path)?.dev();
        let mut block = PathBuf::from(format!(
            "/sys/dev/block/{}:{}",
            libc::major(device),
            libc::minor(device)
        ));
        if block.join("partition").exists() {
            block.push("..");
        }
        let disk = fs::read_to_string(block.join("dev"))
            .with_context(|| format!("{} is on no disk", path.display()))?;
        let disk = disk.trim();
        if !is_v2() {
            return Ok(fs::write(
                self.dir.join("blkio.throttle.write_iops_device"),
                format!("{disk} {per_second}"),
            )?);
        }
        fs::write(self.dir.join("../cgroup.subtree_control"), "+io")?;
        Ok(fs::write(self.dir.join("io.max"), format!("{disk} wiops={per_second}"))?)
    }

    pub fn freeze(&self, frozen: bool) -> Result<()> {
        let (file, states) = if is_v2() {
            ("cgroup.freeze", ["0", "1"])
        } else {
            ("freezer.state", ["THAWED", "FROZEN"])
        };
        Ok(fs::write(self.dir.join(file), states[usize::from(frozen)])?)
    }
}

impl Drop for Cgroup {
    /// Its members may take a moment to die.
    fn drop(&mut self) {
        _ = self.freeze(false);
        for _ in 0..200 {
            if fs::remove_dir(&self.dir).is_ok() {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}
