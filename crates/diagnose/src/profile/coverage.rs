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
    /// It has been in the cache, and the program has not asked for it to go.
    Cached,
}

#[derive(Debug, Clone, Default)]
struct Chunk {
    marks: [u64; 5],
    written_back_bytes: u64,
}

/// What a [`Coverage`] adds up to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct BlockUse {
    pub fetched_bytes: u64,
    /// Fetched, and then neither read, mapped nor written.
    pub unused_bytes: u64,
    /// Fetched, though it had been in the cache before.
    pub refetched_bytes: u64,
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
        add(&mut self.refetched_bytes, other.refetched_bytes);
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
    refetched_bytes: u64,
}

fn is_sampled(chunk_index: u64, thinning: u32) -> bool {
    chunk_index.wrapping_mul(0x9e37_79b9_7f4a_7c15).leading_zeros() >= thinning
}

/// For each chunk that a range touches: its index, the range's blocks in it, and its bytes there.
fn pieces(offset: u64, len: u64) -> impl Iterator<Item = (u64, u64, u64)> {
    let (mut start, end) = (offset, offset.saturating_add(len.min(MAX_RANGE_BYTES)));
    std::iter::from_fn(move || {
        let index = (start < end).then_some(start / CHUNK_BYTES)?;
        let piece_end = end.min((index * CHUNK_BYTES).saturating_add(CHUNK_BYTES));
        let first = start % CHUNK_BYTES / BLOCK_BYTES;
        let last = (piece_end - 1) % CHUNK_BYTES / BLOCK_BYTES;
        let bytes = piece_end - std::mem::replace(&mut start, piece_end);
        Some((index, (u64::MAX << first) & (u64::MAX >> (63 - last)), bytes))
    })
}

fn block_bytes(blocks: u64) -> u64 {
    u64::from(blocks.count_ones()) * BLOCK_BYTES
}

impl Coverage {
    pub fn mark(&mut self, mark: Mark, offset: u64, len: u64) {
        let (thinning, scale) = (self.thinning, self.scale());
        for (index, blocks, bytes) in pieces(offset, len).filter(|it| is_sampled(it.0, thinning)) {
            let chunk = self.chunks.entry(index).or_default();
            match mark {
                Mark::WrittenBack => chunk.written_back_bytes += bytes,
                Mark::Fetched => {
                    let again = chunk.marks[Mark::Cached as usize] & blocks;
                    let again_bytes = block_bytes(again).saturating_mul(scale);
                    self.refetched_bytes = self.refetched_bytes.saturating_add(again_bytes);
                    chunk.marks[Mark::Cached as usize] |= blocks;
                }
                Mark::Read | Mark::Written | Mark::Cached => {}
            }
            chunk.marks[mark as usize] |= blocks;
        }
    }

    /// For a read of this range that made the device fetch `bytes`, from nobody knows where. If the
    /// whole range had been cached, so, it is taken, had they.
    pub fn record_unplaced_fetch(&mut self, offset: u64, len: u64, bytes: u64) {
        let was_cached = pieces(offset, len).next().is_some_and(|(index, blocks, _)| {
            self.chunks
                .get(&index)
                .is_some_and(|it| it.marks[Mark::Cached as usize] & blocks == blocks)
        });
        if was_cached {
            self.refetched_bytes =
                self.refetched_bytes.saturating_add(bytes.saturating_mul(self.scale()));
        }
    }

    /// A `len` of 0 means to the end of the file.
    pub fn forget_cached(&mut self, offset: u64, len: u64) {
        if len == 0 || len / CHUNK_BYTES > self.chunks.len() as u64 {
            let last = if len == 0 { u64::MAX } else { offset.saturating_add(len) / CHUNK_BYTES };
            let within =
                self.chunks.iter_mut().filter(|it| (offset / CHUNK_BYTES..=last).contains(it.0));
            return within.for_each(|(_, chunk)| chunk.marks[Mark::Cached as usize] = 0);
        }
        for (index, blocks, _) in pieces(offset, len) {
            self.chunks
                .entry(index)
                .and_modify(|chunk| chunk.marks[Mark::Cached as usize] &= !blocks);
        }
    }

    fn scale(&self) -> u64 {
        1u64.checked_shl(self.thinning).unwrap_or(u64::MAX)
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
        let scale = self.scale();
        let bytes = |blocks: u64| block_bytes(blocks).saturating_mul(scale);
        let mut sum = BlockUse { refetched_bytes: self.refetched_bytes, ..BlockUse::default() };
        for chunk in self.chunks.values() {
            let [read, written, fetched, written_back, _] = chunk.marks;
            sum += BlockUse {
                fetched_bytes: bytes(fetched),
                refetched_bytes: 0,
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
