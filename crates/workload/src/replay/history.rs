//! Works out the state that a file was in, from what was said of it and what was done to it.
//!
//! A trace gives only totals for holes and cached data. Where it has exact device traffic, that
//! places them: old data that a call needed and the device never read was cached, or was a hole.
//!
//! So each file has four sets of blocks. `touched` is all that the replayed calls used. `needed` is the
//! part whose old data mattered, because its first use was a read, a fault or a write that cut the
//! block. `fetched` is what the device read, and `warmed` is what was used before the replayed part.
//! What is needed, but neither fetched nor warmed, is a hole if the file began with nothing cached,
//! and is cached otherwise. Without exact traffic, holes are put at the file's end and cached data at
//! its start. Only what was used, with a margin for read-ahead, is laid out, so a few calls on a huge
//! file need little space.

use super::faults::Faults;
use crate::{CacheState, Contents, Start};
use iocause_cache::policy::BlockSize;
use iocause_core::event::{Call, FileInfo, FileKind, Via};
use iocause_core::op::{Op, OpenFlags};
use iocause_core::range_set::RangeSet;
use iocause_core::units::KIB;
use std::ops::Range;

const ASSUMED_BLOCK_BYTES: u32 = 4 * KIB as u32;
const LARGEST_BLOCK_BYTES: u32 = 1 << 21;
/// Far above any real file, and far enough below `u64::MAX` for rounding.
pub const LARGEST_OFFSET: u64 = 1 << 60;
const EVERYTHING: Range<u64> = 0..u64::MAX;

/// Whose old contents a name has now. Calls on the name say something of those alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OldContents {
    Own,
    /// Those of the history at this position, by a rename.
    Moved(usize),
    Nothing,
}

#[derive(Debug, Clone)]
pub struct History {
    /// As of the start of the replayed part.
    pub info: FileInfo,
    pub faults: Faults,
    /// `None` until a call shows it.
    existed: Option<bool>,
    pub old_contents: OldContents,
    /// The size that the calls suggest, for when none was given.
    implied_bytes: u64,
    /// The rest are whole blocks. These were used before the replayed part, and so are cached.
    warmed: RangeSet,
    touched: RangeSet,
    needed: RangeSet,
    fetched: RangeSet,
}

impl History {
    pub fn new(info: FileInfo) -> Self {
        let [warmed, touched, needed, fetched] = Default::default();
        Self {
            info,
            faults: Faults::default(),
            existed: None,
            old_contents: OldContents::Own,
            implied_bytes: 0,
            warmed,
            touched,
            needed,
            fetched,
        }
    }

    pub fn block(&self) -> BlockSize {
        let is_sane = |bytes: &u32| bytes.is_power_of_two() && *bytes <= LARGEST_BLOCK_BYTES;
        BlockSize::new(self.info.block_bytes.filter(is_sane).unwrap_or(ASSUMED_BLOCK_BYTES).into())
    }

    fn blocks(&self, offset: u64, len: u64) -> Range<u64> {
        let end = offset.saturating_add(len).min(LARGEST_OFFSET);
        self.block().round_down(offset.min(end))..self.block().round_up(end)
    }

    /// Moves the starting state past a call that comes before the replayed part.
    pub fn pass(&mut self, call: &Call, moved_bytes: u64) {
        self.existed = Some(!matches!(
            call.op,
            Op::Unlink { .. } | Op::RemoveDirectory { .. } | Op::Rename { .. }
        ));
        let size_bytes = self.info.size_bytes;
        let grown = |offset: u64, len| size_bytes.map(|size| size.max(offset.saturating_add(len)));
        let new_bytes = match call.op {
            Op::Open { flags, .. } if flags.contains(OpenFlags::TRUNCATE) => Some(0),
            Op::Unlink { .. } => Some(0),
            Op::Truncate { len, .. } => Some(len),
            Op::Allocate { offset, len, mode: 0, .. } => grown(offset, len),
            Op::Write { offset, .. } => grown(offset, moved_bytes),
            _ => size_bytes,
        };
        if new_bytes != size_bytes {
            self.info.allocated_bytes = None;
            self.info.size_bytes = new_bytes;
        }
        if let Op::Read { offset, .. } | Op::Write { offset, .. } = call.op
            && !call.flags.contains(OpenFlags::DIRECT)
        {
            self.warmed.insert(self.blocks(offset, moved_bytes));
        }
    }

