//! The files of a store. Everything goes through the directory's descriptor, follows no link, and
//! touches only what has both the name and the first bytes of a shard.

use super::shard::{self, MAGIC, ShardError};
use iocause_core::text::show_name;
use iocause_sys::links::{self, PlantedLink};
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, openat, statat, unlinkat};
use std::fs::{DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const PREFIX: &str = "iocause-";
const SUFFIX: &str = ".history";
const MILLISECOND_NS: u64 = 1_000_000;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Link(#[from] PlantedLink),
    #[error("cannot use {} as a store: {error}{}", show_name(.path), hint(.error))]
    Unusable { path: PathBuf, error: io::Error },
    #[error("another iocause monitor is writing to {}", show_name(.0))]
    Busy(PathBuf),
    #[error("{} holds no history; iocause monitor --store DIR makes it", show_name(.0))]
    Empty(PathBuf),
    #[error("cannot read {}: {error}", show_name(.path))]
    Unreadable { path: PathBuf, error: ShardError },
}

fn hint(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::PermissionDenied => "; a store is private to its owner, so try sudo",
        _ => "",
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct ShardFile {
    /// That of its first window, to the millisecond.
    pub start_unix_ns: u64,
    pub size_bytes: u64,
}

pub(super) fn shard_name(start_unix_ns: u64) -> String {
    format!("{PREFIX}{:013}{SUFFIX}", start_unix_ns / MILLISECOND_NS)
}

pub(super) struct Directory {
    pub path: PathBuf,
    handle: File,
    owner: u32,
}

impl Directory {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        links::check(path)?;
        let open = || {
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let handle = File::from(rustix::fs::open(path, flags, Mode::empty())?);
            Ok(Self { path: path.to_owned(), owner: handle.metadata()?.uid(), handle })
        };
        open().map_err(|error| StoreError::Unusable { path: path.to_owned(), error })
    }

    /// Makes it if need be, and keeps other writers out until it is dropped or the process ends.
    pub fn take(path: &Path) -> Result<Self, StoreError> {
        let unusable = |error| StoreError::Unusable { path: path.to_owned(), error };
        links::check(path)?;
        if !path.exists() {
            DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(unusable)?;
        }
        let directory = Self::open(path)?;
        directory.handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::Busy(path.to_owned()),
            TryLockError::Error(error) => unusable(error),
        })?;
        let access = rustix::fs::Access::WRITE_OK;
        let is_writable = rustix::fs::accessat(&directory.handle, ".", access, AtFlags::EACCESS);
        is_writable.map_err(|error| unusable(error.into()))?;
        // A directory that holds anything else has other uses, and one that is sticky is for sharing.
        let mode = directory.handle.metadata().map_err(unusable)?.mode();
        let is_ours = directory.owner == rustix::process::geteuid().as_raw();
        if is_ours && mode & 0o077 != 0 && mode & 0o1000 == 0 && directory.names().is_empty() {
            directory.handle.set_permissions(Permissions::from_mode(0o700)).map_err(unusable)?;
        }
        Ok(directory)
    }

    fn names(&self) -> Vec<String> {
        let entries = Dir::read_from(&self.handle).into_iter().flatten().map_while(Result::ok);
        let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
        names.filter(|name| name != "." && name != "..").collect()
    }

    /// Oldest first. In a shared directory, a stranger's file is no part of the store.
    pub fn shards(&self) -> Vec<ShardFile> {
        let trusted = [0, rustix::process::geteuid().as_raw(), self.owner];
        let shard = |name: String| {
            let ms: u64 = name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?.parse().ok()?;
            let start_unix_ns =
                ms.checked_mul(MILLISECOND_NS).filter(|ns| shard_name(*ns) == name)?;
            let found = statat(&self.handle, &name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
            (FileType::from_raw_mode(found.st_mode).is_file() && trusted.contains(&found.st_uid))
                .then_some(ShardFile { start_unix_ns, size_bytes: found.st_size as u64 })
        };
        let mut shards: Vec<ShardFile> = self.names().into_iter().filter_map(shard).collect();
        shards.sort_by_key(|shard| shard.start_unix_ns);
        shards
    }

    pub fn read(&self, start_unix_ns: u64) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(openat(&self.handle, shard_name(start_unix_ns), flags, Mode::empty())?.into())
    }

    /// Takes the next free name if that one is in use. Returns the time that the name holds.
    pub fn create(&self, mut start_unix_ns: u64) -> io::Result<(File, u64)> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        start_unix_ns -= start_unix_ns % MILLISECOND_NS;
        loop {
            match openat(&self.handle, shard_name(start_unix_ns), flags, Mode::RUSR | Mode::WUSR) {
                Err(rustix::io::Errno::EXIST) => start_unix_ns += MILLISECOND_NS,
                opened => return Ok((opened?.into(), start_unix_ns)),
            }
        }
    }

    pub fn is_shard(&self, start_unix_ns: u64) -> bool {
        let mut start = Vec::new();
        let read = |file: File| file.take(MAGIC.len() as u64).read_to_end(&mut start);
        self.read(start_unix_ns).and_then(read).is_ok() && shard::begins(&start)
    }

    pub fn remove(&self, start_unix_ns: u64) {
        if self.is_shard(start_unix_ns) {
            // If it cannot go, the next write fails too, and says why.
            let _ = unlinkat(&self.handle, shard_name(start_unix_ns), AtFlags::empty());
        }
    }
}
