//! The `flush_behind` key: starts write-back of each window that a sequential writer has finished.

use super::{Notice, OpStream, Step};
use iocause_core::event::Direction;
use iocause_core::{FileId, Op};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::PathBuf;

pub struct FlushBehind {
    inner: Box<dyn OpStream>,
    window_bytes: u64,
    /// For each open file, the latest run of adjacent writes that has not been flushed.
    runs: FxHashMap<FileId, Range<u64>>,
    due: Option<Op>,
}

impl FlushBehind {
    pub fn new(inner: Box<dyn OpStream>, window_bytes: u64) -> Self {
        Self { inner, window_bytes, runs: FxHashMap::default(), due: None }
    }

    fn note_write(&mut self, file: FileId, offset: u64, len: u64) {
        let run = self.runs.entry(file).or_insert(offset..offset);
        if run.end != offset {
            run.start = offset;
        }
        run.end = offset.saturating_add(len);
        // Stopping at a window's edge leaves the live tail alone, so no block is written twice.
        let edge = run.end - run.end % self.window_bytes;
        if edge > run.start && run.end - run.start >= self.window_bytes {
            let (offset, len) = (run.start, edge - run.start);
            self.due = Some(Op::Writeback { file, offset, len, wait: false });
            run.start = edge;
        }
    }
}

impl OpStream for FlushBehind {
    fn next(&mut self) -> Option<Step> {
        if let Some(flush) = self.due.take() {
            return Some(Step::Do(flush));
        }
        let step = self.inner.next()?;
        match step {
            Step::Do(Op::Write { file, offset, len }) => self.note_write(file, offset, len),
            Step::Do(Op::Close { file }) => drop(self.runs.remove(&file)),
            _ => {}
        }
        Some(step)
    }

    fn notify(&mut self, notice: Notice) -> bool {
        self.inner.notify(notice)
    }

    fn hold_back(&mut self, direction: Option<Direction>) -> bool {
        self.inner.hold_back(direction)
    }

    fn request_bytes(&self, op: Op) -> Option<u64> {
        self.inner.request_bytes(op)
    }

    fn fill(&mut self, file: FileId, offset: u64, buffer: &mut [u8]) {
        self.inner.fill(file, offset, buffer);
    }

    fn check(&mut self, file: FileId, offset: u64, data: &[u8]) -> Result<(), String> {
        self.inner.check(file, offset, data)
    }

    fn received(&mut self, data: &[u8]) -> Result<(), String> {
        self.inner.received(data)
    }

    fn path(&self, file: FileId, path: &mut PathBuf) {
        self.inner.path(file, path);
    }

    fn parent(&self, file: FileId) -> Option<FileId> {
        self.inner.parent(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Steps;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn flushes_tile_the_file_behind_the_writer(len in 1..5000u64, window in 1..20_000u64) {
            let write = move |index| Op::Write { file: FileId(0), offset: index * len, len };
            let writes = Steps((0..100).map(write).map(Step::Do));
            let mut stream = FlushBehind::new(Box::new(writes), window);
            let (mut written, mut flushed) = (0, 0);
            while let Some(Step::Do(op)) = stream.next() {
                match op {
                    Op::Writeback { offset, len, .. } => {
                        prop_assert_eq!(offset, flushed);
                        flushed += len;
                        prop_assert!(flushed <= written);
                    }
                    _ => written += len,
                }
            }
            prop_assert_eq!(flushed, written - written % window);
        }
    }
}
