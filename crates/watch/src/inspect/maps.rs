//! Reads which files a task has mapped, and where.

use super::files::without_deleted_mark;
use iocause_sys::procfs::ProcDir;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// A mapping of a file.
pub struct Region {
    addresses: Range<u64>,
    pub is_code: bool,
    pub is_writable: bool,
    pub path: PathBuf,
}

pub fn regions(task: &ProcDir) -> Vec<Region> {
    let region = |line: &[u8]| {
        let (fields, path) = line.split_at(memchr::memchr(b'/', line)?);
        let mut fields = std::str::from_utf8(fields).ok()?.split([' ', '-']);
        let mut address = || u64::from_str_radix(fields.next()?, 16).ok();
        let addresses = address()?..address()?;
        let access = line.split(|byte| *byte == b' ').nth(1)?;
        Some(Region {
            addresses,
            is_code: access.contains(&b'x'),
            is_writable: access.contains(&b'w') && access.contains(&b's'),
            path: without_deleted_mark(OsStr::from_bytes(path).into()),
        })
    };
    task.read("maps").unwrap_or_default().split(|byte| *byte == b'\n').filter_map(region).collect()
}

pub fn path_mapped_at(task: &ProcDir, address: u64) -> Option<PathBuf> {
    regions(task).into_iter().find(|region| region.addresses.contains(&address)).map(|it| it.path)
}
