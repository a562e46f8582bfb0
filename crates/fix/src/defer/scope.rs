//! Decides which flushes may wait, and makes them good.
//!
//! One `syncfs` covers a whole filesystem, and so covers a file wherever it has been renamed to. A
//! flush is therefore deferred only on a mount of which we hold a descriptor. That is opened before
//! the command starts, because `syncfs` reports the write errors that came after its descriptor did.

use crate::pattern::Pattern;
use iocause_core::event::FileKind;
use iocause_sys::mounts::Mount;
use iocause_sys::page_cache::is_on_overlay;
use iocause_sys::procfs::{ProcDir, SystemCall};
use iocause_watch::inspect::files::kind_of_filesystem;
use rustc_hash::FxHashMap;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Statx, StatxFlags, statx};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The calls that can be deferred. Each has the descriptor as its first argument.
pub const FLUSH_CALLS: [libc::c_long; 3] =
    [libc::SYS_fsync, libc::SYS_fdatasync, libc::SYS_sync_file_range];
const MOST_REMEMBERED_FILES: usize = 1 << 20;

/// One PATH, and the filesystem that it is on.
pub struct Root {
    pub pattern: Pattern,
    directory: File,
    /// The upper layer of an overlay, which alone hears of write errors.
    upper: Option<File>,
    /// `None` where flushes cannot be deferred.
    mount_id: Option<u64>,
    pub caveat: Option<&'static str>,
}

impl Root {
    pub fn open(pattern: Pattern) -> io::Result<Self> {
        let open = |path: &Path| {
            rustix::fs::open(
                path,
                OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC,
                Mode::empty(),
            )
            .map(File::from)
        };
        let directory = open(pattern.directory())?;
        let status = statx(&directory, c"", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?;
        let kind = kind_of_filesystem(rustix::fs::fstatfs(&directory)?.f_type as u32);
        let refusal = match kind {
            _ if status.stx_mask & StatxFlags::MNT_ID.bits() == 0 => Some(
                "its flushes stayed real: before Linux 5.8, the final flush could not report an error",
            ),
            Some(FileKind::Data | FileKind::Memory) => None,
            _ => Some(
                "its flushes stayed real: on a network or FUSE filesystem, one flush at the end may not cover them",
            ),
        };
        let is_overlay = is_on_overlay(&directory);
        let mount = is_overlay.then(|| Mount::holding(pattern.directory())).flatten();
        let upper = mount.and_then(|mount| open(mount.layers().first()?).ok());
        let caveat = refusal.or((is_overlay && upper.is_none()).then_some(
            "it is on overlayfs, whose upper layer is out of reach. The final flush writes everything \
             out, but the kernel may not tell it of a write error",
        ));
        let mount_id = refusal.is_none().then_some(status.stx_mnt_id);
        Ok(Self { pattern, directory, upper, mount_id, caveat })
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        [&self.directory].into_iter().chain(&self.upper).map(AsFd::as_fd)
    }

    pub fn can_defer(&self) -> bool {
        self.mount_id.is_some()
    }

    fn flush(&self) -> Result<(), Errno> {
        self.descriptors().try_for_each(|directory| {
            rustix::fs::syncfs(directory)?;
            // Without a journal, ext4 writes its last blocks after it has emptied the device's cache.
            // This empties it again, and also fails on a filesystem that has shut itself down.
            match rustix::fs::fsync(directory) {
                Err(Errno::INVAL) => Ok(()),
                flushed => flushed,
            }
        })
    }
}

/// Makes everything under the roots durable. Returns each one's errno, if that failed.
pub fn flush_all(roots: &[Root]) -> Vec<Option<i32>> {
    // A filesystem reports an error only once, and that must count for each root on it.
    let mut by_device = FxHashMap::default();
    let flush = |root: &Root| match root.directory.metadata() {
        Ok(about) => *by_device.entry(about.dev()).or_insert_with(|| root.flush().err()),
        Err(_) => root.flush().err(),
    };
    roots.iter().map(flush).map(|errno| errno.map(Errno::raw_os_error)).collect()
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// For each root.
    pub deferred: Vec<Deferred>,
    pub real_flushes: u64,
    pub errnos: Vec<Option<i32>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Deferred {
    pub flushes: u64,
    /// The sizes of the files, each counted once.
    pub bytes: u64,
}

pub struct Scope {
    roots: Vec<Root>,
    proc: ProcDir,
    tally: Tally,
    sizes: FxHashMap<(u64, u64), u64>,
}

impl Scope {
    pub fn new(roots: Vec<Root>, proc: ProcDir) -> Self {
        let tally = Tally { deferred: vec![Deferred::default(); roots.len()], ..Tally::default() };
        Self { roots, proc, tally, sizes: FxHashMap::default() }
    }

    /// Says whether this call of the thread `tid` is to succeed at once. In any doubt it is not.
    pub fn defers(&mut self, tid: u32, call: &SystemCall) -> bool {
        let Some((root, file)) = self.covering_root(tid, call) else {
            self.tally.real_flushes += u64::from(call.number != libc::SYS_sync_file_range);
            return false;
        };
        let deferred = &mut self.tally.deferred[root];
        deferred.flushes += 1;
        if kind(&file) == FileType::RegularFile {
            if self.sizes.len() >= MOST_REMEMBERED_FILES {
                self.sizes.clear();
            }
            let counted = self.sizes.insert((file.stx_mnt_id, file.stx_ino), file.stx_size);
            deferred.bytes += file.stx_size.saturating_sub(counted.unwrap_or(0));
        }
        true
    }

    fn covering_root(&self, tid: u32, call: &SystemCall) -> Option<(usize, Statx)> {
        let [descriptor, offset, len, flags, ..] = call.args;
        let is_sound_range =
            offset.checked_add(len).is_some_and(|end| end <= i64::MAX as u64) && flags as u32 <= 7;
        if !FLUSH_CALLS.contains(&call.number)
            || (call.number == libc::SYS_sync_file_range && !is_sound_range)
        {
            return None;
        }
        let link = format!("{tid}/fd/{}", descriptor as i32);
        let path = self.proc.link(&link)?;
        let is_selected = |root: &Root| root.pattern.selects(path.as_os_str().as_bytes());
        self.roots.iter().any(is_selected).then_some(())?;
        let (wanted, quietly) =
            (StatxFlags::BASIC_STATS | StatxFlags::MNT_ID, AtFlags::STATX_DONT_SYNC);
        let open = statx(&self.proc, &link, quietly, wanted).ok()?;
        // On a mount that is not ours, the path is the program's own, and may mean another file to us.
        let named = match self.roots.iter().any(|root| root.mount_id == Some(open.stx_mnt_id)) {
            true => open,
            false => statx(CWD, &path, quietly | AtFlags::SYMLINK_NOFOLLOW, wanted).ok()?,
        };
        let inode = |file: &Statx| (file.stx_dev_major, file.stx_dev_minor, file.stx_ino);
        // A file's other name could be outside PATH.
        let is_only_here = kind(&open) == FileType::Directory
            || (kind(&open) == FileType::RegularFile && open.stx_nlink == 1);
        (is_only_here && inode(&open) == inode(&named)).then_some(())?;
        let covers = |root: &Root| root.mount_id == Some(named.stx_mnt_id) && is_selected(root);
        Some((self.roots.iter().position(covers)?, named))
    }

    /// Makes all that was deferred durable, and lets go of the filesystems.
    pub fn settle(self) -> Tally {
        Tally { errnos: flush_all(&self.roots), ..self.tally }
    }
}

fn kind(file: &Statx) -> FileType {
    FileType::from_raw_mode(file.stx_mode.into())
}
