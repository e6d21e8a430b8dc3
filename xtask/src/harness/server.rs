//! A running real server, and requests to it.

use std::net::SocketAddr;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::process::PATIENCE;
use super::{Load, Pace, Process, Recipe, Request};

pub struct Server {
    pub process: Process,
    pub address: SocketAddr,
    request: Request,
    state: TempDir,
}

impl Server {
    pub fn caddy() -> Result<Self> {
        Self::start(Recipe::caddy("respond hello")?)
    }

    /// A Prometheus that scrapes only itself.
    pub fn prometheus() -> Result<Self> {
        Self::start(Recipe::prometheus(None, &[])?)
    }

    pub fn start(Recipe { mut command, stdout, request, address, state }: Recipe) -> Result<Self> {
        let mut process = Process::spawn_writing_to(&mut command, stdout)?;
        let deadline = Instant::now() + PATIENCE;
        // SeaweedFS can answer once, and then not until it has made its volumes.
        while let Err(error) = (0..3).try_for_each(|_| request.send(address).map(drop)) {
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
