//! Says what a scan will want next.

use super::BlockSize;
use super::scan::{Pattern, ScanDetector, Stream};
use std::ops::Range;

/// Each piece of a strided window is a request of its own.
const MAX_PIECES: u64 = 256;

/// Follows up to eight scans of one file. A window is twice what its scan has used so far, up to a
/// limit, so a scan that stops has wasted little. Random access gets none.
#[derive(Debug, Clone)]
pub struct ReadAhead {
    block: BlockSize,
    max_window_bytes: u64,
    streams: ScanDetector,
}

/// What to fetch. No part of a scan is given twice.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Window {
    pub pattern: Pattern,
    first: Range<u64>,
    pieces: u64,
    block: BlockSize,
    file_bytes: u64,
}

impl Window {
    /// Whole blocks within the file, in the order of need: one range, unless the scan is strided.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let Self { pattern, first, pieces, block, file_bytes } = self.clone();
        let stride = if let Pattern::Strided { stride_bytes } = pattern { stride_bytes } else { 0 };
        (0..pieces as i64).map_while(move |piece| {
            let start = first.start.checked_add_signed(stride.checked_mul(piece)?)?;
            let end = start.saturating_add(first.end - first.start).min(file_bytes);
            (start < end).then(|| block.round_down(start)..block.round_up(end))
        })
    }

    pub fn bytes(&self) -> u64 {
        self.ranges().map(|range| range.end - range.start).sum()
    }
}

impl ReadAhead {
    /// At most one and a half windows are ever ahead of a scan.
    pub const fn new(block: BlockSize, max_window_bytes: u64) -> Self {
        Self { block, max_window_bytes, streams: ScanDetector::new() }
    }

    /// All that the latest access's scan has covered, if it is a forward one.
    pub fn forward_run(&self) -> Option<Range<u64>> {
        let stream = self.streams.latest();
        let is_forward = stream.pattern == Pattern::Forward && stream.is_trusted();
        is_forward.then_some(stream.origin.start..stream.last.end)
    }

    /// Notes an access to a file of `file_bytes`. One who samples a cursor passes all that it moved over.
    pub fn observe(&mut self, access: Range<u64>, file_bytes: u64) -> Option<Window> {
        let (block, max_bytes) = (self.block, self.max_window_bytes);
        let stream = self.streams.observe(access, block)?;
        let size = |used_bytes: u64| block.round_up(used_bytes.saturating_mul(2).min(max_bytes));
        let (first, pieces) = match stream.pattern {
            Pattern::Forward => {
                (forward(stream, size(stream.last.end - stream.origin.start), block)?, 1)
            }
            Pattern::Backward => {
                (backward(stream, size(stream.origin.end - stream.last.start), block)?, 1)
            }
            Pattern::Strided { stride_bytes } => {
                let piece_bytes = block.round_up(stream.last.end - stream.last.start);
                let pieces = size(piece_bytes.saturating_mul(stream.steps)) / piece_bytes;
                strided(stream, stride_bytes, pieces.min(MAX_PIECES))?
            }
        };
        let window = Window { pattern: stream.pattern, first, pieces, block, file_bytes };
        window.ranges().next().map(|_| window)
    }
}

fn forward(stream: &mut Stream, window_bytes: u64, block: BlockSize) -> Option<Range<u64>> {
    let cursor = block.round_up(stream.last.end);
    let start = stream.frontier.map_or(cursor, |frontier| frontier.max(cursor));
    let end = start.saturating_add(window_bytes);
    (start - cursor <= window_bytes / 2).then(|| start..*stream.frontier.insert(end))
}

fn backward(stream: &mut Stream, window_bytes: u64, block: BlockSize) -> Option<Range<u64>> {
    let cursor = block.round_down(stream.last.start);
    let end = stream.frontier.map_or(cursor, |frontier| frontier.min(cursor));
    let start = end.saturating_sub(window_bytes);
    (cursor - end <= window_bytes / 2).then(|| *stream.frontier.insert(start)..end)
}

/// The frontier of a strided scan counts steps, not bytes.
fn strided(stream: &mut Stream, stride_bytes: i64, pieces: u64) -> Option<(Range<u64>, u64)> {
    let ahead = stream.frontier.map_or(0, |frontier| frontier.saturating_sub(stream.steps));
    if ahead > pieces / 2 {
        return None;
    }
    stream.frontier = Some(stream.steps + ahead + pieces);
    let jump = stride_bytes.checked_mul(ahead as i64 + 1)?;
    let last = &stream.last;
    Some((last.start.checked_add_signed(jump)?..last.end.checked_add_signed(jump)?, pieces))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    const BLOCK: BlockSize = BlockSize::new(4096);
    const FILE_BLOCKS: u64 = 20_000;

    /// How many of `blocks` were not fetched in time, how many blocks were fetched, and in how many windows.
    fn scan(blocks: impl Iterator<Item = u64>) -> (usize, usize, usize) {
        let mut policy = ReadAhead::new(BLOCK, 1 << 20);
        let (mut fetched, mut misses, mut windows) = (HashSet::new(), 0, 0);
        for index in blocks {
            misses += usize::from(!fetched.contains(&index));
            let access = BLOCK.offset(index)..BLOCK.offset(index + 1);
            if let Some(window) = policy.observe(access, BLOCK.offset(FILE_BLOCKS)) {
                windows += 1;
                fetched.extend(window.ranges().flat_map(|range| BLOCK.indexes(&range)));
            }
        }
        (misses, fetched.len(), windows)
    }

    #[test]
    fn scans_are_fetched_in_time_in_few_windows() {
        let all = 0..FILE_BLOCKS;
        for (wanted, (misses, fetched, windows)) in [
            (20_000, scan(all.clone())),
            (20_000, scan(all.clone().rev())),
            (4000, scan(all.clone().step_by(5))),
            (4000, scan(all.rev().step_by(5))),
        ] {
            assert!(misses <= 4 && fetched <= wanted, "{misses} {fetched}");
            assert!(windows < wanted / 100, "{windows}");
        }
    }

    #[test]
    fn interleaved_scans_are_each_followed() {
        let (misses, ..) = scan((0..5000).flat_map(|n| [n, 6000 + n, 19_999 - n]));
        assert!(misses <= 12, "{misses}");
    }

    #[test]
    fn random_access_fetches_next_to_nothing() {
        let random = std::iter::successors(Some(1u64), |x| Some(x * 48_271 % 0x7fff_ffff));
        let (_, fetched, _) = scan(random.map(|x| x % FILE_BLOCKS).take(10_000));
        assert!(fetched < 50, "{fetched}");
    }
}
