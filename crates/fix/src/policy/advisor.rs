//! Turns a program's calls into advice for the kernel.
//!
//! Linux reads ahead only of forward reads. A backward or strided scan waits for each read by itself,
//! and so does a write that cuts a block which is not cached, since the rest must be read first. So
//! each file's reads and its writes have a scan detector each, and the next window of a scan becomes
//! `POSIX_FADV_WILLNEED`. Behind a long run of small overwrites, write-back is started early.
//!
//! Wrong advice wastes the device's time, so both kinds stop themselves: read-ahead pauses while its
//! windows go unused, and flushing ends for good when the program returns to what was flushed.

use super::backoff::Backoff;
use iocause_cache::policy::{
    BlockSize, FlushBehind, LruMap, Pattern, ReadAhead, Window, WriteNeeds,
};
use iocause_core::event::{Call, Event, FileInfo, FileKind, Via};
use iocause_core::op::{AccessHint, FileId, Op, OpenFlags};
use iocause_core::units::{KIB, MIB};
use std::ops::Range;

const REMEMBERED_FILES: usize = 8192;
const ASSUMED_BLOCK_BYTES: u64 = 4 * KIB;
/// Long enough that a disk's seeks between reading and writing cost little.
const LARGEST_WINDOW_BYTES: u64 = 8 * MIB;
const FLUSH_WINDOW_BYTES: u64 = 8 * MIB;
/// Flushing blocks that are still being written would write them again and again.
const FLUSH_LAG_BYTES: u64 = MIB;
const MOST_CALLS_IN_A_SAMPLE: u64 = 4096;

/// Reads ahead of small overwrites and of backward and strided scans, and flushes behind long runs
/// of small overwrites. It advises on a file only once a [`FileInfo`] has given its size.
#[derive(Debug)]
pub struct Advisor {
    files: LruMap<FileId, Box<File>>,
}

#[derive(Debug)]
struct File {
    id: FileId,
    /// What the program appends is in the cache already, so this never grows with its writes.
    size_bytes: u64,
    block: BlockSize,
    reads: ReadAhead,
    writes: ReadAhead,
    /// `None` once the program has come back to flushed data, as it then may again.
    flushes: Option<FlushBehind>,
    first_flushed: Range<u64>,
    backoff: Backoff,
}

impl Default for Advisor {
    fn default() -> Self {
        Self { files: LruMap::new(REMEMBERED_FILES) }
    }
}

impl Advisor {
    /// Gives `emit` an [`Op::Advise`] or an [`Op::Writeback`] for each thing to do after `event`.
    pub fn observe(&mut self, event: &Event, emit: &mut dyn FnMut(Op)) {
        match event {
            Event::File(info) => self.describe(info),
            Event::Call(call) => {
                if let Some(file) = self.files.get(&call.op.file()) {
                    file.observe(call, emit);
                }
            }
            _ => {}
        }
    }

    /// Whether read-ahead for the file was ever paused because it went unused.
    pub fn has_paused(&mut self, file: FileId) -> bool {
        self.files.get(&file).is_some_and(|file| file.backoff.has_paused())
    }

    fn describe(&mut self, info: &FileInfo) {
        let has_device = !matches!(info.kind, FileKind::Directory | FileKind::Memory);
        let Some(size_bytes) = info.size_bytes.filter(|_| has_device) else { return };
        let size_bytes = size_bytes.min(i64::MAX as u64);
        match self.files.get(&info.id) {
            Some(file) => file.size_bytes = size_bytes,
            None => {
                let block = BlockSize::new(info.block_bytes.map_or(ASSUMED_BLOCK_BYTES, u64::from));
                self.files.insert(info.id, Box::new(File::new(info.id, size_bytes, block)));
            }
        }
    }
}

impl File {
    fn new(id: FileId, size_bytes: u64, block: BlockSize) -> Self {
        Self {
            id,
            size_bytes,
            block,
            reads: ReadAhead::new(block, LARGEST_WINDOW_BYTES),
            writes: ReadAhead::new(block, LARGEST_WINDOW_BYTES),
            flushes: Some(FlushBehind::new(block, FLUSH_WINDOW_BYTES, FLUSH_LAG_BYTES)),
            first_flushed: 0..0,
            backoff: Backoff::default(),
        }
    }

    fn observe(&mut self, call: &Call, emit: &mut dyn FnMut(Op)) {
        let Ok(moved_bytes) = call.result else { return };
        // The kernel reads around a fault by itself.
        let is_cached = !call.flags.contains(OpenFlags::DIRECT) && call.via != Via::Fault;
        let size_bytes = self.size_bytes;
        let inside = |offset: u64| offset..offset.saturating_add(moved_bytes).min(size_bytes);
        match call.op {
            Op::Truncate { len, .. } => self.size_bytes = size_bytes.min(len),
            Op::Open { flags, .. } if flags.contains(OpenFlags::TRUNCATE) => self.size_bytes = 0,
            Op::Read { offset, .. } if is_cached && !inside(offset).is_empty() => {
                self.read(inside(offset), emit);
            }
            Op::Write { offset, len, .. } if is_cached && !inside(offset).is_empty() => {
                self.write(inside(offset), len.clamp(1, moved_bytes), emit);
            }
            _ => {}
        }
    }

    fn read(&mut self, range: Range<u64>, emit: &mut dyn FnMut(Op)) {
        self.backoff.note_access(&range);
        let window = self.reads.observe(range, self.size_bytes);
        // The kernel follows a plain forward scan by itself.
        self.fetch(window.filter(|window| window.pattern != Pattern::Forward), emit);
    }

