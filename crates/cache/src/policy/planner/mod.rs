//! The whole cache of one file as a state machine. Its owner holds the bytes and does the I/O.
//!
//! A write never reads. It takes a frame, and marks just the bytes that it wrote as valid. The rest
//! of the block is fetched only if a read wants it, or if a direct write-back needs whole blocks, and
//! by then later writes have often covered it.
//!
//! The planner never blocks. A call that cannot go on returns a [`Stall`]: either a [`Job`] for the
//! owner to run and hand back to [`Planner::finish`], or the need to wait for one that is running.
//! The owner then calls again. So the real cache and the model can drive the same code.
//!
//! These hold between any two calls:
//! - A byte that is not valid here is right in the backing file, or lies past its end and is zero.
//! - A frame belongs to one block or one fetch. A write-back shares its frames with their blocks,
//!   and a block that is written meanwhile moves to a copy.
//! - One write-back runs at a time, so old data never lands on top of new.

mod fetch;
mod job;
mod limits;
mod schedule;
mod write_back;

pub use job::{Frame, Job, JobKind, Memory, Piece, Push, Stall};
pub use limits::DEFAULT_BUDGET_BYTES;

use super::lru_map::{LruMap, SlotIndex};
use super::{BlockSize, Validity};
use limits::Limits;
use schedule::Schedule;
use std::collections::BTreeSet;
use std::ops::Range;

/// What lies under the cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    /// Another cache, which takes partial blocks and remembers what it is given.
    Buffered,
    /// The device, which takes whole blocks only, except for the last of the file.
    Direct,
}

#[derive(Debug)]
struct Block {
    frame: Option<Frame>,
    valid: Validity,
    /// Spans every byte that has changed, and may span unknown ones between them.
    dirty: Range<u32>,
    is_fetching: bool,
    /// The frame that a write-back is reading.
    writing: Option<Frame>,
}

impl Block {
    const EMPTY: Self =
        Self { frame: None, valid: Validity::NONE, dirty: 0..0, is_fetching: false, writing: None };

    fn is_evictable(&self) -> bool {
        self.dirty.is_empty() && !self.is_fetching && self.writing.is_none()
    }
}

#[derive(Debug)]
pub struct Planner<M> {
    pub memory: M,
    block: BlockSize,
    backing: Backing,
    limits: Limits,
    file_bytes: u64,
    /// The length of the backing file.
    stored_bytes: u64,
    blocks: LruMap<u64, Block>,
    dirty: BTreeSet<u64>,
    frames_made: usize,
    free_frames: Vec<Frame>,
    frames_fetching: usize,
    frames_writing: usize,
    /// Where the next write-back for lack of room begins, so that such write-backs sweep the file.
    sweep_index: u64,
    schedule: Schedule,
}

impl<M: Memory> Planner<M> {
    /// `memory` is told how many frames the budget allows.
    pub fn new(
        block: BlockSize,
        backing: Backing,
        budget_bytes: u64,
        file_bytes: u64,
        memory: impl FnOnce(usize) -> M,
    ) -> Self {
        let limits = Limits::new(block, budget_bytes);
        Self {
            memory: memory(limits.frames),
            block,
            backing,
            limits,
            file_bytes,
            stored_bytes: file_bytes,
            blocks: LruMap::default(),
            dirty: BTreeSet::new(),
            frames_made: 0,
            free_frames: Vec::new(),
            frames_fetching: 0,
            frames_writing: 0,
            sweep_index: 0,
            schedule: Schedule::new(block, limits),
        }
    }

    pub fn file_bytes(&self) -> u64 {
        self.file_bytes
    }

    pub fn has_running_job(&self) -> bool {
        self.frames_fetching + self.frames_writing > 0
    }

    /// The frame that holds `bytes` of a block, or `None` if they are zeros. The read of which this
    /// is a part ends at `read_end`.
    pub fn read(
        &mut self,
        index: u64,
        bytes: Range<u32>,
        read_end: u64,
    ) -> Result<Option<Frame>, Stall> {
        match self.blocks.find(index) {
            Some(place) if self.blocks[place].valid.covers(bytes) => {
                self.mark_used(place);
                Ok(self.blocks[place].frame)
            }
            None if self.block.offset(index) >= self.stored_bytes => Ok(None),
            _ => Err(self.miss(index, read_end)),
        }
    }

    /// The frame into which the owner must now copy `bytes` of a block.
    pub fn write(&mut self, index: u64, bytes: Range<u32>) -> Result<Frame, Stall> {
        let (place, frame) = match self.blocks.find(index).map(|place| (place, &self.blocks[place]))
        {
            Some((place, &Block { frame: Some(frame), ref dirty, writing, .. }))
                if !dirty.is_empty() && writing != Some(frame) =>
            {
                (place, frame)
            }
            _ => self.begin_change(index, &bytes)?,
        };
        self.file_bytes = self.file_bytes.max(self.block.offset(index) + u64::from(bytes.end));
        let block = &mut self.blocks[place];
        block.dirty = hull(&block.dirty, &bytes);
        block.valid.add(bytes, self.block);
        Ok(frame)
    }

