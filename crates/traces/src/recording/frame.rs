//! Checksummed frames, which tell a damaged recording from one that was cut short.
//!
//! A frame's head holds three little-endian words: the payload's length, its CRC-32, and a CRC-32
//! of those two words and the frame's number. Without the third, a damaged length would look like a
//! cut, and a missing frame would go unnoticed.

use super::error::RecordingError;
use std::io::{self, BufRead, Read, Write};

const HEAD_BYTES: usize = 12;
/// Far above what a writer makes, since it bounds each text in an event.
const MAX_PAYLOAD_BYTES: usize = 16 << 20;

fn head(len: u32, payload_crc: u32, number: u32) -> Vec<u8> {
    let mut head = [len.to_le_bytes(), payload_crc.to_le_bytes()].concat();
    let mut hasher = crc32fast::Hasher::new_with_initial(number);
    hasher.update(&head);
    head.extend(hasher.finalize().to_le_bytes());
    head
}

pub struct FrameWriter<W> {
    out: W,
    number: u32,
}

impl<W: Write> FrameWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, number: 1 }
    }

    pub fn write(&mut self, payload: &[u8]) -> io::Result<()> {
        if payload.len() > MAX_PAYLOAD_BYTES {
            return Err(io::Error::other("an event is too large to record"));
        }
        let mut frame = head(payload.len() as u32, crc32fast::hash(payload), self.number);
        frame.extend_from_slice(payload);
        self.number = self.number.wrapping_add(1);
        self.out.write_all(&frame)?;
        self.out.flush()
    }

    pub fn get_mut(&mut self) -> &mut W {
        &mut self.out
    }

    pub fn into_inner(self) -> W {
        self.out
    }
}

pub enum Frame<'a> {
    Whole(&'a [u8]),
    /// The input ended; this much of a payload came before.
    Cut(&'a [u8]),
}

pub struct FrameReader<R> {
    input: R,
    buffer: Vec<u8>,
    number: u32,
    offset: u64,
}

impl<R: BufRead> FrameReader<R> {
    pub fn new(input: R, offset: u64) -> Self {
        Self { input, buffer: Vec::new(), number: 1, offset }
    }

    /// Where the next frame starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn next_frame(&mut self) -> Result<Frame<'_>, RecordingError> {
        read_up_to(&mut self.input, HEAD_BYTES, &mut self.buffer)?;
        let ([len, payload_crc, _], _) = self.buffer.as_chunks() else {
            return Ok(Frame::Cut(&[]));
        };
        let (len, payload_crc) = (u32::from_le_bytes(*len), u32::from_le_bytes(*payload_crc));
        if self.buffer != head(len, payload_crc, self.number) || len as usize > MAX_PAYLOAD_BYTES {
            self.expect_zeroed_tail()?;
            return Ok(Frame::Cut(&[]));
        }
        read_up_to(&mut self.input, len as usize, &mut self.buffer)?;
        if self.buffer.len() < len as usize {
            return Ok(Frame::Cut(without_trailing_zeros(&self.buffer)));
        }
        if crc32fast::hash(&self.buffer) != payload_crc {
            self.expect_zeroed_tail()?;
            return Ok(Frame::Cut(without_trailing_zeros(&self.buffer)));
        }
        self.number = self.number.wrapping_add(1);
        self.offset += HEAD_BYTES as u64 + u64::from(len);
        Ok(Frame::Whole(&self.buffer))
    }

    pub fn expect_end(&mut self) -> Result<(), RecordingError> {
        match self.input.fill_buf()? {
            [] => Ok(()),
            _ => Err(self.damaged("more data follows its end")),
        }
    }

    /// A machine's crash can leave a file whose size reached the disk and whose last blocks did
    /// not. They read as zeros, which is a cut. Any other mismatch is damage.
    fn expect_zeroed_tail(&mut self) -> Result<(), RecordingError> {
        let mut zeros = self.buffer.len() - without_trailing_zeros(&self.buffer).len();
        while zeros > 0 {
            let rest = self.input.fill_buf()?;
            match (rest.len(), rest.iter().all(|byte| *byte == 0)) {
                (0, _) if zeros >= size_of::<u32>() => return Ok(()),
                (len @ 1.., true) => {
                    self.input.consume(len);
                    zeros = zeros.saturating_add(len);
                }
                _ => break,
            }
        }
        Err(self.damaged("a checksum does not match"))
    }

    fn damaged(&self, reason: &'static str) -> RecordingError {
        RecordingError::Damaged { offset: self.offset, reason }
    }
}

fn without_trailing_zeros(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]
}

/// Replaces `buffer` with the next `len` bytes, or with all that are left.
pub fn read_up_to(input: &mut impl Read, len: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.clear();
    input.take(len as u64).read_to_end(buffer).map(drop)
}
