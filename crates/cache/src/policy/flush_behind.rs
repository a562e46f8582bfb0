//! Says what a sequential writer has finished with.

use super::BlockSize;
use super::scan::{Pattern, ScanDetector};
use std::ops::Range;

/// Follows up to eight writers of one file. Only contiguous streams, forward or backward, are
/// written early: any other block may well be written again.
#[derive(Debug, Clone)]
pub struct FlushBehind {
    block: BlockSize,
    window_bytes: u64,
    lag_bytes: u64,
    streams: ScanDetector,
}

impl FlushBehind {
    /// Windows end `lag_bytes` behind the cursor, and never include the block that it is in.
    pub const fn new(block: BlockSize, window_bytes: u64, lag_bytes: u64) -> Self {
        Self { block, window_bytes, lag_bytes, streams: ScanDetector::new() }
    }

    /// Notes a write, and gives the whole blocks to write now: a window or more, each once.
    pub fn observe(&mut self, write: Range<u64>) -> Option<Range<u64>> {
        let block = self.block;
        let stream = self.streams.observe(write, block)?;
        let (range, frontier) = match stream.pattern {
            Pattern::Forward => {
                let end = block.round_down(stream.last.end.saturating_sub(self.lag_bytes));
                (stream.frontier.unwrap_or(block.round_up(stream.origin.start))..end, end)
            }
            Pattern::Backward => {
                let start = block.round_up(stream.last.start.saturating_add(self.lag_bytes));
                (start..stream.frontier.unwrap_or(block.round_down(stream.origin.end)), start)
            }
            Pattern::Strided { .. } => return None,
        };
        if range.end.saturating_sub(range.start) < self.window_bytes.max(1) {
            return None;
        }
        stream.frontier = Some(frontier);
        Some(range)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn windows(offsets: impl Iterator<Item = u64>, len: u64) -> Vec<Range<u64>> {
        let mut policy = FlushBehind::new(BlockSize::new(4096), 1 << 20, 0);
        offsets.filter_map(|offset| policy.observe(offset..offset + len)).collect()
    }

    #[test]
    fn a_stream_leaves_in_whole_windows_each_once() {
        let expected: Vec<_> = (0..4).map(|n| n << 20..(n + 1) << 20).collect();
        assert_eq!(windows((0..3000).map(|n| n * 1448), 1448), expected);
        let mut backward = windows((0..4096).rev().map(|n| n * 1024), 1024);
        backward.reverse();
        assert_eq!(backward, expected);
    }

    #[test]
    fn rewritten_blocks_are_left_alone() {
        assert_eq!(windows((0..10_000).map(|n| n * 5 % 8 * 8192), 8192), []);
        assert_eq!(windows((0..10_000).map(|n| n * 65536), 8192), []);
    }
}
