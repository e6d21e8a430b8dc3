//! What the process that started gmp-probe has made of its signals.

use libc::c_int;

/// As SIGHUP is under `nohup`.
pub fn is_ignored(signal: c_int) -> bool {
    let status = procfs::process::Process::myself().and_then(|it| it.status());
    status.is_ok_and(|it| it.sigign >> (signal - 1) & 1 == 1)
}
