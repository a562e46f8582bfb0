//! Names the files in records. The kernel's ids stand for inodes, and events' ids for paths.

use super::record::{HAS_NO_MOUNT, HAS_NO_STATE, KNOWN_FILES, Record, device_number};
use crate::inspect::files::{is_library, is_pseudo_file, kind_of_filesystem};
use iocause_core::event::{FileInfo, FileKind, Inode};
use iocause_core::file_table::{FileTable, LruMap, join_lexically};
use iocause_core::{Event, EventSink, FileId};
use iocause_sys::mounts;
use iocause_sys::mounts::Mount;
use rustc_hash::FxHashMap;
use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const BTRFS_MAGIC: u32 = 0x9123_683e;
const MAX_FILESYSTEMS: usize = 256;

pub struct Files {
    table: FileTable,
    by_kernel_id: LruMap<u32, FileId>,
    /// The inode that last had each name, so that its write-back follows a rename.
    kernel_ids: LruMap<FileId, u32>,
    /// The paths of files that may turn out to be code.
    executables: LruMap<u32, PathBuf>,
    /// Those of them that were named from their filesystem's root.
    unmounted_executables: LruMap<u32, ()>,
    mounts: FxHashMap<u64, Vec<Mount>>,
}

impl Files {
    pub fn new() -> Self {
        Self {
            table: FileTable::default(),
            by_kernel_id: LruMap::new(2 * KNOWN_FILES as usize),
            kernel_ids: LruMap::new(FileTable::REMEMBERED_PATHS),
            executables: LruMap::new(1 << 10),
            unmounted_executables: LruMap::new(1 << 10),
            mounts: FxHashMap::default(),
        }
    }

    pub fn id(&mut self, kernel_id: u32) -> Option<FileId> {
        self.by_kernel_id.get(&kernel_id).copied()
    }

    pub fn describe(&mut self, record: &Record, parts: &[u8], sink: &mut dyn EventSink) {
        let device = device_number(record.task);
        let path = match record.has(HAS_NO_MOUNT) {
            true => self.mounted_path(device, parts),
            false => path_of(parts.split(|byte| *byte == 0)),
        };
        let mode = libc::mode_t::from(record.number);
        let kind = match (mode & libc::S_IFMT, kind_of_filesystem(record.flags)) {
            (libc::S_IFDIR, _) => FileKind::Directory,
            (libc::S_IFBLK, _) => FileKind::BlockDevice,
            _ if is_library(&path) => FileKind::Code,
            _ if self.is_compressed(record, &path) => FileKind::Compressed,
            (_, kind) => kind.unwrap_or(FileKind::Memory),
        };
        let (id, _) = self.table.id(&path);
        // Only `exec` reads a program before it has a descriptor or a mapping to name it by.
        if self.unmounted_executables.remove(&record.file).is_some()
            && self.id(record.file) != Some(id)
        {
            self.mark_as_code(record.file, sink);
        }
        self.by_kernel_id.insert(record.file, id);
        self.kernel_ids.insert(id, record.file);
        if mode & 0o111 != 0 && kind != FileKind::Directory {
            self.executables.insert(record.file, path.clone());
            if record.has(HAS_NO_MOUNT) {
                self.unmounted_executables.insert(record.file, ());
            }
        }
        let page_bytes = rustix::param::page_size() as u64;
        let has_state = !record.has(HAS_NO_STATE);
        let block_bytes = if kind == FileKind::Remote { 0 } else { record.result.unsigned_abs() };
        sink.record(&Event::File(FileInfo {
            id,
            path,
            kind,
            inode: Some(Inode { device, number: record.time_ns }),
            size_bytes: Some(record.len),
            allocated_bytes: (has_state && kind != FileKind::BlockDevice)
                .then_some(record.offset * 512),
            cached_bytes: has_state.then_some((record.elapsed_ns * page_bytes).min(record.len)),
            block_bytes: Some(block_bytes.max(page_bytes as u32)),
        }));
        if kind == FileKind::Compressed {
            sink.record(&Event::NotVisible("the write-back of compressed files".to_owned()));
        } else if kind == FileKind::Remote {
            sink.record(&Event::NotVisible(
                "the traffic of files on NFS, FUSE and the like".to_owned(),
            ));
        }
        if record.file == KNOWN_FILES {
            sink.record(&Event::NotVisible(
                "late write-back of the files used longest ago".to_owned(),
            ));
        }
    }

