//! Callers that wait on a channel while another goroutine has their socket.

use super::{
    Examiner, endpoint,
    sighting::{Holders, Sighting, Want},
    trace::{Call, Trace},
};
use crate::{
    event::goroutines::Doing,
    target::{go::Verb, snapshot::StackCopy},
};
use gmp_probe_common::ids::Address;
use std::sync::Arc;

const HTTP_ROUND_TRIP: &str = "net/http.(*Transport).roundTrip";
const HTTP_DIAL: &str = "net/http.(*Transport).dialConnFor";
/// `cm.targetAddr`, among the arguments of `getConn`.
const WANTED_HOST_WORD: u64 = 5;
/// `wantConn.cm.targetAddr`.
const DIALLED_HOST: u64 = 24;
/// A method of a type with one of these in its name is taken to be about one connection.
const CONNECTION_TYPES: [&str; 3] = ["conn", "client", "transport"];
/// How far into a stream or a call its pointer to the connection is looked for.
const MAX_FIELDS: u64 = 48;
const MAX_OBJECTS: usize = 6;

/// A goroutine that reads replies for others, as HTTP/2 and gRPC clients have.
pub struct ConnectionReader {
    package: String,
    connection: Address,
    peer: Arc<str>,
}

impl Examiner<'_> {
    pub fn connection_reader(&mut self, sighting: &Sighting) -> Option<ConnectionReader> {
        let Sighting { trace, stack, .. } = sighting;
        let peer = sighting.endpoint.clone().filter(|_| sighting.doing == Doing::Reply)?;
        matches!(trace.call, Call::Descriptor(_)).then_some(())?;
        // Under `goexit` and the wrapper of the `go` statement.
        (0..stack.frames.len()).rev().take(3).find_map(|activation| {
            let (package, method) = trace.function(activation).split_once(".(*")?;
            let receiver = method.split_once(')')?.0.to_ascii_lowercase();
            let is_connection = CONNECTION_TYPES.iter().any(|it| receiver.contains(it));
            (is_connection && receiver != "persistconn").then_some(())?;
            let connection = self.live_receiver(stack, activation)?;
            Some(ConnectionReader {
                package: format!("{package}."),
                connection,
                peer: peer.clone(),
            })
        })
    }

    /// The peer of the one reader whose connection the caller's innermost frames point to.
    pub fn peer_of(&mut self, caller: &Sighting, readers: &[ConnectionReader]) -> Option<Arc<str>> {
        let Sighting { trace, stack, .. } = caller;
        let package = &readers
            .iter()
            .find(|it| trace.function(trace.subject).starts_with(&it.package))?
            .package;
        let frames = (trace.subject..stack.frames.len())
            .take_while(|&it| trace.function(it).starts_with(package));
        let pointers: Vec<_> = frames.flat_map(|frame| self.live_pointers(stack, frame)).collect();
        let peer_among = |pointers: &[Address]| {
            let mut peers =
                readers.iter().filter(|it| pointers.contains(&it.connection)).map(|it| &it.peer);
            peers.next().filter(|&first| peers.all(|other| other == first)).cloned()
        };
        peer_among(&pointers).or_else(|| {
            pointers.iter().take(MAX_OBJECTS).find_map(|object| {
                let field = |index| self.words.on(stack, object.plus(index * 8));
                peer_among(&(0..MAX_FIELDS).filter_map(field).collect::<Vec<_>>())
            })
        })
    }

    /// The host that a goroutine in `getConn` wants a connection to.
    pub fn wanted_host(&mut self, trace: &Trace, stack: &StackCopy) -> Option<Arc<str>> {
        let text = self.argument(stack, trace.subject, WANTED_HOST_WORD)?;
        let len = self.argument(stack, trace.subject, WANTED_HOST_WORD + 1)?.0;
        endpoint::host(self.words.bytes_from(text, len, endpoint::MAX_HOST_BYTES)?)
    }

    /// Decides whether a caller of `net/http` that has no connection yet is held up by the limit for
    /// its host, which it is unless a goroutine is dialling for it.
    pub fn http_pool_want(&mut self, caller: &Sighting, others: &[&Sighting]) -> Option<Want> {
        let transport = self.http_transport(caller)?;
        // Each request makes its own copy of the host's name, so the copy's address stands for it.
        let own_host = self.argument(&caller.stack, caller.trace.subject, WANTED_HOST_WORD)?;
        let dials_for_it = |other: &&Sighting| {
            let wanted = other
                .trace
                .activation_of(HTTP_DIAL)
                .and_then(|it| self.argument(&other.stack, it, 1));
            wanted.and_then(|wanted| self.words.at(wanted.plus(DIALLED_HOST))) == Some(own_host)
        };
        let pool = http_pool(transport, caller.endpoint.as_deref()?);
        (!others.iter().any(dials_for_it)).then(|| Want::of(Verb::Return, pool, Holders::Any, None))
    }

    /// The activation in which a goroutine uses one of the connections of a pool of `net/http`.
    pub fn http_user(&mut self, of: &Sighting, pool: Address) -> Option<usize> {
        (of.trace.call == Call::HttpReply).then_some(())?;
        let its_pool = http_pool(self.http_transport(of)?, of.endpoint.as_deref()?);
        (its_pool == pool).then_some(of.trace.subject)
    }

    fn http_transport(&mut self, of: &Sighting) -> Option<Address> {
        self.argument(&of.stack, of.trace.activation_of(HTTP_ROUND_TRIP)?, 0)
    }
}

/// A transport has a pool for each host, and none of them an address. This stands in for one.
fn http_pool(transport: Address, host: &str) -> Address {
    use std::hash::BuildHasher;
    Address(rustc_hash::FxBuildHasher.hash_one((transport, host)))
}
