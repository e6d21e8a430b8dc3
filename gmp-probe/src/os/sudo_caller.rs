//! The user on whose behalf gmp-probe runs as root.

use std::{env, io, os::unix::process::CommandExt, process::Command};

#[derive(Clone, Copy, Debug)]
pub struct SudoCaller {
    pub uid: u32,
    pub gid: u32,
}

impl SudoCaller {
    pub fn find() -> Option<Self> {
        let id = |variable| env::var(variable).ok()?.parse().ok();
        let caller = Self { uid: id("SUDO_UID")?, gid: id("SUDO_GID")? };
        rustix::process::geteuid().is_root().then_some(caller)
    }

    pub fn impersonate(self, command: &mut Command) {
        let groups = self.look_up("id", "-G");
        let groups: Vec<u32> = groups.split_whitespace().flat_map(str::parse).collect();
        if let [user, _, _, _, _, home, shell] =
            self.look_up("getent", "passwd").trim_end().split(':').collect::<Vec<_>>()[..]
        {
            command.envs([("USER", user), ("LOGNAME", user), ("HOME", home), ("SHELL", shell)]);
        }
        let become_caller = move || {
            // SAFETY: `groups` is valid for its length, and the other arguments are plain numbers.
            let changed = unsafe {
                libc::setgroups(groups.len(), groups.as_ptr()) == 0
                    && libc::setgid(self.gid) == 0
                    && libc::setuid(self.uid) == 0
            };
            if changed { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        // SAFETY: the closure makes only system calls, in a child that has a single thread.
        unsafe { command.pre_exec(become_caller) };
    }

    /// Asks the host's own tools, because a static binary cannot load its NSS modules (LDAP, sssd).
    /// Empty for a uid that the host does not know.
    fn look_up(self, tool: &str, query: &str) -> String {
        let output = Command::new(tool).arg(query).arg(self.uid.to_string()).output();
        output.map(|output| String::from_utf8_lossy(&output.stdout).into()).unwrap_or_default()
    }
}
