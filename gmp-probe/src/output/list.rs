//! The Go processes, as a table.

use super::style::{or_dash, table};
use crate::event::{Container, CpuLimit};
use gmp_probe_common::ids::Pid;
use serde::Serialize;
use std::io;

/// One element of `gmp-probe list --format json`.
#[derive(Debug, Serialize)]
pub struct Listing {
    pub pid: Pid,
    pub name: String,
    pub go_version: Option<String>,
    pub threads: u32,
    pub gomaxprocs: Option<u32>,
    pub cpu_limit: Option<CpuLimit>,
    /// False if its cgroup cannot be read, so that a limit cannot be ruled out.
    pub cpu_limit_visible: bool,
    pub container: Option<Container>,
    /// Why it cannot be traced.
    pub error: Option<String>,
}

pub fn write(out: &mut impl io::Write, listings: &[Listing]) -> io::Result<()> {
    let rows = listings.iter().map(|it| {
        [
            it.pid.to_string(),
            it.name.clone(),
            it.go_version.clone().unwrap_or("unsupported".into()),
            it.threads.to_string(),
            or_dash(it.gomaxprocs),
            if it.cpu_limit_visible { or_dash(it.cpu_limit.as_ref()) } else { "unknown".into() },
            or_dash(it.container.as_ref()),
        ]
    });
    table(out, ["PID", "NAME", "GO", "THREADS", "GOMAXPROCS", "CPU LIMIT", "CONTAINER"], rows)
}
