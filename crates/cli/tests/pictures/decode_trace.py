"""Reads a trace with Perfetto's own schema, and prints its events as JSON."""

import json
import sys

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

with open(sys.argv[1], "rb") as file:
    trace = Trace.FromString(file.read())

tracks, events, unended, free_from = {}, [], {}, {}
for packet in trace.packet:
    event, descriptor = packet.track_event, packet.track_descriptor
    assert packet.trusted_packet_sequence_id
    assert not any(len(UnknownFieldSet(message)) for message in (packet, event, descriptor))
    if packet.HasField("track_descriptor"):
        parent = tracks[descriptor.parent_uuid] + " / " if descriptor.parent_uuid else ""
        tracks[descriptor.uuid] = parent + descriptor.name
        continue
    track = event.track_uuid
    if event.type == TrackEvent.TYPE_SLICE_END:
        begun = unended.pop(track)
        begun["duration_ns"] = packet.timestamp - begun["time_ns"]
        free_from[track] = packet.timestamp
        continue
    seen = {"track": tracks[track], "name": event.name, "time_ns": packet.timestamp}
    for detail in event.debug_annotations:
        seen[detail.name] = getattr(detail, detail.WhichOneof("value"))
    if event.type == TrackEvent.TYPE_SLICE_BEGIN:
        assert track not in unended and packet.timestamp >= free_from.get(track, 0), "an overlap"
        unended[track] = seen
    if event.type == TrackEvent.TYPE_COUNTER:
        seen["total"] = event.counter_value
    events.append(seen)

assert not unended
json.dump(events, sys.stdout)
