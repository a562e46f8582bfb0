//! Resolves a task's descriptors and names to files.
//!
//! The kernel is asked for a descriptor's cursor, flags and identity at every call. So `lseek`, `dup`,
//! `fcntl`, inheritance and descriptors passed over sockets need no tracking.

use super::faults::{Faults, Mappings};
use super::files::{DescriptorTarget, Files, KnownFile};
use super::memory::Memory;
use super::requests::{Name, open_flags};
use iocause_core::event::{Activity, Call, TaskId};
use iocause_core::op::OpenFlags;
use iocause_core::{EventSink, FileId};
use iocause_sys::procfs::{DescriptorInfo, ProcDir};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::path::PathBuf;
use std::time::Instant;

/// How many `fdinfo` files stay open for one task.
const OPEN_INFOS_LIMIT: usize = 64;

/// What the threads of a process share.
#[derive(Default)]
pub struct Process {
    pub program: String,
    pub threads: usize,
    pub mappings: Mappings,
    /// When to look next for mappings whose making was not seen.
    next_mapping_scan: Option<Instant>,
    /// What each descriptor referred to, while it has this identity.
    targets: FxHashMap<i32, ((u64, u64), DescriptorTarget)>,
}

impl Process {
    pub fn new(program: String, has_unseen_mappings: bool) -> Self {
        let next_mapping_scan = has_unseen_mappings.then(Instant::now);
        Self { program, next_mapping_scan, ..Self::default() }
    }

    /// See [`Mappings::attribute_faults`].
    pub fn attribute_faults(
        &mut self,
        task: &ProcDir,
        id: TaskId,
        faults: Faults,
        files: &mut Files,
        sink: &mut dyn EventSink,
    ) -> Option<Call> {
        const PAUSE_PER_COST: u32 = 20;
        let call = self.mappings.attribute_faults(task, id, faults);
        let start = Instant::now();
        if call.is_none() && self.next_mapping_scan.is_some_and(|due| due <= start) {
            self.mappings.add_present(task, files, sink);
            self.next_mapping_scan = Some(start + start.elapsed() * PAUSE_PER_COST);
        }
        call
    }

    pub fn forget(&mut self, descriptor: i32) {
        self.targets.remove(&descriptor);
    }

    /// After a file has a new name or size.
    pub fn forget_file(&mut self, id: FileId) {
        self.targets.retain(
            |_, (_, known)| !matches!(known, DescriptorTarget::File(file) if file.id == id),
        );
    }

    /// Data that has been written may be evicted, and then be read back by a later write.
    pub fn note_written(&mut self, descriptor: i32, end: u64) {
        if let Some((_, DescriptorTarget::File(file))) = self.targets.get_mut(&descriptor) {
            file.stored_bytes = file.stored_bytes.max(end - end % file.block_bytes);
        }
    }
}

/// A task's handles in `/proc`.
pub struct Handles {
    pub directory: ProcDir,
    pub memory: Memory,
    infos: FxHashMap<i32, File>,
}

impl Handles {
    pub fn new(directory: ProcDir, tid: u32) -> Self {
        Self { directory, memory: Memory(tid), infos: FxHashMap::default() }
    }

    pub fn info(&mut self, descriptor: i32) -> Option<DescriptorInfo> {
        if self.infos.len() > OPEN_INFOS_LIMIT {
            self.infos.clear();
        }
        DescriptorInfo::read(match self.infos.entry(descriptor) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => {
                slot.insert(self.directory.open(&format!("fdinfo/{descriptor}")).ok()?)
            }
        })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct OpenFile {
    pub descriptor: i32,
    pub file: KnownFile,
    pub flags: OpenFlags,
    pub position: u64,
    pub has_lease: bool,
}

/// A task, with all that it takes to describe its call.
pub struct Resolver<'a> {
    pub task: &'a mut Handles,
    pub process: &'a mut Process,
    pub files: &'a mut Files,
    pub sink: &'a mut dyn EventSink,
    /// Set when a descriptor is a pipe or the like, to what a wait on it counts as.
    pub stream: &'a mut Option<Activity>,
}

impl Resolver<'_> {
    pub fn open_file(&mut self, descriptor: i32) -> Option<OpenFile> {
        self.find(descriptor, None)
    }

    /// The file of a descriptor that an open of `name` has just returned.
    pub fn opened_file(&mut self, descriptor: i32, name: Name) -> Option<OpenFile> {
        // The filesystem may have given a new file the inode number of the descriptor's last one.
        self.process.forget(descriptor);
        self.find(descriptor, Some(name))
    }

    fn find(&mut self, descriptor: i32, opened_as: Option<Name>) -> Option<OpenFile> {
        let info = self.task.info(descriptor)?;
        let known = self.process.targets.get(&descriptor);
        let target = match known.filter(|(identity, _)| Some(*identity) == info.identity) {
            Some((_, target)) => *target,
            None => self.look_up(descriptor, info, opened_as)?,
        };
        match target {
            DescriptorTarget::File(file) => {
                let flags = open_flags(info.flag_bits) | file.mount_flags;
                let (position, has_lease) = (info.position, info.has_lease);
                Some(OpenFile { descriptor, file, flags, position, has_lease })
            }
            DescriptorTarget::Stream(activity) => {
                *self.stream = Some(activity);
                None
            }
        }
    }

    fn look_up(
        &mut self,
        descriptor: i32,
        info: DescriptorInfo,
        opened_as: Option<Name>,
    ) -> Option<DescriptorTarget> {
        let (task, opened_as) =
            (&self.task.directory, opened_as.map(|name| (self.task.memory, name)));
        let target =
            self.files.of_opened(task, descriptor, opened_as, info.has_lease, self.sink)?;
        self.process.targets.extend(info.identity.map(|identity| (descriptor, (identity, target))));
        Some(target)
    }

    pub fn path_of(&mut self, descriptor: i32) -> Option<PathBuf> {
        self.files.paths.behind(&self.task.directory, descriptor, None)
    }

    pub fn named(&mut self, name: Name) -> Option<FileId> {
        self.named_or_open(name).map(|(file, _)| file)
    }

    /// Also gives the descriptor's flags, where an empty name stands for a descriptor.
    pub fn named_or_open(&mut self, name: Name) -> Option<(FileId, OpenFlags)> {
        let path = match name.address {
            0 => PathBuf::new(),
            address => self.task.memory.path(address)?,
        };
        if path.as_os_str().is_empty() && name.directory != libc::AT_FDCWD {
            return self.open_file(name.directory).map(|open| (open.file.id, open.flags));
        }
        let path = self.files.paths.joined(&self.task.directory, name.directory, &path)?;
        Some((self.files.of_name(&path, self.sink)?, OpenFlags::empty()))
    }
}
