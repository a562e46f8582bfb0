//! What a wait on each kind of descriptor counts as. Each function gives `None` for a file.
//!
//! A live tracer knows a descriptor by its mode, and the reader of a log only by its name.

use iocause_core::event::Activity;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const BLOCK_DEVICES: [&str; 13] = [
    "sd", "vd", "xvd", "hd", "nvme", "mmcblk", "loop", "md", "dm-", "mapper/", "disk/", "zvol/",
    "pmem",
];

/// Without its `device_major`, a character device is taken for a terminal, as most that block are.
pub fn wait_on_mode(mode: libc::mode_t, device_major: Option<u32>) -> Option<Activity> {
    match (mode & libc::S_IFMT, device_major) {
        (libc::S_IFREG | libc::S_IFDIR | libc::S_IFBLK | libc::S_IFLNK, _) => None,
        (libc::S_IFIFO, _) => Some(Activity::Pipe),
        (libc::S_IFSOCK, _) => Some(Activity::Socket),
        // Consoles, /dev/tty and pseudo-terminals.
        (libc::S_IFCHR, None | Some(4 | 5 | 136..=143)) => Some(Activity::Terminal),
        _ => Some(Activity::Other),
    }
}

/// By the text of its link in `/proc/PID/fd`, or the protocol that `strace -yy` puts in its place.
pub fn wait_on_link(link: &Path) -> Option<Activity> {
    match link.as_os_str().as_bytes() {
        [b'/', ..] => wait_on_path(link),
        name if name.starts_with(b"pipe:") => Some(Activity::Pipe),
        b"anon_inode:[timerfd]" => Some(Activity::Timer),
        [b'A'..=b'Z', ..] | [b's', b'o', b'c', b'k', ..] => Some(Activity::Socket),
        _ => Some(Activity::Other),
    }
}

/// By the path that it was opened with.
pub fn wait_on_path(path: &Path) -> Option<Activity> {
    let name = path.as_os_str().as_bytes();
    match name.strip_prefix(b"/dev/") {
        Some(rest) if rest.starts_with(b"shm/") || is_block_device(rest) => None,
        Some(rest) if rest.starts_with(b"pts/") || rest.starts_with(b"tty") => {
            Some(Activity::Terminal)
        }
        Some(_) => Some(Activity::Other),
        None => {
            let is_kernel = path.starts_with("/proc") || path.starts_with("/sys");
            (is_kernel || name.starts_with(b"/memfd:")).then_some(Activity::Other)
        }
    }
}

pub fn is_block_device(name_in_dev: &[u8]) -> bool {
    BLOCK_DEVICES.iter().any(|start| name_in_dev.starts_with(start.as_bytes()))
}
