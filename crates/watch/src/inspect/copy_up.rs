//! Tells whether a call made overlayfs copy a file from a lower layer.
//!
//! The task itself does the copying. So a call that writes no data, and yet dirties about as much
//! as its file holds, has copied that file if the file is on an overlay and was born in the call.

use super::memory::Memory;
use super::requests::{FlagBits, Name, Request};
use iocause_core::{FileId, Op};
use iocause_sys::procfs::{ProcDir, SystemCall};
use rustix::fs::{AtFlags, Mode, OFlags, StatxFlags};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

const OVERLAYFS_MAGIC: u32 = 0x794c_7630;
/// A file's times are as coarse as the kernel's tick.
const TICK: Duration = Duration::from_millis(20);

/// The name that the file has after a call which could copy it up.
pub fn changed_name(request: Request, call: &SystemCall) -> Option<Name> {
    let changes = |op| matches!(op, Op::SetAttributes { .. } | Op::Truncate { .. });
    match request {
        Request::Open { flags: FlagBits::Given(bits), .. }
            if bits as i32 & libc::O_ACCMODE == libc::O_RDONLY
                || bits as i32 & (libc::O_TRUNC | libc::O_EXCL) != 0 =>
        {
            None
        }
        Request::Open { name, .. } | Request::Rename(_, name) => Some(name),
        Request::OnName(name, make) if changes(make(FileId(0), &call.args)) => Some(name),
        Request::OnDescriptor(directory, make) if changes(make(FileId(0), &call.args)) => {
            Some(Name { directory, address: 0 })
        }
        _ => None,
    }
}

/// The size of the file, if a call that began so long `ago` and dirtied so much has copied it.
pub fn copied_bytes(
    (task, memory): (&ProcDir, Memory),
    name: Name,
    ago: Duration,
    dirtied_bytes: u64,
) -> Option<u64> {
    let path = if name.address == 0 { PathBuf::new() } else { memory.path(name.address)? };
    let mut link = PathBuf::from(match name.directory {
        _ if path.is_absolute() => "root".to_owned(),
        libc::AT_FDCWD => "cwd".to_owned(),
        descriptor => format!("fd/{descriptor}"),
    });
    link.extend(path.strip_prefix("/").unwrap_or(&path));
    let file =
        rustix::fs::openat(task, link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    if rustix::fs::fstatfs(&file).ok()?.f_type as u32 != OVERLAYFS_MAGIC {
        return None;
    }
    let wanted = StatxFlags::TYPE | StatxFlags::SIZE | StatxFlags::BLOCKS | StatxFlags::BTIME;
    let status = rustix::fs::statx(&file, "", AtFlags::EMPTY_PATH, wanted).ok()?;
    let born = Duration::new(status.stx_btime.tv_sec.try_into().ok()?, status.stx_btime.tv_nsec);
    let is_new = status.stx_mask & StatxFlags::BTIME.bits() == 0
        || born + ago + TICK >= SystemTime::UNIX_EPOCH.elapsed().ok()?;
    let stored_bytes = status.stx_size.min(status.stx_blocks * 512);
    let is_regular = u32::from(status.stx_mode) & libc::S_IFMT == libc::S_IFREG;
    (is_regular && is_new && stored_bytes > 0 && dirtied_bytes >= stored_bytes / 2)
        .then_some(status.stx_size)
}
