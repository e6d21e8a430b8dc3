//! From a descriptor or a connection to a path or a peer.
//!
//! The offsets are those of `poll.FD`, `net.netFD` and `net/http`'s connections, which are the same
//! in every supported release. What they lead to is checked, and is dropped if it makes no sense.

use super::{trace::Transfer, words::Words};
use crate::{event::goroutines::Doing, sanitise::sanitise, target::process::Process};
use gmp_probe_common::ids::Address;
use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

const FD_NUMBER: u64 = 16;
const FD_IS_FILE: u64 = 50;
const NET_FAMILY: u64 = 56;
const NET_IS_CONNECTED: u64 = 72;
const NET_PEER: u64 = 120;
const ADDRESS_PORT: u64 = 24;
/// `persistConn.cacheKey.addr`.
const HTTP_CONNECTION_HOST: u64 = 56;
pub const MAX_HOST_BYTES: u64 = 262;

pub type Place = (Doing, Option<Arc<str>>);

/// For a goroutine in a method of the `poll.FD` at `fd`.
pub fn of_poll_fd(fd: Address, transfer: Transfer, process: &Process, words: &mut Words) -> Place {
    if words.part(fd.plus(FD_IS_FILE)).is_some_and(|flag| flag as u8 == 1) {
        let number = words.at(fd.plus(FD_NUMBER)).and_then(|it| it.0.try_into().ok());
        return number.map_or((Doing::File, None), |it| of_descriptor(it, transfer, process));
    }
    let was_dialled = words.part(fd.plus(NET_IS_CONNECTED)).is_some_and(|flag| flag as u8 == 1);
    match transfer {
        Transfer::Write => (Doing::Transmit, peer(fd, words)),
        Transfer::Read if was_dialled => (Doing::Reply, peer(fd, words)),
        Transfer::Other => (Doing::Syscall, None),
        Transfer::Read | Transfer::Accept => (Doing::Listen, None),
    }
}

pub fn of_descriptor(number: u32, transfer: Transfer, process: &Process) -> Place {
    let Some(name) = process.descriptor_name(number) else { return (Doing::Syscall, None) };
    let is_path = name.starts_with('/');
    // Under systemd, standard output is a socket.
    let is_stream = name.starts_with("pipe:")
        || name.starts_with("socket:")
        || (is_path && process.is_stream(number));
    let doing = match transfer {
        Transfer::Write if is_stream => Doing::PipeWrite,
        Transfer::Read if is_stream => Doing::PipeRead,
        _ if is_stream => Doing::Syscall,
        _ if is_path => Doing::File,
        _ => Doing::Syscall,
    };
    let name = match number {
        _ if is_path => name,
        1 => format!("standard output, {name}"),
        2 => format!("standard error, {name}"),
        _ => name,
    };
    (doing, Some(name.into()))
}

/// For a goroutine in a syscall that it made without `os.File`.
pub fn of_syscall(name: &str, first_argument: u64, process: &Process) -> Place {
    let on_descriptor = |transfer| match first_argument.try_into() {
        Ok(number) => of_descriptor(number, transfer, process),
        Err(_) => (Doing::Syscall, None),
    };
    match name {
        "read" | "readv" | "pread64" | "preadv" | "getdents64" => on_descriptor(Transfer::Read),
        "write" | "writev" | "pwrite64" | "pwritev" | "fsync" | "fdatasync" | "sync_file_range"
        | "syncfs" | "ftruncate" | "fallocate" => on_descriptor(Transfer::Write),
        "openat" | "renameat" | "renameat2" | "unlinkat" | "mkdirat" | "newfstatat" | "fstatat"
        | "msync" | "sync" => (Doing::File, None),
        "nanosleep" | "clock_nanosleep" => (Doing::Sleep, None),
        _ => (Doing::Syscall, None),
    }
}

pub fn of_http_connection(connection: Address, words: &mut Words) -> Option<Arc<str>> {
    host(words.bytes(connection.plus(HTTP_CONNECTION_HOST), MAX_HOST_BYTES)?)
}

/// The text, if it has the form `HOST:PORT`.
pub fn host(text: Vec<u8>) -> Option<Arc<str>> {
    let text = String::from_utf8(text).ok()?;
    let (name, port) = text.rsplit_once(':')?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:[]%".contains(c);
    (port.parse::<u16>().is_ok() && name.chars().all(is_plain)).then(|| text.into())
}

fn peer(fd: Address, words: &mut Words) -> Option<Arc<str>> {
    let address = words.pointer(fd.plus(NET_PEER))?;
    match words.at(fd.plus(NET_FAMILY))?.0.try_into().ok()? {
        libc::AF_UNIX => Some(sanitise(words.bytes(address, 108)?).into()),
        libc::AF_INET | libc::AF_INET6 => {
            let bytes = words.bytes(address, 16)?;
            let ip = (<[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from))
                .or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
            let port = words.at(address.plus(ADDRESS_PORT))?.0.try_into().ok()?;
            Some(SocketAddr::new(ip.ok()?.to_canonical(), port).to_string().into())
        }
        _ => None,
    }
}
