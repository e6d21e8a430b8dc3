//! HTTP clients and backends on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::process::PATIENCE;

#[derive(Clone, Copy)]
pub struct Request {
    pub method: &'static str,
    pub path: &'static str,
    pub body: &'static str,
}

impl Request {
    pub const fn get(path: &'static str) -> Self {
        Self { method: "GET", path, body: "" }
    }

    pub fn send(self, address: SocketAddr) -> Result<String> {
        exchange(address, [self.method, self.path, self.body], PATIENCE)
    }
}

/// The body of a successful answer.
pub fn get(address: SocketAddr, path: &str) -> Result<String> {
    exchange(address, ["GET", path, ""], PATIENCE)
}

fn exchange(
    address: SocketAddr,
    [method, path, body]: [&str; 3],
    limit: Duration,
) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(limit))?;
    let head =
        format!("{method} {path} HTTP/1.0\r\nHost: {address}\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    ensure!(response.starts_with("HTTP/1.0 20"), "{method} {path} from {address}: {response}");
    Ok(response.split_once("\r\n\r\n").context("the answer has no body")?.1.into())
}

/// So many clients, each of which pauses between its requests.
#[derive(Clone, Copy)]
pub struct Pace {
    pub clients: u32,
    pub pause: Duration,
    /// After which a client gives a request up, and goes on to the next.
    pub patience: Duration,
}

impl Pace {
    /// About 50 requests a second.
    pub const LIGHT: Self =
        Self { clients: 1, pause: Duration::from_millis(20), patience: PATIENCE };
    /// Up to 400.
    pub const MEDIUM: Self = Self { clients: 8, ..Self::LIGHT };
}

/// Requests that go on until it is dropped, or for a limited time.
pub struct Load {
    stopped: Arc<AtomicBool>,
    clients: Vec<JoinHandle<Result<()>>>,
}

impl Load {
    pub fn start(address: SocketAddr, request: Request, pace: Pace, limit: Duration) -> Self {
        let (stopped, deadline) = (Arc::new(AtomicBool::new(false)), Instant::now() + limit);
        let client = |number| {
            let stopped = stopped.clone();
            thread::spawn(move || {
                let mut outcome = Ok(());
                thread::sleep(pace.pause * number / pace.clients);
                while Instant::now() < deadline && !stopped.load(Relaxed) {
                    let answer = exchange(
                        address,
                        [request.method, request.path, request.body],
                        pace.patience,
                    );
                    outcome = outcome.and(answer.map(drop));
                    thread::sleep(pace.pause);
                }
                outcome
            })
        };
        Self { clients: (0..pace.clients).map(client).collect(), stopped }
    }

    /// Fails if any request did.
    pub fn stop(mut self) -> Result<()> {
        self.stopped.store(true, Relaxed);
        let mut clients = self.clients.drain(..);
        clients.try_for_each(|client| client.join().map_err(|_| anyhow!("a client panicked"))?)
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stopped.store(true, Relaxed);
    }
}

/// Answers every GET after a delay, until it is dropped.
pub struct Backend {
    pub address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Backend {
    pub fn start(delay: Duration) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let backend = Self { address: listener.local_addr()?, stopped: Arc::default() };
        let stopped = backend.stopped.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !stopped.load(Relaxed)) {
                thread::spawn(move || {
                    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                    lines.filter(String::is_empty).try_for_each(|_| {
                        thread::sleep(delay);
                        (&stream).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
                    })
                });
            }
        });
        Ok(backend)
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.stopped.store(true, Relaxed);
        // Its listener looks at the flag only after a connection.
        _ = TcpStream::connect(self.address);
    }
}
