//! The files that the program uses, and what has been done for each.

use super::descriptor::Descriptor;
use super::kernel::{Obstacle, Reopened, WrittenData};
use crate::policy::{Advisor, CallInterpolator, CallSample};
use crate::result::{Action, ActionKind, FixResult, Skipped};
use iocause_cache::policy::LruMap;
use iocause_core::event::{Call, Direction, FileInfo, FileKind, Inode};
use iocause_core::op::OpenFlags;
use iocause_core::text::from_os;
use iocause_core::{Event, FileId, Op};
use iocause_sys::procfs::ProcDir;
use iocause_watch::inspect::files::{DescriptorTarget, Files, without_deleted_mark};
use std::collections::BTreeMap;

const REMEMBERED_FILES: usize = 8192;
/// Files beyond this many are helped all the same, and reported together.
pub(super) const MOST_REPORTED_FILES: usize = 16_384;
pub(super) const OTHER_FILES: &str = "(other files)";
/// A file that the program was caught waiting for this often is reported, even if nothing helped.
const MIN_WAITS_TO_REPORT: u64 = 32;

pub(super) struct AdvisedFiles {
    names: Files,
    advisor: Advisor,
    followed: LruMap<FileId, Box<AdvisedFile>>,
    reports: BTreeMap<String, FileReport>,
    fetched_bytes: u64,
}

struct AdvisedFile {
    path: String,
    inode: Inode,
    kind: FileKind,
    stored_bytes: u64,
    /// Where the file was last seen open.
    descriptor: Descriptor,
    interpolator: CallInterpolator,
    written: WrittenData,
    /// Read ahead since the last flush-behind. A file that was cached all along is left alone.
    unflushed_fetched_bytes: u64,
}

#[derive(Default)]
struct FileReport {
    fetched_bytes: u64,
    flushed_bytes: u64,
    waits: u64,
    obstacle: Option<Obstacle>,
}

impl Default for AdvisedFiles {
    fn default() -> Self {
        Self {
            names: Files::default(),
            advisor: Advisor::default(),
            followed: LruMap::new(REMEMBERED_FILES),
            reports: BTreeMap::new(),
            fetched_bytes: 0,
        }
    }
}

impl AdvisedFiles {
    /// All that advice has made devices read so far.
    pub fn fetched_bytes(&self) -> u64 {
        self.fetched_bytes
    }

    pub fn path(&mut self, file: FileId) -> Option<String> {
        self.followed.get(&file).map(|file| file.path.clone())
    }

    /// The file behind a descriptor of `task`, if it is one with data.
    pub fn identify(&mut self, task: &ProcDir, descriptor: Descriptor) -> Option<FileId> {
        // Saying that it has a lease keeps the file from being opened just to describe it.
        let referent = self.names.of_descriptor(task, descriptor.fd, true, &mut |_: &Event| {})?;
        let DescriptorTarget::File(known) = referent else { return None };
        if matches!(known.kind, FileKind::Directory | FileKind::Memory | FileKind::Code) {
            return None;
        }
        let file = self.followed.get(&known.id).filter(|file| file.inode == known.inode);
        let stored_before = file.as_ref().map(|file| file.stored_bytes);
        if let Some(file) = file {
            (file.descriptor, file.stored_bytes) = (descriptor, known.stored_bytes);
        } else {
            let file = AdvisedFile {
                path: from_os(without_deleted_mark(task.link(&descriptor.link())?)),
                inode: known.inode,
                kind: known.kind,
                stored_bytes: known.stored_bytes,
                descriptor,
                interpolator: CallInterpolator::default(),
                written: WrittenData::default(),
                unflushed_fetched_bytes: 0,
            };
            self.followed.insert(known.id, Box::new(file));
        }
        if stored_before != Some(known.stored_bytes) {
            let info = FileInfo {
                size_bytes: Some(known.stored_bytes),
                block_bytes: known.block_bytes.try_into().ok(),
                ..FileInfo::named(known.id, Default::default())
            };
            self.advisor.observe(&Event::File(info), &mut |_| {});
        }
        Some(known.id)
    }

