//! What a replay must infer about page faults.
//!
//! No trace shows `madvise`, so whether read-ahead was off is told from what the faults fetched. And
//! a tracer without BPF counts faults but cannot place them, so they are scattered over the file.

use super::Entry;
use iocause_core::op::{AccessHint, FileId, Op};
use rustc_hash::FxHashSet;

/// Fewer faults may each have found the blocks around it cached already.
const TELLING_FAULTS: u64 = 8;
/// Knuth's multiplier. It is prime, so its multiples visit each block once.
const SCATTER: u128 = 2_654_435_761;

/// One file's faults.
#[derive(Debug, Clone, Copy, Default)]
pub struct Faults {
    count: u64,
    len_bytes: u64,
    fetched_bytes: u64,
    /// Read since the last call on the file, and so caused by the next.
    unclaimed_bytes: u64,
}

impl Faults {
    pub fn note_fetched(&mut self, bytes: u64) {
        self.unclaimed_bytes = self.unclaimed_bytes.saturating_add(bytes);
    }

    pub fn note_call(&mut self) {
        self.unclaimed_bytes = 0;
    }

    pub fn note_fault(&mut self, len: u64) {
        self.count += 1;
        self.len_bytes = self.len_bytes.saturating_add(len);
        self.fetched_bytes =
            self.fetched_bytes.saturating_add(std::mem::take(&mut self.unclaimed_bytes));
    }

    /// Where to put the next fault of `len` bytes whose place is unknown.
    pub fn guess_offset(&self, len: u64, size_bytes: u64) -> u64 {
        let blocks = (size_bytes / len.max(1)).max(1);
        (u128::from(self.count) * SCATTER % u128::from(blocks)) as u64 * len
    }

    pub fn had_no_read_ahead(&self) -> bool {
        self.count >= TELLING_FAULTS
            && (1..=self.len_bytes.saturating_mul(2)).contains(&self.fetched_bytes)
    }
}

/// Has each task turn read-ahead off before its first fault on a file that `is_random`.
pub fn with_advice(entries: Vec<Entry>, is_random: impl Fn(FileId) -> bool) -> Vec<Entry> {
    let needs_it = |entry: &Entry| entry.is_mapped && is_random(entry.op.file());
    if !entries.iter().any(needs_it) {
        return entries;
    }
    let mut advised = FxHashSet::default();
    let with_any_advice = |entry: Entry| {
        let file = entry.op.file();
        let op = Op::Advise { file, offset: 0, len: 0, hint: AccessHint::Random };
        let is_first = needs_it(&entry) && advised.insert((entry.task, file));
        is_first.then_some(Entry { op, ..entry }).into_iter().chain([entry])
    };
    entries.into_iter().flat_map(with_any_advice).collect()
}
