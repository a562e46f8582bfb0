//! Opening a file.

use crate::arena::Arena;
use crate::file::{CachedFile, WriteMode};
use crate::policy::BlockSize;
use crate::policy::planner::{Backing, DEFAULT_BUDGET_BYTES, Planner};
use crate::shared::Shared;
use crate::store::{FileStore, Store};
use rustix::fs::{FileType, OFlags};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

/// Some network filesystems name a preferred transfer of many MiB as their block.
const MAX_BLOCK_BYTES: u64 = 1 << 20;

/// How to cache a file.
///
/// ```no_run
/// let file = iocause_cache::Options::new().direct(true).memory_budget(256 << 20).open("orders.db")?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Options {
    is_direct: bool,
    budget_bytes: usize,
    max_dirty_age: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            is_direct: false,
            budget_bytes: DEFAULT_BUDGET_BYTES,
            max_dirty_age: Duration::from_secs(30),
        }
    }
}

impl Options {
    /// Buffered I/O, a budget of 64 MiB, and an age limit of 30 seconds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to go past the kernel's cache, with `O_DIRECT`. Any offset, length and buffer works
    /// either way.
    pub fn direct(self, is_direct: bool) -> Self {
        Self { is_direct, ..self }
    }

    /// The most memory that the file may hold, in bytes. It is taken as needed, and kept until the
    /// file is closed.
    ///
    /// The budget covers the bookkeeping for each block, so about three quarters of it can be dirty
    /// data. A cache always has room for four blocks, whatever its budget.
    pub fn memory_budget(self, budget_bytes: usize) -> Self {
        Self { budget_bytes, ..self }
    }

    /// How long written data may wait before its write-back starts unasked. `Duration::MAX` means
    /// for ever.
    pub fn max_dirty_age(self, max_dirty_age: Duration) -> Self {
        Self { max_dirty_age, ..self }
    }

    /// Opens a file that exists, for reading and writing.
    pub fn open(&self, path: impl AsRef<Path>) -> io::Result<CachedFile> {
        self.wrap(File::options().read(true).write(true).open(path)?)
    }

    /// Creates a file, or empties one that exists, for reading and writing.
    pub fn create(&self, path: impl AsRef<Path>) -> io::Result<CachedFile> {
        self.wrap(File::options().read(true).write(true).create(true).truncate(true).open(path)?)
    }

    /// Caches a file that is already open, perhaps for reading only. The cursor starts at 0.
    /// `O_DIRECT` is honoured, and with `O_SYNC` or `O_DSYNC` each write goes straight through.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidInput`] unless it is a regular file, open for reading and not for
    /// appending. [`ErrorKind::Unsupported`] if its filesystem refuses direct I/O.
    pub fn wrap(&self, file: File) -> io::Result<CachedFile> {
        self.wrap_with(file, |store| Box::new(store))
    }

    pub(crate) fn wrap_with(
        &self,
        file: File,
        adapt: impl FnOnce(FileStore) -> Box<dyn Store>,
    ) -> io::Result<CachedFile> {
        let (status, flags) = (rustix::fs::fstat(&file)?, rustix::fs::fcntl_getfl(&file)?);
        check_usable(FileType::from_raw_mode(status.st_mode), flags)?;
        let page_bytes = rustix::param::page_size();
        let block = (status.st_blksize as u64).min(MAX_BLOCK_BYTES).max(page_bytes as u64);
        let block = BlockSize::new(block);
        let (backing, store, align_bytes) = if self.is_direct || flags.contains(OFlags::DIRECT) {
            (Backing::Direct, FileStore::direct(file, flags, block)?, page_bytes)
        } else {
            (Backing::Buffered, FileStore::buffered(file), align_of::<u128>())
        };
        let arena = |frames| Arena::new(block.bytes() as usize, align_bytes, frames);
        let planner =
            Planner::new(block, backing, self.budget_bytes as u64, status.st_size as u64, arena);
        let shared = Shared::new(adapt(store), planner, block, self.max_dirty_age);
        let writes = match flags & OFlags::ACCMODE {
            OFlags::RDWR if flags.intersects(OFlags::SYNC) => WriteMode::Synchronous,
            OFlags::RDWR => WriteMode::Deferred,
            _ => WriteMode::Refused,
        };
        Ok(CachedFile::new(shared, writes))
    }
}

impl CachedFile {
    /// [`Options::open`], with the defaults.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Options::new().open(path)
    }

    /// [`Options::create`], with the defaults.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        Options::new().create(path)
    }
}

fn check_usable(kind: FileType, flags: OFlags) -> io::Result<()> {
    let why = if kind != FileType::RegularFile {
        "only a regular file can be cached"
    } else if flags & OFlags::ACCMODE == OFlags::WRONLY {
        "a cached file must be open for reading too, so that a partial block can be completed"
    } else if flags.contains(OFlags::APPEND) {
        "a cached file cannot be open for appending, which would misplace its write-back"
    } else {
        return Ok(());
    };
    Err(io::Error::new(ErrorKind::InvalidInput, why))
}