    /// By an option of its mount, or by its own attribute, as after `chattr +c`.
    fn is_compressed(&mut self, file: &Record, path: &Path) -> bool {
        let mounts = self.mounts_of(device_number(file.task));
        let has_option =
            |mount: &Mount| mount.options.split(',').any(|it| it.starts_with("compress"));
        let has_attribute = || {
            let flags =
                AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::STATX_DONT_SYNC;
            statx(CWD, path, flags, StatxFlags::INO).is_ok_and(|it| {
                it.stx_ino == file.time_ns
                    && it.stx_attributes.contains(StatxAttributes::COMPRESSED)
            })
        };
        let is_reachable = || mounts.iter().any(|mount| path.starts_with(&mount.point));
        mounts.iter().any(has_option)
            || (file.flags == BTRFS_MAGIC && is_reachable() && has_attribute())
    }

    /// Where a file is mounted, given the `parts` of its path from the root of its filesystem.
    pub fn mounted_path(&mut self, device: u64, parts: &[u8]) -> PathBuf {
        let path = path_of(parts.split(|byte| *byte == 0));
        let mounted = |mount: &Mount| Some(mount.point.join(path.strip_prefix(&mount.root).ok()?));
        self.mounts_of(device).iter().find_map(mounted).unwrap_or(path)
    }

    pub fn mark_as_code(&mut self, kernel_id: u32, sink: &mut dyn EventSink) {
        if let (Some(id), Some(path)) = (self.id(kernel_id), self.executables.remove(&kernel_id)) {
            sink.record(&Event::File(FileInfo {
                kind: FileKind::Code,
                ..FileInfo::named(id, path)
            }));
        }
    }

    /// The file that [`path_named`] gives.
    pub fn named<'a>(
        &mut self,
        parts: &mut impl Iterator<Item = &'a [u8]>,
        sink: &mut dyn EventSink,
    ) -> Option<FileId> {
        Some(self.announce(&path_named(parts)?, sink))
    }

    pub fn announce(&mut self, path: &Path, sink: &mut dyn EventSink) -> FileId {
        self.table.announce(path, sink)
    }

    /// Makes `kernel_id` stand for a path, though the kernel has not described its inode.
    pub fn bind(&mut self, kernel_id: u32, path: &Path, sink: &mut dyn EventSink) {
        let id = self.announce(path, sink);
        self.by_kernel_id.insert(kernel_id, id);
    }

    /// The file that stands for every filesystem, in a call of `sync`.
    pub fn root(&mut self, sink: &mut dyn EventSink) -> FileId {
        self.table.announce(Path::new("/"), sink)
    }

    pub fn rename(&mut self, from: FileId, to: FileId) {
        if let Some(kernel_id) = self.kernel_ids.remove(&from) {
            self.by_kernel_id.insert(kernel_id, to);
            self.kernel_ids.insert(to, kernel_id);
        }
    }

    fn mounts_of(&mut self, device: u64) -> &[Mount] {
        if self.mounts.len() > MAX_FILESYSTEMS {
            self.mounts.clear();
        }
        self.mounts.entry(device).or_insert_with(|| {
            mounts::all().into_iter().filter(|mount| mount.device == device).collect()
        })
    }
}

/// The next path in `parts`: a name as the program gave it, then its directory's parts, then an
/// empty part. `None` for what is not stored, as in `/proc`.
pub fn path_named<'a>(parts: &mut impl Iterator<Item = &'a [u8]>) -> Option<PathBuf> {
    let name = Path::new(OsStr::from_bytes(parts.next()?));
    let path = join_lexically(&path_of(parts.take_while(|part| !part.is_empty())), name);
    (!is_pseudo_file(&path)).then_some(path)
}

/// The path whose parts these are, last part first.
pub fn path_of<'a>(parts: impl Iterator<Item = &'a [u8]>) -> PathBuf {
    let parts: Vec<&[u8]> = parts.filter(|part| !part.is_empty() && *part != b"/").collect();
    let mut path = PathBuf::from("/");
    // The name of a memfd or a temporary file may hold a slash, but never starts a new path.
    path.extend(
        parts
            .into_iter()
            .rev()
            .map(|part| OsStr::from_bytes(part.strip_prefix(b"/").unwrap_or(part))),
    );
    path
}
