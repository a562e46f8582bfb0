//! Tasks, and the descriptors and directories that they share or copy.

use super::files::File;
use iocause_core::event::{Activity, Direction, TaskId};
use iocause_core::op::OpenFlags;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

/// Above any limit on open files that is met in practice; a table that full has missed its closes.
const MAX_DESCRIPTORS: usize = 1 << 20;
const MAX_MAPPINGS: usize = 1024;

pub type Shared<T> = Rc<RefCell<T>>;

pub fn shared<T>(value: T) -> Shared<T> {
    Rc::new(RefCell::new(value))
}

/// What one `open` made. Duplicates and children share it, cursor and all.
#[derive(Debug)]
pub struct OpenFile {
    pub target: Target,
    pub flags: OpenFlags,
    pub cursor: u64,
    pub is_cursor_guessed: bool,
    /// What `-y` last called it.
    pub annotation: Option<Vec<u8>>,
}

#[derive(Debug)]
pub enum Target {
    File(Rc<File>),
    Stream(Activity),
    /// It was opened before the log began. Its calls wait here for a sign that it is a file.
    Unknown(Vec<Run>),
}

/// Like reads or writes, one after another.
#[derive(Debug, Clone, Copy)]
pub struct Run {
    pub direction: Direction,
    pub len: u64,
    pub moved_bytes: u64,
    pub calls: u32,
}

impl OpenFile {
    pub fn is_of(&self, file: &Rc<File>) -> bool {
        matches!(&self.target, Target::File(own) if Rc::ptr_eq(own, file))
    }

    /// One whose `open` the log does not show.
    pub fn inherited(target: Target) -> Self {
        let cursor = if let Target::File(file) = &target { file.last_offset.get() } else { 0 };
        Self {
            target,
            flags: OpenFlags::empty(),
            cursor,
            is_cursor_guessed: true,
            annotation: None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct DescriptorEntry {
    pub open_file: Shared<OpenFile>,
    pub closes_on_exec: bool,
}

/// What threads have in common, and a child process copies.
#[derive(Debug, Clone, Default)]
pub struct Resources {
    pub descriptors: FxHashMap<u32, DescriptorEntry>,
    /// Empty while unknown, which leaves paths relative.
    pub directory: PathBuf,
    /// Shared mappings of files, oldest first, by address.
    mappings: Vec<(std::ops::Range<u64>, Rc<File>)>,
}

impl Resources {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, ..Self::default() }
    }

    pub fn install(&mut self, number: u32, open_file: Shared<OpenFile>, closes_on_exec: bool) {
        if self.descriptors.len() >= MAX_DESCRIPTORS {
            self.descriptors.clear();
        }
        self.descriptors.insert(number, DescriptorEntry { open_file, closes_on_exec });
    }

    pub fn map(&mut self, address: u64, len: u64, file: Rc<File>) {
        if self.mappings.len() >= MAX_MAPPINGS {
            self.mappings.drain(..MAX_MAPPINGS / 2);
        }
        self.mappings.push((address..address.saturating_add(len), file));
    }

    pub fn mapped_at(&self, address: u64) -> Option<Rc<File>> {
        let mapping = self.mappings.iter().rfind(|(range, _)| range.contains(&address));
        mapping.map(|(_, file)| Rc::clone(file))
    }

    /// What a new program starts with.
    pub fn after_exec(&self) -> Self {
        let mut descriptors = self.descriptors.clone();
        descriptors.retain(|_, slot| !slot.closes_on_exec);
        Self { descriptors, directory: self.directory.clone(), mappings: Vec::new() }
    }
}

#[derive(Debug, Clone)]
pub struct Task {
    pub id: TaskId,
    pub pid: u32,
    pub program: String,
    pub resources: Shared<Resources>,
    /// When its last call ended.
    pub free_ns: u64,
}

impl Task {
    /// A thread shares its parent's resources, and a process copies them.
    pub fn child(&self, id: u32, is_thread: bool, shares_files: bool) -> Self {
        let resources = match shares_files {
            true => Rc::clone(&self.resources),
            false => shared(self.resources.borrow().clone()),
        };
        let pid = if is_thread { self.pid } else { id };
        Self { id: TaskId(id), pid, resources, ..self.clone() }
    }
}
