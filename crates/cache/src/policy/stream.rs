//! Finds the scans among a file's accesses.

use super::BlockSize;
use std::ops::Range;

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
pub(super) struct Streams([Stream; 8]);

impl Streams {
    pub const fn new() -> Self {
        Self([const { Stream::starting_at(0..0, 0) }; 8])
    }

    pub fn latest(&self) -> &Stream {
        &self.0[0]
    }

    /// The stream that `access` moves along, if there is one.
    pub fn observe(&mut self, access: Range<u64>, block: BlockSize) -> Option<&mut Stream> {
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
            let stray = streams[last / 2..].iter().rposition(|stream| stream.steps < 2);
            streams[..=stray.map_or(last, |place| place + last / 2)].rotate_right(1);
            streams[0] = Stream::starting_at(access, stride_bytes);
            return None;
        };
        if place > 0 {
            streams[..=place].rotate_right(1);
        }
        streams[0].advance(access, pattern);
        Some(&mut streams[0])
    }
}
