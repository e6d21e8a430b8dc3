//! The kernel's own count of each thread's sleeps.

use anyhow::{Context, Result};
use std::collections::BTreeMap;

/// By tid.
pub type Switches = BTreeMap<u64, u64>;

pub fn voluntary_switches(pid: u32) -> Result<Switches> {
    let tasks = procfs::process::Process::new(pid.try_into()?)?.tasks()?.map(|task| {
        let task = task?;
        Ok((task.tid.try_into()?, task.status()?.voluntary_ctxt_switches.context("no count")?))
    });
    tasks.collect()
}

/// Of all the threads of a process, those that have ended too.
pub fn cpu_time(pid: u32) -> Result<std::time::Duration> {
    let (mut clock, mut time) = (0, libc::timespec::default());
    // SAFETY: each call writes only the value that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid as i32, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    anyhow::ensure!(is_read, "pid {pid} has gone");
    Ok(std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}
