//! What works with how much privilege, and what gmp-probe says when it is not enough.

use crate::puppet::{GMP_PROBE, Puppet, build, json, run, wrapped};
use anyhow::Result;
use serde_json::Value;
use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};
use tempfile::TempDir;
use xtask::{
    go::Version,
    harness::{Fixture, Process, exclusive, items, stripped_incident},
};

const NOBODY: &str = "65534";
const FOR_DUMP: [&str; 2] = ["sys_ptrace", "dac_read_search"];
const FOR_WATCH: [&str; 4] = ["sys_ptrace", "dac_read_search", "bpf", "perfmon"];

/// A directory that any user can reach, as the build directory may not be.
struct Public(TempDir);

impl Public {
    fn new() -> Result<Self> {
        let directory = tempfile::tempdir()?;
        fs::set_permissions(&directory, Permissions::from_mode(0o755))?;
        let public = Self(directory);
        public.add(GMP_PROBE.as_ref())?;
        Ok(public)
    }

    fn add(&self, program: &Path) -> Result<PathBuf> {
        xtask::harness::copy_program(program, &self.0)?;
        Ok(self.0.path().join(program.file_name().unwrap()))
    }

    /// gmp-probe as `nobody`, with just these capabilities.
    fn probe(&self, capabilities: &[&str], arguments: &[&str], pid: u32) -> Command {
        let set: String = capabilities.iter().map(|name| format!(",+{name}")).collect();
        let setpriv = format!(
            "setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups \
             --inh-caps -all{set} --ambient-caps -all{set}"
        );
        let mut command = wrapped(&setpriv, self.0.path().join("gmp-probe"));
        command.args(arguments).args(["--pid", &pid.to_string()]);
        command
    }
}

#[test]
fn four_capabilities_suffice_and_each_missing_one_is_named() -> Result<()> {
    let _alone = exclusive()?;
    let public = Public::new()?;
    let binary = stripped_incident("cgo_p_held", Version::NEWEST)?;
    let target = Fixture::start(&binary, &[], Duration::from_secs(100))?;
    let watch = ["--duration", "1.5"];
    let outcome = run(public.probe(&FOR_WATCH, &watch, target.pid()).args(["--format", "json"]))?;
    // Only some kernels refuse the uprobes; those get one line, with the remedy.
    let refusals: Vec<_> = outcome.stderr.lines().filter(|it| it.contains("runtime.")).collect();
    assert!(refusals.len() <= 1 && refusals.iter().all(|it| it.contains("CAP_SYS_ADMIN")));
    let report = outcome.succeeded()?.json()?;
    assert_eq!(report["findings"][0]["culprit"]["function"], "main.holdPInCgo", "{report}");
    run(&mut public.probe(&FOR_WATCH, &["doctor"], target.pid()))?.succeeded()?;

    for missing in FOR_WATCH {
        let rest: Vec<_> = FOR_WATCH.into_iter().filter(|name| *name != missing).collect();
        let name = format!("CAP_{}", missing.to_uppercase());
        let outcome = run(&mut public.probe(&rest, &watch, target.pid()))?;
        if missing == "dac_read_search" {
            // It costs only the threads that never wake.
            assert!(outcome.succeeded()?.stderr.contains(&name));
        } else {
            outcome.assert_refusal(&[&target.pid().to_string(), "sudo", &name]);
        }
        let doctor = run(&mut public.probe(&rest, &["doctor"], target.pid()))?;
        assert_eq!(doctor.status.code(), Some(1));
        assert!(doctor.stdout.contains(&format!("lacks {name}\n")), "{}", doctor.stdout);
    }
    Ok(())
}

#[test]
fn dump_needs_no_bpf_and_without_privilege_says_so() -> Result<()> {
    let public = Public::new()?;
    let target = Puppet::start("puppet", Version::NEWEST)?;
    let dump = json(&mut public.probe(&FOR_DUMP, &["dump"], target.pid))?;
    assert_eq!(dump["goroutines"]["groups"][0]["function"], "main.obey");
    for command in [&["dump"][..], &[]] {
        let outcome = run(&mut public.probe(&[], command, target.pid))?;
        outcome.assert_refusal(&[&target.pid.to_string(), "permission", "sudo"]);
    }
    Ok(())
}

#[test]
fn a_launched_program_runs_as_the_user_who_called_sudo() -> Result<()> {
    let public = Public::new()?;
    let script = format!(
        "id -u; id -G; echo $USER; exec {} </dev/null",
        public.add(&build("puppet", Version::NEWEST)?)?.display()
    );
    let mut sudo = wrapped(&format!("SUDO_UID={NOBODY} SUDO_GID={NOBODY}"), GMP_PROBE);
    let outcome = run(sudo.args(["--", "sh", "-c", &script]))?;
    let output = outcome.stdout + &outcome.stderr;
    assert!(output.contains(&format!("{NOBODY}\n{NOBODY}\nnobody\nready\n")), "{output}");
    Ok(())
}

#[test]
fn what_is_no_go_process_is_refused_for_what_it_is() -> Result<()> {
    let not_go = Process::spawn(Command::new("sleep").arg("60"))?;
    let zombie = Process::spawn(&mut Command::new("true"))?;
    let exited = rustix::process::WaitIdOptions::EXITED | rustix::process::WaitIdOptions::NOWAIT;
    let zombie_pid = rustix::process::Pid::from_raw(zombie.pid() as i32).unwrap();
    rustix::process::waitid(rustix::process::WaitId::Pid(zombie_pid), exited)?;
    for (pid, cause) in
        [(not_go.pid(), "not a Go program"), (zombie.pid(), "zombie"), (u32::MAX, "no process")]
    {
        for command in [&["dump"][..], &[]] {
            let outcome =
                run(Command::new(GMP_PROBE).args(command).args(["--pid", &pid.to_string()]))?;
            outcome.assert_refusal(&[&format!("pid {pid}"), cause, "gmp-probe list"]);
        }
    }
    Ok(())
}

#[test]
fn doctor_passes_this_host_and_a_go_target_and_fails_another() -> Result<()> {
    let target = Puppet::start("puppet", Version::NEWEST)?;
    let checks = json(&mut target.probe(&["doctor"]))?;
    let names: Vec<_> = items(&checks)?.iter().map(|check| &check["name"]).collect();
    for name in ["privileges", "kernel", "BTF", "lockdown", "tracefs", "probes", "target"] {
        assert!(names.contains(&&Value::from(name)), "no {name} in {checks}");
    }
    assert!(items(&checks)?.iter().all(|check| check["status"] == "ok"), "{checks}");

    let outcome =
        run(Command::new(GMP_PROBE).args(["doctor", "--pid", &std::process::id().to_string()]))?;
    assert_eq!(outcome.status.code(), Some(1));
    assert!(outcome.stdout.contains("not a Go program"), "{}", outcome.stdout);

    let rootless = run(wrapped("unshare --user --map-root-user", GMP_PROBE).arg("doctor"))?;
    assert_eq!(rootless.status.code(), Some(1));
    assert!(rootless.stdout.contains("user namespace"), "{}", rootless.stdout);
    Ok(())
}
