//! Tells whether a read or a write could have been foreseen, as `iocause fix` would judge it.

use iocause_cache::policy::{BlockSize, Pattern, ScanDetector, WriteNeeds};
use std::ops::Range;

/// A [`Pattern`] without its stride, so that strided scans count as one kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    Forward,
    Backward,
    Strided,
}

/// The scans of one file's reads, or of its writes. Many files have none, and take no memory for them.
#[derive(Debug, Clone, Default)]
pub(super) struct Scans(Option<Box<ScanDetector>>);

impl Scans {
    /// The kind of scan that this read continues, if any.
    pub fn follow_read(&mut self, offset: u64, len: u64, block: BlockSize) -> Option<Scan> {
        self.follow(byte_range(offset, len), block)
    }

    /// The kind of scan by which the old data that this write needs could be read ahead, if any.
    pub fn follow_write(&mut self, offset: u64, len: u64, block: BlockSize) -> Option<Scan> {
        let write = byte_range(offset, len);
        match WriteNeeds::of(&write, block) {
            WriteNeeds::Nothing => None,
            WriteNeeds::AllBlocks => self.follow(write, block),
            WriteNeeds::LastBlock => self.follow(write.end - 1..write.end, block),
        }
    }

    fn follow(&mut self, access: Range<u64>, block: BlockSize) -> Option<Scan> {
        Some(match self.0.get_or_insert_default().follow(access, block)? {
            Pattern::Forward => Scan::Forward,
            Pattern::Backward => Scan::Backward,
            Pattern::Strided { .. } => Scan::Strided,
        })
    }
}

/// A log may hold any number, and the detector takes only what the kernel would.
fn byte_range(offset: u64, len: u64) -> Range<u64> {
    const MAX_OFFSET: u64 = i64::MAX as u64;
    offset.min(MAX_OFFSET)..offset.saturating_add(len).min(MAX_OFFSET)
}