    /// Takes back a job. After a failed write-back, its data is dirty again.
    pub fn finish(&mut self, job: Job, succeeded: bool) {
        if job.is_queued_work {
            self.schedule.finish(succeeded);
        }
        match job.kind {
            JobKind::Fetch { .. } => self.finish_fetch(&job, succeeded),
            JobKind::WriteBack(push) => self.finish_write_back(&job, push, succeeded),
        }
    }

    /// The backing file has been given this length, while no job was running.
    pub fn set_len(&mut self, file_bytes: u64) {
        let shrinks = file_bytes < self.file_bytes;
        (self.file_bytes, self.stored_bytes) = (file_bytes, file_bytes);
        if !shrinks {
            return;
        }
        let first_gone = self.block.index(self.block.round_up(file_bytes));
        let gone: Vec<u64> = self.blocks.keys().filter(|index| *index >= first_gone).collect();
        gone.into_iter().for_each(|index| self.forget(index));
        self.dirty.split_off(&first_gone);
        let index = self.block.index(file_bytes);
        if let Some(place) = self.blocks.find(index) {
            let end = self.zero_past_end(index, place);
            let dirty = &mut self.blocks[place].dirty;
            dirty.end = dirty.end.min(end);
            if dirty.start >= dirty.end {
                self.dirty.remove(&index);
                self.mark_used(place);
            }
        }
    }

    /// Makes a block dirty, in a frame that it has to itself.
    fn begin_change(
        &mut self,
        index: u64,
        bytes: &Range<u32>,
    ) -> Result<(SlotIndex, Frame), Stall> {
        if self.dirty.len() + self.frames_writing >= self.limits.dirty() {
            return Err(self.make_room());
        }
        if self.backing == Backing::Buffered && self.schedule.is_outrun() {
            return Err(Stall::Wait);
        }
        let own_frame =
            self.blocks.peek(index).and_then(|b| b.frame.filter(|_| b.writing != b.frame));
        let frame = own_frame.or_else(|| self.take_frame()).ok_or(Stall::Wait)?;
        let place = self.blocks.find_or_insert(index, || Block::EMPTY);
        let whole = self.whole();
        match self.blocks[place].frame.replace(frame) {
            old if old == Some(frame) || *bytes == whole => {}
            Some(shared) => self.memory.copy(shared, frame, whole),
            None => drop(self.zero_past_end(index, place)),
        }
        self.blocks.pin(place);
        self.dirty.insert(index);
        Ok((place, frame))
    }

    /// What lies past the end of the backing file is known without a read. Returns where that begins.
    fn zero_past_end(&mut self, index: u64, place: SlotIndex) -> u32 {
        let past_end = self.length_within(index, self.stored_bytes)..self.whole().end;
        let block = &mut self.blocks[place];
        if let Some(frame) = block.frame {
            self.memory.zero(frame, past_end.clone());
            block.valid.add(past_end.clone(), self.block);
        }
        past_end.start
    }

    /// A frame that is free, new, or taken from the block unused longest, in that order.
    fn take_frame(&mut self) -> Option<Frame> {
        if self.free_frames.is_empty() {
            if self.frames_made < self.limits.frames {
                self.memory.grow();
                self.frames_made += 1;
                return Some(Frame(self.frames_made as u32 - 1));
            }
            self.forget(self.blocks.oldest()?);
        }
        self.free_frames.pop()
    }

    fn forget(&mut self, index: u64) {
        self.free_frames.extend(self.blocks.remove(&index).and_then(|block| block.frame));
    }

    fn mark_used(&mut self, place: SlotIndex) {
        if self.blocks[place].is_evictable() {
            self.blocks.touch(place);
        }
    }

    fn file_fits(&self) -> bool {
        self.block.index(self.file_bytes) < self.limits.dirty() as u64
    }

    fn whole(&self) -> Range<u32> {
        0..self.block.bytes() as u32
    }

    /// How much of a block lies within a file of `file_bytes`.
    fn length_within(&self, index: u64, file_bytes: u64) -> u32 {
        file_bytes.saturating_sub(self.block.offset(index)).min(self.block.bytes()) as u32
    }

    fn job(&self, kind: JobKind, pieces: Vec<Piece>) -> Option<Job> {
        (!pieces.is_empty()).then_some(Job {
            kind,
            pieces,
            block: self.block,
            is_queued_work: false,
        })
    }
}

/// The smallest range that holds `old`, which may be empty, and `new`.
fn hull(old: &Range<u32>, new: &Range<u32>) -> Range<u32> {
    if old.is_empty() { new.clone() } else { old.start.min(new.start)..old.end.max(new.end) }
}