    /// Notes what a successful call of the replayed part does to the name.
    pub fn note(&mut self, op: Op) {
        match op {
            Op::Open { flags, .. } => {
                let is_emptied = flags.intersects(OpenFlags::TRUNCATE | OpenFlags::EXCLUSIVE);
                let is_empty = self.info.size_bytes.map_or(is_emptied, |bytes| bytes == 0);
                self.existed.get_or_insert(!(flags.contains(OpenFlags::CREATE) && is_empty));
                if is_emptied {
                    self.old_contents = OldContents::Nothing;
                }
            }
            Op::MakeDirectory { .. } => self.note_absent(),
            Op::Unlink { .. } | Op::Rename { .. } | Op::Truncate { len: 0, .. } => {
                self.old_contents = OldContents::Nothing
            }
            _ => {}
        }
        self.existed.get_or_insert(true);
    }

    pub fn note_absent(&mut self) {
        if !*self.existed.get_or_insert(false) && self.old_contents == OldContents::Own {
            self.old_contents = OldContents::Nothing;
        }
    }

    /// Another file took this one's name.
    pub fn note_replaced(&mut self, old_contents: OldContents) {
        self.existed.get_or_insert(self.info.size_bytes.is_some_and(|bytes| bytes > 0));
        self.old_contents = old_contents;
    }

    pub fn note_transfer(&mut self, call: &Call, offset: u64, len: u64) {
        let blocks = self.blocks(offset, len);
        let is_known = |touched: &RangeSet, range: &Range<u64>| {
            touched.around(range.start).is_some_and(|stretch| stretch.end >= range.end)
        };
        if len == 0 {
            return;
        }
        let (is_read, end) = (matches!(call.op, Op::Read { .. }), offset.saturating_add(len));
        let is_new = !is_known(&self.touched, &blocks);
        let is_appended = call.offset_guessed || call.flags.contains(OpenFlags::APPEND);
        if if is_read { is_new || self.implied_bytes > 0 } else { !is_appended } {
            self.implied_bytes = self.implied_bytes.max(end);
        }
        if !is_new {
            return;
        }
        let is_faulted = call.via == Via::Fault;
        let whole = (is_read || is_faulted).then(|| blocks.clone());
        let cuts = [offset, end].into_iter().filter(|edge| self.block().round_down(*edge) != *edge);
        for range in cuts.map(|edge| self.blocks(edge, 1)).chain(whole).collect::<Vec<_>>() {
            if !is_known(&self.touched, &range) {
                self.needed.insert(range);
            }
        }
        self.touched.insert(blocks);
    }

    pub fn note_fetched(&mut self, offset: u64, len: u64, is_before_the_part: bool) {
        let blocks = self.blocks(offset, len);
        if is_before_the_part {
            self.warmed.insert(blocks);
        } else {
            self.fetched.insert(blocks);
        }
    }

    pub fn is_size_guessed(&self) -> bool {
        self.info.size_bytes.is_none() && self.implied_bytes > 0
    }

    pub fn size_bytes(&self) -> u64 {
        // A device's size says nothing of how much of it matters.
        let given = self.info.size_bytes.filter(|_| self.info.kind != FileKind::BlockDevice);
        given.unwrap_or(self.implied_bytes).min(LARGEST_OFFSET)
    }

