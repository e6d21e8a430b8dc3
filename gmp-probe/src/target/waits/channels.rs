//! Which channels a goroutine is parked on, and whether one of them serves as a pool.

use super::{
    Examiner,
    sighting::{Holders, Sighting, Want},
    trace::Call,
};
use crate::{event::goroutines::Doing, target::go::Verb};
use gmp_probe_common::ids::Address;

const MAX_CHANNELS: usize = 16;

struct Channel {
    address: Address,
    is_full: bool,
    has_many_receivers: bool,
    capacity: u64,
    carries_data: bool,
}

impl Examiner<'_> {
    /// Fills in what a goroutine that is parked on channels wants.
    pub fn read_channels(&mut self, sighting: &mut Sighting) {
        if !std::mem::take(&mut sighting.has_unread_channels) || !sighting.is_steady {
            return;
        }
        let channels = self.channels_of(sighting.turn.goroutine.address);
        let full = channels.iter().find(|channel| channel.is_full);
        let (waker, candidates) = match (full, sighting.trace.call) {
            (Some(full), _) => (Verb::Receive, std::slice::from_ref(full)),
            (None, Call::Send) => return,
            (None, _) => (Verb::Send, &channels[..]),
        };
        if let Some(pool) = self.pool_among(candidates, waker, sighting) {
            sighting.doing = Doing::Pool;
            sighting.want = Some(Want::of(waker, pool, Holders::Any, Some(pool)));
            return;
        }
        let mut acts: Vec<_> = candidates.iter().map(|channel| (waker, channel.address)).collect();
        match (waker, &channels[..]) {
            (Verb::Receive, _) => sighting.doing = Doing::Send,
            // In a select, a channel that will be closed is more likely the signal to give up.
            (_, [only]) => acts.push((Verb::Close, only.address)),
            _ => {}
        }
        let want = Want { acts, holders: Holders::Any, pending: None };
        sighting.want = Some(want).filter(|want| !want.acts.is_empty());
    }

    /// Whether it is still parked on channels, of which this is not one.
    pub fn is_parked_elsewhere(&mut self, sighting: &Sighting, channel: Address) -> bool {
        let channels = self.channels_of(sighting.address());
        !channels.is_empty() && channels.iter().all(|other| other.address != channel)
    }

    /// A buffered channel is a pool if who takes from it gives back, if it only counts slots, or if
    /// the code says so.
    fn pool_among(&mut self, channels: &[Channel], undo: Verb, of: &Sighting) -> Option<Address> {
        if of.trace.borrows.get() == Some(false) {
            return None;
        }
        let mut buffered = channels.iter().filter(|channel| channel.capacity > 0);
        let counts_slots = |it: &Channel| it.is_full && !it.carries_data && it.capacity > 1;
        // One place for data may be the head of a queue, which its only reader refills.
        let may_be_a_queue = |it: &Channel| {
            it.capacity == 1
                && it.carries_data
                && !it.has_many_receivers
                && of.trace.borrows.get().is_none()
        };
        let pool = buffered.find(|channel| {
            counts_slots(channel)
                || of.trace.is_named_a_pool
                || !may_be_a_queue(channel) && self.promised_in(of, undo, channel.address).is_some()
        });
        if !channels.is_empty() && (pool.is_some() || !channels.iter().any(may_be_a_queue)) {
            of.trace.borrows.set(Some(pool.is_some() || of.trace.borrows.get().is_some()));
        }
        pool.map(|channel| channel.address)
    }

    fn channels_of(&mut self, g: Address) -> Vec<Channel> {
        let (layout, words) = (self.layout, &mut self.words);
        let mut channels = Vec::new();
        let mut next = words.pointer(g.field(layout.g_waiting));
        // A `sudog` begins with its goroutine, so one that has been reused gives itself away.
        while let Some(sudog) = next.filter(|&sudog| words.at(sudog) == Some(g))
            && let Some(address) = words.pointer(sudog.field(layout.sudog_channel))
            && channels.len() < MAX_CHANNELS
        {
            let mut field = |offset| words.part(address.field(offset)).unwrap_or(0);
            let [first, last] = layout.channel_receivers.map(&mut field);
            channels.push(Channel {
                address,
                is_full: field(layout.channel_first_sender) != 0,
                has_many_receivers: first != last,
                capacity: field(layout.channel_capacity),
                carries_data: field(layout.channel_element_bytes) as u16 != 0,
            });
            next = words.pointer(sudog.field(layout.sudog_waitlink));
        }
        channels
    }
}