    /// `range` is covered by calls of `call_bytes` each.
    fn write(&mut self, range: Range<u64>, call_bytes: u64, emit: &mut dyn FnMut(Op)) {
        self.backoff.note_access(&range);
        if range.start < self.first_flushed.end && self.first_flushed.start < range.end {
            self.flushes = None;
        }
        let first_call = range.start..range.start.saturating_add(call_bytes);
        let needs = WriteNeeds::of(&first_call, self.block);
        if needs == WriteNeeds::Nothing {
            return;
        }
        if needs == WriteNeeds::LastBlock {
            let calls = ((range.end - range.start) / call_bytes).min(MOST_CALLS_IN_A_SAMPLE);
            for start in (0..calls).map(|call| range.start + call * call_bytes) {
                let edge = start + call_bytes - 1;
                let window = self.writes.observe(edge..edge + 1, self.size_bytes);
                self.fetch(window, emit);
            }
            return;
        }
        let window = self.writes.observe(range.clone(), self.size_bytes);
        self.fetch(window, emit);
        if let Some(done) = self.flushes.as_mut().and_then(|flushes| flushes.observe(range)) {
            let (offset, len) = (done.start, done.end - done.start);
            emit(Op::Writeback { file: self.id, offset, len, wait: false });
            if self.first_flushed.is_empty() {
                self.first_flushed = done;
            }
        }
    }

    fn fetch(&mut self, window: Option<Window>, emit: &mut dyn FnMut(Op)) {
        let Some(window) = window.filter(|_| !self.backoff.is_paused()) else { return };
        let is_backward =
            matches!(window.pattern, Pattern::Backward | Pattern::Strided { stride_bytes: ..0 });
        let (mut low, mut high) = (u64::MAX, 0);
        for range in window.ranges() {
            (low, high) = (low.min(range.start), high.max(range.end));
            let (offset, len) = (range.start, range.end - range.start);
            emit(Op::Advise { file: self.id, offset, len, hint: AccessHint::WillNeed });
        }
        self.backoff.note_window(low..high, is_backward, window.bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use iocause_core::event::TaskId;

    const FILE: FileId = FileId(0);
    const FILE_BYTES: u64 = 256 * MIB;

    /// The bytes read ahead and the bytes flushed.
    fn advise(ops: impl Iterator<Item = Op>) -> (u64, u64) {
        let info = FileInfo { size_bytes: Some(FILE_BYTES), ..FileInfo::named(FILE, "f".into()) };
        let calls = ops.map(|op| Event::Call(Call::new(TaskId(1), 0, op)));
        let (mut advisor, mut totals) = (Advisor::default(), (0, 0));
        for event in std::iter::once(Event::File(info)).chain(calls) {
            advisor.observe(&event, &mut |op| match op {
                Op::Advise { len, .. } => totals.0 += len,
                Op::Writeback { len, wait: false, .. } => totals.1 += len,
                other => panic!("{other:?} is no advice"),
            });
        }
        totals
    }

    fn writes(from: u64, bytes: u64, len: u64) -> impl Iterator<Item = Op> {
        (0..bytes / len).map(move |n| Op::Write { file: FILE, offset: from + n * len, len })
    }

    fn random(count: usize) -> impl Iterator<Item = u64> {
        std::iter::successors(Some(1u64), |x| Some(x * 48_271 % 0x7fff_ffff)).take(count)
    }

    #[test]
    fn small_overwrites_are_read_ahead_and_flushed_behind() {
        let (read, flushed) = advise(writes(0, FILE_BYTES, 1448));
        assert!((FILE_BYTES - 16 * KIB..=FILE_BYTES).contains(&read), "{read}");
        assert!((FILE_BYTES - 10 * MIB..FILE_BYTES).contains(&flushed), "{flushed}");
    }

    #[test]
    fn only_the_cut_blocks_of_large_writes_are_read() {
        let (read, _) = advise(writes(0, FILE_BYTES, MIB + 100));
        assert!((240 * 4 * KIB..=256 * 4 * KIB).contains(&read), "{read}");
    }

    #[test]
    fn healthy_work_gets_no_advice() {
        let scan = (0..10_000).map(|n| Op::Read { file: FILE, offset: n * 1000, len: 1000 });
        let emptied = [Op::Truncate { file: FILE, len: 0 }].into_iter().chain(writes(0, MIB, 100));
        assert_eq!(advise(scan), (0, 0));
        assert_eq!(advise(emptied), (0, 0));
        assert_eq!(advise(writes(0, 64 * MIB, 4096)), (0, 0));
        assert_eq!(advise(writes(FILE_BYTES, 64 * MIB, 1448)), (0, 0));
        let scattered = random(20_000).flat_map(|x| writes(x % FILE_BYTES, 512, 512));
        assert_eq!(advise(scattered), (0, 0));
    }

    #[test]
    fn read_ahead_pauses_where_it_goes_unused() {
        let bursts = random(3000).flat_map(|x| writes(x % FILE_BYTES, 64 * KIB, KIB));
        let (read, _) = advise(bursts);
        assert!(read > 0 && read < 3000 * 64 * KIB / 20, "{read}");
    }

    #[test]
    fn a_second_pass_ends_the_flushing() {
        let (_, flushed) = advise((0..5).flat_map(|_| writes(0, 32 * MIB, 1448)));
        assert!(flushed <= 32 * MIB, "{flushed}");
    }
}
