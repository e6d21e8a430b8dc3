//! Debian's kernels, and booting one on a directory of files.

use crate::{
    cache,
    debian::{self, Index, Suite},
    host::{Arch, announce},
    workspace,
};
use anyhow::{Context, Result};
use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};
use xshell::{Shell, cmd};

/// Ends a guest that hangs.
const TIME_LIMIT: &str = "10m";
/// With a thread for each CPU, QEMU can crash a kernel that patches its code to attach a probe.
const EMULATION: [&str; 2] = ["-accel", "tcg,thread=single"];

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Machine {
    #[value(name = "amd64-6.1")]
    Amd64Linux6_1,
    #[value(name = "amd64-6.12")]
    Amd64Linux6_12,
    #[value(name = "amd64-6.18")]
    Amd64Linux6_18,
    #[value(name = "arm64-6.1")]
    Arm64Linux6_1,
    #[value(name = "arm64-6.12")]
    Arm64Linux6_12,
    #[value(name = "arm64-6.18")]
    Arm64Linux6_18,
}

impl Machine {
    pub fn arch(self) -> Arch {
        match self {
            Self::Amd64Linux6_1 | Self::Amd64Linux6_12 | Self::Amd64Linux6_18 => Arch::Amd64,
            Self::Arm64Linux6_1 | Self::Arm64Linux6_12 | Self::Arm64Linux6_18 => Arch::Arm64,
        }
    }

    fn series(self) -> &'static str {
        match self {
            Self::Amd64Linux6_1 | Self::Arm64Linux6_1 => "6.1",
            Self::Amd64Linux6_12 | Self::Arm64Linux6_12 => "6.12",
            Self::Amd64Linux6_18 | Self::Arm64Linux6_18 => "6.18",
        }
    }

    fn suite(self) -> Suite {
        match self {
            Self::Amd64Linux6_18 | Self::Arm64Linux6_18 => Suite::Backports,
            _ => Suite::Own,
        }
    }

    /// Where the console of the last boot is kept.
    pub fn log(self) -> PathBuf {
        workspace::target_dir().join(format!("vm/{}-{}.log", self.arch(), self.series()))
    }

    /// Adds BusyBox to `root`, runs its `/init` until it powers off, and returns what it printed.
    pub fn boot(self, root: &Path) -> Result<String> {
        let (package, board, console): (_, &[_], _) = match self.arch() {
            Arch::Amd64 => ("qemu-system-x86", &[], "ttyS0"),
            Arch::Arm64 => {
                ("qemu-system-arm", &["-machine", "virt", "-cpu", "neoverse-n1"], "ttyAMA0")
            }
        };
        let qemu = format!("qemu-system-{}", self.arch().machine());
        debian::provide(&qemu, &[package])?;
        let kernel = self.kernel()?;
        let sh = Shell::new()?;
        let log = self.log();
        let initramfs = log.with_extension("cpio");
        sh.write_file(&initramfs, pack(root, self.arch())?)?;

        announce(format_args!("booting Linux {} on {}", self.series(), self.arch()));
        let options = format!("console={console} loglevel=1 panic=-1");
        cmd!(sh, "timeout --foreground {TIME_LIMIT} {qemu} {board...} {EMULATION...}")
            .args(["-smp", "2", "-m", "1024"])
            .args(["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"])
            .args(["-append", &options, "-serial", &format!("file:{}", log.display())])
            .args([Path::new("-kernel"), &kernel, Path::new("-initrd"), &initramfs])
            .quiet()
            .run()
            .with_context(|| format!("the guest did not power off; see {}", log.display()))?;
        Ok(String::from_utf8_lossy(&sh.read_binary_file(log)?).into_owned())
    }

    fn kernel(self) -> Result<PathBuf> {
        let (arch, series) = (self.arch(), self.series());
        let home = cache::tool(&format!("linux-{series}_{arch}"), |dir| {
            let index = Index::fetch(self.suite(), arch)?;
            let names = index.names(&format!("linux-image-{series}."))?;
            let flavour = format!("-cloud-{arch}");
            let newest = names
                .iter()
                .filter(|name| name.ends_with(&flavour))
                .max_by_key(|name| numbers_in(name))
                .with_context(|| {
                    format!("apt offers no Linux {series} for {arch}; Debian 12 does")
                })?;
            index.unpack(&[newest], dir)
        })?;
        let is_image = |file: &PathBuf| file.to_string_lossy().contains("/boot/vmlinuz-");
        let image = workspace::files_under(&home.join("boot"))?.into_iter().find(is_image);
        image.with_context(|| format!("there is no kernel in {}", home.display()))
    }
}

fn numbers_in(name: &str) -> Vec<u32> {
    name.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

fn pack(root: &Path, arch: Arch) -> Result<Vec<u8>> {
    let busybox = |arch| debian::unpack("busybox-static", arch).map(|dir| dir.join("bin/busybox"));
    let sh = Shell::new()?;
    sh.change_dir(root);
    sh.copy_file(busybox(arch)?, sh.create_dir("bin")?)?;
    fs::set_permissions(root.join("init"), Permissions::from_mode(0o755))?;
    let tools = busybox(Arch::HOST)?;
    let names = cmd!(sh, "{tools} find . -mindepth 1").read()?;
    Ok(cmd!(sh, "{tools} cpio -o -H newc -R 0:0").stdin(names).output()?.stdout)
}