    /// Says whether advice can serve a call with these flags, and notes why if it cannot.
    pub fn admit(&mut self, id: FileId, direction: Direction, flags: OpenFlags) -> bool {
        let Some(file) = self.followed.get(&id) else { return false };
        let obstacle = match file.kind {
            _ if flags.contains(OpenFlags::DIRECT) => Obstacle::Direct,
            FileKind::Remote => Obstacle::Remote,
            FileKind::BlockDevice => Obstacle::BlockDevice,
            _ => return !(direction == Direction::Write && flags.contains(OpenFlags::APPEND)),
        };
        report_of(&mut self.reports, &file.path).obstacle = Some(obstacle);
        false
    }

    pub fn sight(&mut self, task: &ProcDir, sample: CallSample) {
        let Some(file) = self.followed.get(&sample.file) else { return };
        let mut calls = Vec::new();
        file.interpolator.follow(sample, &mut |call| calls.push(call));
        if sample.is_waiting && calls.is_empty() && sample.offset < file.stored_bytes {
            report_of(&mut self.reports, &file.path).waits += 1;
        }
        let advice = self.decide(calls);
        self.act(task, sample.file, &advice);
    }

    pub fn decide(&mut self, calls: impl IntoIterator<Item = Call>) -> Vec<Op> {
        let mut advice = Vec::new();
        for call in calls {
            self.advisor.observe(&Event::Call(call), &mut |op| advice.push(op));
        }
        advice
    }

    /// `task` is the one in which the file was last identified.
    pub fn act(&mut self, task: &ProcDir, id: FileId, advice: &[Op]) {
        let Some(file) = self.followed.get(&id).filter(|_| !advice.is_empty()) else { return };
        let report = report_of(&mut self.reports, &file.path);
        let reopened = match Reopened::open(task, file.descriptor, file.inode) {
            Ok(reopened) => reopened,
            Err(obstacle) => return report.obstacle = obstacle.or(report.obstacle),
        };
        for op in advice {
            match *op {
                Op::Advise { offset, len, .. } => {
                    let bytes = reopened.read_ahead(offset..offset + len, &mut file.written);
                    file.unflushed_fetched_bytes += bytes;
                    report.fetched_bytes += bytes;
                    self.fetched_bytes += bytes;
                }
                Op::Writeback { offset, len, .. } if file.unflushed_fetched_bytes >= len / 2 => {
                    file.unflushed_fetched_bytes = file.unflushed_fetched_bytes.saturating_sub(len);
                    match reopened.flush(offset, len) {
                        Ok(bytes) => report.flushed_bytes += bytes,
                        Err(obstacle) => report.obstacle = report.obstacle.or(Some(obstacle)),
                    }
                }
                _ => {}
            }
        }
        if self.advisor.has_paused(id) {
            report.obstacle = Some(Obstacle::Unused);
        }
    }

    pub fn report(self, result: &mut FixResult) {
        for (path, report) in self.reports {
            let done = [
                (ActionKind::ReadAhead, report.fetched_bytes),
                (ActionKind::FlushBehind, report.flushed_bytes),
            ];
            for (kind, bytes) in done.into_iter().filter(|(_, bytes)| *bytes > 0) {
                result.actions.push(Action::new(kind, path.clone(), bytes));
            }
            let is_explained = result.skipped.iter().any(|skipped| skipped.path == path);
            let is_unhelped = report.fetched_bytes == 0 && report.waits >= MIN_WAITS_TO_REPORT;
            let obstacle =
                report.obstacle.or((is_unhelped && !is_explained).then_some(Obstacle::NoScan));
            result.skipped.extend(obstacle.map(|why| Skipped { path, reason: why.to_string() }));
        }
    }
}

fn report_of<'a>(reports: &'a mut BTreeMap<String, FileReport>, path: &str) -> &'a mut FileReport {
    let has_room = reports.len() < MOST_REPORTED_FILES || reports.contains_key(path);
    reports.entry(if has_room { path } else { OTHER_FILES }.to_owned()).or_default()
}
