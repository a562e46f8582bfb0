//! Gives advice on a program's file without touching the program's own descriptor.
//!
//! A copy of that descriptor would keep its `flock` held and could consume its write errors. So the
//! file is opened anew, read-only, and closed again at once, so that no unmount has to wait for us.

use super::access_time;
use super::descriptor::Descriptor;
use iocause_core::event::Inode;
use iocause_sys::page_cache;
use iocause_sys::procfs::ProcDir;
use rustix::fs::{FileType, Mode, OFlags, SeekFrom, fstat, openat, seek};
use rustix::io::Errno;
use rustix::path::DecInt;
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

/// Finding the end of a long stretch of data walks all its extents, so the answer is kept a while.
const EXTENT_MEMORY: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("it is open for direct I/O, which bypasses the cache that advice fills")]
    Direct,
    #[error("it is on a network or FUSE filesystem, where opening it again has effects of its own")]
    Remote,
    #[error("it is a block device, not a file")]
    BlockDevice,
    #[error("a process holds a lease on it, which opening it would break")]
    Leased,
    #[error("read-ahead needs permission to read it")]
    Unreadable,
    #[error(
        "it is on overlayfs, where flush-behind cannot start write-back; read-ahead still works"
    )]
    Overlay,
    #[error("read-ahead was paused, because much of what it read went unused")]
    Unused,
    #[error("the program waited for it, but in no order that read-ahead could predict")]
    NoScan,
    #[error("it has changed or gone since the list was saved")]
    Changed,
    #[error("listing it would change its access time, which only its owner can prevent")]
    AccessTime,
}

/// The stretch of a file that was last found to hold written data.
#[derive(Debug, Default)]
pub(super) struct WrittenData(Option<(Range<u64>, Instant)>);

pub(super) struct Reopened {
    file: File,
    keeps_access_time: bool,
}

/// Our own directory of descriptors, through which a file that is only named is opened.
pub(super) struct OwnDescriptors(OwnedFd);

impl OwnDescriptors {
    pub fn open() -> Option<Self> {
        rustix::fs::open(c"/proc/thread-self/fd", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
            .ok()
            .map(Self)
    }

    /// `handle` must name a regular file that has no lease.
    pub fn reopen(&self, handle: impl AsFd) -> Result<Reopened, Option<Obstacle>> {
        let open = |flags: OFlags| {
            let reading = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = openat(&self.0, DecInt::from_fd(&handle), reading | flags, Mode::empty())?;
            Ok(Reopened { file: file.into(), keeps_access_time: !flags.is_empty() })
        };
        // Only the owner may use the flag. Advice needs none, since it never counts as an access.
        let opened = match open(OFlags::NOATIME) {
            Err(Errno::PERM) => open(OFlags::empty()),
            opened => opened,
        };
        opened.map_err(|errno| (errno == Errno::ACCESS).then_some(Obstacle::Unreadable))
    }
}

impl Reopened {
    /// Fails with no obstacle if the descriptor has been closed or used again.
    pub fn open(
        task: &ProcDir,
        descriptor: Descriptor,
        inode: Inode,
    ) -> Result<Self, Option<Obstacle>> {
        // This only names the file. Opening whatever has the number by now could start a device.
        let naming = OFlags::PATH | OFlags::CLOEXEC;
        let handle = openat(task, descriptor.link(), naming, Mode::empty()).map_err(|_| None)?;
        let found = fstat(&handle).map_err(|_| None)?;
        let is_regular = FileType::from_raw_mode(found.st_mode) == FileType::RegularFile;
        if !is_regular || (Inode { device: found.st_dev, number: found.st_ino }) != inode {
            return Err(None);
        }
        // A write lease needs the file's only open description, so any would be on this one.
        if descriptor.info(task).ok_or(None)?.1.has_lease {
            return Err(Some(Obstacle::Leased));
        }
        OwnDescriptors::open().ok_or(None)?.reopen(&handle)
    }

    /// Asking maps the file, which would count as an access.
    pub fn cached_ranges(&self) -> Option<Vec<Range<u64>>> {
        (self.keeps_access_time || access_time::would_stay(&self.file))
            .then(|| page_cache::cached_ranges(&self.file).ok()?)?
    }

    /// As [`Self::start_reading`], and returns the bytes that the device was asked for.
    pub fn read_ahead(&self, range: Range<u64>, written: &mut WrittenData) -> u64 {
        let before = own_device_read_bytes();
        self.start_reading(range, written);
        own_device_read_bytes().saturating_sub(before)
    }

    /// Holes and unwritten extents are left out: they need no read, and caching them changes what
    /// `SEEK_DATA` tells the program.
    pub fn start_reading(&self, mut range: Range<u64>, written: &mut WrittenData) {
        while !range.is_empty()
            && let Some(data) = self.data_from(range.start, written)
        {
            page_cache::read_ahead(
                &self.file,
                data.start.max(range.start)..data.end.min(range.end),
            );
            range.start = data.end;
        }
    }

    fn data_from(&self, offset: u64, written: &mut WrittenData) -> Option<Range<u64>> {
        if let Some((data, found)) = &written.0
            && data.contains(&offset)
            && found.elapsed() < EXTENT_MEMORY
        {
            return Some(data.clone());
        }
        let hole_after =
            |start| seek(&self.file, SeekFrom::Hole(start)).ok().filter(|end| *end > start);
        let (start, end) = hole_after(offset).map(|end| (offset, end)).or_else(|| {
            let start = seek(&self.file, SeekFrom::Data(offset)).ok()?;
            Some((start, hole_after(start)?))
        })?;
        written.0 = Some((start..end, Instant::now()));
        Some(start..end)
    }

    /// Starts write-back, and returns the bytes covered.
    pub fn flush(&self, offset: u64, len: u64) -> Result<u64, Obstacle> {
        // The call would succeed there and do nothing. `POSIX_FADV_DONTNEED` does start write-back,
        // but also drops clean data that the program may come back to.
        if page_cache::is_on_overlay(&self.file) {
            return Err(Obstacle::Overlay);
        }
        // A WAIT flag here would mark a write error as seen, hiding it from the program's next open.
        let flags = libc::SYNC_FILE_RANGE_WRITE;
        // SAFETY: the call takes no pointer.
        let result = unsafe {
            libc::sync_file_range(self.file.as_raw_fd(), offset as i64, len as i64, flags)
        };
        Ok(if result == 0 { len } else { 0 })
    }
}

/// A read is charged to whoever submits it, so this counts what advice really fetched.
pub(super) fn own_device_read_bytes() -> u64 {
    const SECTOR_BYTES: u64 = 512;
    // SAFETY: `rusage` is all integers, and is there for the call to fill in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage
    };
    usage.ru_inblock as u64 * SECTOR_BYTES
}
