//! Tells which file a descriptor or a name stands for, and announces each file once.

pub use super::paths::without_deleted_mark;

use super::memory::Memory;
use super::paths::Paths;
use super::requests::Name;
use iocause_core::event::{Activity, FileInfo, FileKind, Inode};
use iocause_core::file_table::{FileTable, LruMap};
use iocause_core::op::OpenFlags;
use iocause_core::{Event, EventSink, FileId};
use iocause_sys::page_cache;
use iocause_sys::procfs::ProcDir;
use iocause_traces::syscalls::wait_on_mode;
use rustc_hash::FxHashMap;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, StatVfsMountFlags, Statx, StatxFlags};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// What a descriptor refers to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DescriptorTarget {
    File(KnownFile),
    /// A pipe, socket, device or file of the kernel's own, with what a wait on it counts as.
    Stream(Activity),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KnownFile {
    pub id: FileId,
    pub kind: FileKind,
    pub inode: Inode,
    pub block_bytes: u64,
    /// How far the file may have data on the device.
    pub stored_bytes: u64,
    /// [`OpenFlags::SYNC`] on a `sync` mount.
    pub mount_flags: OpenFlags,
}

impl KnownFile {
    /// The most old data that a buffered write can need: the stored blocks that it covers in part.
    pub(crate) fn most_read_by_write(&self, offset: u64, len: u64) -> u64 {
        let cut_block = |edge: u64| {
            let start = edge - edge % self.block_bytes;
            (start != edge && start < self.stored_bytes).then_some(start)
        };
        match (cut_block(offset), cut_block(offset.saturating_add(len))) {
            (None, None) => 0,
            (Some(first), Some(last)) if first != last => 2 * self.block_bytes,
            _ => self.block_bytes,
        }
    }
}

#[derive(Debug, Clone, Copy)]
struct Filesystem {
    /// `None` for `/proc`, `/sys` and the like.
    kind: Option<FileKind>,
    block_bytes: u32,
    flags: OpenFlags,
}

pub struct Files {
    pub(super) paths: Paths,
    table: FileTable,
    described: LruMap<FileId, Inode>,
    filesystems: FxHashMap<u64, Filesystem>,
}

impl Default for Files {
    fn default() -> Self {
        Self {
            paths: Paths::default(),
            table: FileTable::default(),
            described: LruMap::new(FileTable::REMEMBERED_PATHS),
            filesystems: FxHashMap::default(),
        }
    }
}

impl Files {
    /// `has_lease` keeps us from opening the file, which would break the lease and signal its holder.
    pub fn of_descriptor(
        &mut self,
        task: &ProcDir,
        descriptor: i32,
        has_lease: bool,
        sink: &mut dyn EventSink,
    ) -> Option<DescriptorTarget> {
        self.of_opened(task, descriptor, None, has_lease, sink)
    }

    /// As [`Self::of_descriptor`], where the name that it was opened with may be known.
    pub(super) fn of_opened(
        &mut self,
        task: &ProcDir,
        descriptor: i32,
        opened_as: Option<(Memory, Name)>,
        has_lease: bool,
        sink: &mut dyn EventSink,
    ) -> Option<DescriptorTarget> {
        let link = format!("fd/{descriptor}");
        let status = status_of(task, &link)?;
        if let Some(activity) = activity_of(&status) {
            return Some(DescriptorTarget::Stream(activity));
        }
        let path = self.paths.behind(task, descriptor, opened_as)?;
        Some(self.describe(&LinkedFile { task, link: &link, status, path, has_lease }, sink))
    }

    /// A file that `task` names `path`, in its own root and mount namespace.
    pub fn of_path(
        &mut self,
        task: &ProcDir,
        path: &Path,
        sink: &mut dyn EventSink,
    ) -> Option<KnownFile> {
        let link = format!("root{}", path.to_str()?);
        let status = status_of(task, &link).filter(|status| activity_of(status).is_none())?;
        let linked =
            LinkedFile { task, link: &link, status, path: path.to_owned(), has_lease: true };
        match self.describe(&linked, sink) {
            DescriptorTarget::File(file) => Some(file),
            DescriptorTarget::Stream(_) => None,
        }
    }

