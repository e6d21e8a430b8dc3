//! Tracks and their events as packets of one sequence, with each text written once.

use super::proto::{
    self, CounterDescriptor, DebugAnnotation, EventType, Interned, InternedData, TracePacket,
    TrackDescriptor, TrackEvent,
};
use crate::model::Interval;
use gmp_probe_common::time::{Nanos, Timestamp};
use prost::Message;
use rustc_hash::FxHashMap;
use std::io::{self, Write};

const SEQUENCE: u32 = 1;

#[derive(Clone, Copy)]
pub struct Track(u64);

/// The two ends of the flow with this number.
#[derive(Clone, Copy)]
pub enum Flow {
    From(u64),
    To(u64),
}

#[derive(Default)]
struct Interner {
    ids: FxHashMap<String, u64>,
    /// They go with the next packet.
    unsent: Vec<Interned>,
}

impl Interner {
    fn id(&mut self, text: &str) -> u64 {
        self.ids.get(text).copied().unwrap_or_else(|| {
            let iid = self.ids.len() as u64 + 1;
            self.ids.insert(text.into(), iid);
            self.unsent.push(Interned { iid, text: text.into() });
            iid
        })
    }
}

pub struct Packets<W> {
    out: W,
    /// Times count from here, as the report's do.
    start: Timestamp,
    tracks: u64,
    /// The end of the last slice on the newest track.
    sliced_until: Timestamp,
    names: Interner,
    values: Interner,
}

impl<W: Write> Packets<W> {
    pub fn begin(start: Timestamp, out: W) -> io::Result<Self> {
        let (names, values) = Default::default();
        let mut packets = Self { out, start, tracks: 0, sliced_until: start, names, values };
        let sequence_flags = proto::INCREMENTAL_STATE_CLEARED;
        packets.send(TracePacket { sequence_flags, ..TracePacket::default() })?;
        Ok(packets)
    }

    /// Its children are shown in the order of their making.
    pub fn group(&mut self, parent: Option<Track>, name: String) -> io::Result<Track> {
        let child_ordering = proto::CHILD_ORDERING_EXPLICIT;
        self.describe(parent, TrackDescriptor { name, child_ordering, ..Default::default() })
    }

    pub fn track(&mut self, parent: Track, name: String) -> io::Result<Track> {
        self.describe(Some(parent), TrackDescriptor { name, ..Default::default() })
    }

    pub fn counter_track(&mut self, parent: Track, name: String) -> io::Result<Track> {
        let counter = Some(CounterDescriptor {});
        self.describe(Some(parent), TrackDescriptor { name, counter, ..Default::default() })
    }

    fn describe(&mut self, parent: Option<Track>, track: TrackDescriptor) -> io::Result<Track> {
        (self.tracks, self.sliced_until) = (self.tracks + 1, self.start);
        let track_descriptor = Some(TrackDescriptor {
            uuid: self.tracks,
            parent_uuid: parent.map(|parent| parent.0),
            sibling_order_rank: self.tracks as i32,
            ..track
        });
        self.send(TracePacket { track_descriptor, ..TracePacket::default() })?;
        Ok(Track(self.tracks))
    }

    /// For the newest track, in order. Slices cannot overlap, so one that would starts later.
    pub fn slice<const N: usize>(
        &mut self,
        track: Track,
        during: Interval,
        name: &str,
        details: [(&str, Option<String>); N],
    ) -> io::Result<()> {
        let annotations = details.into_iter().filter_map(|(name, value)| {
            let string_value_iid = Some(self.values.id(&value?));
            Some(DebugAnnotation { name: name.into(), string_value_iid, uint_value: None })
        });
        let annotations = annotations.collect();
        self.annotated_slice(track, during, name, annotations)
    }

    /// The same, with lengths of time for details. They are numbers, so that a query can add them up.
    pub fn slice_of_times(
        &mut self,
        track: Track,
        during: Interval,
        name: &str,
        times: impl Iterator<Item = (String, Nanos)>,
    ) -> io::Result<()> {
        let annotations = times.map(|(name, time)| DebugAnnotation {
            name: format!("{name} ns"),
            string_value_iid: None,
            uint_value: Some(time.0),
        });
        self.annotated_slice(track, during, name, annotations.collect())
    }

    fn annotated_slice(
        &mut self,
        track: Track,
        during: Interval,
        name: &str,
        debug_annotations: Vec<DebugAnnotation>,
    ) -> io::Result<()> {
        let during = Interval::new(during.from.max(self.sliced_until), during.to);
        self.sliced_until = during.to;
        let begin = TrackEvent {
            debug_annotations,
            name_iid: Some(self.names.id(name)),
            ..TrackEvent::default()
        };
        self.event(track, during.from, EventType::SliceBegin, begin)?;
        self.event(track, during.to, EventType::SliceEnd, TrackEvent::default())
    }

    pub fn instant(
        &mut self,
        track: Track,
        at: Timestamp,
        name: &str,
        flow: Flow,
    ) -> io::Result<()> {
        let mut event = TrackEvent { name_iid: Some(self.names.id(name)), ..TrackEvent::default() };
        match flow {
            Flow::From(id) => event.flow_ids.push(id),
            Flow::To(id) => event.terminating_flow_ids.push(id),
        }
        self.event(track, at, EventType::Instant, event)
    }

    pub fn count(&mut self, track: Track, at: Timestamp, value: u32) -> io::Result<()> {
        let event = TrackEvent { counter_value: Some(value.into()), ..TrackEvent::default() };
        self.event(track, at, EventType::Counter, event)
    }

    fn event(
        &mut self,
        track: Track,
        at: Timestamp,
        kind: EventType,
        event: TrackEvent,
    ) -> io::Result<()> {
        let (names, values) = (&mut self.names.unsent, &mut self.values.unsent);
        let interned_data = (names.len() + values.len() > 0).then(|| InternedData {
            event_names: std::mem::take(names),
            debug_annotation_string_values: std::mem::take(values),
        });
        self.send(TracePacket {
            timestamp: Some((at - self.start).0),
            track_event: Some(TrackEvent { track_uuid: track.0, event_type: kind.into(), ..event }),
            interned_data,
            sequence_flags: proto::NEEDS_INCREMENTAL_STATE,
            ..TracePacket::default()
        })
    }

    fn send(&mut self, packet: TracePacket) -> io::Result<()> {
        let packet = TracePacket { trusted_packet_sequence_id: SEQUENCE, ..packet };
        self.out.write_all(&proto::Trace { packet }.encode_to_vec())
    }
}
