//! The steps of a job that replays an iolog.

use super::contents::Contents;
use super::iolog::Log;
use super::task::Task;
use iocause_core::op::{FileId, Op, SyncKind};
use iocause_workload::{Notice, OpStream, Step};
use std::sync::Arc;

pub struct LogStream {
    task: Arc<Task>,
    log: Arc<Log>,
    contents: Contents,
    position: usize,
    now_ns: u64,
    /// The files that `end_fsync` has yet to flush.
    unflushed: Vec<FileId>,
    is_closing: bool,
}

impl LogStream {
    pub fn new(task: Arc<Task>, log: Arc<Log>) -> Self {
        let written = task.regions.iter().zip(&log.files).filter(|(_, file)| file.write_end > 0);
        let flushed = written.map(|(region, _)| region.file).filter(|_| task.job.flush.at_end);
        let (unflushed, contents) = (flushed.collect(), Contents::new(task.clone()));
        Self { task, log, contents, position: 0, now_ns: 0, unflushed, is_closing: false }
    }
}

impl OpStream for LogStream {
    fn next(&mut self) -> Option<Step> {
        let Some(&(time_ns, op)) = self.log.calls.get(self.position) else {
            self.is_closing = true;
            let kind = SyncKind::All;
            return self.unflushed.pop().map(|file| Step::Do(Op::Sync { file, kind }));
        };
        if time_ns > self.now_ns && !self.task.job.access.iolog_ignores_time {
            self.now_ns = time_ns;
            return Some(Step::Until { ns: time_ns });
        }
        self.position += 1;
        let index = op.file().0 as usize;
        let file = self.task.regions[index].file;
        Some(Step::Do(match op {
            Op::Open { .. } => {
                let flags = self.task.open_flags_to(self.log.files[index].write_end > 0);
                Op::Open { file, flags }
            }
            Op::Read { offset, len, .. } => Op::Read { file, offset, len },
            Op::Write { offset, len, .. } => Op::Write { file, offset, len },
            Op::Allocate { offset, len, .. } => self.task.regions[index].trim(offset, len),
            Op::Sync { kind, .. } => Op::Sync { file, kind },
            Op::Writeback { offset, len, wait, .. } => Op::Writeback { file, offset, len, wait },
            _ => Op::Close { file },
        }))
    }

    fn notify(&mut self, notice: Notice) -> bool {
        if notice == Notice::TimeUp {
            self.position = self.log.calls.len();
        }
        true
    }

    fn counts_sync(&self) -> bool {
        !(self.is_closing && self.task.is_peer)
    }

    fn request_bytes(&self, op: Op) -> Option<u64> {
        if let Op::Allocate { len, .. } = op { Some(len) } else { None }
    }

    fn fill(&mut self, _file: FileId, offset: u64, buffer: &mut [u8]) {
        self.contents.fill(offset, buffer);
    }
}
