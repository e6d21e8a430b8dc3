//! HTTP clients that keep their connections, and can start and stop within a millisecond.

use std::io::{BufRead, BufReader, Read, Write, copy, sink};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::harness::Request;

pub struct Clients {
    connections: Vec<BufReader<TcpStream>>,
    request: String,
    /// In each, every client makes one request. If it is zero, they go as fast as they can.
    round: Duration,
}

impl Clients {
    pub fn connect(
        address: SocketAddr,
        Request { method, path, body }: Request,
        count: u32,
        round: Duration,
    ) -> Result<Self> {
        let connect = |_| Ok(BufReader::new(TcpStream::connect(address)?));
        let request = format!(
            "{method} {path} HTTP/1.1\r\nHost: {address}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        Ok(Self { connections: (0..count).map(connect).collect::<Result<_>>()?, request, round })
    }

    /// Returns how many requests were answered.
    pub fn run(&mut self, length: Duration) -> Result<f64> {
        let (began, mut rounds) = (Instant::now(), 0);
        while began.elapsed() < length {
            for connection in &mut self.connections {
                connection.get_mut().write_all(self.request.as_bytes())?;
            }
            self.connections.iter_mut().try_for_each(read_answer)?;
            rounds += 1;
            thread::sleep((self.round * rounds).saturating_sub(began.elapsed()));
        }
        Ok(f64::from(rounds) * self.connections.len() as f64)
    }
}

fn read_answer(connection: &mut BufReader<TcpStream>) -> Result<()> {
    let (mut line, mut length) = (String::new(), 0);
    connection.read_line(&mut line)?;
    ensure!(line.starts_with("HTTP/1.1 200"), "the server answered: {line}");
    while line != "\r\n" {
        line.clear();
        ensure!(connection.read_line(&mut line)? > 0, "the server hung up");
        if let Some(value) = line.strip_prefix("Content-Length:") {
            length = value.trim().parse()?;
        }
    }
    Ok(copy(&mut connection.take(length), &mut sink()).map(drop)?)
}
