//! The public face of the cache.

use crate::shared::Shared;
use crate::store::Durable;
use rustix::io::Errno;
use std::fmt;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A file behind a write-back cache. See the [crate's documentation](crate) for what it promises.
///
/// Like [`std::fs::File`], it has positional reads and writes through [`FileExt`], and [`Read`],
/// [`Write`] and [`Seek`] with one cursor, all through a shared reference too.
///
/// Dropping it flushes, but can report no error: call [`close`](Self::close).
pub struct CachedFile {
    /// `None` only while closing.
    shared: Option<Arc<Shared>>,
    cursor: Mutex<u64>,
    writes: WriteMode,
}

/// What the descriptor's flags say of writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WriteMode {
    Refused,
    Deferred,
    /// `O_SYNC` or `O_DSYNC`: each is durable when it returns.
    Synchronous,
}

impl CachedFile {
    pub(crate) fn new(shared: Shared, writes: WriteMode) -> Self {
        Self { shared: Some(Arc::new(shared)), cursor: Mutex::new(0), writes }
    }

    /// The length in bytes, including what has not been flushed.
    pub fn len(&self) -> u64 {
        self.shared().len()
    }

    /// Whether the length is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The unit of caching in bytes: the filesystem's block or a page, whichever is larger.
    pub fn block_size(&self) -> usize {
        self.shared().block().bytes() as usize
    }

    /// Cuts the file, or extends it with zeros, at once. The cursor stays where it is.
    pub fn set_len(&self, len: u64) -> io::Result<()> {
        self.shared().set_len(len)
    }

    /// Makes everything written so far visible to other readers of the file.
    ///
    /// # Errors
    /// Fails if a write-back fails now, or failed earlier and has not been reported. The data is
    /// kept, and the next flush tries it again.
    pub fn flush(&self) -> io::Result<()> {
        self.shared().flush()
    }

    /// Flushes, and makes the data and the metadata durable, as `fsync` does.
    ///
    /// # Errors
    /// As for [`flush`](Self::flush). If the kernel's own write-back has failed, the kernel has
    /// dropped the data, so this and every later sync and close fails.
    pub fn sync(&self) -> io::Result<()> {
        self.shared().sync(Durable::All)
    }

    /// Like [`sync`](Self::sync), but may leave out timestamps, as `fdatasync` does.
    pub fn sync_data(&self) -> io::Result<()> {
        self.shared().sync(Durable::Data)
    }

    /// Flushes and closes the file. It does not sync.
    ///
    /// # Errors
    /// Fails if any data could not be written. The file is closed all the same, so to be able to
    /// try again, [`flush`](Self::flush) first.
    pub fn close(mut self) -> io::Result<()> {
        self.shared.take().map_or(Ok(()), Shared::close)
    }

    fn shared(&self) -> &Arc<Shared> {
        self.shared.as_ref().expect("the file is open")
    }

    fn cursor(&self) -> MutexGuard<'_, u64> {
        self.cursor.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Offsets are signed in the kernel.
fn check_range(offset: u64, len: usize) -> io::Result<()> {
    match offset.checked_add(len as u64).map(i64::try_from) {
        Some(Ok(_)) => Ok(()),
        _ => Err(Errno::INVAL.into()),
    }
}

impl FileExt for CachedFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        check_range(offset, buffer.len())?;
        self.shared().read(buffer, offset)
    }

    fn write_at(&self, data: &[u8], offset: u64) -> io::Result<usize> {
        if self.writes == WriteMode::Refused {
            return Err(Errno::BADF.into());
        }
        check_range(offset, data.len())?;
        let taken = self.shared().write(data, offset)?;
        if self.writes == WriteMode::Synchronous {
            self.flush()?;
        }
        Ok(taken)
    }
}

impl Read for &CachedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut cursor = self.cursor();
        self.read_at(buffer, *cursor).inspect(|moved| *cursor += *moved as u64)
    }
}

impl Write for &CachedFile {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let mut cursor = self.cursor();
        self.write_at(data, *cursor).inspect(|moved| *cursor += *moved as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        CachedFile::flush(self)
    }
}

impl Seek for &CachedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let mut cursor = self.cursor();
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => cursor.checked_add_signed(step),
            SeekFrom::End(step) => self.len().checked_add_signed(step),
        };
        let target = target.ok_or(Errno::INVAL)?;
        check_range(target, 0)?;
        *cursor = target;
        Ok(target)
    }
}

impl Read for CachedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl Write for CachedFile {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        (&*self).write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        CachedFile::flush(self)
    }
}

impl Seek for CachedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        (&*self).seek(to)
    }
}

/// The backing file, for locks and metadata. Changing its contents this way corrupts the cache.
impl AsFd for CachedFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared().store().as_fd()
    }
}

impl Drop for CachedFile {
    fn drop(&mut self) {
        if let Some(shared) = self.shared.take() {
            let _ = shared.close();
        }
    }
}

impl fmt::Debug for CachedFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("CachedFile").field("len", &self.len()).finish_non_exhaustive()
    }
}
