//! Two ways to visit each block of a file once, in random order.

/// One bit for each block, under layers that say which words are full, so that finding a free
/// block stays fast when nearly all are taken.
#[derive(Debug, Clone)]
pub struct BlockMap {
    blocks: u64,
    taken: u64,
    /// The finest layer first.
    layers: Vec<Vec<u64>>,
}

impl BlockMap {
    /// A map of more would take over 4 GiB.
    pub const MAX_BLOCKS: u64 = 1 << 35;

    pub fn new(blocks: u64) -> Self {
        let mut layers = Vec::new();
        let mut bits = blocks.max(1);
        while layers.is_empty() || bits > 1 {
            bits = bits.div_ceil(64);
            layers.push(vec![0; bits as usize]);
        }
        Self { blocks, taken: 0, layers }
    }

    pub fn blocks(&self) -> u64 {
        self.blocks
    }

    pub fn is_full(&self) -> bool {
        self.taken == self.blocks
    }

    pub fn clear(&mut self) {
        self.taken = 0;
        // Testing first leaves the pages that were never touched unmapped.
        self.layers.iter_mut().flatten().filter(|word| **word != 0).for_each(|word| *word = 0);
    }

    /// `block` if it is free, or else the next free one, going round at the end.
    #[inline]
    pub fn free_from(&self, block: u64) -> Option<u64> {
        let within = |found: &u64| *found < self.blocks;
        self.search(0, block).filter(within).or_else(|| self.search(0, 0).filter(within))
    }

    /// Takes the block that [`BlockMap::free_from`] gives.
    #[inline]
    pub fn take_from(&mut self, block: u64) -> Option<u64> {
        let free = !self.layers[0][(block / 64) as usize] >> (block % 64);
        let near = block + u64::from(free.trailing_zeros());
        let found = if free != 0 && near < self.blocks { near } else { self.free_from(block)? };
        self.mark(found, 1);
        Some(found)
    }

    fn search(&self, layer: usize, bit: u64) -> Option<u64> {
        let words = self.layers.get(layer)?;
        let free = !words.get((bit / 64) as usize)? >> (bit % 64);
        if free != 0 {
            return Some(bit + u64::from(free.trailing_zeros()));
        }
        let index = self.search(layer + 1, bit / 64 + 1)?;
        Some(index * 64 + u64::from(words.get(index as usize)?.trailing_ones()))
    }

    /// Takes up to `count` blocks from `first` on, stopping at one that is taken. Says how many.
    #[inline]
    pub fn take(&mut self, first: u64, count: u64) -> u64 {
        let end = (first + count).min(self.blocks);
        let mut block = first;
        while block < end {
            let word = self.layers[0][(block / 64) as usize];
            let free = u64::from((word >> (block % 64)).trailing_zeros());
            let run = free.min(64 - block % 64).min(end - block);
            if run == 0 {
                break;
            }
            self.mark(block, run);
            block += run;
        }
        block - first
    }

    #[inline]
    fn mark(&mut self, mut bit: u64, run: u64) {
        self.taken += run;
        let mut mask = u64::MAX >> (64 - run);
        for layer in &mut self.layers {
            let word = &mut layer[(bit / 64) as usize];
            *word |= mask << (bit % 64);
            if *word != u64::MAX {
                return;
            }
            (bit, mask) = (bit / 64, 1);
        }
    }
}

/// The numbers below `count`, each once, in scrambled order and in constant memory.
#[derive(Debug, Clone)]
pub struct Permutation {
    count: u64,
    key: u64,
    position: u64,
}

impl Permutation {
    pub fn new(count: u64, key: u64) -> Self {
        Self { count, key, position: 0 }
    }

    pub fn restart(&mut self) {
        self.position = 0;
    }

    /// The number at `position`, which is below `count`.
    pub fn at(&self, position: u64) -> u64 {
        let bits = self.count.next_power_of_two().ilog2().max(1);
        let mask = u64::MAX >> (64 - bits);
        // Each round is one-to-one on `bits` bits, so repeating it until the result is in range
        // is one-to-one too.
        let mut value = position;
        loop {
            for round in 0..3 {
                value = value.wrapping_add(self.key.rotate_right(round * 21));
                value = value.wrapping_mul(0x9e37_79b9_7f4a_7c15) & mask;
                value ^= value >> bits.div_ceil(2);
            }
            if value < self.count {
                return value;
            }
        }
    }
}

impl Iterator for Permutation {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        let position = Some(self.position).filter(|position| *position < self.count)?;
        self.position += 1;
        Some(self.at(position))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn the_map_agrees_with_a_plain_list(
            blocks in 1..9000u64,
            requests in prop::collection::vec((0..9000u64, 1..300u64), 0..150),
        ) {
            let (mut map, mut taken) = (BlockMap::new(blocks), vec![false; blocks as usize]);
            for (wanted, count) in requests {
                let wanted = wanted % blocks;
                let expected = (wanted..blocks).chain(0..wanted).find(|at| !taken[*at as usize]);
                prop_assert_eq!(map.free_from(wanted), expected);
                let Some(first) = expected else { break };
                let run = taken[first as usize..].iter_mut().take(count as usize);
                let run = run.take_while(|taken| !**taken).map(|taken| *taken = true).count();
                prop_assert_eq!(map.take(first, count), run as u64);
            }
        }

        #[test]
        fn a_permutation_gives_each_number_once(count in 0..600u64, key: u64) {
            let mut numbers: Vec<u64> = Permutation::new(count, key).collect();
            numbers.sort_unstable();
            prop_assert!(numbers.into_iter().eq(0..count));
        }
    }
}
