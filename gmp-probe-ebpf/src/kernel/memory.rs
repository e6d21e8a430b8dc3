//! Reads that may fail. A failed read gives zeros, which every caller takes for "nothing there".

use aya_ebpf::helpers::generated::{bpf_probe_read_kernel, bpf_probe_read_user};
use bytemuck::Pod;
use core::mem::MaybeUninit;
use gmp_probe_common::{
    ids::Address,
    layout::{BLOCK_BYTES, Offset},
};

pub const PAGE_BYTES: u64 = 4096;

/// From the current task's address space.
#[inline(always)]
pub fn user<T: Pod>(address: Address) -> T {
    // A failing read takes a page fault, which costs far more than a good one.
    if address.0 < PAGE_BYTES {
        return T::zeroed();
    }
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper fills all of `value`, with zeros if it fails, and any bytes are a `T`.
    unsafe {
        bpf_probe_read_user(value.as_mut_ptr().cast(), size_of::<T>() as u32, address.0 as _);
        value.assume_init()
    }
}

#[inline(always)]
pub fn kernel<T: Pod>(base: u64, offset: u32) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    let address = base.wrapping_add(offset.into());
    // SAFETY: as in `user`.
    unsafe {
        bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, address as _);
        value.assume_init()
    }
}

/// Copies between map values in one call; the compiler would unroll it or loop over bytes.
#[inline(always)]
pub fn copy<T: Copy>(to: &mut T, from: &T) {
    let (to, from) = (core::ptr::from_mut(to), core::ptr::from_ref(from));
    // SAFETY: both are whole, distinct values of one type.
    unsafe { bpf_probe_read_kernel(to.cast(), size_of::<T>() as u32, from.cast()) };
}

/// The start of one of the target's structs, read in one call.
#[repr(C, align(8))]
pub struct Block([u8; BLOCK_BYTES]);

impl Block {
    /// Returns whether the read succeeded.
    #[inline(always)]
    pub fn fill(&mut self, address: Address, bytes: u32) -> bool {
        let bytes = (bytes.wrapping_sub(1) & (BLOCK_BYTES as u32 - 1)) + 1;
        // SAFETY: `bytes` is at most the block's size.
        unsafe { bpf_probe_read_user(self.0.as_mut_ptr().cast(), bytes, address.0 as _) == 0 }
    }

    #[inline(always)]
    pub fn get<T: Pod>(&self, offset: Offset) -> T {
        let index = usize::from(offset.0) & (BLOCK_BYTES - size_of::<T>());
        // SAFETY: the mask keeps the field inside the block and aligned to its size.
        unsafe { self.0.as_ptr().add(index).cast::<T>().read() }
    }

    #[inline(always)]
    pub fn flag(&self, offset: Offset) -> bool {
        self.get::<u8>(offset) != 0
    }
}
