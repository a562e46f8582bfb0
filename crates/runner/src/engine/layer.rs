//! `layer=cached` and `layer=cached-direct`: every read and write goes through the library.

use super::calls::{self, errno_of};
use super::{Engine, Location, Queued, Request};
use iocause_cache::{CachedFile, Options};
use iocause_core::event::Direction;
use iocause_core::op::{FileId, Op, OpenFlags, SyncKind};
use rustc_hash::FxHashMap;
use rustix::fs::{FallocateFlags, FileType, fstat};
use rustix::io::{Errno, Result};
use std::collections::hash_map::Entry;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A device and an inode number.
type Identity = (u64, u64);

/// The files that a phase's workers have in the library. Two caches of one file would undo each
/// other's writes, so all who open a file share one.
#[derive(Default)]
pub struct SharedFiles(Mutex<FxHashMap<Identity, Arc<SharedFile>>>);

struct SharedFile {
    identity: Identity,
    cached: CachedFile,
    /// Held from reading the length to writing there.
    appending: Mutex<()>,
}

pub struct Layered<'a> {
    pub is_direct: bool,
    pub shared: &'a SharedFiles,
    /// Whether the workload may change a file.
    pub may_write: &'a dyn Fn(FileId) -> bool,
}

pub struct File {
    flags: OpenFlags,
    /// The descriptor, until its first use gives it to the library.
    unused: Option<OwnedFd>,
    shared: Option<Arc<SharedFile>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Layered<'_> {
    /// `None` for anything but a regular file.
    #[inline]
    fn attach<'f>(&self, file: &'f mut File) -> Result<Option<&'f SharedFile>> {
        if let Some(fd) = &file.unused {
            let status = fstat(fd)?;
            if FileType::from_raw_mode(status.st_mode) == FileType::RegularFile
                && let Some(fd) = file.unused.take()
            {
                file.shared = Some(self.share((status.st_dev, status.st_ino), fd)?);
            }
        }
        Ok(file.shared.as_deref())
    }

    fn share(&self, identity: Identity, fd: OwnedFd) -> Result<Arc<SharedFile>> {
        match lock(&self.shared.0).entry(identity) {
            Entry::Occupied(entry) => Ok(Arc::clone(entry.get())),
            Entry::Vacant(entry) => {
                let cached =
                    Options::new().direct(self.is_direct).wrap(fd.into()).map_err(errno_of)?;
                let shared = SharedFile { identity, cached, appending: Mutex::new(()) };
                Ok(Arc::clone(entry.insert(Arc::new(shared))))
            }
        }
    }

    /// Whoever first uses a file lends the library their descriptor, so it must serve the others too.
    fn open_for_all(&self, id: FileId, location: Location, flags: OpenFlags) -> Result<OwnedFd> {
        let flags = flags - OpenFlags::APPEND - OpenFlags::SYNC - OpenFlags::DATA_SYNC;
        if flags.contains(OpenFlags::WRITE) || !(self.may_write)(id) {
            return calls::open(location, flags | OpenFlags::READ);
        }
        calls::open(location, flags | OpenFlags::READ | OpenFlags::WRITE)
            .or_else(|_| calls::open(location, flags))
    }
}

impl Engine for Layered<'_> {
    type File = File;

    fn open(&mut self, id: FileId, location: Location, flags: OpenFlags) -> Result<File> {
        // A file that may be cached must be truncated through its cache.
        let guard = flags.contains(OpenFlags::TRUNCATE).then(|| lock(&self.shared.0));
        let truncates_later = guard.as_ref().is_some_and(|files| !files.is_empty());
        let _nothing_is_cached = guard.filter(|_| !truncates_later);
        let now = if truncates_later { flags - OpenFlags::TRUNCATE } else { flags };
        let mut file =
            File { flags, unused: Some(self.open_for_all(id, location, now)?), shared: None };
        if truncates_later
            && let Some(shared) = self.attach(&mut file)?
            && !shared.cached.is_empty()
        {
            shared.cached.set_len(0).map_err(errno_of)?;
        }
        Ok(file)
    }

    fn close(&mut self, file: File) -> Result<()> {
        let Some(shared) = file.shared else { return Ok(()) };
        // The slow part comes before the lock, which must be held until the file is whole again.
        let flushed = shared.cached.flush();
        let mut files = lock(&self.shared.0);
        let is_last = Arc::strong_count(&shared) == 2;
        if is_last {
            files.remove(&shared.identity);
        }
        let closed = Arc::into_inner(shared).map_or(Ok(()), |shared| shared.cached.close());
        flushed.and(closed).map_err(errno_of)
    }

    fn control(&mut self, file: &mut File, op: Op) -> Result<()> {
        let Some(SharedFile { cached, .. }) = self.attach(file)? else {
            return calls::control(file.unused.as_ref().ok_or(Errno::BADF)?, op);
        };
        match op {
            Op::Sync { kind: SyncKind::All, .. } => cached.sync().map_err(errno_of),
            Op::Sync { kind: SyncKind::Data, .. } => cached.sync_data().map_err(errno_of),
            Op::Truncate { len, .. } => cached.set_len(len).map_err(errno_of),
            Op::Allocate { offset, len, mode, .. } => {
                allocate(cached, op, offset.saturating_add(len), mode)
            }
            // Hints, which leave what the library holds to the library.
            Op::Advise { .. } | Op::Writeback { wait: false, .. } => {
                calls::control(cached.as_fd(), op)
            }
            _ => cached.flush().map_err(errno_of).and_then(|()| calls::control(cached.as_fd(), op)),
        }
    }

    #[inline]
    unsafe fn queue(&mut self, file: &mut File, request: Request) -> Queued {
        // SAFETY: the caller vouches for the buffer, and the request ends with this call.
        let bytes = unsafe { request.bytes() };
        let flags = file.flags;
        Queued::Done(self.attach(file).and_then(|shared| {
            let shared = shared.ok_or(Errno::NOTSUP)?;
            match request.direction {
                Direction::Read => shared.cached.read_at(bytes, request.offset).map_err(errno_of),
                Direction::Write if !flags.contains(OpenFlags::WRITE) => Err(Errno::BADF),
                Direction::Write => write(shared, bytes, request.offset, flags).map_err(errno_of),
            }
        }))
    }
}

#[inline]
fn write(file: &SharedFile, bytes: &[u8], offset: u64, flags: OpenFlags) -> std::io::Result<usize> {
    let appending = flags.contains(OpenFlags::APPEND).then(|| lock(&file.appending));
    file.cached
        .write_all_at(bytes, if appending.is_some() { file.cached.len() } else { offset })?;
    drop(appending);
    if flags.contains(OpenFlags::SYNC) {
        file.cached.sync()?;
    } else if flags.contains(OpenFlags::DATA_SYNC) {
        file.cached.sync_data()?;
    }
    Ok(bytes.len())
}

/// Reserves space. Any other mode changes the contents behind the cache's back.
fn allocate(cached: &CachedFile, op: Op, end: u64, mode: u8) -> Result<()> {
    let mode = FallocateFlags::from_bits_retain(mode.into());
    if !FallocateFlags::KEEP_SIZE.contains(mode) {
        return Err(Errno::NOTSUP);
    }
    calls::control(cached.as_fd(), op)?;
    if mode.is_empty() && end > cached.len() {
        cached.set_len(end).map_err(errno_of)?;
    }
    Ok(())
}
