//! How to start each of the real servers, stripped as its distribution built it, on loopback.

use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;
use rustix::fs::{Advice, fadvise};
use tempfile::TempDir;

use super::{Cgroup, Request};
use crate::{cache, debian, host::Arch};

const SEAWEEDFS: &str = "4.18";

pub struct Recipe {
    pub command: Command,
    pub stdout: Stdio,
    /// A request that does some of the server's usual work.
    pub request: Request,
    pub address: SocketAddr,
    pub state: TempDir,
}

impl Recipe {
    fn new(program: &Path, request: Request) -> Result<Self> {
        // It is on a disk, which /tmp may not be.
        let (state, mut command) = (TempDir::new_in("/var/tmp")?, Command::new(program));
        command.current_dir(state.path());
        Ok(Self { command, stdout: Stdio::piped(), request, address: free_address()?, state })
    }

    /// Installing a server's package would enable its service too.
    fn debian(package: &str, program: &str, request: Request) -> Result<Self> {
        Self::new(&debian::unpack(package, Arch::HOST)?.join("usr/bin").join(program), request)
    }

    pub fn caddy(directives: &str) -> Result<Self> {
        let mut it = Self::debian("caddy", "caddy", Request::get("/"))?;
        let site = format!("http://{} {{\nbind {}\n{directives}\n}}", it.address, it.address.ip());
        it.write("Caddyfile", &format!("{{\nadmin off\nauto_https off\n}}\n{site}\n"))?;
        it.command
            .arg("run")
            .envs(["XDG_CONFIG_HOME", "XDG_DATA_HOME"].map(|name| (name, it.state.path())));
        Ok(it)
    }

    /// A proxy that takes turns at `backends`, and logs each request to its standard output.
    pub fn caddy_proxy(backends: &[SocketAddr]) -> Result<Self> {
        let backends: Vec<_> = backends.iter().map(SocketAddr::to_string).collect();
        let proxy = format!("reverse_proxy {} {{\nlb_policy round_robin\n}}", backends.join(" "));
        Self::caddy(&format!("log {{\noutput stdout\n}}\n{proxy}"))
    }

    /// It scrapes `target`, or else itself, and evaluates `rules` every second.
    pub fn prometheus(target: Option<SocketAddr>, rules: &[&Path]) -> Result<Self> {
        let mut it =
            Self::debian("prometheus", "prometheus", Request::get("/api/v1/query?query=up"))?;
        let config = serde_json::json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": rules,
            "scrape_configs": [
                {"job_name": "test", "static_configs": [{"targets": [target.unwrap_or(it.address)]}]},
            ],
        });
        it.write("prometheus.yml", &config.to_string())?;
        it.command.arg(format!("--web.listen-address={}", it.address));
        it.command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        Ok(it)
    }

    /// A cluster of one, whose usual request is a write.
    pub fn etcd() -> Result<Self> {
        let put = Request {
            method: "POST",
            path: "/v3/kv/put",
            body: r#"{"key": "a2V5", "value": "dmFsdWU="}"#,
        };
        let mut it = Self::debian("etcd-server", "etcd", put)?;
        let (clients, peers) =
            (format!("http://{}", it.address), format!("http://{}", free_address()?));
        it.command.args(["--data-dir", "data"]);
        it.command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
        it.command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
        it.command.args(["--initial-cluster", &format!("default={peers}")]);
        Ok(it)
    }

    /// Master, volume server and filer in one. Its usual request stores a file.
    pub fn seaweedfs() -> Result<Self> {
        let install = |dir: &Path| cache::install_from_conda_forge("seaweedfs", SEAWEEDFS, dir);
        let weed = cache::tool(&format!("seaweedfs-{SEAWEEDFS}"), install)?.join("bin/weed");
        let mut it = Self::new(
            &weed,
            Request { method: "PUT", path: "/notes/today?fsync=true", body: "hello" },
        )?;
        it.command.args([
            "-logdir=.",
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
        ]);
        it.command.args([
            "-master.volumeSizeLimitMB=100",
            "-master.electionTimeout=300ms",
            "-master.heartbeatInterval=50ms",
            "-volume.minFreeSpace=0",
            "-filer",
            "-filer.localSocket=filer.sock",
        ]);
        it.command.arg(format!("-filer.port={}", it.address.port()));
        for port in [
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port.grpc",
        ] {
            it.command.arg(format!("-{port}={}", free_address()?.port()));
        }
        Ok(it)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.state.path().join(name), text)?)
    }

    /// All its memory is charged to `cgroup`, the pages of its program too.
    pub fn confine(&mut self, cgroup: &Cgroup) -> Result<()> {
        let (program, members) = (File::open(self.command.get_program())?, cgroup.members()?);
        program.sync_all()?;
        fadvise(&program, 0, None, Advice::DontNeed)?;
        // SAFETY: a write is safe between fork and exec.
        unsafe { self.command.pre_exec(move || (&members).write_all(b"0")) };
        Ok(())
    }
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}
