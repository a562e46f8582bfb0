//! Reaches a file by its path, and leaves no trace of that but in the cache.
//!
//! A path is first only named, with `O_PATH`, which starts no device, wakes no FIFO's writer and
//! breaks no lease. No symbolic link is followed, since following one changes its access time.

use crate::access_time;
use iocause_core::event::FileKind;
use iocause_watch::inspect::files::kind_of_filesystem;
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, RawDir, ResolveFlags, Statx, StatxFlags, fstatfs, openat,
    openat2, statx,
};
use rustix::io::{Errno, Result};
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const NAMING: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
/// No more of a directory is listed.
const MAX_LISTED_ENTRIES: usize = 1 << 18;

pub struct Handle {
    descriptor: OwnedFd,
    pub status: Statx,
}

#[derive(Debug, Clone)]
pub struct DirectoryEntry {
    pub name: OsString,
    pub inode_number: u64,
    pub kind: FileType,
}

impl Handle {
    /// This alone brings the inode into the cache.
    pub fn locate(path: &Path) -> Result<Self> {
        Self::of(name_without_links(path)?)
    }

    fn of(descriptor: OwnedFd) -> Result<Self> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        let status = statx(&descriptor, c"", flags, StatxFlags::BASIC_STATS)?;
        Ok(Self { descriptor, status })
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.status.stx_mode.into())
    }

    pub fn device(&self) -> u64 {
        rustix::fs::makedev(self.status.stx_dev_major, self.status.stx_dev_minor)
    }

    /// Whether a local device is behind it. Elsewhere, opening a file has effects of its own.
    pub fn is_on_local_disk(&self) -> bool {
        fstatfs(self).is_ok_and(|it| kind_of_filesystem(it.f_type as u32) == Some(FileKind::Data))
    }

    /// Gives each entry's name, inode number and kind. Fails with `EPERM` if that would change the directory's access time.
    pub fn list(&self, mut visit: impl FnMut(&OsStr, u64, FileType)) -> Result<()> {
        let reading = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory = match openat(self, c".", reading | OFlags::NOATIME, Mode::empty()) {
            // Only the owner may use the flag.
            Err(Errno::PERM) if access_time::would_stay(self) => {
                openat(self, c".", reading, Mode::empty())
            }
            opened => opened,
        }?;
        let mut buffer = [MaybeUninit::uninit(); 32 << 10];
        let mut entries = RawDir::new(directory, &mut buffer);
        for _ in 0..MAX_LISTED_ENTRIES {
            let Some(entry) = entries.next().transpose()? else { break };
            let name = entry.file_name().to_bytes();
            if !matches!(name, b"." | b"..") {
                visit(OsStr::from_bytes(name), entry.ino(), entry.file_type());
            }
        }
        Ok(())
    }
}

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// A directory in which several names are looked up, each with one short step.
pub struct Parent(OwnedFd);

impl Parent {
    pub fn locate(path: &Path) -> Result<Self> {
        name_without_links(path).map(Self)
    }

    pub fn child(&self, name: &OsStr) -> Result<Handle> {
        Handle::of(openat(&self.0, name, NAMING, Mode::empty())?)
    }

    /// Brings a child's inode into the cache.
    pub fn look_up(&self, name: &OsStr) {
        let quietly = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::STATX_DONT_SYNC;
        let _ = statx(&self.0, name, quietly, StatxFlags::TYPE);
    }
}

fn name_without_links(path: &Path) -> Result<OwnedFd> {
    match openat2(CWD, path, NAMING, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        // The kernel is older than 5.6, or a container's seccomp filter does not know the call.
        Err(Errno::NOSYS | Errno::PERM) => locate_stepwise(path),
        named => named,
    }
}

fn locate_stepwise(path: &Path) -> Result<OwnedFd> {
    let root = openat(CWD, c"/", NAMING, Mode::empty())?;
    path.iter().skip(1).try_fold(root, |above, name| openat(above, name, NAMING, Mode::empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_link_is_followed_on_any_kernel() {
        let scratch = iocause_testkit::scratch();
        let root = scratch.path().canonicalize().unwrap();
        std::fs::write(root.join("file"), "").unwrap();
        std::os::unix::fs::symlink(".", root.join("link")).unwrap();
        assert_eq!(Handle::locate(&root.join("link")).unwrap().kind(), FileType::Symlink);
        for (name, is_reached) in [("file", true), ("link/file", false)] {
            assert_eq!(Handle::locate(&root.join(name)).is_ok(), is_reached);
            assert_eq!(locate_stepwise(&root.join(name)).is_ok(), is_reached);
        }
    }
}
