//! `metadata`: each worker creates empty files, and then stats and deletes a worker's on another host.

use super::team::Team;
use crate::{
    FileAction, FileSpec, Notice, OpStream, ParamError, Params, Start, Step, Worker, Workload,
};
use iocause_core::op::{FileId, Op, OpenFlags};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

/// Keeps the ids of one rank's files apart within 32 bits.
const MAX_FILES_OF_A_RANK: u64 = 1 << 30;

pub fn define(params: &mut Params, workload: &mut Workload) -> Result<(), ParamError> {
    let count = params.size("files", "10000", 1..=MAX_FILES_OF_A_RANK)?;
    let is_shared =
        params.choice("directory", "private", &[("private", false), ("shared", true)])?;
    let team = Team::take(params)?;
    let workers = team.own().count() as u64;
    if count * workers > MAX_FILES_OF_A_RANK {
        return Err(ParamError::Conflict("files times workers may be at most 1g".to_owned()));
    }

    let mut directories = BTreeMap::new();
    let directory_number = |creator: u64| if is_shared { 0 } else { creator };
    for number in team.own().chain(team.sources()).map(directory_number) {
        let spec = FileSpec::scratch(format!("directory.{number}"), Start::Directory);
        directories.entry(number).or_insert_with(|| workload.add_shared_file(spec));
    }
    let declared = workload.files.len() as u64;
    let worker = |action: FileAction, name: String, creator: u64| {
        let visits = Visits {
            action,
            directory: directories[&directory_number(creator)],
            creator,
            first_id: (declared + creator % workers * count) as u32,
            next: 0,
            count: count as u32,
            open: None,
        };
        Worker::new(name, 0, move || visits)
    };
    let phases = [
        team.first_phase("create", |name, own| worker(FileAction::Create, name, own)),
        team.later_phase("stat", |name, source| worker(FileAction::Stat, name, source)),
        team.later_phase("delete", |name, source| worker(FileAction::Delete, name, source)),
    ];
    workload.phases.extend(phases);
    Ok(())
}

/// One action on each of one creator's files.
#[derive(Clone, Copy)]
struct Visits {
    action: FileAction,
    directory: FileId,
    creator: u64,
    first_id: u32,
    next: u32,
    count: u32,
    open: Option<FileId>,
}

impl OpStream for Visits {
    fn next(&mut self) -> Option<Step> {
        if let Some(file) = self.open.take() {
            return Some(Step::Do(Op::Close { file }));
        }
        let file = (self.next < self.count).then_some(FileId(self.first_id + self.next))?;
        self.next += 1;
        Some(Step::Do(match self.action {
            FileAction::Create => {
                self.open = Some(file);
                let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUSIVE;
                Op::Open { file, flags }
            }
            FileAction::Stat => Op::Stat { file },
            FileAction::Delete => Op::Unlink { file },
        }))
    }

    fn notify(&mut self, notice: Notice) -> bool {
        if notice == Notice::TimeUp {
            self.count = 0;
        }
        true
    }

    fn request_bytes(&self, op: Op) -> Option<u64> {
        (!matches!(op, Op::Close { .. })).then_some(0)
    }

    fn path(&self, file: FileId, path: &mut PathBuf) {
        path.push("file.");
        // Writing to memory cannot fail.
        let _ = write!(path.as_mut_os_string(), "{}.{}", self.creator, file.0 - self.first_id);
    }

    fn parent(&self, _file: FileId) -> Option<FileId> {
        Some(self.directory)
    }
}
