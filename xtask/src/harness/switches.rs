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
