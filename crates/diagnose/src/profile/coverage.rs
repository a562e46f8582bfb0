//! Which blocks of a file were used, read ahead and written.
//!
//! Each chunk of 64 blocks that was touched has a bitmap for each kind of mark, so "fetched and never
//! read" is a bitwise operation on them.
//!
//! To stay bounded, the map is thinned: at level `n`, it keeps only the chunks whose index hashes to
//! `n` leading zeros, and multiplies its sums by two to the `n`. Each level's chunks are among those
//! of the level before, so a chunk that is kept has all its marks since the start. Sampling events
//! instead would part a fetch from the read that used it, and report waste where there is none. The
//! hash keeps a strided pattern from falling all in or all out of the sample.

use rustc_hash::FxHashMap;

const BLOCK_BYTES: u64 = 4096;
const CHUNK_BYTES: u64 = BLOCK_BYTES * u64::BITS as u64;
/// No call moves more than this; a longer range is bad input and must not cost a long loop.
const MAX_RANGE_BYTES: u64 = 1 << 31;

#[derive(Debug, Clone, Copy)]
pub enum Mark {
    Read,
    Written,
    /// Read from the device into the cache on behalf of a read.
    Fetched,
    WrittenBack,
}

#[derive(Debug, Clone, Default)]
struct Chunk {
    marks: [u64; 4],
    written_back_bytes: u64,
}

/// What a [`Coverage`] adds up to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct BlockUse {
    pub fetched_bytes: u64,
    /// Fetched, and then neither read, mapped nor written.
    pub unused_bytes: u64,
    pub written_back_bytes: u64,
    /// The size of the blocks that were written back, each counted once.
    pub distinct_written_back_bytes: u64,
    /// Written by the program, and never by the device.
    pub unwritten_bytes: u64,
}

impl std::ops::AddAssign for BlockUse {
    fn add_assign(&mut self, other: Self) {
        let add = |sum: &mut u64, bytes: u64| *sum = sum.saturating_add(bytes);
        add(&mut self.fetched_bytes, other.fetched_bytes);
        add(&mut self.unused_bytes, other.unused_bytes);
        add(&mut self.written_back_bytes, other.written_back_bytes);
        add(&mut self.distinct_written_back_bytes, other.distinct_written_back_bytes);
        add(&mut self.unwritten_bytes, other.unwritten_bytes);
    }
}

#[derive(Debug, Clone, Default)]
pub struct Coverage {
    chunks: FxHashMap<u64, Chunk>,
    /// One chunk in two to this power is kept.
    thinning: u32,
}

fn is_sampled(chunk_index: u64, thinning: u32) -> bool {
    chunk_index.wrapping_mul(0x9e37_79b9_7f4a_7c15).leading_zeros() >= thinning
}

impl Coverage {
    pub fn mark(&mut self, mark: Mark, offset: u64, len: u64) {
        let end = offset.saturating_add(len.min(MAX_RANGE_BYTES));
        let mut start = offset;
        while start < end {
            let index = start / CHUNK_BYTES;
            let piece_end = end.min((index * CHUNK_BYTES).saturating_add(CHUNK_BYTES));
            if is_sampled(index, self.thinning) {
                let first = start % CHUNK_BYTES / BLOCK_BYTES;
                let last = (piece_end - 1) % CHUNK_BYTES / BLOCK_BYTES;
                let chunk = self.chunks.entry(index).or_default();
                chunk.marks[mark as usize] |= (u64::MAX << first) & (u64::MAX >> (63 - last));
                if matches!(mark, Mark::WrittenBack) {
                    chunk.written_back_bytes += piece_end - start;
                }
            }
            start = piece_end;
        }
    }

    pub fn chunks(&self) -> usize {
        self.chunks.len()
    }

    /// Drops about half of the chunks.
    pub fn thin(&mut self) {
        self.thinning += 1;
        self.chunks.retain(|index, _| is_sampled(*index, self.thinning));
        self.chunks.shrink_to_fit();
    }

    pub fn block_use(&self) -> BlockUse {
        let scale = 1u64.checked_shl(self.thinning).unwrap_or(u64::MAX);
        let bytes = |bits: u64| (u64::from(bits.count_ones()) * BLOCK_BYTES).saturating_mul(scale);
        let mut sum = BlockUse::default();
        for chunk in self.chunks.values() {
            let [read, written, fetched, written_back] = chunk.marks;
            sum += BlockUse {
                fetched_bytes: bytes(fetched),
                unused_bytes: bytes(fetched & !read & !written),
                written_back_bytes: chunk.written_back_bytes.saturating_mul(scale),
                distinct_written_back_bytes: bytes(written_back),
                unwritten_bytes: bytes(written & !written_back),
            };
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn sums_equal_those_of_plain_sets(
            ranges in prop::collection::vec((any::<bool>(), 0..2_000_000u64, 0..600_000u64), 0..12)
        ) {
            let mut coverage = Coverage::default();
            let (mut fetched, mut read) = (BTreeSet::new(), BTreeSet::new());
            for (is_read, offset, len) in ranges {
                coverage.mark(if is_read { Mark::Read } else { Mark::Fetched }, offset, len);
                let blocks = (offset / 4096..(offset + len).div_ceil(4096)).filter(|_| len > 0);
                if is_read { read.extend(blocks) } else { fetched.extend(blocks) }
            }
            let sum = coverage.block_use();
            prop_assert_eq!(sum.fetched_bytes, fetched.len() as u64 * 4096);
            prop_assert_eq!(sum.unused_bytes, fetched.difference(&read).count() as u64 * 4096);
        }
    }

    #[test]
    fn a_thinned_sample_keeps_the_sums() {
        let mut coverage = Coverage::default();
        coverage.mark(Mark::WrittenBack, 0, 1 << 30);
        (0..3).for_each(|_| coverage.thin());
        coverage.mark(Mark::WrittenBack, 0, 1 << 30);
        let sum = coverage.block_use();
        assert!(coverage.chunks() < 600);
        assert!(sum.distinct_written_back_bytes.abs_diff(1 << 30) < 1 << 24);
        assert_eq!(sum.written_back_bytes, 2 * sum.distinct_written_back_bytes);
    }
}
