//! The paths behind a task's descriptors, even those that are too long for `/proc` to give.
//!
//! The kernel prints no path over 4,096 bytes, though a program can reach one a directory at a time.
//! Such a file goes by the name that it was seen to be opened with, or else by its inode.

use super::memory::Memory;
use super::requests::Name;
use iocause_core::file_table::{LruMap, join_lexically};
use iocause_sys::procfs::ProcDir;
use rustix::fs::{AtFlags, StatxFlags, readlinkat, statx};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const REMEMBERED_LONG_PATHS: usize = 1 << 10;
const MAX_PATH_BYTES: usize = 2 * libc::PATH_MAX as usize;

/// By the major and minor of the device, and the inode's number.
pub(crate) struct Paths(LruMap<(u32, u32, u64), PathBuf>);

impl Default for Paths {
    fn default() -> Self {
        Self(LruMap::new(REMEMBERED_LONG_PATHS))
    }
}

impl Paths {
    /// `opened_as` is the argument of the call that has just returned `descriptor`.
    pub fn behind(
        &mut self,
        task: &ProcDir,
        descriptor: i32,
        opened_as: Option<(Memory, Name)>,
    ) -> Option<PathBuf> {
        let link =
            if descriptor == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{descriptor}") };
        match readlinkat(task, &link, Vec::new()) {
            Ok(path) => {
                return Some(without_deleted_mark(OsStr::from_bytes(path.as_bytes()).into()));
            }
            Err(Errno::NAMETOOLONG) => {}
            Err(_) => return None,
        }
        let status = statx(task, &link, AtFlags::STATX_DONT_SYNC, StatxFlags::INO).ok()?;
        let inode = (status.stx_dev_major, status.stx_dev_minor, status.stx_ino);
        let cut = |name: &OsStr| Path::new(&format!("/…/inode {}", status.stx_ino)).join(name);
        let opened = opened_as.and_then(|(memory, name)| {
            let path = self.joined(task, name.directory, &memory.path(name.address)?)?;
            let fits = path.as_os_str().len() <= MAX_PATH_BYTES;
            Some(if fits { path } else { cut(path.file_name()?) })
        });
        if let Some(path) = opened {
            self.0.insert(inode, path);
        }
        let known = self.0.get(&inode).cloned();
        Some(known.unwrap_or_else(|| cut(OsStr::new("")).components().collect()))
    }

    /// `name`, as seen from the descriptor `directory`.
    pub fn joined(&mut self, task: &ProcDir, directory: i32, name: &Path) -> Option<PathBuf> {
        let start =
            if name.is_absolute() { PathBuf::new() } else { self.behind(task, directory, None)? };
        Some(join_lexically(&start, name))
    }
}

pub fn without_deleted_mark(path: PathBuf) -> PathBuf {
    match path.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
        Some(name) => OsStr::from_bytes(name).into(),
        None => path,
    }
}
