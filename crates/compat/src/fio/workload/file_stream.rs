//! The steps of a job whose engine only creates, stats or deletes its files.

use super::task::Task;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_workload::{FileAction, Notice, OpStream, Step};
use std::sync::Arc;

pub struct FileStream {
    task: Arc<Task>,
    action: FileAction,
    /// Over all passes.
    visited: u64,
    most_visits: u64,
    open: Option<FileId>,
    /// fio reports a file's size as read, though nothing is.
    reported_bytes: u64,
}

impl FileStream {
    pub fn new(task: Arc<Task>, action: FileAction) -> Self {
        let amount = &task.job.amount;
        let passes = match action {
            FileAction::Delete => 1,
            _ if amount.time_based => u64::MAX,
            _ => amount.loops,
        };
        let most_visits = passes.saturating_mul(task.regions.len() as u64);
        Self { task, action, visited: 0, most_visits, open: None, reported_bytes: 0 }
    }
}

impl OpStream for FileStream {
    fn next(&mut self) -> Option<Step> {
        if let Some(file) = self.open.take() {
            return Some(Step::Do(Op::Close { file }));
        }
        if self.visited >= self.most_visits {
            return None;
        }
        let region = self.task.regions[(self.visited % self.task.regions.len() as u64) as usize];
        self.visited += 1;
        self.reported_bytes = if self.task.is_peer { region.len } else { 0 };
        let file = region.file;
        Some(Step::Do(match self.action {
            FileAction::Create => {
                self.open = Some(file);
                Op::Open { file, flags: OpenFlags::READ | OpenFlags::WRITE | OpenFlags::CREATE }
            }
            FileAction::Stat => Op::Stat { file },
            FileAction::Delete => Op::Unlink { file },
        }))
    }

    fn notify(&mut self, notice: Notice) -> bool {
        if notice == Notice::TimeUp {
            self.most_visits = 0;
        }
        true
    }

    fn request_bytes(&self, op: Op) -> Option<u64> {
        (!matches!(op, Op::Close { .. })).then_some(self.reported_bytes)
    }
}
