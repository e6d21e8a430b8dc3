//! Debian's stripped Go servers on loopback, and requests to them.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::process::PATIENCE;
use super::{Load, Pace, Process, Request};
use crate::{debian, host::Arch};

pub struct Server {
    pub process: Process,
    pub address: SocketAddr,
    /// A request that does some of the server's usual work.
    request: Request,
    state: TempDir,
}

impl Server {
    pub fn caddy() -> Result<Self> {
        Self::caddy_with("respond hello", Stdio::piped())
    }

    /// A proxy that takes turns at `backends`, and logs each request to `log`.
    pub fn caddy_proxy(backends: &[SocketAddr], log: Stdio) -> Result<Self> {
        let backends: Vec<_> = backends.iter().map(SocketAddr::to_string).collect();
        let proxy = format!("reverse_proxy {} {{\nlb_policy round_robin\n}}", backends.join(" "));
        Self::caddy_with(&format!("log {{\noutput stdout\n}}\n{proxy}"), log)
    }

    fn caddy_with(directives: &str, stdout: Stdio) -> Result<Self> {
        let (state, address) = (TempDir::new()?, free_address()?);
        let config = state.path().join("Caddyfile");
        let site = format!("http://{address} {{\nbind {}\n{directives}\n}}", address.ip());
        std::fs::write(&config, format!("{{\nadmin off\nauto_https off\n}}\n{site}\n"))?;
        let mut command = unpacked("caddy", "caddy")?;
        command.args(["run", "--config"]).arg(config);
        command.env("XDG_CONFIG_HOME", state.path()).env("XDG_DATA_HOME", state.path());
        Self::start(&mut command, stdout, state, address, Request::get("/"))
    }

    /// A Prometheus that scrapes only itself.
    pub fn prometheus() -> Result<Self> {
        Self::prometheus_scraping(None, &[])
    }

    /// A Prometheus that scrapes `target`, or else itself, and evaluates `rules` every second.
    pub fn prometheus_scraping(target: Option<SocketAddr>, rules: &[&Path]) -> Result<Self> {
        Self::prometheus_with(target, rules, &[])
    }

    pub fn prometheus_with(
        target: Option<SocketAddr>,
        rules: &[&Path],
        flags: &[&str],
    ) -> Result<Self> {
        let (state, address) = (TempDir::new()?, free_address()?);
        let config = serde_json::json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": rules,
            "scrape_configs": [
                {"job_name": "test", "static_configs": [{"targets": [target.unwrap_or(address)]}]},
            ],
        });
        std::fs::write(state.path().join("prometheus.yml"), config.to_string())?;
        let mut command = unpacked("prometheus", "prometheus")?;
        command.current_dir(state.path()).arg(format!("--web.listen-address={address}"));
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]).args(flags);
        Self::start(
            &mut command,
            Stdio::piped(),
            state,
            address,
            Request::get("/api/v1/query?query=up"),
        )
    }

    /// A cluster of one, whose usual request is a write. Its files are on a disk, which /tmp may not be.
    pub fn etcd() -> Result<Self> {
        let (state, address) = (TempDir::new_in("/var/tmp")?, free_address()?);
        let (clients, peers) = (format!("http://{address}"), format!("http://{}", free_address()?));
        let mut command = unpacked("etcd-server", "etcd")?;
        command.current_dir(state.path()).args(["--data-dir", "data"]);
        command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
        command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
        command.args(["--initial-cluster", &format!("default={peers}")]);
        let put =
            Request { path: "/v3/kv/put", body: Some(r#"{"key": "a2V5", "value": "dmFsdWU="}"#) };
        Self::start(&mut command, Stdio::piped(), state, address, put)
    }

    fn start(
        command: &mut Command,
        stdout: Stdio,
        state: TempDir,
        address: SocketAddr,
        request: Request,
    ) -> Result<Self> {
        let mut process = Process::spawn_writing_to(command, stdout)?;
        let deadline = Instant::now() + PATIENCE;
        while let Err(error) = request.send(address) {
            if !process.is_running() {
                return Err(error.context(process.finish()?.stderr));
            }
            ensure!(Instant::now() < deadline, "{command:?} does not answer: {error}");
            thread::sleep(Duration::from_millis(50));
        }
        Ok(Self { process, address, request, state })
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.address, self.request.path)
    }

    /// Fails unless the server answers a request now.
    pub fn check(&self) -> Result<()> {
        self.request.send(self.address).map(drop)
    }

    /// About 50 requests a second, until dropped or for `limit`.
    pub fn light_load(&self, limit: Duration) -> Load {
        self.load(Pace::LIGHT, limit)
    }

    pub fn load(&self, pace: Pace, limit: Duration) -> Load {
        Load::start(self.address, self.request, pace, limit)
    }

    /// Where it keeps its files.
    pub fn directory(&self) -> &Path {
        self.state.path()
    }
}

/// Installing a server's package would enable its service too.
fn unpacked(package: &str, program: &str) -> Result<Command> {
    Ok(Command::new(debian::unpack(package, Arch::HOST)?.join("usr/bin").join(program)))
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}
