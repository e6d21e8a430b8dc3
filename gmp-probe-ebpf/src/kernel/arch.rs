//! A thread's saved user registers.

use super::task::load;
use gmp_probe_common::ids::{Address, Syscall};

#[cfg(bpf_target_arch = "x86_64")]
mod at {
    pub const PC: u32 = 128;
    pub const SP: u32 = 152;
    pub const FP: u32 = 32;
    pub const SYSCALL: u32 = 120;
    pub const ARGUMENTS: [u32; 4] = [112, 104, 96, 56];
    pub const G: u32 = 8;
    pub const LINK: Option<u32> = None;
    pub const WORDS: usize = 21;
    pub const FUTEX: u16 = 202;
    pub const EPOLL_PWAIT: u16 = 281;
}

#[cfg(bpf_target_arch = "aarch64")]
mod at {
    pub const PC: u32 = 256;
    pub const SP: u32 = 248;
    pub const FP: u32 = 29 * 8;
    pub const SYSCALL: u32 = 280;
    pub const ARGUMENTS: [u32; 4] = [272, 8, 16, 24];
    pub const G: u32 = 28 * 8;
    pub const LINK: Option<u32> = Some(30 * 8);
    pub const WORDS: usize = 36;
    pub const FUTEX: u16 = 98;
    pub const EPOLL_PWAIT: u16 = 22;
}

pub const FUTEX: Syscall = Syscall(at::FUTEX);
pub const EPOLL_PWAIT: Syscall = Syscall(at::EPOLL_PWAIT);

/// As much of a `struct pt_regs` as is read.
pub type RegisterCopy = [u64; at::WORDS];

/// A `struct pt_regs`, or a copy of one, that the verifier lets us read directly.
#[derive(Clone, Copy)]
pub struct Registers(pub *const u8);

impl Registers {
    #[inline(always)]
    pub fn pc(self) -> Address {
        load(self.0, at::PC)
    }

    #[inline(always)]
    pub fn sp(self) -> Address {
        load(self.0, at::SP)
    }

    #[inline(always)]
    pub fn fp(self) -> Address {
        load(self.0, at::FP)
    }

    /// Sound only in Go code.
    #[inline(always)]
    pub fn g(self) -> Address {
        load(self.0, at::G)
    }

    /// Where a function without a frame returns to.
    #[inline(always)]
    pub fn leaf_return(self) -> Address {
        match at::LINK {
            Some(link) => load(self.0, link),
            None => crate::kernel::memory::user(self.sp()),
        }
    }

    /// None after an interrupt or a fault, for which the kernel stores -1.
    #[inline(always)]
    pub fn syscall(self) -> Syscall {
        Syscall(load::<u32>(self.0, at::SYSCALL) as u16)
    }

    #[inline(always)]
    pub fn argument<const N: usize>(self) -> u64 {
        load(self.0, at::ARGUMENTS[N])
    }
}
