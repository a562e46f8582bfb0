//! Bringing old data in, underneath whatever has been written since.

use super::{Backing, Block, Job, JobKind, Memory, Piece, Planner, Stall, Validity};
use std::ops::Range;

/// The kernel reads about this much for any first read, so taking it all saves calls for nothing.
const SMALL_FILE_BYTES: u64 = 32 << 10;

/// How much of a forward scan is taken from the kernel's cache at once: little enough to still be in
/// the processor's cache when it is copied again.
const SCAN_BYTES: u64 = 128 << 10;
/// From this size, a second copy costs more than the calls that it saves.
const BYPASS_BYTES: u64 = 16 << 10;

impl<M: Memory> Planner<M> {
    /// Whether a read, already noted, should go straight to the backing file and stay out of the cache.
    pub fn bypasses(&self, read: &Range<u64>) -> bool {
        self.backing == Backing::Buffered
            && read.end.saturating_sub(read.start) >= BYPASS_BYTES
            && read.end <= self.stored_bytes
            && self.schedule.forward_run().is_some()
            && self.block.indexes(read).all(|index| self.blocks.find(index).is_none())
            && !self.schedule.holds_up(self.block.index(read.start))
    }

    pub(super) fn miss(&mut self, index: u64, read_end: u64) -> Stall {
        if self.blocks.peek(index).is_some_and(|block| block.is_fetching) {
            return Stall::Wait;
        }
        // A read that jumped the queue would drag the disk away from a long run of writes.
        if self.schedule.holds_up(index) {
            if self.schedule.is_running() {
                return Stall::Wait;
            }
            if let Some(stall) = self.next_queued() {
                return stall;
            }
        }
        let end = match (self.backing, self.schedule.forward_run()) {
            (Backing::Buffered, _) if self.stored_bytes <= SMALL_FILE_BYTES => SMALL_FILE_BYTES,
            (Backing::Buffered, Some(run)) => read_end + (run.end - run.start).min(SCAN_BYTES),
            _ => read_end,
        };
        self.fetch(index..self.block.index(end.max(read_end) - 1) + 1)
            .map_or(Stall::Wait, Stall::Run)
    }

    /// Fetches those of `indexes` that need it, as far as there is room.
    pub(super) fn fetch(&mut self, indexes: impl Iterator<Item = u64>) -> Option<Job> {
        let mut pieces = Vec::new();
        for index in indexes {
            if self.frames_fetching == self.limits.fetching {
                break;
            }
            if !self.needs_fetch(index) {
                continue;
            }
            let Some(frame) = self.take_frame() else { break };
            let place = self.blocks.find_or_insert(index, || Block::EMPTY);
            self.blocks[place].is_fetching = true;
            self.blocks.pin(place);
            self.frames_fetching += 1;
            pieces.push(Piece { index, frame, bytes: self.whole() });
        }
        pieces.sort_unstable_by_key(|piece| piece.index);
        self.job(JobKind::Fetch { stored_bytes: self.stored_bytes }, pieces)
    }

    pub(super) fn needs_fetch(&self, index: u64) -> bool {
        match self.blocks.peek(index) {
            Some(block) => !block.is_fetching && !block.valid.covers(self.whole()),
            None => self.block.offset(index) < self.stored_bytes,
        }
    }

    pub(super) fn finish_fetch(&mut self, job: &Job, succeeded: bool) {
        self.frames_fetching -= job.pieces.len();
        for Piece { index, frame: fetched, bytes } in &job.pieces {
            let place = self.blocks.find(*index).expect("a block stays while it is fetched");
            let block = &mut self.blocks[place];
            block.is_fetching = false;
            if succeeded && block.frame.is_none() {
                block.frame = Some(*fetched);
                block.valid = Validity::Run(bytes.clone());
            } else {
                self.free_frames.push(*fetched);
            }
            match block.frame {
                None => {
                    self.forget(*index);
                    continue;
                }
                Some(frame) if succeeded && frame != *fetched => {
                    // A write-back that shares the frame reads only bytes that are already valid.
                    block
                        .valid
                        .gaps(self.block)
                        .for_each(|gap| self.memory.copy(*fetched, frame, gap));
                    block.valid = Validity::Run(bytes.clone());
                }
                Some(_) => {}
            }
            self.mark_used(place);
        }
    }
}
