//! Remembers what the kernel's ids of processes, files and stacks stand for, in bounded memory.
//!
//! The kernel sends a name once, so to forget one we have to tell it. Names are kept in two generations.
//! When the younger is full the older is dropped, and the kernel then sends each name again as it next
//! uses it. An id that it only repeats, as that of a long sleep's file, moves to the younger whenever
//! it is looked up. What is still not found is summed with the others.

use super::layout::{IS_CUT, IS_DRIVER, IS_PROGRAM, LACKS_MOUNT, Name, Named};
use super::views::Views;
use crate::bpf::files::{path_named, path_of};
use crate::bpf::record::{FRAME_NAME_BYTES, KNOWN_STACKS, device_number, until_nul};
use crate::bpf::waits::telling_frames;
use crate::inspect::files::{is_library, kind_of_filesystem};
use crate::window::{ProcessInfo, WindowFile};
use iocause_core::FileId;
use iocause_core::event::{FileKind, StackId};
use iocause_core::file_table::LruMap;
use iocause_core::surroundings::DeviceId;
use iocause_core::text::{from_bytes, from_os};
use iocause_sys::block_devices;
use iocause_sys::cgroups::Membership;
use iocause_sys::procfs::ProcDir;
use rustc_hash::{FxHashMap, FxHashSet};
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use zerocopy::FromBytes;

const NAMES_A_GENERATION: usize = 1 << 13;
const REMEMBERED_PATHS: usize = 1 << 15;

struct Generations<T> {
    younger: FxHashMap<u32, T>,
    older: FxHashMap<u32, T>,
}

impl<T> Generations<T> {
    fn new() -> Self {
        Self { younger: FxHashMap::default(), older: FxHashMap::default() }
    }

    /// A flood within one window is cut off.
    fn insert(&mut self, id: u32, value: T) {
        if self.younger.len() < 2 * NAMES_A_GENERATION {
            self.younger.insert(id, value);
        }
    }

    fn get(&mut self, id: u32) -> Option<&T> {
        if let Some(value) = self.older.remove(&id) {
            self.younger.entry(id).or_insert(value);
        }
        self.younger.get(&id)
    }

    fn age(&mut self) {
        self.older = std::mem::take(&mut self.younger);
    }
}

struct NamedProcess {
    pid: Option<u32>,
    program: String,
    cgroups: Arc<Membership>,
}

pub struct Names {
    /// The controllers of each hierarchy, by its id.
    hierarchies: Vec<(u32, String)>,
    views: Views,
    processes: Generations<NamedProcess>,
    /// Shared, since most processes have the cgroups of another.
    memberships: FxHashSet<Arc<Membership>>,
    files: Generations<WindowFile>,
    /// By the hash of a view and a path. The kernel's ids stand for inodes, and a window's for paths.
    file_ids: LruMap<u64, FileId>,
    next_file_id: u32,
    /// By the kernel's hash of their addresses, which differ where names do not.
    stack_ids: LruMap<u64, StackId>,
    stacks: Vec<Arc<[String]>>,
    stacks_by_frames: FxHashMap<Arc<[String]>, StackId>,
    /// The cgroups of the processes that were named or looked up since this was last emptied.
    pub met: FxHashSet<Arc<Membership>>,
}

impl Names {
    pub fn new(hierarchies: Vec<(u32, String)>, own_view: u32) -> Self {
        Self {
            hierarchies,
            views: Views::new(own_view),
            processes: Generations::new(),
            memberships: FxHashSet::default(),
            files: Generations::new(),
            file_ids: LruMap::new(REMEMBERED_PATHS),
            next_file_id: 0,
            stack_ids: LruMap::new(4 * KNOWN_STACKS),
            stacks: Vec::new(),
            stacks_by_frames: FxHashMap::default(),
            met: FxHashSet::default(),
        }
    }

    pub fn learn(&mut self, record: &[u8], proc: &ProcDir) {
        let Ok((name, text)) = Name::read_from_prefix(record) else { return };
        let text = text.get(..name.text_bytes as usize).unwrap_or_default();
        match Named::from_repr(name.what) {
            Some(Named::AProcess) => self.learn_process(&name, text, proc),
            Some(Named::AFile) => self.learn_file(&name, text, proc),
            Some(Named::APath) => self.learn_path(&name, text, proc),
            Some(Named::AStack) => self.learn_stack(name.number, text),
            None => {}
        }
    }

    /// Returns whether the kernel must be told that a generation has ended.
    pub fn age(&mut self) -> bool {
        let is_full =
            self.files.younger.len().max(self.processes.younger.len()) >= NAMES_A_GENERATION;
        if is_full {
            self.files.age();
            self.processes.age();
            self.memberships.retain(|shared| Arc::strong_count(shared) > 1);
        }
        is_full
    }

    pub fn process(&mut self, id: u32) -> Option<ProcessInfo> {
        let named = self.processes.get(id)?;
        self.met.insert(named.cgroups.clone());
        Some(ProcessInfo::new(id, named.pid, named.program.clone(), &named.cgroups))
    }

    pub fn knows_process(&mut self, id: u32) -> bool {
        self.processes.get(id).is_some()
    }

    pub fn file(&mut self, id: u32) -> Option<&WindowFile> {
        self.files.get(id)
    }

