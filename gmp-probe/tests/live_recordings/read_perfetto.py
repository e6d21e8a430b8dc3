"""Reads a trace with Perfetto's own classes, checks the format's rules, and sums it up as JSON."""

import json
import sys
from collections import Counter, defaultdict

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackEvent

with open(sys.argv[1], "rb") as file:
    trace = Trace.FromString(file.read())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, "a field that Perfetto does not know"
assert trace.packet[0].sequence_flags == TracePacket.SEQ_INCREMENTAL_STATE_CLEARED

tracks, names, values, open_slices, ends, open_flows = {}, {}, {}, {}, Counter(), {}
slices, flows, peaks, stacks = defaultdict(Counter), Counter(), Counter(), set()
for packet in trace.packet:
    assert packet.trusted_packet_sequence_id == 1
    names.update((it.iid, it.name) for it in packet.interned_data.event_names)
    values.update((it.iid, it.str.decode()) for it in packet.interned_data.debug_annotation_string_values)
    if packet.HasField("track_descriptor"):
        track = packet.track_descriptor
        assert track.uuid not in tracks and (not track.HasField("parent_uuid") or track.parent_uuid in tracks)
        tracks[track.uuid] = track
    if not packet.HasField("track_event"):
        continue
    event, at = packet.track_event, packet.timestamp
    track = tracks[event.track_uuid]
    assert packet.HasField("timestamp") and track.HasField("counter") == (event.type == TrackEvent.TYPE_COUNTER)
    if event.type == TrackEvent.TYPE_SLICE_BEGIN:
        assert track.uuid not in open_slices and at >= ends[track.uuid]
        times = {it.name.removesuffix(" ns"): it.uint_value for it in event.debug_annotations if it.HasField("uint_value")}
        open_slices[track.uuid] = (names[event.name_iid], at, times)
        details = {it.name: values[it.string_value_iid] for it in event.debug_annotations if not times}
        stacks.add(details.get("stack"))
    elif event.type == TrackEvent.TYPE_SLICE_END:
        name, began, times = open_slices.pop(track.uuid)
        assert name.startswith("merged") == bool(times) and (not times or sum(times.values()) == at - began)
        slices[track.name].update(times or {name: at - began})
        ends[track.uuid] = at
    elif event.type == TrackEvent.TYPE_COUNTER:
        assert event.HasField("counter_value")
        peaks[track.name] = max(peaks[track.name], event.counter_value)
    open_flows.update((flow, (names[event.name_iid], at)) for flow in event.flow_ids)
    for flow in event.terminating_flow_ids:
        name, began = open_flows.pop(flow)
        assert began <= at
        flows[name] += 1
assert not open_slices and not open_flows
json.dump({"slices": slices, "flows": flows, "peaks": peaks, "stacks": list(stacks)}, sys.stdout)
