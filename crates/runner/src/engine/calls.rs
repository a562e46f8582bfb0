//! The system calls behind every op but a read or a write, which the engines share.

use iocause_core::op::{AccessHint, Op, OpenFlags, SyncKind};
use iocause_workload::DISCARD;
use rustix::fs::{self, AtFlags, Mode, OFlags, RawDir, Timestamps};
use rustix::io::{Errno, Result};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

const BLKDISCARD: libc::Ioctl = libc::_IO(0x12, 119);

/// A file's name. A path that is not absolute starts from `directory`.
#[derive(Debug, Clone, Copy)]
pub struct Location<'a> {
    pub directory: BorrowedFd<'a>,
    pub path: &'a Path,
    /// If it is a symbolic link, opening it fails.
    pub refuses_link: bool,
}

pub fn open(location: Location, flags: OpenFlags) -> Result<OwnedFd> {
    let access = match (flags.contains(OpenFlags::READ), flags.contains(OpenFlags::WRITE)) {
        (true, true) => OFlags::RDWR,
        (false, true) => OFlags::WRONLY,
        (_, false) => OFlags::RDONLY,
    };
    let matches = [
        (OpenFlags::CREATE, OFlags::CREATE),
        (OpenFlags::EXCLUSIVE, OFlags::EXCL),
        (OpenFlags::TRUNCATE, OFlags::TRUNC),
        (OpenFlags::APPEND, OFlags::APPEND),
        (OpenFlags::DIRECT, OFlags::DIRECT),
        // rustix gives `OFlags::DSYNC` the value of `O_SYNC`, which also writes the inode.
        (OpenFlags::DATA_SYNC, OFlags::from_bits_retain(libc::O_DSYNC as u32)),
        (OpenFlags::SYNC, OFlags::SYNC),
        (OpenFlags::DIRECTORY, OFlags::DIRECTORY),
    ];
    let access = if location.refuses_link { access | OFlags::NOFOLLOW } else { access };
    let kernel_flags = (matches.into_iter().filter(|(ours, _)| flags.contains(*ours)))
        .fold(access | OFlags::CLOEXEC | OFlags::NOCTTY, |all, (_, theirs)| all | theirs);
    fs::openat(location.directory, location.path, kernel_flags, Mode::from_raw_mode(0o644))
}

/// Through libc, so that `fix --coalesce` can write out what it holds of the `sync` engine's writes.
pub fn control(file: impl AsFd, op: Op) -> Result<()> {
    let fd = file.as_fd().as_raw_fd();
    // SAFETY: the only pointer is to the two numbers that `BLKDISCARD` reads.
    let status = unsafe {
        match op {
            Op::Sync { kind: SyncKind::All, .. } => libc::fsync(fd),
            Op::Sync { kind: SyncKind::Data, .. } => libc::fdatasync(fd),
            Op::Sync { kind: SyncKind::Filesystem, .. } => libc::syncfs(fd),
            Op::Writeback { offset, len, wait, .. } => {
                libc::sync_file_range(fd, offset as _, len as _, write_back_flags(wait))
            }
            Op::Advise { offset, len, hint, .. } => {
                return match libc::posix_fadvise(fd, offset as _, len as _, advice(hint)) {
                    0 => Ok(()),
                    errno => Err(Errno::from_raw_os_error(errno)),
                };
            }
            Op::Truncate { len, .. } => libc::ftruncate(fd, len as _),
            Op::Allocate { offset, len, mode: DISCARD, .. } => {
                libc::ioctl(fd, BLKDISCARD, [offset, len].as_ptr())
            }
            Op::Allocate { offset, len, mode, .. } => {
                libc::fallocate(fd, mode.into(), offset as _, len as _)
            }
            _ => return Err(Errno::INVAL),
        }
    };
    if status == 0 { Ok(()) } else { Err(last_errno()) }
}

pub fn act_on_name(op: Op, location: Location, to: Option<Location>) -> Result<()> {
    let Location { directory, path, .. } = location;
    match (op, to) {
        (Op::Stat { .. }, _) => fs::statat(directory, path, AtFlags::empty()).map(drop),
        (Op::SetAttributes { .. }, _) => {
            let now = fs::Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
            let times = Timestamps { last_access: now, last_modification: now };
            fs::utimensat(directory, path, &times, AtFlags::empty())
        }
        (Op::Unlink { .. }, _) => fs::unlinkat(directory, path, AtFlags::empty()),
        (Op::Rename { .. }, Some(to)) => fs::renameat(directory, path, to.directory, to.path),
        (Op::MakeDirectory { .. }, _) => fs::mkdirat(directory, path, Mode::from_raw_mode(0o755)),
        (Op::RemoveDirectory { .. }, _) => fs::unlinkat(directory, path, AtFlags::REMOVEDIR),
        (Op::ListDirectory { .. }, _) => list(open(location, OpenFlags::DIRECTORY)?),
        _ => Err(Errno::INVAL),
    }
}

/// The errno of the libc call that just failed.
pub fn last_errno() -> Errno {
    errno_of(std::io::Error::last_os_error())
}

/// The cache library's own errors have only a kind.
pub fn errno_of(error: std::io::Error) -> Errno {
    let is_unsupported = error.kind() == std::io::ErrorKind::Unsupported;
    Errno::from_io_error(&error).unwrap_or(if is_unsupported { Errno::NOTSUP } else { Errno::IO })
}

fn write_back_flags(wait: bool) -> libc::c_uint {
    let waits = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    libc::SYNC_FILE_RANGE_WRITE | if wait { waits } else { 0 }
}

fn advice(hint: AccessHint) -> libc::c_int {
    match hint {
        AccessHint::Normal => libc::POSIX_FADV_NORMAL,
        AccessHint::Random => libc::POSIX_FADV_RANDOM,
        AccessHint::Sequential => libc::POSIX_FADV_SEQUENTIAL,
        AccessHint::WillNeed => libc::POSIX_FADV_WILLNEED,
        AccessHint::DontNeed => libc::POSIX_FADV_DONTNEED,
        AccessHint::NoReuse => libc::POSIX_FADV_NOREUSE,
    }
}

fn list(directory: OwnedFd) -> Result<()> {
    // The size that glibc's `readdir` uses.
    let mut buffer = [MaybeUninit::uninit(); 32 << 10];
    let mut entries = RawDir::new(directory, &mut buffer);
    while let Some(entry) = entries.next() {
        entry?;
    }
    Ok(())
}
