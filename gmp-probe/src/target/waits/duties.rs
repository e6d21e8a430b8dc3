//! Tells requests from background work, and both from goroutines that wait by design.

use super::{
    sighting::Sighting,
    trace::{Call, Traces, Transfer},
};
use crate::{
    event::goroutines::{Doing, Duty},
    target::snapshot::Goroutine,
};
use gmp_probe_common::{ids::Address, time::Nanos};
use rustc_hash::FxHashMap;
use std::{
    rc::Rc,
    time::{Duration, Instant},
};

const MAX_SITES: usize = 4096;
/// One burst of new goroutines is a job that has started, and not a stream of requests.
const SHORTEST_STREAM: Duration = Duration::from_millis(200);
/// How long what was seen of a `go` statement holds without being seen again.
const MEMORY: Duration = Duration::from_secs(5);
/// A request that waits this long for an event is a subscription.
const LONG_POLL: Nanos = Nanos::from_secs(10);

/// What is known of the goroutines that one `go` statement starts in one function.
#[derive(Default)]
struct Site {
    /// The first and the last of a run of arrivals.
    arrivals: Option<(Instant, Instant)>,
    /// When their creator was last seen waiting for them, so that they arrive at its pace.
    paced_at: Option<Instant>,
    /// Their creator accepts connections.
    serves_connections: bool,
}

#[derive(Default)]
pub struct Duties {
    sites: FxHashMap<(Address, Address), Site>,
}

impl Duties {
    fn site(&mut self, goroutine: &Goroutine) -> &mut Site {
        if self.sites.len() >= MAX_SITES {
            self.sites.clear();
        }
        self.sites.entry((goroutine.created_at, goroutine.start)).or_default()
    }

    /// It has started since the last sample, and may have ended too.
    pub fn note_arrival(&mut self, goroutine: &Goroutine, now: Instant) {
        let site = self.site(goroutine);
        let run = site.arrivals.filter(|&(_, last)| now - last < MEMORY);
        site.arrivals = Some((run.map_or(now, |(first, _)| first), now));
    }

    /// Learns from what the creators of these goroutines are doing.
    pub fn note_creators(&mut self, all: &[&Sighting], traces: &mut Traces, now: Instant) {
        let accepts = |it: &Sighting| it.trace.call == Call::Descriptor(Transfer::Accept);
        let paces =
            |it: &Sighting| matches!(it.doing, Doing::Send | Doing::Pool | Doing::WaitGroup);
        let is_telling = |it: &&&Sighting| accepts(it) || (paces(it) && !self.is_request(it, now));
        let by_id: FxHashMap<_, _> =
            all.iter().filter(is_telling).map(|it| (it.turn.goroutine.id, it)).collect();
        let by_stack: FxHashMap<_, _> =
            by_id.values().map(|it| (Rc::as_ptr(&it.trace), *it)).collect();
        let is_queueing = |it: &&&Sighting| {
            !it.trace.is_handler
                && (matches!(it.doing, Doing::Send | Doing::Pool) || it.has_unread_channels)
        };
        for child in all.iter().filter(is_queueing).map(|it| &it.turn.goroutine) {
            let function =
                (child.parent.0 == 0).then(|| traces.creator(child.created_at)).flatten();
            let creator = match &function {
                Some(frame) => {
                    by_stack.values().find(|it| it.trace.activation_of(&frame.function).is_some())
                }
                None => by_id.get(&child.parent),
            };
            match creator {
                Some(creator) if accepts(creator) => self.site(child).serves_connections = true,
                Some(_) => self.site(child).paced_at = Some(now),
                None => {}
            }
        }
    }

    pub fn is_request(&self, sighting: &Sighting, now: Instant) -> bool {
        let Goroutine { created_at, start, .. } = sighting.turn.goroutine;
        let is_recent = |at: Instant| now - at < MEMORY;
        let by_site = |site: &Site| {
            let keeps_arriving = (site.arrivals)
                .is_some_and(|(first, last)| last - first >= SHORTEST_STREAM && is_recent(last));
            // Between requests a connection's goroutine waits for its client, or for events.
            let is_serving = site.serves_connections
                && (sighting.has_unread_channels || sighting.doing != Doing::Receive);
            is_serving || (keeps_arriving && !site.paced_at.is_some_and(is_recent))
        };
        sighting.trace.is_handler
            || (sighting.trace.has_own_code
                && self.sites.get(&(created_at, start)).is_some_and(by_site))
    }

    pub fn of(&self, sighting: &Sighting, now: Instant) -> Duty {
        let Sighting { trace, age, .. } = sighting;
        let is_request = self.is_request(sighting, now) && !sighting.has_unread_channels;
        let is_passing = trace.turns_over.get() && *age < LONG_POLL;
        let is_at_work = match sighting.doing {
            Doing::Running | Doing::Runnable | Doing::Lock | Doing::File => true,
            Doing::PipeWrite | Doing::Transmit => true,
            Doing::Pool => is_request || matches!(trace.call, Call::SqlPool | Call::HttpPool),
            Doing::Send => is_request,
            // A connection's reader waits for its peer all the time, and a caller only for a reply.
            Doing::Reply => {
                let is_query = || {
                    trace.stack.frames().iter().any(|it| it.function.starts_with("database/sql."))
                };
                is_request || !matches!(trace.call, Call::Descriptor(_)) || is_query()
            }
            Doing::Listen => trace.is_handler && is_passing,
            Doing::Syscall | Doing::CCall => is_passing && (is_request || trace.has_program_code),
            Doing::Receive | Doing::WaitGroup | Doing::Condition | Doing::Sleep => {
                is_request && is_passing
            }
            Doing::Runtime if trace.stack.is_allocating() => true,
            Doing::PipeRead | Doing::Runtime => is_request && is_passing,
        };
        match (is_at_work, is_request) {
            (false, _) => Duty::Idle,
            (true, false) => Duty::Background,
            (true, true) => Duty::Request,
        }
    }
}
