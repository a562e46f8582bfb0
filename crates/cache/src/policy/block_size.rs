//! Arithmetic on block boundaries.

use core::ops::Range;

/// The smallest write that needs no read. Always a power of two.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BlockSize {
    shift: u32,
}

impl BlockSize {
    const MAX_BYTES: u64 = 1 << 30;

    /// `bytes` is rounded up to a power of two, of 1 GiB at most.
    pub const fn new(bytes: u64) -> Self {
        let bytes = if bytes > Self::MAX_BYTES { Self::MAX_BYTES } else { bytes };
        Self { shift: bytes.next_power_of_two().trailing_zeros() }
    }

    pub const fn bytes(self) -> u64 {
        1 << self.shift
    }

    /// The index of the block that holds `offset`.
    pub const fn index(self, offset: u64) -> u64 {
        offset >> self.shift
    }

    /// Where the block `index` begins.
    pub const fn offset(self, index: u64) -> u64 {
        index << self.shift
    }

    pub const fn round_down(self, offset: u64) -> u64 {
        self.offset(self.index(offset))
    }

    pub const fn round_up(self, offset: u64) -> u64 {
        self.round_down(offset.saturating_add(self.bytes() - 1))
    }

    /// Whether `range` begins or ends inside a block.
    pub const fn cuts(self, range: &Range<u64>) -> bool {
        (range.start | range.end) & (self.bytes() - 1) != 0
    }

    /// The indexes of the blocks that `range` touches.
    pub const fn indexes(self, range: &Range<u64>) -> Range<u64> {
        let first = self.index(range.start);
        first..if range.start < range.end { self.index(range.end - 1) + 1 } else { first }
    }

    /// Splits `range` at block boundaries, into each block's index and the bytes within that block.
    pub fn pieces(self, range: Range<u64>) -> impl Iterator<Item = (u64, Range<u32>)> {
        self.indexes(&range).map(move |index| {
            let base = self.offset(index);
            let end = (range.end - base).min(self.bytes());
            (index, range.start.saturating_sub(base) as u32..end as u32)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_splits_at_boundaries() {
        let block = BlockSize::new(4096);
        let pieces: Vec<_> = block.pieces(4000..8193).collect();
        assert_eq!(pieces, [(0, 4000..4096), (1, 0..4096), (2, 0..1)]);
        assert_eq!(block.pieces(5..5).count(), 0);
        assert!(block.cuts(&(0..4097)) && !block.cuts(&(4096..8192)));
    }
}