    /// A file of which only the name is known. `None` for one of the kernel's own.
    pub fn of_name(&mut self, path: &Path, sink: &mut dyn EventSink) -> Option<FileId> {
        (!is_pseudo_file(path)).then(|| self.table.announce(path, sink))
    }

    fn describe(&mut self, linked: &LinkedFile<'_>, sink: &mut dyn EventSink) -> DescriptorTarget {
        let status = &linked.status;
        let device = rustix::fs::makedev(status.stx_dev_major, status.stx_dev_minor);
        let filesystem = *self.filesystems.entry(device).or_insert_with(|| linked.filesystem());
        let kind = match (file_type(status), filesystem.kind) {
            (FileType::BlockDevice, _) => FileKind::BlockDevice,
            (_, None) => return DescriptorTarget::Stream(Activity::Other),
            (FileType::Directory, _) => FileKind::Directory,
            (_, Some(FileKind::Data)) if is_library(&linked.path) => FileKind::Code,
            (_, Some(kind)) => kind,
        };
        let (id, _) = self.table.id(&linked.path);
        let inode = Inode { device, number: status.stx_ino };
        let size_bytes = (kind != FileKind::BlockDevice).then_some(status.stx_size);
        if self.described.get(&id).is_none_or(|described| *described != inode) {
            self.described.insert(id, inode);
            sink.record(&Event::File(FileInfo {
                id,
                path: linked.path.clone(),
                kind,
                inode: Some(inode),
                size_bytes,
                allocated_bytes: size_bytes.map(|_| status.stx_blocks * 512),
                cached_bytes: (kind == FileKind::Data).then(|| linked.cached_bytes()).flatten(),
                block_bytes: Some(filesystem.block_bytes),
            }));
        }
        let stored_bytes = match size_bytes {
            Some(_) if status.stx_blocks == 0 => 0,
            size_bytes => size_bytes.unwrap_or(u64::MAX),
        };
        let (block_bytes, mount_flags) = (filesystem.block_bytes.into(), filesystem.flags);
        DescriptorTarget::File(KnownFile {
            id,
            kind,
            inode,
            block_bytes,
            stored_bytes,
            mount_flags,
        })
    }
}

/// A file, reached by a link under a task's `/proc` directory.
struct LinkedFile<'a> {
    task: &'a ProcDir,
    link: &'a str,
    status: Statx,
    path: PathBuf,
    has_lease: bool,
}

impl LinkedFile<'_> {
    fn filesystem(&self) -> Filesystem {
        let page_bytes = rustix::param::page_size() as u32;
        let handle = open(self.task, self.link, OFlags::PATH);
        let Some(about) = handle.and_then(|handle| rustix::fs::fstatfs(handle).ok()) else {
            let (kind, flags) = (Some(FileKind::Data), OpenFlags::empty());
            return Filesystem { kind, block_bytes: page_bytes, flags };
        };
        let kind = kind_of_filesystem(about.f_type as u32);
        // A remote filesystem gives its transfer size here, which is no limit on writes.
        let block_bytes = if kind == Some(FileKind::Data) { about.f_bsize as u32 } else { 0 };
        let mut flags = OpenFlags::empty();
        flags.set(
            OpenFlags::SYNC,
            about.f_flags as u64 & StatVfsMountFlags::SYNCHRONOUS.bits() != 0,
        );
        Filesystem { kind, block_bytes: block_bytes.max(page_bytes), flags }
    }

    fn cached_bytes(&self) -> Option<u64> {
        match self.status.stx_size {
            0 => Some(0),
            _ if self.has_lease => None,
            size_bytes => Some(cached_bytes(self.task, self.link)?.min(size_bytes)),
        }
    }
}

pub(crate) fn is_pseudo_file(path: &Path) -> bool {
    let is_under = |directory: &&str| path.starts_with(directory);
    ["/proc", "/sys", "/dev"].iter().any(is_under) && !is_under(&"/dev/shm")
}

