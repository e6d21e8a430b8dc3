//! What the BPF programs must know of the running kernel. It is fixed at load time, so the verifier
//! treats each field as a constant.

use crate::time::Nanos;
use bytemuck::{Pod, Zeroable};

/// Byte offsets, from BTF, named `struct_field`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct KernelLayout {
    /// Each CPU is looked at once in this period.
    pub tick_period: Nanos,
    pub task_pending_signals: u32,
    pub task_state: u32,
    pub task_flags: u32,
    pub task_cpu: u32,
    pub task_jobctl: u32,
    pub task_pid: u32,
    pub task_tgid: u32,
    pub task_group_leader: u32,
    pub task_thread_pid: u32,
    pub task_nvcsw: u32,
    /// `se.sum_exec_runtime`, now and at the last switch-in.
    pub task_runtime: u32,
    pub task_earlier_runtime: u32,
    pub task_on_cpu: u32,
    /// These four are of `sched_info`.
    pub task_arrivals: u32,
    pub task_run_delay: u32,
    pub task_last_arrival: u32,
    pub task_last_queued: u32,
    pub task_stack: u32,
    pub task_pid_links: u32,
    pub task_comm: u32,
    pub task_files: u32,
    /// `thread.fsbase` on amd64, `thread.uw.tp_value` on arm64.
    pub task_thread_pointer: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub pid_tasks: u32,
    /// The root of a pid namespace's tree of ids, and two fields of that tree's nodes.
    pub namespace_ids: u32,
    pub node_shift: u32,
    pub node_slots: u32,
    pub reserved: u32,
    pub files_fdt: u32,
    pub fdtable_max_fds: u32,
    pub fdtable_fd: u32,
    pub file_inode: u32,
    pub file_private_data: u32,
    pub inode_mode: u32,
    pub proc_inode_pid: u32,
    pub proc_inode_vfs_inode: u32,
    pub eventpoll_rdllist: u32,
    pub epitem_rdllink: u32,
    pub epitem_file: u32,
    pub epitem_data: u32,
    pub socket_sk: u32,
    pub sock_state: u32,
    pub sock_receive_queue_len: u32,
    pub sock_accept_queue_len: u32,
    pub sock_error: u32,
    pub sock_shutdown: u32,
    pub sock_send_buffer: u32,
    pub sock_bytes_queued: u32,
    pub sock_bytes_in_transit: u32,
    pub pipe_head: u32,
    pub pipe_tail: u32,
    pub pipe_capacity: u32,
    pub pipe_readers: u32,
    pub pipe_writers: u32,
    pub file_dentry: u32,
    pub dentry_name: u32,
    pub eventfd_count: u32,
}
