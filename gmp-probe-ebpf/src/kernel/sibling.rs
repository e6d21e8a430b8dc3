//! Another thread of the current process. It may exit at any moment, so it is only ever read with
//! the safe helper, and what is read may be stale.

use super::{
    arch::RegisterCopy,
    memory,
    task::{PidStruct, Task, kernel},
};
use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use bytemuck::Pod;
use gmp_probe_common::{ids::Tid, time::Nanos};

/// Each level of the tree takes six bits, and an id has at most 22.
const TREE_DEPTH: usize = 4;
const NODE_TAG: u64 = 2;

/// The address of a `task_struct`.
#[derive(Clone, Copy)]
pub struct Sibling(pub u64);

impl Sibling {
    /// By its id in the process's own pid namespace, as the kernel's `find_task_by_vpid` goes.
    #[inline(always)]
    pub fn find(current: Task, inner_tid: u32) -> Option<Self> {
        let mut entry: u64 =
            memory::kernel(current.thread().own_namespace(), kernel!(namespace_ids));
        for _ in 0..TREE_DEPTH {
            if entry & 3 != NODE_TAG {
                break;
            }
            let node = entry - NODE_TAG;
            let shift = memory::kernel::<u8>(node, kernel!(node_shift)) & 31;
            entry = memory::kernel(node, kernel!(node_slots) + (inner_tid >> shift & 63) * 8);
        }
        let link: u64 = memory::kernel(entry, kernel!(pid_tasks));
        let sibling = Self(link.wrapping_sub(kernel!(task_pid_links).into()));
        (link != 0 && sibling.field::<u32>(kernel!(task_tgid)) == current.kernel_tgid())
            .then_some(sibling)
    }

    #[inline(always)]
    fn field<T: Pod>(self, offset: u32) -> T {
        memory::kernel(self.0, offset)
    }

    #[inline(always)]
    pub fn tid(self) -> Tid {
        PidStruct(self.field(kernel!(task_thread_pid))).tid()
    }

    #[inline(always)]
    pub fn is_on_cpu(self) -> bool {
        self.field::<u8>(kernel!(task_on_cpu)) != 0
    }

    #[inline(always)]
    pub fn cpu(self) -> u32 {
        self.field(kernel!(task_cpu))
    }

    #[inline(always)]
    pub fn arrivals(self) -> u64 {
        self.field(kernel!(task_arrivals))
    }

    /// These two are on the scheduler's own clock.
    #[inline(always)]
    pub fn last_arrival(self) -> u64 {
        self.field(kernel!(task_last_arrival))
    }

    /// Zero unless it waits for a CPU.
    #[inline(always)]
    pub fn last_queued(self) -> u64 {
        self.field(kernel!(task_last_queued))
    }

    /// For how long it last had a CPU.
    #[inline(always)]
    pub fn stint(self) -> Nanos {
        self.field::<Nanos>(kernel!(task_runtime))
            - self.field::<Nanos>(kernel!(task_earlier_runtime))
    }

    /// Every task has its user registers at the same place on its kernel stack.
    #[inline(always)]
    pub fn copy_registers(self, current: Task, to: &mut RegisterCopy) {
        to[0] = current.registers().0 as u64;
        // Through memory, a pointer becomes a number to the verifier.
        let distance =
            core::hint::black_box(&*to)[0].wrapping_sub(current.pointer(kernel!(task_stack)));
        let from = self.field::<u64>(kernel!(task_stack)).wrapping_add(distance);
        // SAFETY: the helper writes no more than the copy's size.
        unsafe {
            bpf_probe_read_kernel(
                to.as_mut_ptr().cast(),
                size_of::<RegisterCopy>() as u32,
                from as _,
            )
        };
    }
}