    /// What must hold data for the replay to meet it: all that was used, and `margin_bytes` around
    /// it for the kernel to read ahead into.
    fn used(&self, margin_bytes: u64) -> RangeSet {
        let mut used = self.fetched.clone();
        for range in self.touched.within(EVERYTHING) {
            used.insert(
                range.start.saturating_sub(margin_bytes)..range.end.saturating_add(margin_bytes),
            );
        }
        if margin_bytes >= self.size_bytes() {
            used.insert(EVERYTHING);
        }
        used.remove(self.size_bytes()..u64::MAX);
        used
    }

    pub fn used_bytes(&self, margin_bytes: u64) -> u64 {
        self.used(margin_bytes).within(EVERYTHING).map(|range| range.end - range.start).sum()
    }

    fn unfetched(&self) -> RangeSet {
        let mut unfetched = self.needed.clone();
        for range in self.fetched.within(EVERYTHING).chain(self.warmed.within(EVERYTHING)) {
            unfetched.remove(range);
        }
        unfetched.remove(self.size_bytes()..u64::MAX);
        unfetched
    }

    /// `has_exact_traffic` means that every device read is known, with its offset.
    pub fn start(&self, margin_bytes: u64, has_exact_traffic: bool) -> Start {
        match (self.existed, self.info.kind) {
            (Some(false), _) => return Start::Absent,
            (_, FileKind::Directory) => return Start::Directory,
            _ => {}
        }
        let size_bytes = self.size_bytes();
        let missing_bytes =
            self.info.allocated_bytes.map_or(0, |has| size_bytes.saturating_sub(has));
        // A small file can live in its inode, and a compressed one takes less than its size.
        let is_sparse = missing_bytes >= self.block().bytes() && self.info.kind == FileKind::Data;
        let mut written = self.used(margin_bytes);
        let unfetched = self.unfetched();
        if has_exact_traffic && self.info.cached_bytes == Some(0) && !unfetched.is_empty() {
            if !is_sparse
                && self.fetched.is_empty()
                && self.warmed.is_empty()
                && margin_bytes >= size_bytes
            {
                return Start::File { size_bytes, contents: Contents::Allocated };
            }
            unfetched.within(EVERYTHING).for_each(|hole| drop(written.remove(hole)));
        } else if is_sparse && self.fetched.is_empty() {
            written.remove(size_bytes - missing_bytes..u64::MAX);
        }
        let extents: Vec<_> = written.within(EVERYTHING).collect();
        let contents = match extents.as_slice() {
            [] => Contents::Hole,
            [all] if *all == (0..size_bytes) => Contents::Written,
            _ => Contents::Extents(extents),
        };
        Start::File { size_bytes, contents }
    }

    pub fn cache(&self, margin_bytes: u64, has_exact_traffic: bool) -> CacheState {
        let size_bytes = self.size_bytes();
        // What every program reads is in the cache of any machine that has been up for a minute.
        let is_system = ["/usr", "/lib", "/etc"].iter().any(|top| self.info.path.starts_with(top));
        let mut cached = match self.info.cached_bytes {
            Some(0) => RangeSet::default(),
            Some(bytes) if bytes >= size_bytes => self.used(margin_bytes),
            _ if has_exact_traffic && self.fetched.is_empty() => self.used(margin_bytes),
            _ if has_exact_traffic => self.unfetched(),
            None if is_system => self.used(margin_bytes),
            bytes => {
                let mut first = self.used(margin_bytes);
                first.remove(bytes.unwrap_or(0)..u64::MAX);
                first
            }
        };
        for used in self.used(margin_bytes).within(EVERYTHING) {
            self.warmed.within(used).for_each(|range| _ = cached.insert(range));
        }
        let ranges: Vec<_> = cached.within(0..size_bytes).collect();
        match ranges.as_slice() {
            [] => CacheState::Cold,
            [all] if *all == (0..size_bytes) => CacheState::Warm,
            _ => CacheState::Ranges(ranges),
        }
    }
}
