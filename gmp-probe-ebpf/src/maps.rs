//! The maps. The collector sets the sizes that depend on the host or on the number of targets.

use crate::scratch::Scratch;
use aya_ebpf::{
    macros::map,
    maps::{Array, HashMap, PerCpuArray, RingBuf},
};
use gmp_probe_common::{
    kinds::Hook,
    maps::{Counters, FILTER_WORDS, KernelProcess, Slot, TargetConfig, TargetState, ThreadTrace},
    records::Sightings,
    time::Timestamp,
};

#[map]
pub static RECORDS: RingBuf = RingBuf::with_byte_size(4096, 0);

#[map]
pub static FILTER: Array<u64> = Array::with_max_entries(FILTER_WORDS, 0);

/// By `struct pid`.
#[map]
pub static PROCESSES: HashMap<u64, Slot> = HashMap::with_max_entries(1, 0);

#[map]
pub static CONFIGS: Array<TargetConfig> = Array::with_max_entries(1, 0);

#[map]
pub static STATES: Array<TargetState> = Array::with_max_entries(1, 0);

/// By the thread's id in the host's namespace.
#[map]
pub static THREADS: HashMap<u32, ThreadTrace> = HashMap::with_max_entries(1, 0);

#[map]
pub static CPUS: Array<CpuHistory> = Array::with_max_entries(1, 0);

/// One for each hook, because an interrupt can run one program in the middle of another.
#[map]
pub static SCRATCH: PerCpuArray<Scratch> = PerCpuArray::with_max_entries(Hook::COUNT as u32, 0);

/// Stands in for the state of another thread while that is looked at.
#[map]
pub static STAND_IN: PerCpuArray<ThreadTrace> = PerCpuArray::with_max_entries(2, 0);

#[map]
pub static COUNTERS: PerCpuArray<Counters> = PerCpuArray::with_max_entries(1, 0);

#[map]
pub static IDENTIFIED: Array<KernelProcess> = Array::with_max_entries(1, 0);

/// Who ran on a CPU lately.
#[repr(C, align(8))]
pub struct CpuHistory {
    /// By the thread's id, wrapping.
    pub naps: [Nap; NAPPERS],
    pub last_period: u64,
    pub recent: Sightings,
}

/// A thread's latest sleep with a timeout.
#[repr(C)]
pub struct Nap {
    pub began_at: Timestamp,
    pub next_look: Timestamp,
}

pub const NAPPERS: usize = 256;

/// The value that a look-up found.
#[inline(always)]
pub fn value<T>(found: Option<*mut T>) -> Option<&'static mut T> {
    // SAFETY: a map value outlives the program's run, and the verifier checks every access to it.
    // Each field has one writer at a time or tolerates a race, as its type says.
    found.map(|pointer| unsafe { &mut *pointer })
}

/// `items[index]`, with a bounds check that the optimiser cannot drop and the verifier can follow.
#[inline(always)]
pub fn element<T, const N: usize>(items: &mut [T; N], index: usize) -> Option<&mut T> {
    items.get_mut(core::hint::black_box(index))
}

/// A count kept in a map value, where the verifier does not follow it: it then checks a loop's body
/// once for each pass, not once for each pass and count.
#[repr(transparent)]
pub struct Count(usize);

impl Count {
    #[inline(always)]
    pub fn get(&self) -> usize {
        // SAFETY: a read through a reference.
        unsafe { core::ptr::read_volatile(&self.0) }
    }

    #[inline(always)]
    pub fn set(&mut self, count: usize) {
        // SAFETY: a write through a reference.
        unsafe { core::ptr::write_volatile(&mut self.0, count) }
    }
}
