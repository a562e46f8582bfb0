//! The file that `explain --record` writes: a stream of events, and what produced it.
//!
//! After [`MAGIC`] and a version come checksummed frames: one of JSON (the [`Header`]), any number
//! of packed events, and an empty one that says that nothing is missing. `docs/formats.md`
//! describes the bytes.

mod codes;
mod decode;
mod encode;
mod error;
mod frame;

pub use codes::{MAGIC, VERSION};
pub use error::RecordingError;
pub use frame::{Frame, FrameReader, FrameWriter};

use decode::{Decoder, Malformed};
use encode::Encoder;
use iocause_core::event::{Event, EventSink};
use iocause_core::evidence::{Evidence, Facts, Tracer};
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, Write};

/// A frame is written once it is this long, which bounds what a crash can lose.
const FRAME_BYTES: usize = 32 << 10;

/// What was watched, where and how.
#[derive(Debug, Clone, PartialEq)]
pub struct Header {
    pub evidence: Evidence,
    /// The command line, or other words for what was watched.
    pub command: String,
    /// What follows `iocause fix` to repeat the run, if it can be repeated.
    pub fix_arguments: Option<String>,
    /// The `environment` of a result, as it was when the watch began.
    pub environment: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
struct StoredHeader {
    tracer: Tracer,
    facts: u16,
    command: String,
    fix_arguments: Option<String>,
    environment: serde_json::Value,
}

/// Writes the events that it is given. The first error stops it, and [`Self::finish`] returns that.
pub struct RecordingWriter<W> {
    frames: FrameWriter<W>,
    encoder: Encoder,
    status: io::Result<()>,
}

impl<W: Write> RecordingWriter<W> {
    pub fn new(mut out: W, header: &Header) -> io::Result<Self> {
        out.write_all(MAGIC)?;
        out.write_all(&VERSION.to_le_bytes())?;
        let mut frames = FrameWriter::new(out);
        frames.write(&serde_json::to_vec(&StoredHeader {
            tracer: header.evidence.tracer,
            facts: header.evidence.facts.bits(),
            command: header.command.clone(),
            fix_arguments: header.fix_arguments.clone(),
            environment: header.environment.clone(),
        })?)?;
        Ok(Self { frames, encoder: Encoder::default(), status: Ok(()) })
    }

    /// Writes the events that are held back, so that they outlive this process.
    pub fn flush(&mut self) {
        if self.status.is_ok() && !self.encoder.bytes.is_empty() {
            self.status = self.frames.write(&self.encoder.bytes);
        }
        self.encoder.bytes.clear();
    }

    /// Marks the recording as whole.
    pub fn finish(mut self) -> io::Result<W> {
        self.flush();
        self.status?;
        self.frames.write(&[])?;
        Ok(self.frames.into_inner())
    }
}

impl<W: Write> EventSink for RecordingWriter<W> {
    fn record(&mut self, event: &Event) {
        self.encoder.event(event);
        if self.encoder.bytes.len() >= FRAME_BYTES {
            self.flush();
        }
    }
}

/// How a recording ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Whole,
    /// Its writer never finished, or its end was lost.
    Cut {
        events: u64,
    },
}

pub struct RecordingReader<R> {
    frames: FrameReader<R>,
    header: Header,
}

impl<R: BufRead> RecordingReader<R> {
    pub fn new(mut input: R) -> Result<Self, RecordingError> {
        let mut start = Vec::new();
        frame::read_up_to(&mut input, MAGIC.len() + size_of::<u32>(), &mut start)?;
        if !start.starts_with(&MAGIC[..MAGIC.len().min(start.len())]) {
            return Err(RecordingError::NotARecording);
        }
        let version = start.get(MAGIC.len()..).and_then(|bytes| bytes.try_into().ok());
        let damaged = |reason| RecordingError::Damaged { offset: MAGIC.len() as u64, reason };
        match u32::from_le_bytes(version.ok_or(RecordingError::CutInHeader)?) {
            0 => return Err(damaged("there is no version 0")),
            // Each version only adds kinds of event.
            1..=VERSION => {}
            newer => return Err(RecordingError::NewerVersion(newer)),
        }
        let mut frames = FrameReader::new(input, start.len() as u64);
        let Frame::Whole(json) = frames.next_frame()? else {
            return Err(RecordingError::CutInHeader);
        };
        let StoredHeader { tracer, facts, command, fix_arguments, environment } =
            serde_json::from_slice(json).map_err(|_| damaged("its header is not understood"))?;
        let evidence = Evidence { tracer, facts: Facts::from_bits_truncate(facts) };
        Ok(Self { frames, header: Header { evidence, command, fix_arguments, environment } })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Gives `sink` every event. A cut recording gets an [`Event::End`] at its last event's time.
    pub fn read(mut self, sink: &mut dyn EventSink) -> Result<Ending, RecordingError> {
        let mut decoder = Decoder::default();
        loop {
            let offset = self.frames.offset();
            match self.frames.next_frame()? {
                Frame::Whole([]) => return self.frames.expect_end().map(|()| Ending::Whole),
                Frame::Whole(bytes) => decoder.events(bytes, sink).map_err(|Malformed| {
                    RecordingError::Damaged { offset, reason: "an event is malformed" }
                })?,
                Frame::Cut(bytes) => {
                    // The cut is what makes the last event malformed.
                    let _ = decoder.events(bytes, sink);
                    if !decoder.has_ended {
                        sink.record(&Event::End { elapsed_ns: decoder.latest_ns });
                    }
                    return Ok(Ending::Cut { events: decoder.events });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
