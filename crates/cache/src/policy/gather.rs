//! Gathers small writes into whole blocks, in one buffer that the caller owns.

use super::BlockSize;
use core::ops::Range;

/// One contiguous run of held bytes. The buffer's first byte is the file's byte `held().start`.
#[derive(Debug, Clone)]
pub struct Gather {
    block: BlockSize,
    capacity_bytes: u64,
    held: Range<u64>,
}

/// What to do with a write.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gathered {
    /// Copy it into the buffer at this position. It now counts as held.
    Hold { at: usize },
    /// First write these bytes from the buffer's start, call [`Gather::release`], move what is still
    /// held to the buffer's start, and offer the write again.
    Spill(Range<u64>),
    /// Nothing is held, and holding this would gain nothing: write it directly.
    Pass,
}

impl Gather {
    /// What the shim uses: small enough to stay in the processor's cache between its two copies.
    pub const SHIM_CAPACITY_BYTES: usize = 256 << 10;

    /// `capacity_bytes` should be several blocks: a write above half of it is never held.
    pub const fn new(block: BlockSize, capacity_bytes: usize) -> Self {
        Self { block, capacity_bytes: capacity_bytes as u64, held: 0..0 }
    }

    /// Takes up a run that the caller keeps elsewhere.
    pub const fn holding(self, held: Range<u64>) -> Self {
        Self { held, ..self }
    }

    pub fn held(&self) -> Range<u64> {
        self.held.clone()
    }

    pub fn offer(&mut self, write: Range<u64>) -> Gathered {
        let is_small = !write.is_empty() && write.end - write.start <= self.capacity_bytes / 2;
        if self.held.is_empty() {
            if !is_small || !self.block.cuts(&write) {
                return Gathered::Pass;
            }
            self.held = write;
            return Gathered::Hold { at: 0 };
        }
        if !is_small || !(self.held.start..=self.held.end).contains(&write.start) {
            return Gathered::Spill(self.held());
        }
        if write.end - self.held.start <= self.capacity_bytes {
            self.held.end = self.held.end.max(write.end);
            return Gathered::Hold { at: (write.start - self.held.start) as usize };
        }
        // The block under the cursor stays, so that it too can leave whole.
        let boundary = self.block.round_down(write.start);
        let end = if boundary > self.held.start { boundary } else { self.held.end };
        Gathered::Spill(self.held.start..end)
    }

    /// Forgets the first `bytes` of what is held, which have been written.
    pub fn release(&mut self, bytes: u64) {
        self.held.start = self.held.start.saturating_add(bytes).min(self.held.end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The writes that reach the file.
    fn gather(writes: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
        let mut gather = Gather::new(BlockSize::new(4096), 65536);
        let mut out = Vec::new();
        for write in writes {
            loop {
                match gather.offer(write.clone()) {
                    Gathered::Hold { .. } => break,
                    Gathered::Pass => break out.push(write),
                    Gathered::Spill(range) => {
                        gather.release(range.end - range.start);
                        out.push(range);
                    }
                }
            }
        }
        out.extend(Some(gather.held()).filter(|held| !held.is_empty()));
        out
    }

    #[test]
    fn a_stream_is_cut_only_at_its_two_ends() {
        let out = gather((0..1000).map(|n| 100 + n * 1448..100 + (n + 1) * 1448));
        assert_eq!((out[0].start, out[out.len() - 1].end), (100, 1_448_100));
        assert!(out.windows(2).all(|pair| pair[0].end == pair[1].start && pair[0].end % 4096 == 0));
        assert!(out.len() < 30);
    }

    #[test]
    fn other_writes_keep_their_order() {
        let writes = [10..20, 9000..9001, 0..4096, 5..100_000];
        assert_eq!(gather(writes.clone().into_iter()), writes);
    }
}