    pub fn stack(&mut self, hash: u64) -> Option<StackId> {
        self.stack_ids.get(&hash).copied()
    }

    pub fn frames(&self, id: StackId) -> Vec<String> {
        self.stacks[id.0 as usize].to_vec()
    }

    fn learn_process(&mut self, name: &Name, text: &[u8], proc: &ProcDir) {
        let mut parts = text.split(|byte| *byte == 0);
        let (command, executable) =
            (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        // A script's process takes the script's name, but advice depends on its language.
        let is_script = executable.starts_with(b"python") && !command.starts_with(b"python");
        let program = from_bytes(if is_script { executable } else { command });
        let mut lines = Vec::new();
        while let Some(&[mark]) = parts.next() {
            let path = path_of(parts.by_ref().take_while(|part| !part.is_empty()));
            if let Some((id, names)) =
                self.hierarchies.iter().find(|(id, _)| id + 1 == u32::from(mark))
            {
                lines.extend(
                    [format!("{id}:{names}:").as_bytes(), path.as_os_str().as_bytes(), b"\n"]
                        .concat(),
                );
            }
        }
        let cgroups = Membership(lines);
        let cgroups = self.memberships.get(&cgroups).cloned().unwrap_or_else(|| Arc::new(cgroups));
        self.memberships.insert(cgroups.clone());
        self.met.insert(cgroups.clone());
        let pid = Some(name.pid).filter(|pid| *pid != 0 && !name.has(IS_DRIVER));
        pid.inspect(|pid| self.views.note(proc, name.view, *pid));
        self.processes.insert(name.id, NamedProcess { pid, program, cgroups });
    }

    fn learn_file(&mut self, name: &Name, text: &[u8], proc: &ProcDir) {
        let (filesystem, view) = (device_number(name.filesystem), self.views.known(name.view));
        let file_type = libc::mode_t::from(name.mode) & libc::S_IFMT;
        let path = path_of(text.split(|byte| *byte == 0));
        let path = match (name.has(IS_CUT), name.has(LACKS_MOUNT)) {
            (true, _) => cut(&path),
            (_, true) if file_type == libc::S_IFBLK => Path::new("/dev")
                .join(block_devices::name_of(DeviceId(filesystem)).unwrap_or_default()),
            // It was deleted, and the kernel has dropped its name.
            (_, true) if path.parent().is_none() => PathBuf::from("(deleted files)"),
            (_, true) => self.views.place(proc, view, filesystem, path),
            (_, false) => path,
        };
        let kind = match file_type {
            libc::S_IFDIR => FileKind::Directory,
            libc::S_IFBLK => FileKind::BlockDevice,
            _ if name.has(IS_PROGRAM) || is_library(&path) => FileKind::Code,
            _ => kind_of_filesystem(name.magic).unwrap_or(FileKind::Memory),
        };
        let block_bytes = if kind == FileKind::Remote { 0 } else { name.block_bytes };
        let file = WindowFile {
            id: self.file_id(view, &path),
            path: from_os(&path),
            kind,
            inode: Some((filesystem, name.number)),
            size_bytes: Some(name.size_bytes),
            block_bytes: Some(block_bytes.max(rustix::param::page_size() as u32)),
        };
        self.files.insert(name.id, file);
    }

    fn learn_path(&mut self, name: &Name, text: &[u8], proc: &ProcDir) {
        let given = Path::new(std::ffi::OsStr::from_bytes(until_nul(text)));
        let path =
            path_named(&mut text.split(|byte| *byte == 0)).unwrap_or_else(|| given.to_owned());
        let filesystem = self.views.filesystem_at(proc, name.view, &path);
        let path = if name.has(IS_CUT) { cut(&path) } else { path };
        let file = WindowFile {
            inode: filesystem.map(|filesystem| (filesystem, 0)),
            ..WindowFile::named(self.file_id(name.view, &path), from_os(&path))
        };
        self.files.insert(name.id, file);
    }

    fn file_id(&mut self, view: u32, path: &Path) -> FileId {
        let hash = std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default()
            .hash_one((view, path));
        if let Some(id) = self.file_ids.get(&hash) {
            return *id;
        }
        // The highest ids stand for no single file.
        self.next_file_id = self.next_file_id % (u32::MAX / 2) + 1;
        self.file_ids.insert(hash, FileId(self.next_file_id));
        FileId(self.next_file_id)
    }

    fn learn_stack(&mut self, hash: u64, text: &[u8]) {
        let frames = text.chunks(FRAME_NAME_BYTES).map(|name| from_bytes(until_nul(name)));
        let frames: Arc<[String]> = telling_frames(frames).into();
        let id = match self.stacks_by_frames.get(&frames) {
            Some(id) => *id,
            None if self.stacks.len() >= KNOWN_STACKS => return,
            None => {
                let id = StackId(self.stacks.len() as u32);
                self.stacks.push(frames.clone());
                self.stacks_by_frames.insert(frames, id);
                id
            }
        };
        self.stack_ids.insert(hash, id);
    }
}

/// Marks a path whose beginning there was no room for.
fn cut(path: &Path) -> PathBuf {
    Path::new("…").join(path.strip_prefix("/").unwrap_or(path))
}
