//! `gmp-probe list`, `--name` and `--container`, in a pid namespace that holds only the test's own.

use crate::puppet::{GMP_PROBE, Puppet, build, json, run, wrapped};
use anyhow::Result;
use serde_json::json;
use std::{fs, process::Command};
use xtask::{
    go::Version,
    harness::{Cgroup, items},
};

const LONG_NAME: &str = "checkout-service-with-a-long-name";

fn container_id() -> String {
    "c0ffee".repeat(11)[..64].to_owned()
}

/// A pid namespace whose first process is a `puppet`.
struct Host {
    init: Puppet,
}

impl Host {
    fn new() -> Result<Self> {
        let unshare = "unshare --pid --fork --kill-child --mount-proc";
        Ok(Self { init: Puppet::spawn(&mut wrapped(unshare, build("puppet", Version::NEWEST)?))? })
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        wrapped(&format!("nsenter --pid --mount --target {}", self.init.pid), program)
    }

    fn probe(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(GMP_PROBE);
        command.args(arguments);
        command
    }
}

#[test]
fn go_processes_are_listed_and_selected_by_name_or_container() -> Result<()> {
    let id = container_id();
    let pod = Cgroup::new("cpu")?;
    let container = pod.child(&format!("cri-containerd-{id}.scope"))?;
    pod.limit(150)?;
    let directory = tempfile::tempdir()?;
    let checkout = directory.path().join(LONG_NAME);
    xtask::harness::copy_program(build("parked", Version::OLDEST)?, &checkout)?;

    let host = Host::new()?;
    let _outside = Puppet::spawn(&mut host.command(&checkout))?;
    let inside = Puppet::spawn(&mut host.command(&checkout))?;
    container.admit(inside.pid)?;
    fs::remove_file(&checkout)?;

    let list = json(&mut host.probe(&["list"]))?;
    let [init, outside, inside] = items(&list)? else { panic!("{list}") };
    assert_eq!(
        (&init["pid"], &init["name"], &init["gomaxprocs"]),
        (&json!(1), &json!("puppet"), &json!(2))
    );
    assert_eq!((&outside["name"], &outside["container"]), (&json!(LONG_NAME), &json!(null)));
    assert!(inside["go_version"].as_str().unwrap().starts_with("go1.17"), "{inside}");
    assert!(inside["threads"].as_u64() > Some(2), "{inside}");
    assert_eq!(
        (&inside["container"]["id"], &inside["cpu_limit"]["quota_ns"]),
        (&json!(id), &json!(150_000_000))
    );
    let table = run(&mut host.probe(&["list"]))?.succeeded()?.stdout;
    assert!(table.lines().last().unwrap().ends_with("1.5 CPUs   c0ffeec0ffee"), "{table}");

    let selected = |options: &[&str]| {
        json(host.probe(&["dump"]).args(options)).map(|it| it["target"]["pid"].clone())
    };
    assert_eq!(selected(&["--name", "puppet"])?, 1);
    assert_eq!(selected(&["--container", "c0ffee"])?, inside["pid"]);
    assert_eq!(selected(&["--name", &LONG_NAME[..15], "--container", &id])?, inside["pid"]);

    let [first, second] = [outside, inside].map(|it| format!("--pid {} ", it["pid"]));
    run(&mut host.probe(&["dump", "--name", LONG_NAME]))?
        .assert_refusal(&[&first, &second, "c0ffee"]);
    run(&mut host.probe(&["dump", "--name", "nginx"]))?.assert_refusal(&["named nginx", "puppet"]);
    Ok(())
}

#[test]
fn a_pod_is_named_from_a_container_that_lacks_the_hosts_files() -> Result<()> {
    let id = container_id();
    let pod = Cgroup::new("cpu")?;
    let container = pod.child(&id)?;
    let host = Host::new()?;
    let app = Puppet::spawn(&mut host.command(build("parked", Version::NEWEST)?))?;
    container.admit(app.pid)?;
    let on_host = |script: &str| run(host.command("sh").args(["-ec", script]))?.succeeded();
    let named = || {
        let script = "mount -t tmpfs none /run && exec \"$0\" list --format json";
        let list =
            on_host(&format!("exec unshare --mount sh -c '{script}' {GMP_PROBE}"))?.json()?;
        anyhow::Ok(json!([list[1]["container"]["pod"], list[1]["container"]["name"]]))
    };

    let bundle = format!("/run/containerd/io.containerd.runtime.v2.task/k8s.io/{id}");
    on_host(&format!("mount -t tmpfs none /run; mkdir -p {bundle}; mkfifo {bundle}/config.json"))?;
    assert_eq!(named()?, json!([null, null]));

    let description = json!({ "annotations": {
        "io.kubernetes.cri.container-name": "app",
        "io.kubernetes.cri.sandbox-name": "checkout-7d9f",
    }});
    on_host(&format!("cd {bundle}; rm config.json; echo '{description}' > config.json"))?;
    assert_eq!(named()?, json!(["checkout-7d9f", "app"]));
    Ok(())
}

#[test]
fn a_name_cannot_steer_the_terminal() -> Result<()> {
    let mut host = Host::new()?;
    host.init.order("rename a\x1b[2J) \u{202e}ééé")?;
    for arguments in [&["list"][..], &["dump", "--pid", "1"], &["dump", "--name", "x"]] {
        // Forced, so that no filter for pipes hides the escape.
        let outcome = run(host.probe(arguments).env("CLICOLOR_FORCE", "1"))?;
        let text = outcome.stdout + &outcome.stderr;
        assert!(text.contains("a�[2J) �éé�"), "{text}");
    }
    Ok(())
}
