//! The system calls behind every op but a read or a write, which the engines share.

use iocause_core::op::{AccessHint, Op, OpenFlags, SyncKind};
use rustix::fs::{self, Advice, AtFlags, FallocateFlags, Mode, OFlags, RawDir, Timestamps};
use rustix::io::{Errno, Result};
use std::mem::MaybeUninit;
use std::num::NonZeroU64;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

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

pub fn control(file: impl AsFd, op: Op) -> Result<()> {
    match op {
        Op::Sync { kind: SyncKind::All, .. } => fs::fsync(file),
        Op::Sync { kind: SyncKind::Data, .. } => fs::fdatasync(file),
        Op::Sync { kind: SyncKind::Filesystem, .. } => fs::syncfs(file),
        Op::Writeback { offset, len, wait, .. } => write_back(file.as_fd(), offset, len, wait),
        Op::Advise { offset, len, hint, .. } => {
            fs::fadvise(file, offset, NonZeroU64::new(len), advice(hint))
        }
        Op::Truncate { len, .. } => fs::ftruncate(file, len),
        Op::Allocate { offset, len, mode, .. } => {
            fs::fallocate(file, FallocateFlags::from_bits_retain(mode.into()), offset, len)
        }
        _ => Err(Errno::INVAL),
    }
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
    Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)
}

fn write_back(file: BorrowedFd, offset: u64, len: u64, wait: bool) -> Result<()> {
    let waits = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    let flags = libc::SYNC_FILE_RANGE_WRITE | if wait { waits } else { 0 };
    // SAFETY: the call takes no pointer.
    match unsafe { libc::sync_file_range(file.as_raw_fd(), offset as _, len as _, flags) } {
        0 => Ok(()),
        _ => Err(last_errno()),
    }
}

fn advice(hint: AccessHint) -> Advice {
    match hint {
        AccessHint::Normal => Advice::Normal,
        AccessHint::Random => Advice::Random,
        AccessHint::Sequential => Advice::Sequential,
        AccessHint::WillNeed => Advice::WillNeed,
        AccessHint::DontNeed => Advice::DontNeed,
        AccessHint::NoReuse => Advice::NoReuse,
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
