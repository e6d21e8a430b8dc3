//! Debian's stripped Go servers on loopback, and requests to them.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;

use super::Process;
use super::process::PATIENCE;
use crate::{debian, host::Arch};

pub struct Server {
    pub process: Process,
    pub address: SocketAddr,
    /// A request that does some of the server's usual work.
    path: &'static str,
    _state: TempDir,
}

impl Server {
    pub fn caddy() -> Result<Self> {
        let (state, address) = (TempDir::new()?, free_address()?);
        let config = state.path().join("Caddyfile");
        let site = format!("http://{address} {{\nbind {}\nrespond hello\n}}", address.ip());
        std::fs::write(&config, format!("{{\nadmin off\nauto_https off\n}}\n{site}\n"))?;
        let mut command = unpacked("caddy")?;
        command.args(["run", "--config"]).arg(config);
        command.env("XDG_CONFIG_HOME", state.path()).env("XDG_DATA_HOME", state.path());
        Self::start(&mut command, state, address, "/")
    }

    /// A Prometheus that scrapes only itself.
    pub fn prometheus() -> Result<Self> {
        Self::prometheus_scraping(None, &[])
    }

    /// A Prometheus that scrapes `target`, or else itself, and evaluates `rules` every second.
    pub fn prometheus_scraping(target: Option<SocketAddr>, rules: &[&Path]) -> Result<Self> {
        let (state, address) = (TempDir::new()?, free_address()?);
        let config = serde_json::json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": rules,
            "scrape_configs": [
                {"job_name": "test", "static_configs": [{"targets": [target.unwrap_or(address)]}]},
            ],
        });
        std::fs::write(state.path().join("prometheus.yml"), config.to_string())?;
        let mut command = unpacked("prometheus")?;
        command.current_dir(state.path()).arg(format!("--web.listen-address={address}"));
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        Self::start(&mut command, state, address, "/api/v1/query?query=up")
    }

    fn start(
        command: &mut Command,
        state: TempDir,
        address: SocketAddr,
        path: &'static str,
    ) -> Result<Self> {
        let mut process = Process::spawn(command)?;
        let deadline = Instant::now() + PATIENCE;
        while let Err(error) = get(address, path) {
            if !process.is_running() {
                return Err(error.context(process.finish()?.stderr));
            }
            ensure!(Instant::now() < deadline, "{command:?} does not answer: {error}");
            thread::sleep(Duration::from_millis(50));
        }
        Ok(Self { process, address, path, _state: state })
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.address, self.path)
    }

    /// Fails unless the server answers a request now.
    pub fn check(&self) -> Result<()> {
        get(self.address, self.path).map(drop)
    }

    /// About 50 requests a second, until dropped or for `limit`.
    pub fn light_load(&self, limit: Duration) -> LightLoad {
        let (address, path, deadline) = (self.address, self.path, Instant::now() + limit);
        let (stop, stopped) = mpsc::channel();
        let client = thread::spawn(move || {
            while Instant::now() < deadline
                && stopped.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout)
            {
                get(address, path)?;
            }
            Ok(())
        });
        LightLoad { stop, client }
    }
}

pub struct LightLoad {
    stop: Sender<()>,
    client: JoinHandle<Result<()>>,
}

impl LightLoad {
    /// Fails if any request did.
    pub fn stop(self) -> Result<()> {
        drop(self.stop);
        self.client.join().map_err(|_| anyhow!("the client panicked"))?
    }
}

/// Installing a server's package would enable its service too.
fn unpacked(server: &str) -> Result<Command> {
    Ok(Command::new(debian::unpack(server, Arch::HOST)?.join("usr/bin").join(server)))
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

/// The body of a successful answer.
pub fn get(address: SocketAddr, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    ensure!(response.starts_with("HTTP/1.0 200"), "GET {path} from {address}: {response}");
    Ok(response.split_once("\r\n\r\n").context("the answer has no body")?.1.into())
}
