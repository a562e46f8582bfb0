//! Finds the scans among a file's accesses. The library, `iocause fix`, the model and the diagnosis
//! all use this detector, so a scan that one of them calls foreseeable is one that the others follow.
//!
//! It keeps eight streams, so that scans which are interleaved are each followed. An access continues
//! a stream if it moves on, or back, to within a block of the stream's latest access, overlapping it or
//! not, or else if it repeats the stream's last jump. Any other access starts a stream of its own.

use super::BlockSize;
use std::ops::Range;

/// Two accesses in a row are often chance.
const STEPS_TO_TRUST: u64 = 2;
/// A longer write replaces most of its blocks whole, so only the one that it cuts is worth reading.
const SMALL_WRITE_BLOCKS: u64 = 8;

/// What a write needs of a file's old data, which is what read-ahead for it must follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WriteNeeds {
    Nothing,
    /// It is small, and its neighbours will cut the other blocks that it touches.
    AllBlocks,
    /// The last blocks of equal large writes form a strided scan.
    LastBlock,
}

impl WriteNeeds {
    pub fn of(write: &Range<u64>, block: BlockSize) -> Self {
        if write.is_empty() || !block.cuts(write) {
            Self::Nothing
        } else if write.end - write.start > SMALL_WRITE_BLOCKS * block.bytes() {
            Self::LastBlock
        } else {
            Self::AllBlocks
        }
    }
}

/// How a scan moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Forward,
    Backward,
    /// Equal jumps, in either direction, that skip more than a block.
    Strided {
        stride_bytes: i64,
    },
}

#[derive(Debug, Clone)]
pub(super) struct Stream {
    pub pattern: Pattern,
    /// The latest access.
    pub last: Range<u64>,
    /// Where the first access was.
    pub origin: Range<u64>,
    /// How many accesses have continued the pattern.
    pub steps: u64,
    /// How far the stream's owner has acted, if it has.
    pub frontier: Option<u64>,
}

impl Stream {
    const fn starting_at(access: Range<u64>, stride_bytes: i64) -> Self {
        let origin = access.start..access.end;
        let pattern = Pattern::Strided { stride_bytes };
        Self { pattern, last: access, origin, steps: 0, frontier: None }
    }

    pub fn is_trusted(&self) -> bool {
        self.steps >= STEPS_TO_TRUST
    }

    /// The pattern by which `access` continues this stream, skipping less than `gap_bytes`.
    fn continued_by(&self, access: &Range<u64>, gap_bytes: u64) -> Option<Pattern> {
        let last = &self.last;
        let jump = Pattern::Strided { stride_bytes: access.start.wrapping_sub(last.start) as i64 };
        if last.is_empty() {
            None
        } else if access.end > last.end
            && (last.start..last.end + gap_bytes).contains(&access.start)
        {
            Some(Pattern::Forward)
        } else if access.start < last.start
            && access.end <= last.end
            && access.end + gap_bytes > last.start
        {
            Some(Pattern::Backward)
        } else {
            (jump == self.pattern).then_some(jump)
        }
    }

    fn advance(&mut self, access: Range<u64>, pattern: Pattern) {
        if pattern != self.pattern {
            *self = Self { pattern, ..Self::starting_at(self.last.clone(), 0) };
        }
        self.last = access;
        self.steps += 1;
    }
}

/// The scans in progress, most recently used first.
#[derive(Debug, Clone)]
pub struct ScanDetector([Stream; 8]);

impl Default for ScanDetector {
    fn default() -> Self {
        Self::new()
    }
}

impl ScanDetector {
    pub const fn new() -> Self {
        Self([const { Stream::starting_at(0..0, 0) }; 8])
    }

    /// Notes an access, and says which kind of scan it continues, if that scan can be trusted to go on.
    pub fn follow(&mut self, access: Range<u64>, block: BlockSize) -> Option<Pattern> {
        self.observe(access, block).map(|stream| stream.pattern)
    }

    pub(super) fn latest(&self) -> &Stream {
        &self.0[0]
    }

    /// The stream that `access` moves along, if there is one and it is trusted.
    pub(super) fn observe(&mut self, access: Range<u64>, block: BlockSize) -> Option<&mut Stream> {
        let streams = &mut self.0;
        let latest = &streams[0].last;
        if access.is_empty() || (latest.start <= access.start && access.end <= latest.end) {
            return None;
        }
        let stride_bytes = access.start.wrapping_sub(latest.start) as i64;
        let found = streams.iter().enumerate().find_map(|(place, stream)| {
            Some((place, stream.continued_by(&access, block.bytes())?))
        });
        let Some((place, pattern)) = found else {
            // Stray accesses replace each other, and leave established scans alone.
            let last = streams.len() - 1;
            let stray = streams[last / 2..].iter().rposition(|stream| !stream.is_trusted());
            streams[..=stray.map_or(last, |place| place + last / 2)].rotate_right(1);
            streams[0] = Stream::starting_at(access, stride_bytes);
            return None;
        };
        if place > 0 {
            streams[..=place].rotate_right(1);
        }
        streams[0].advance(access, pattern);
        Some(&mut streams[0]).filter(|stream| stream.is_trusted())
    }
}
