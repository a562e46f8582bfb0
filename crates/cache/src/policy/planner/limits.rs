//! How a memory budget is shared out.

use crate::policy::BlockSize;

pub const DEFAULT_BUDGET_BYTES: usize = 64 << 20;

/// A block's entries in the table, the dirty set and a job, with the slack of growing containers.
const BOOKKEEPING_BYTES: u64 = 256;
/// One to fetch into, and enough besides for a write that straddles a boundary.
const MIN_FRAMES: u64 = 4;
/// Half a second on a slow disk, beside which a seek is nothing.
const MAX_TURN_BYTES: u64 = 16 << 20;
/// Large enough to hide the cost of a call, and small enough to stay in the processor's cache.
const WRITE_WINDOW_BYTES: u64 = 1 << 20;

/// All figures count blocks.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub frames: usize,
    /// For fetches in flight. Dirty data may use all the rest, so neither ever waits for the other.
    pub fetching: usize,
    /// How much is read, or written, before the other direction has its turn.
    pub turn: u64,
    /// The most that one job reads ahead, so that a scan can use one part while the next arrives.
    pub read_job: u64,
    /// The least that is flushed behind at once.
    pub write_window: u64,
}

impl Limits {
    pub fn new(block: BlockSize, budget_bytes: u64) -> Self {
        // Any block may come to need a validity bit for each byte.
        let frame_bytes = block.bytes() + block.bytes() / 8 + BOOKKEEPING_BYTES;
        let frames = (budget_bytes / frame_bytes).clamp(MIN_FRAMES, i32::MAX as u64);
        let fetching = frames.div_ceil(8);
        Self {
            frames: frames as usize,
            fetching: fetching as usize,
            turn: (frames / 6).min(block.index(MAX_TURN_BYTES)).max(1),
            read_job: (fetching / 2).min(block.index(MAX_TURN_BYTES) / 4).max(1),
            write_window: (fetching / 2).min(block.index(WRITE_WINDOW_BYTES)).max(1),
        }
    }

    pub fn dirty(self) -> usize {
        self.frames - self.fetching
    }
}
