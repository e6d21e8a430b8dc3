//! What gmp-probe needs of the running kernel.

use super::{
    btf::KernelTypes,
    usercopy::{self, Version},
};
use anyhow::{Context, Result, anyhow, ensure};
use gmp_probe_common::{kernel::KernelLayout, time::Nanos};

pub const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";
/// For `bpf_task_pt_regs`.
const OLDEST: (u32, u32) = (5, 15);

pub fn release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

/// Whether the running kernel is new enough, and safe to probe.
pub fn check() -> Result<()> {
    check_release(&release()).and_then(|()| usercopy::check())
}

fn check_release(release: &str) -> Result<()> {
    let Version(major, minor, _) = Version::parse(release);
    let version = (major, minor);
    // Red Hat's 5.14 carries the BPF of much later kernels.
    ensure!(
        version >= OLDEST || version == (5, 14) && release.contains(".el9"),
        "Linux {release} is too old: gmp-probe needs {}.{} or later; `gmp-probe dump` works without",
        OLDEST.0,
        OLDEST.1
    );
    Ok(())
}

pub fn read_btf() -> Result<Vec<u8>> {
    std::fs::read(BTF_PATH).with_context(|| {
        format!(
            "cannot read {BTF_PATH}: gmp-probe needs a kernel built with CONFIG_DEBUG_INFO_BTF, \
             as those of the major distributions are, and /sys mounted"
        )
    })
}

pub fn layout(btf: &[u8], tick_period: Nanos) -> Result<KernelLayout> {
    let types = KernelTypes::parse(btf).with_context(|| format!("cannot use {BTF_PATH}"))?;
    let any = |paths: &[&str]| {
        paths.iter().find_map(|path| types.offset(path)).ok_or_else(|| {
            anyhow!("Linux {} has no {}; a newer gmp-probe may know it", release(), paths[0])
        })
    };
    let at = |path| any(&[path]);
    Ok(KernelLayout {
        tick_period,
        task_pending_signals: at("task_struct.pending.signal")?,
        task_state: at("task_struct.__state")?,
        task_flags: at("task_struct.flags")?,
        task_cpu: any(&["task_struct.thread_info.cpu", "task_struct.cpu"])?,
        task_jobctl: at("task_struct.jobctl")?,
        task_pid: at("task_struct.pid")?,
        task_tgid: at("task_struct.tgid")?,
        task_group_leader: at("task_struct.group_leader")?,
        task_thread_pid: at("task_struct.thread_pid")?,
        task_nvcsw: at("task_struct.nvcsw")?,
        task_runtime: at("task_struct.se.sum_exec_runtime")?,
        task_earlier_runtime: at("task_struct.se.prev_sum_exec_runtime")?,
        task_on_cpu: at("task_struct.on_cpu")?,
        task_arrivals: at("task_struct.sched_info.pcount")?,
        task_run_delay: at("task_struct.sched_info.run_delay")?,
        task_last_arrival: at("task_struct.sched_info.last_arrival")?,
        task_last_queued: at("task_struct.sched_info.last_queued")?,
        task_stack: at("task_struct.stack")?,
        task_pid_links: at("task_struct.pid_links")?,
        pid_tasks: at("pid.tasks")?,
        namespace_ids: at("pid_namespace.idr.idr_rt.xa_head")?,
        node_shift: at("xa_node.shift")?,
        node_slots: at("xa_node.slots")?,
        reserved: 0,
        task_comm: at("task_struct.comm")?,
        task_files: at("task_struct.files")?,
        task_thread_pointer: any(&["task_struct.thread.fsbase", "task_struct.thread.uw.tp_value"])?,
        pid_level: at("pid.level")?,
        pid_numbers: at("pid.numbers")?,
        files_fdt: at("files_struct.fdt")?,
        fdtable_max_fds: at("fdtable.max_fds")?,
        fdtable_fd: at("fdtable.fd")?,
        file_inode: at("file.f_inode")?,
        file_private_data: at("file.private_data")?,
        inode_mode: at("inode.i_mode")?,
        proc_inode_pid: at("proc_inode.pid")?,
        proc_inode_vfs_inode: at("proc_inode.vfs_inode")?,
        eventpoll_rdllist: at("eventpoll.rdllist")?,
        epitem_rdllink: at("epitem.rdllink")?,
        epitem_file: at("epitem.ffd.file")?,
        epitem_data: at("epitem.event.data")?,
        socket_sk: at("socket.sk")?,
        sock_state: at("sock.__sk_common.skc_state")?,
        sock_receive_queue_len: at("sock.sk_receive_queue.qlen")?,
        sock_accept_queue_len: at("sock.sk_ack_backlog")?,
        sock_error: at("sock.sk_err")?,
        sock_shutdown: at("sock.sk_shutdown")?,
        sock_send_buffer: at("sock.sk_sndbuf")?,
        sock_bytes_queued: at("sock.sk_wmem_queued")?,
        sock_bytes_in_transit: at("sock.sk_wmem_alloc")?,
        pipe_head: at("pipe_inode_info.head")?,
        pipe_tail: at("pipe_inode_info.tail")?,
        pipe_capacity: at("pipe_inode_info.max_usage")?,
        pipe_readers: at("pipe_inode_info.readers")?,
        pipe_writers: at("pipe_inode_info.writers")?,
        file_dentry: at("file.f_path.dentry")?,
        dentry_name: at("dentry.d_name.name")?,
        eventfd_count: at("eventfd_ctx.count")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_kernel_is_refused_by_name() {
        for release in ["5.15.0-91-generic", "6.1.0", "7.3.0-rc1", "5.14.0-427.el9.x86_64"] {
            check_release(release).unwrap();
        }
        let error = check_release("5.10.0-28-amd64").unwrap_err().to_string();
        assert!(error.contains("5.10.0-28-amd64") && error.contains("5.15"), "{error}");
    }
}
