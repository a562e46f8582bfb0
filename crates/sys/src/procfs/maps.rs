//! Reads which files a task has mapped, and where.

use super::directory::ProcDir;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// A mapping of a file.
pub struct Region {
    pub addresses: Range<u64>,
    /// Where in the file it begins.
    pub offset: u64,
    pub is_code: bool,
    pub is_writable: bool,
    pub path: PathBuf,
}

pub fn regions(task: &ProcDir) -> Vec<Region> {
    let region = |line: &[u8]| {
        let (fields, path) = line.split_at(memchr::memchr(b'/', line)?);
        let mut fields = std::str::from_utf8(fields).ok()?.split(' ');
        let number = |digits| u64::from_str_radix(digits, 16).ok();
        let ((start, end), access) = (fields.next()?.split_once('-')?, fields.next()?);
        Some(Region {
            addresses: number(start)?..number(end)?,
            offset: number(fields.next()?)?,
            is_code: access.contains('x'),
            is_writable: access.contains('w') && access.contains('s'),
            path: OsStr::from_bytes(path).into(),
        })
    };
    task.read("maps").unwrap_or_default().split(|byte| *byte == b'\n').filter_map(region).collect()
}
