//! Which bytes of a block are known.

use super::BlockSize;
use std::ops::Range;

/// The known bytes of one block. It allocates, a bit for each byte, only while they have a gap.
#[derive(Debug, Clone)]
pub enum Validity {
    Run(Range<u32>),
    Scattered(Box<[u64]>),
}

impl Validity {
    pub const NONE: Self = Self::Run(0..0);

    pub fn add(&mut self, bytes: Range<u32>, block: BlockSize) {
        match self {
            _ if bytes.is_empty() => {}
            Self::Run(run) if run.start == run.end => *run = bytes,
            Self::Run(run) if bytes.start <= run.end && run.start <= bytes.end => {
                *run = run.start.min(bytes.start)..run.end.max(bytes.end);
            }
            Self::Run(run) => {
                let mut words = vec![0; block.bytes().div_ceil(64) as usize].into_boxed_slice();
                for (word, mask) in masks(run.clone()).chain(masks(bytes)) {
                    words[word] |= mask;
                }
                *self = Self::Scattered(words);
            }
            Self::Scattered(words) => masks(bytes).for_each(|(word, mask)| words[word] |= mask),
        }
    }

    pub fn covers(&self, bytes: Range<u32>) -> bool {
        match self {
            Self::Run(run) => {
                bytes.is_empty() || (run.start <= bytes.start && bytes.end <= run.end)
            }
            Self::Scattered(words) => masks(bytes).all(|(word, mask)| words[word] & mask == mask),
        }
    }

    /// The stretches of the block that are not known, in order.
    pub fn gaps(&self, block: BlockSize) -> impl Iterator<Item = Range<u32>> {
        let (mut position, end) = (0, block.bytes() as u32);
        std::iter::from_fn(move || {
            let start = self.next(false, position, end);
            position = self.next(true, start, end);
            (start < end).then_some(start..position)
        })
    }

    /// The first byte in `from..end` that is known, or unknown; `end` if there is none.
    fn next(&self, known: bool, from: u32, end: u32) -> u32 {
        match self {
            Self::Run(run) if run.contains(&from) == known => from,
            Self::Run(run) if !known => run.end,
            Self::Run(run) if from < run.start && !run.is_empty() => run.start,
            Self::Run(_) => end,
            Self::Scattered(words) => masks(from..end)
                .map(|(word, mask)| (word, mask & if known { words[word] } else { !words[word] }))
                .find(|(_, found)| *found != 0)
                .map_or(end, |(word, found)| word as u32 * 64 + found.trailing_zeros()),
        }
    }
}

/// Each word of a bitmap that `bytes` touches, with the bits that it touches.
fn masks(bytes: Range<u32>) -> impl Iterator<Item = (usize, u64)> {
    BlockSize::new(64)
        .pieces(bytes.start.into()..bytes.end.into())
        .map(|(word, bits)| (word as usize, u64::MAX >> (64 - bits.len()) << bits.start))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_a_flag_for_each_byte(
            ranges in prop::collection::vec((0..256u32, 0..100u32), 0..8),
        ) {
            let block = BlockSize::new(256);
            let (mut validity, mut flags) = (Validity::NONE, [false; 256]);
            for (start, len) in ranges {
                let bytes = start..(start + len).min(256);
                let span = &mut flags[bytes.start as usize..bytes.end as usize];
                prop_assert_eq!(validity.covers(bytes.clone()), !span.contains(&false));
                span.fill(true);
                validity.add(bytes, block);
                let unknown: Vec<u32> = (0..256).filter(|byte| !flags[*byte as usize]).collect();
                prop_assert_eq!(validity.gaps(block).flatten().collect::<Vec<_>>(), unknown);
            }
        }
    }
}
