//! The kinds of CPU that a target can run on.

use gmp_probe_common::ids::Syscall;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    pub fn syscall_name(self, syscall: Syscall) -> Option<&'static str> {
        let number = usize::from(syscall.0);
        match self {
            Self::Amd64 => syscalls::x86_64::Sysno::new(number).map(|known| known.name()),
            Self::Arm64 => syscalls::aarch64::Sysno::new(number).map(|known| known.name()),
        }
    }
}
