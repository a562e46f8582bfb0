//! The state of an open descriptor.

use super::parse::{number, reread, words};
use std::fs::File;

/// A descriptor's `fdinfo`. An open one tells of whatever has the descriptor's number when it is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DescriptorInfo {
    pub position: u64,
    pub flag_bits: i32,
    /// The mount and the inode number, which kernels before 5.14 do not give.
    pub identity: Option<(u64, u64)>,
    pub has_lease: bool,
}

impl DescriptorInfo {
    pub fn read(file: &File) -> Option<Self> {
        reread::<256, _>(file, |text| {
            let mut fields = words(text);
            let mut next = |label: &[u8], radix| {
                fields.next().filter(|word| *word == label).and(number(fields.next()?, radix))
            };
            Some(Self {
                position: next(b"pos:", 10).unwrap_or(0),
                flag_bits: next(b"flags:", 8)? as i32,
                identity: next(b"mnt_id:", 10).zip(next(b"ino:", 10)),
                has_lease: fields.any(|word| word == b"LEASE"),
            })
        })
    }
}
