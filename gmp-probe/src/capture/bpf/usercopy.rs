//! Refuses the kernels on which reading a process's memory from an interrupt can hang the host.
//!
//! With hardened usercopy, `bpf_probe_read_user` there takes `vmap_area_lock`, which the interrupted
//! code may hold. Linux 5.19 added the lookup (commit 0aef499f3172), and commit d319f344561d took it
//! off this path. A tick has no other way to read a stack.

use anyhow::{Result, ensure};
use std::{fmt, fs, ops::Range};

const AFFECTED: [Range<Version>; 2] =
    [Version(5, 19, 0)..Version(6, 1, 36), Version(6, 2, 0)..Version(6, 3, 10)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(pub u32, pub u32, pub u32);

impl Version {
    pub fn parse(text: &str) -> Self {
        let dotted = text.split(|c: char| !c.is_ascii_digit() && c != '.').next();
        let mut numbers = dotted.unwrap_or_default().split('.').map(|it| it.parse().unwrap_or(0));
        let mut next = || numbers.next().unwrap_or(0);
        Self(next(), next(), next())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// What a kernel says of itself.
#[derive(Default)]
struct Labels<'a> {
    /// `uname -r`, which Debian and Ubuntu keep at x.y.0 through every update.
    release: &'a str,
    /// `uname -v`
    build: &'a str,
    /// Ubuntu's `/proc/version_signature`.
    signature: &'a str,
    command_line: &'a str,
}

impl Labels<'_> {
    fn upstream_version(&self) -> Version {
        let debian = self.build.split_once("Debian ").map(|(_, version)| version);
        let ubuntu = self.signature.split_whitespace().nth(2);
        [debian, ubuntu]
            .into_iter()
            .flatten()
            .map(Version::parse)
            .fold(Version::parse(self.release), Ord::max)
    }

    fn check(&self, is_hardened: impl FnOnce() -> bool) -> Result<()> {
        let version = self.upstream_version();
        let setting = self
            .command_line
            .split_whitespace()
            .rev()
            .find_map(|it| it.strip_prefix("hardened_usercopy="));
        let is_off = matches!(setting, Some("off" | "0" | "n" | "N"));
        ensure!(
            !AFFECTED.iter().any(|it| it.contains(&version)) || is_off || !is_hardened(),
            "Linux {version} has a bug with which gmp-probe's probes could hang the whole host; update \
             to 6.1.36, 6.3.10 or 6.4 and later, or boot with hardened_usercopy=off; `gmp-probe dump` is safe"
        );
        Ok(())
    }
}

pub fn check() -> Result<()> {
    let uname = rustix::system::uname();
    let labels = Labels {
        release: &uname.release().to_string_lossy(),
        build: &uname.version().to_string_lossy(),
        signature: &fs::read_to_string("/proc/version_signature").unwrap_or_default(),
        command_line: &fs::read_to_string("/proc/cmdline").unwrap_or_default(),
    };
    labels.check(|| is_hardened(&fs::read_to_string("/proc/kallsyms").unwrap_or_default()))
}

/// A container may hide the symbols, and then the worst is assumed.
fn is_hardened(symbols: &str) -> bool {
    symbols.is_empty() || symbols.contains(" __check_object_size\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_refused(labels: Labels) -> bool {
        labels.check(|| true).is_err()
    }

    #[test]
    fn exactly_the_kernels_with_the_bug_are_refused() {
        let refused = |release| is_refused(Labels { release, ..Labels::default() });
        for release in [
            "5.19.0",
            "6.0.19",
            "6.1.35",
            "6.1.23-36.46.amzn2023.x86_64",
            "6.2.16",
            "6.3.9-arch1-1",
        ] {
            assert!(refused(release), "{release}");
        }
        for release in
            ["5.15.0-91-generic", "5.18.19", "6.1.36", "6.1.112+", "6.3.10", "6.4", "6.18.3"]
        {
            assert!(!refused(release), "{release}");
        }
    }

    #[test]
    fn a_distribution_is_judged_by_its_true_version() {
        let debian =
            |build| is_refused(Labels { release: "6.1.0-9-amd64", build, ..Labels::default() });
        assert!(debian("#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)"));
        assert!(!debian("#1 SMP PREEMPT_DYNAMIC Debian 6.1.140-1 (2025-05-22)"));
        let ubuntu = |signature| {
            is_refused(Labels { release: "6.1.0-1020-oem", signature, ..Labels::default() })
        };
        assert!(ubuntu("Ubuntu 6.1.0-1010.10-oem 6.1.24\n"));
        assert!(!ubuntu("Ubuntu 6.1.0-1020.20-oem 6.1.46\n"));
    }

    #[test]
    fn without_hardening_there_is_no_danger() {
        let labels = |command_line| Labels { release: "6.2.0", command_line, ..Labels::default() };
        assert!(!is_refused(labels("ro hardened_usercopy=off quiet")));
        assert!(is_refused(labels("hardened_usercopy=off hardened_usercopy=on")));
        labels("").check(|| is_hardened("0 T vfs_read\n")).unwrap();
        assert!(is_hardened("0 T __check_object_size\n") && is_hardened(""));
    }
}
