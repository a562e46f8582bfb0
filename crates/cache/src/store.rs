//! The backing file, one system call at a time.

use crate::policy::BlockSize;
use rustix::fs::{Advice, OFlags};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd};
use std::sync::{PoisonError, RwLock};

/// What a flush makes durable.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Durable {
    Data,
    All,
}

/// Reads and writes may be short or interrupted. Tests put a faulty store in the file's place.
pub(crate) trait Store: AsFd + Send + Sync {
    fn read(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize>;
    fn write(&self, buffers: &[IoSlice<'_>], offset: u64) -> io::Result<usize>;
    /// Starts reading into the kernel's cache, if there is one.
    fn will_need(&self, range: Range<u64>);
    /// Starts writing from the kernel's cache, if there is one.
    fn push(&self, range: Range<u64>, wait: bool) -> io::Result<()>;
    fn set_len(&self, bytes: u64) -> io::Result<()>;
    fn sync(&self, durable: Durable) -> io::Result<()>;
    fn close(self: Box<Self>) -> io::Result<()>;
}

pub(crate) struct FileStore {
    file: File,
    direct: Option<Direct>,
    is_on_overlay: bool,
}

struct Direct {
    block: BlockSize,
    flags: OFlags,
    /// Held for writing while `O_DIRECT` is off: buffered and direct I/O must not overlap in time.
    mode: RwLock<()>,
}

impl FileStore {
    pub fn buffered(file: File) -> Self {
        let is_on_overlay =
            rustix::fs::fstatfs(&file).is_ok_and(|it| it.f_type == libc::OVERLAYFS_SUPER_MAGIC);
        Self { file, direct: None, is_on_overlay }
    }

    pub fn direct(file: File, flags: OFlags, block: BlockSize) -> io::Result<Self> {
        rustix::fs::fcntl_setfl(&file, flags | OFlags::DIRECT).map_err(|error| {
            let why = format!("this filesystem refuses direct I/O: {error}");
            io::Error::new(io::ErrorKind::Unsupported, why)
        })?;
        Ok(Self {
            direct: Some(Direct { block, flags, mode: RwLock::new(()) }),
            ..Self::buffered(file)
        })
    }

    /// Direct I/O cannot end inside a block. Padding the last block and truncating afterwards would
    /// leave a wrong length after a crash, so such a transfer goes through the kernel's cache.
    fn transfer(
        &self,
        range: Range<u64>,
        call: impl FnOnce() -> rustix::io::Result<usize>,
    ) -> io::Result<usize> {
        let Some(direct) = &self.direct else { return Ok(call()?) };
        if !direct.block.cuts(&range) {
            let _direct = direct.mode.read().unwrap_or_else(PoisonError::into_inner);
            return Ok(call()?);
        }
        let _buffered = direct.mode.write().unwrap_or_else(PoisonError::into_inner);
        rustix::fs::fcntl_setfl(&self.file, direct.flags - OFlags::DIRECT)?;
        let moved = call();
        rustix::fs::fcntl_setfl(&self.file, direct.flags | OFlags::DIRECT)?;
        Ok(moved?)
    }
}

fn span(offset: u64, lengths: impl Iterator<Item = usize>) -> Range<u64> {
    offset..offset + lengths.sum::<usize>() as u64
}

impl AsFd for FileStore {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Store for FileStore {
    fn read(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        let range = span(offset, buffers.iter().map(|buffer| buffer.len()));
        self.transfer(range, || match buffers {
            [only] => rustix::io::pread(&self.file, &mut **only, offset),
            _ => rustix::io::preadv(&self.file, buffers, offset),
        })
    }

    fn write(&self, mut buffers: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
        if let Some(direct) = &self.direct {
            // Whole blocks go directly; a partial one at either end gets a call of its own.
            let is_whole = |buffer: &&IoSlice<'_>| buffer.len() as u64 == direct.block.bytes();
            buffers = &buffers[..buffers.iter().take_while(is_whole).count().max(1)];
        }
        let range = span(offset, buffers.iter().map(|buffer| buffer.len()));
        self.transfer(range, || rustix::io::pwritev(&self.file, buffers, offset))
    }

    fn will_need(&self, range: Range<u64>) {
        if self.direct.is_none() {
            // Advice that fails costs only time.
            let len = NonZeroU64::new(range.end - range.start);
            let _ = rustix::fs::fadvise(&self.file, range.start, len, Advice::WillNeed);
        }
    }

    fn push(&self, range: Range<u64>, wait: bool) -> io::Result<()> {
        if self.direct.is_some() {
            return Ok(());
        }
        if self.is_on_overlay {
            // The pages belong to the file in the layer beneath, which `sync_file_range` does not
            // reach. This advice does. It starts their write-back, and drops only clean pages.
            let len = NonZeroU64::new(range.end - range.start);
            let _ = rustix::fs::fadvise(&self.file, range.start, len, Advice::DontNeed);
            return Ok(());
        }
        let flags =
            libc::SYNC_FILE_RANGE_WRITE | if wait { libc::SYNC_FILE_RANGE_WAIT_AFTER } else { 0 };
        let (offset, len) = (range.start as i64, (range.end - range.start) as i64);
        // SAFETY: the call takes only numbers, and the descriptor is open.
        if unsafe { libc::sync_file_range(self.file.as_raw_fd(), offset, len, flags) } == 0 {
            return Ok(());
        }
        match io::Error::last_os_error() {
            // A sandbox may lack the call, which is only a hint.
            error
                if matches!(
                    error.raw_os_error(),
                    Some(libc::ENOSYS | libc::EPERM | libc::EINVAL)
                ) =>
            {
                Ok(())
            }
            error => Err(error),
        }
    }

    fn set_len(&self, bytes: u64) -> io::Result<()> {
        self.file.set_len(bytes)
    }

    fn sync(&self, durable: Durable) -> io::Result<()> {
        match durable {
            Durable::Data => self.file.sync_data(),
            Durable::All => self.file.sync_all(),
        }
    }

    fn close(self: Box<Self>) -> io::Result<()> {
        // SAFETY: the descriptor is ours, and Linux releases it whatever the call returns.
        if unsafe { libc::close(self.file.into_raw_fd()) } == 0 {
            return Ok(());
        }
        Err(io::Error::last_os_error())
    }
}
