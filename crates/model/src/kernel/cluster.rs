//! BSD's write clustering, which decides what to write each time a write reaches a block's last byte.

use crate::Policy;
use std::ops::Range;

#[derive(Debug, Default)]
pub struct Cluster {
    /// The consecutive blocks that wait to be written together.
    run: Range<u64>,
    /// Rises with each access that follows the one before, and soon falls to 0 otherwise.
    sequential_score: u32,
    next_offset: u64,
}

impl Cluster {
    pub fn note_access(&mut self, access: &Range<u64>) {
        self.sequential_score = match self.sequential_score {
            score if access.start == self.next_offset => score.saturating_add(1),
            0 | 1 => 0,
            _ => 1,
        };
        self.next_offset = access.end;
    }

    /// The blocks to write now, where dirty.
    pub fn finish_block(
        &mut self,
        policy: Policy,
        index: u64,
        max_run_blocks: u64,
    ) -> Option<Range<u64>> {
        let writes_a_broken_run = match policy {
            Policy::Linux | Policy::DeferredFill | Policy::BsdSync => return None,
            Policy::BsdNoCluster => return Some(index..index + 1),
            Policy::BsdCluster => true,
            Policy::BsdAsync => false,
            Policy::BsdSequential => self.sequential_score > 0,
        };
        // The first block is taken for a new pass over the file, and the old run is forgotten.
        if index == 0 {
            self.run = 0..0;
        }
        if self.run.is_empty() || self.run.end != index {
            let broken = std::mem::replace(&mut self.run, index..index + 1);
            return writes_a_broken_run.then_some(broken);
        }
        self.run.end += 1;
        let is_full = self.run.end - self.run.start >= max_run_blocks;
        let writes_a_full_run = policy != Policy::BsdSequential || writes_a_broken_run;
        is_full.then(|| std::mem::take(&mut self.run)).filter(|_| writes_a_full_run)
    }
}
