//! The kernel's `task_struct`, and ids across pid namespaces.

use super::{arch::Registers, memory};
use crate::{
    maps,
    maps::{FILTER, IDENTIFIED},
};
use aya_ebpf::{
    helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs},
    programs::BtfTracePointContext,
};
use bytemuck::Pod;
use gmp_probe_common::{
    ids::{Address, Pid, Tid},
    kernel::KernelLayout,
    maps::filter_position,
    records::Totals,
    time::Nanos,
};

#[unsafe(no_mangle)]
pub static KERNEL: KernelLayout = bytemuck::zeroed();

/// A field of the [`KernelLayout`] that the loader wrote.
macro_rules! kernel {
    ($field:ident) => {{
        let field = &raw const $crate::kernel::task::KERNEL.$field;
        // SAFETY: a read of a static; volatile, so that the compiler does not assume its zeros.
        unsafe { field.read_volatile() }
    }};
}
pub(crate) use kernel;

/// A direct load through a pointer whose type the verifier knows, at an offset that it knows.
#[inline(always)]
pub fn load<T: Pod>(base: *const u8, offset: u32) -> T {
    // SAFETY: the verifier checks the access against BTF, and a fault reads as zero.
    unsafe { base.add(offset as usize).cast::<T>().read_volatile() }
}

const UNINTERRUPTIBLE: u32 = 0x2;
const STOPPED_OR_TRACED: u32 = 0x4 | 0x8;
const FROZEN: u32 = 0x8000;
const JOBCTL_TRAP_FREEZE: u64 = 1 << 23;
const PF_EXITING: u32 = 0x4;
/// Pid namespaces nest at most 32 deep.
const LEVEL_MASK: u32 = 63;

#[derive(Clone, Copy)]
pub struct Task(pub *const u8);

impl Task {
    #[inline(always)]
    pub fn argument(hook: &BtfTracePointContext, index: usize) -> Self {
        Self(hook.arg(index))
    }

    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper has no preconditions.
        Self(unsafe { bpf_get_current_task_btf() }.cast())
    }

    /// May be true of a bystander, never false of a target.
    #[inline(always)]
    pub fn may_be_watched(self) -> bool {
        let (word, bit) = filter_position(self.kernel_tgid());
        FILTER.get(word).is_some_and(|bits| bits & bit != 0)
    }

    #[inline(always)]
    pub fn kernel_tid(self) -> u32 {
        load(self.0, kernel!(task_pid))
    }

    #[inline(always)]
    pub fn kernel_tgid(self) -> u32 {
        load(self.0, kernel!(task_tgid))
    }

    #[inline(always)]
    pub fn voluntary_switches(self) -> u64 {
        load(self.0, kernel!(task_nvcsw))
    }

    /// For how long it has had its CPU, as of the scheduler's last look.
    #[inline(always)]
    pub fn stint(self) -> Nanos {
        load::<Nanos>(self.0, kernel!(task_runtime))
            - load::<Nanos>(self.0, kernel!(task_earlier_runtime))
    }

    #[inline(always)]
    pub fn is_runnable(self) -> bool {
        load::<u32>(self.0, kernel!(task_state)) == 0
    }

    #[inline(always)]
    pub fn is_uninterruptible(self) -> bool {
        load::<u32>(self.0, kernel!(task_state)) & UNINTERRUPTIBLE != 0
    }

    #[inline(always)]
    pub fn totals(self) -> Totals {
        Totals {
            running: load(self.0, kernel!(task_runtime)),
            run_queue: load(self.0, kernel!(task_run_delay)),
            sleeps: self.voluntary_switches(),
            arrivals: load(self.0, kernel!(task_arrivals)),
            is_stopped: self.is_stopped(),
            reserved: [0; 7],
        }
    }

    /// On the scheduler's own clock.
    #[inline(always)]
    pub fn last_arrival(self) -> u64 {
        load(self.0, kernel!(task_last_arrival))
    }

    #[inline(always)]
    pub fn is_stopped(self) -> bool {
        let state = load::<u32>(self.0, kernel!(task_state)) & (STOPPED_OR_TRACED | FROZEN);
        u64::from(state) | load::<u64>(self.0, kernel!(task_jobctl)) & JOBCTL_TRAP_FREEZE != 0
    }

    #[inline(always)]
    pub fn is_exiting(self) -> bool {
        load::<u32>(self.0, kernel!(task_flags)) & PF_EXITING != 0
    }

    /// One sent to this very thread, as the runtime's are.
    #[inline(always)]
    pub fn has_signal(self) -> bool {
        load::<u64>(self.0, kernel!(task_pending_signals)) != 0
    }

    #[inline(always)]
    pub fn cpu(self) -> u32 {
        load(self.0, kernel!(task_cpu))
    }

    #[inline(always)]
    pub fn thread_pointer(self) -> Address {
        load(self.0, kernel!(task_thread_pointer))
    }

    #[inline(always)]
    pub fn registers(self) -> Registers {
        // SAFETY: `self` came from the kernel as a task.
        Registers(unsafe { bpf_task_pt_regs(self.0.cast_mut().cast()) } as _)
    }

    /// Reads a pointer as a plain number, which the verifier lets us store and compute with.
    #[inline(always)]
    pub fn pointer(self, offset: u32) -> u64 {
        memory::kernel(self.0 as u64, offset)
    }

    #[inline(always)]
    pub fn process(self) -> PidStruct {
        PidStruct(memory::kernel(
            self.pointer(kernel!(task_group_leader)),
            kernel!(task_thread_pid),
        ))
    }

    #[inline(always)]
    pub fn process_name(self) -> [u64; 2] {
        memory::kernel(self.pointer(kernel!(task_group_leader)), kernel!(task_comm))
    }

    #[inline(always)]
    pub fn thread(self) -> PidStruct {
        PidStruct(self.pointer(kernel!(task_thread_pid)))
    }

    /// The `struct file` behind one of its descriptors; zero if there is none.
    #[inline(always)]
    pub fn file(self, descriptor: u32) -> u64 {
        let table = memory::kernel(self.pointer(kernel!(task_files)), kernel!(files_fdt));
        if descriptor >= memory::kernel(table, kernel!(fdtable_max_fds)) {
            return 0;
        }
        memory::kernel(memory::kernel(table, kernel!(fdtable_fd)), descriptor.wrapping_mul(8))
    }
}