pub fn kind_of_filesystem(magic: u32) -> Option<FileKind> {
    // proc, sysfs, cgroup, cgroup2, debugfs, tracefs, securityfs, selinuxfs, bpf, nsfs, devpts,
    // mqueue, anonymous inodes and pidfs.
    const PSEUDO: [u32; 14] = [
        0x9fa0, 0x62656572, 0x27e0eb, 0x63677270, 0x64626720, 0x74726163, 0x73636673, 0xf97cff8c,
        0xcafe4a11, 0x6e736673, 0x1cd1, 0x19800202, 0x09041934, 0x50494446,
    ];
    // tmpfs, ramfs and hugetlbfs.
    const MEMORY: [u32; 3] = [0x01021994, 0x858458f6, 0x958458f6];
    // NFS, FUSE, CIFS, SMB2, 9p, Ceph and Lustre.
    const REMOTE: [u32; 7] =
        [0x6969, 0x65735546, 0xff534d42, 0xfe534d42, 0x01021997, 0x00c36400, 0x0bd00bd0];
    match magic {
        _ if PSEUDO.contains(&magic) => None,
        _ if MEMORY.contains(&magic) => Some(FileKind::Memory),
        _ if REMOTE.contains(&magic) => Some(FileKind::Remote),
        _ => Some(FileKind::Data),
    }
}

/// How much is cached of the regular file behind `link`. The kernel tells those who may write to it.
pub(crate) fn cached_bytes(task: &ProcDir, link: &str) -> Option<u64> {
    page_cache::cached_bytes_if_quick(&open(task, link, OFlags::RDONLY | OFlags::NONBLOCK)?)
}

fn open(task: &ProcDir, link: &str, flags: OFlags) -> Option<File> {
    rustix::fs::openat(task, link, flags | OFlags::CLOEXEC, Mode::empty()).ok().map(File::from)
}

/// Never asks a remote server, which would flush the program's writes first.
pub fn status_of(task: &ProcDir, link: &str) -> Option<Statx> {
    let wanted = StatxFlags::TYPE | StatxFlags::MODE | StatxFlags::SIZE | StatxFlags::BLOCKS;
    rustix::fs::statx(task, link, AtFlags::STATX_DONT_SYNC, wanted | StatxFlags::INO).ok()
}

/// The seconds and nanoseconds of a descriptor's last change.
pub(crate) fn modified_at(task: &ProcDir, descriptor: i32) -> Option<(i64, u32)> {
    let link = format!("fd/{descriptor}");
    let status = rustix::fs::statx(task, link, AtFlags::STATX_DONT_SYNC, StatxFlags::MTIME).ok()?;
    Some((status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec))
}

fn file_type(status: &Statx) -> FileType {
    FileType::from_raw_mode(status.stx_mode.into())
}

/// What a wait on the descriptor counts as, or `None` for a file.
pub(crate) fn stream_activity(task: &ProcDir, descriptor: i32) -> Option<Activity> {
    status_of(task, &format!("fd/{descriptor}"))
        .map_or(Some(Activity::Other), |it| activity_of(&it))
}

fn activity_of(status: &Statx) -> Option<Activity> {
    wait_on_mode(status.stx_mode.into(), Some(status.stx_rdev_major))
}

/// The loader reads a library's header before it maps it, so only the name can tell in time.
pub(crate) fn is_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let stem_len = name.iter().rposition(|byte| !byte.is_ascii_digit() && *byte != b'.');
    name == b"ld.so.cache" || name[..stem_len.map_or(0, |last| last + 1)].ends_with(b".so")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_can_need_only_the_stored_blocks_that_it_cuts() {
        let file = KnownFile {
            id: FileId(0),
            kind: FileKind::Data,
            inode: Inode { device: 1, number: 1 },
            block_bytes: 4096,
            stored_bytes: 10_000,
            mount_flags: OpenFlags::empty(),
        };
        let writes = [(0, 8192), (0, 1000), (1000, 1000), (4000, 1000), (9000, 4000), (12_289, 5)];
        let needed = writes.map(|(offset, len)| file.most_read_by_write(offset, len));
        assert_eq!(needed, [0, 4096, 4096, 8192, 4096, 0]);
    }

    #[test]
    fn libraries_are_known_by_name() {
        let names = ["libc.so.6", "x.so", "libz.so.1.2.13", "notes.sock", "a.so.txt", "1.2"];
        assert_eq!(
            names.map(|name| is_library(Path::new(name))),
            [true, true, true, false, false, false]
        );
    }
}
