//! Sending dirty blocks out, sorted and merged.

use super::{Backing, Job, JobKind, Memory, Piece, Planner, Push, Stall, hull};
use std::ops::Range;

impl<M: Memory> Planner<M> {
    /// The next step in writing the dirty blocks among `indexes`, which shrinks as they are taken.
    /// `None` once they have all been tried and no write-back is running.
    pub fn write_back(&mut self, indexes: &mut Range<u64>, push: Push) -> Option<Stall> {
        if self.frames_writing > 0 {
            return Some(Stall::Wait);
        }
        let batch = self.next_batch(indexes.clone());
        self.write_batch(batch, indexes, push)
    }

    fn next_batch(&self, indexes: Range<u64>) -> Vec<u64> {
        self.dirty.range(indexes).take(self.limits.turn as usize).copied().collect()
    }

    fn write_batch(&mut self, batch: Vec<u64>, rest: &mut Range<u64>, push: Push) -> Option<Stall> {
        let (mut pieces, mut partial) = (Vec::new(), Vec::new());
        for index in batch {
            match self.piece_to_write(index) {
                Some(piece) => pieces.push(piece),
                None => partial.push(index),
            }
        }
        if !partial.is_empty() {
            return Some(self.fetch(partial.into_iter()).map_or(Stall::Wait, Stall::Run));
        }
        rest.start = pieces.last()?.index + 1;
        for piece in &pieces {
            let place = self.blocks.find(piece.index).expect("a dirty block stays");
            let block = &mut self.blocks[place];
            (block.dirty, block.writing) = (0..0, block.frame);
            self.dirty.remove(&piece.index);
        }
        self.frames_writing = pieces.len();
        self.job(JobKind::WriteBack(push), pieces).map(Stall::Run)
    }

    /// `None` if the block cannot leave without its old data.
    fn piece_to_write(&self, index: u64) -> Option<Piece> {
        let block = self.blocks.peek(index)?;
        let in_file = 0..self.length_within(index, self.file_bytes);
        let may_be_partial = self.backing == Backing::Buffered || in_file != self.whole();
        let bytes = if block.valid.covers(in_file.clone()) {
            in_file
        } else if may_be_partial && block.valid.covers(block.dirty.clone()) {
            block.dirty.clone()
        } else {
            return None;
        };
        Some(Piece { index, frame: block.frame?, bytes })
    }

    pub(super) fn make_room(&mut self) -> Stall {
        if self.frames_writing > 0 {
            return Stall::Wait;
        }
        let start = self.dirty.range(self.sweep_index..).next().map_or(0, |index| *index);
        let mut rest = start..u64::MAX;
        let mut batch = self.next_batch(rest.clone());
        // A few partial blocks among whole ones are the live ends of streams, and will fill up.
        let is_whole = |index: &u64| {
            self.blocks.peek(*index).is_some_and(|block| block.valid.covers(self.whole()))
        };
        if batch.iter().copied().filter(is_whole).count() * 2 > batch.len() {
            batch.retain(is_whole);
        }
        let stall = self.write_batch(batch, &mut rest, Push::Leave).unwrap_or(Stall::Wait);
        self.sweep_index = rest.start;
        stall
    }

    pub(super) fn finish_write_back(&mut self, job: &Job, push: Push, succeeded: bool) {
        self.frames_writing = 0;
        if succeeded {
            self.stored_bytes = self.stored_bytes.max(job.extent().end);
        }
        // What a stream wrote is worth keeping only if the kernel lacks it and it may all stay.
        let is_spent =
            push != Push::Leave && (self.backing == Backing::Buffered || !self.file_fits());
        for piece in &job.pieces {
            let place = self.blocks.find(piece.index).expect("a block stays while it is written");
            let block = &mut self.blocks[place];
            block.writing = None;
            if block.frame != Some(piece.frame) {
                self.free_frames.push(piece.frame);
            }
            if !succeeded {
                block.dirty = hull(&block.dirty, &piece.bytes);
                self.dirty.insert(piece.index);
            } else if is_spent && block.is_evictable() {
                self.forget(piece.index);
            } else {
                self.mark_used(place);
            }
        }
    }
}
