//! The few messages of Perfetto's trace format that are written, with its own field numbers.

use prost::Message;
use std::io::{self, Write};

/// All packets come from one writer, which may have any number but 0.
const SEQUENCE: u32 = 1;
const UNIT_SIZE_BYTES: i32 = 3;

/// Traces that are joined are a trace, so each packet is written as a trace of its own.
#[derive(Message)]
struct Trace {
    #[prost(message, optional, tag = "1")]
    packet: Option<TracePacket>,
}

#[derive(Message)]
struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "11")]
    track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = "60")]
    track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    uuid: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(uint64, optional, tag = "5")]
    parent_uuid: Option<u64>,
    #[prost(message, optional, tag = "8")]
    counter: Option<CounterDescriptor>,
}

#[derive(Message)]
struct CounterDescriptor {
    #[prost(int32, tag = "3")]
    unit: i32,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    debug_annotations: Vec<Detail>,
    #[prost(int32, tag = "9")]
    r#type: i32,
    #[prost(uint64, tag = "11")]
    track_uuid: u64,
    #[prost(string, optional, tag = "23")]
    name: Option<String>,
    #[prost(int64, optional, tag = "30")]
    counter_value: Option<i64>,
}

#[derive(Clone, Copy)]
enum EventType {
    SliceBegin = 1,
    SliceEnd = 2,
    Instant = 3,
    Counter = 4,
}

/// Perfetto's `DebugAnnotation`: one of the arguments that it shows for an event.
#[derive(Message)]
pub struct Detail {
    #[prost(uint64, optional, tag = "3")]
    uint_value: Option<u64>,
    #[prost(string, optional, tag = "6")]
    string_value: Option<String>,
    #[prost(string, tag = "10")]
    name: String,
}

impl Detail {
    pub fn number(name: &str, value: u64) -> Self {
        Self { name: name.to_owned(), uint_value: Some(value), string_value: None }
    }

    pub fn text(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), uint_value: None, string_value: Some(value.to_owned()) }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Track(u64);

/// Writes packets as they come. The first error stops it, and [`Self::finish`] returns that.
pub struct Packets<W> {
    out: W,
    buffer: Vec<u8>,
    tracks: u64,
    outcome: io::Result<()>,
}

impl<W: Write> Packets<W> {
    pub fn new(out: W) -> Self {
        Self { out, buffer: Vec::new(), tracks: 0, outcome: Ok(()) }
    }

    pub fn track(&mut self, name: &str, parent: Option<Track>) -> Track {
        self.describe(name, parent, None)
    }

    pub fn byte_counter(&mut self, name: &str, parent: Track) -> Track {
        self.describe(name, Some(parent), Some(CounterDescriptor { unit: UNIT_SIZE_BYTES }))
    }

    pub fn counter(&mut self, name: &str, parent: Track) -> Track {
        self.describe(name, Some(parent), Some(CounterDescriptor::default()))
    }

    pub fn slice(
        &mut self,
        track: Track,
        [start_ns, end_ns]: [u64; 2],
        name: &str,
        details: Vec<Detail>,
    ) {
        self.event(track, start_ns, EventType::SliceBegin, named(name, details));
        self.event(track, end_ns, EventType::SliceEnd, TrackEvent::default());
    }

    pub fn instant(&mut self, track: Track, time_ns: u64, name: &str, details: Vec<Detail>) {
        self.event(track, time_ns, EventType::Instant, named(name, details));
    }

    pub fn count(&mut self, track: Track, time_ns: u64, value: u64) {
        let counter_value = Some(value.try_into().unwrap_or(i64::MAX));
        let event = TrackEvent { counter_value, ..TrackEvent::default() };
        self.event(track, time_ns, EventType::Counter, event);
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.outcome.and_then(|()| self.out.flush())
    }

    fn describe(
        &mut self,
        name: &str,
        parent: Option<Track>,
        counter: Option<CounterDescriptor>,
    ) -> Track {
        self.tracks += 1;
        let (uuid, parent_uuid) = (self.tracks, parent.map(|parent| parent.0));
        let descriptor = TrackDescriptor { uuid, name: name.to_owned(), parent_uuid, counter };
        self.write(TracePacket { track_descriptor: Some(descriptor), ..TracePacket::default() });
        Track(uuid)
    }

    fn event(&mut self, track: Track, time_ns: u64, kind: EventType, event: TrackEvent) {
        let track_event = Some(TrackEvent { r#type: kind as i32, track_uuid: track.0, ..event });
        self.write(TracePacket { timestamp: Some(time_ns), track_event, ..TracePacket::default() });
    }

    fn write(&mut self, packet: TracePacket) {
        if self.outcome.is_ok() {
            let packet = Some(TracePacket { trusted_packet_sequence_id: SEQUENCE, ..packet });
            self.buffer.clear();
            Trace { packet }.encode(&mut self.buffer).expect("a vector grows");
            self.outcome = self.out.write_all(&self.buffer);
        }
    }
}

fn named(name: &str, debug_annotations: Vec<Detail>) -> TrackEvent {
    TrackEvent { name: Some(name.to_owned()), debug_annotations, ..TrackEvent::default() }
}
