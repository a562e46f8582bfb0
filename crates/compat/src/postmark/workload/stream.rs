//! PostMark's actions as opens, reads, writes, closes and unlinks.

use super::sequence::{Action, File, Sequence};
use super::transfer::{Buffering, Transfer};
use crate::postmark::input::Config;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_workload::{MAX_FILES, OpStream, Step};
use std::fmt::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

/// Files and subdirectories are too many to declare, so their ids lie above all declared ones.
const FIRST_FILE_ID: u32 = MAX_FILES as u32;
const FIRST_DIRECTORY_ID: u32 = 1 << 31;

pub struct PostmarkStream {
    config: Arc<Config>,
    /// The declared directory of each location.
    locations: Vec<FileId>,
    sequence: Sequence,
    unmade: Range<u32>,
    unremoved: Range<u32>,
    /// What the last op acted on. A name of 0 is the subdirectory itself.
    subject: File,
    open: Option<Opened>,
}

struct Opened {
    file: FileId,
    is_read: bool,
    offset: u64,
    lengths: Transfer,
}

impl PostmarkStream {
    pub fn new(config: Arc<Config>, locations: Vec<FileId>) -> Self {
        let each = if config.subdirectories > 1 { config.subdirectories } else { 0 };
        let directories = 0..each * locations.len().max(1) as u32;
        Self {
            sequence: Sequence::new(config.clone()),
            unmade: directories.clone(),
            unremoved: directories,
            subject: File::default(),
            open: None,
            config,
            locations,
        }
    }

    fn directory(&mut self, index: u32) -> FileId {
        let each = self.config.subdirectories;
        self.subject =
            File { location: index / each, subdirectory: index % each, ..File::default() };
        FileId(FIRST_DIRECTORY_ID + index)
    }

    fn file(&mut self, file: File) -> FileId {
        self.subject = file;
        FileId(FIRST_FILE_ID + file.name)
    }

    fn begin(&mut self, action: Action) -> Step {
        let (read, write, create) = (OpenFlags::READ, OpenFlags::WRITE, OpenFlags::CREATE);
        let (subject, offset, total_bytes, flags) = match (action, self.config.is_buffered) {
            (Action::Lap, _) => return Step::Lap,
            (Action::Delete(file), _) => return Step::Do(Op::Unlink { file: self.file(file) }),
            (Action::Read(file), _) => (file, 0, file.size_bytes, read),
            (Action::Create(file), true) => {
                (file, 0, file.size_bytes, write | create | OpenFlags::TRUNCATE)
            }
            (Action::Create(file), false) => (file, 0, file.size_bytes, read | write | create),
            (Action::Append(file, bytes), is_buffered) => {
                let extra = if is_buffered { create } else { read };
                (file, file.size_bytes, bytes, write | OpenFlags::APPEND | extra)
            }
        };
        let is_read = flags == read;
        let (buffering, block_bytes) = match is_read {
            true => (Buffering::BufferedRead, self.config.read_bytes),
            false => (Buffering::BufferedWrite, self.config.write_bytes),
        };
        let buffering = if self.config.is_buffered { buffering } else { Buffering::Unbuffered };
        let (file, lengths) =
            (self.file(subject), Transfer::new(buffering, block_bytes, total_bytes));
        self.open = Some(Opened { file, is_read, offset: offset.into(), lengths });
        Step::Do(Op::Open { file, flags })
    }
}

impl OpStream for PostmarkStream {
    fn next(&mut self) -> Option<Step> {
        if let Some(open) = &mut self.open {
            let (file, offset) = (open.file, open.offset);
            let Some(len) = open.lengths.next() else {
                self.open = None;
                return Some(Step::Do(Op::Close { file }));
            };
            open.offset += len;
            let (read, write) = (Op::Read { file, offset, len }, Op::Write { file, offset, len });
            return Some(Step::Do(if open.is_read { read } else { write }));
        }
        if let Some(index) = self.unmade.next() {
            return Some(Step::Do(Op::MakeDirectory { file: self.directory(index) }));
        }
        if let Some(action) = self.sequence.next() {
            return Some(self.begin(action));
        }
        let index = self.unremoved.next()?;
        Some(Step::Do(Op::RemoveDirectory { file: self.directory(index) }))
    }

    fn path(&self, _file: FileId, path: &mut PathBuf) {
        // Pushing nothing adds a separator where one is needed.
        path.push("");
        let File { name, subdirectory, .. } = self.subject;
        let text = path.as_mut_os_string();
        let _ = match (self.config.subdirectories > 1, name) {
            (true, 0) => write!(text, "s{subdirectory}"),
            (true, _) => write!(text, "s{subdirectory}/{name}"),
            (false, _) => write!(text, "{name}"),
        };
    }

    fn parent(&self, _file: FileId) -> Option<FileId> {
        self.locations.get(self.subject.location as usize).copied()
    }
}
