//! Whether reading a file now would move its access time, for those who may not use `O_NOATIME`.

use rustix::fs::{AtFlags, FileType, StatxFlags, StatxTimestamp, fstatvfs, statx};
use std::os::fd::AsFd;
use std::time::UNIX_EPOCH;

const SAFE_AGE_SECONDS: i64 = 23 * 60 * 60;
/// As `statfs` gives it, which is not the flag's value in `mount`.
const RELATIME: u64 = 0x1000;

/// Under `relatime`, an access time moves only if it is a day old, or not after the last change.
pub(super) fn would_stay(file: impl AsFd) -> bool {
    let Ok(flags) = fstatvfs(&file).map(|mount| mount.f_flag.bits()) else { return false };
    let Ok(status) = statx(&file, c"", AtFlags::EMPTY_PATH, StatxFlags::BASIC_STATS) else {
        return false;
    };
    let is_directory = FileType::from_raw_mode(status.stx_mode.into()) == FileType::Directory;
    let never: u64 = (libc::ST_RDONLY
        | libc::ST_NOATIME
        | if is_directory { libc::ST_NODIRATIME } else { 0 }) as _;
    let time = |stamp: StatxTimestamp| (stamp.tv_sec, stamp.tv_nsec);
    let accessed = time(status.stx_atime);
    let now = UNIX_EPOCH.elapsed().map_or(i64::MAX, |since| since.as_secs().cast_signed());
    flags & never != 0
        || (flags & RELATIME != 0
            && accessed > time(status.stx_mtime).max(time(status.stx_ctime))
            && now.saturating_sub(accessed.0) < SAFE_AGE_SECONDS)
}