/// The kernel's `struct upid`.
#[repr(C)]
#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
struct Number {
    id: u32,
    padding: u32,
    namespace: u64,
}

/// The collector's pid namespace, in which all ids are reported.
static mut OUR_LEVEL: u32 = 0;
static mut OUR_NAMESPACE: u64 = 0;

/// The address of a `struct pid`, which holds one number for each namespace that can see it.
#[derive(Clone, Copy)]
pub struct PidStruct(pub u64);

impl PidStruct {
    #[inline(always)]
    fn level(self) -> u32 {
        memory::kernel(self.0, kernel!(pid_level))
    }

    #[inline(always)]
    fn number(self, level: u32) -> Number {
        memory::kernel(self.0, kernel!(pid_numbers) + (level & LEVEL_MASK) * 16)
    }

    /// Zero if the collector's namespace cannot see it.
    #[inline(always)]
    fn visible(self) -> u32 {
        // SAFETY: written only by `identify`, always with the same values.
        let (level, namespace) = unsafe { (OUR_LEVEL, OUR_NAMESPACE) };
        let number = self.number(level);
        if self.level() >= level && number.namespace == namespace { number.id } else { 0 }
    }

    #[inline(always)]
    pub fn pid(self) -> Pid {
        Pid(self.visible())
    }

    #[inline(always)]
    pub fn tid(self) -> Tid {
        Tid(self.visible())
    }

    #[inline(always)]
    pub fn innermost(self) -> u32 {
        self.number(self.level()).id
    }

    /// The `struct pid_namespace` in which it has that number.
    #[inline(always)]
    pub fn own_namespace(self) -> u64 {
        self.number(self.level()).namespace
    }
}

/// Runs as the collector. Notes its namespace, and finds the process whose `/proc` directory it
/// has open as `descriptor`: inside a pid namespace it has no other way to learn the host's id.
#[inline(always)]
pub fn identify(descriptor: u32) {
    let collector = Task::current();
    let own = collector.thread();
    // SAFETY: see `PidStruct::visible`.
    unsafe {
        OUR_LEVEL = own.level();
        OUR_NAMESPACE = own.number(OUR_LEVEL).namespace;
    }
    let inode: u64 = memory::kernel(collector.file(descriptor), kernel!(file_inode));
    let proc_inode = inode.wrapping_sub(kernel!(proc_inode_vfs_inode).into());
    let process = PidStruct(memory::kernel(proc_inode, kernel!(proc_inode_pid)));
    if let Some(answer) = maps::value(IDENTIFIED.get_ptr_mut(0)) {
        answer.pid_struct = process.0;
        answer.tgid = process.number(0).id;
        answer.pid = process.pid();
    }
}
