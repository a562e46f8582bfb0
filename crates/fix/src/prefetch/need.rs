//! What a program can wait for, and what can be fetched for it.

use rustix::fs::Statx;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// The most that one [`Need::Data`] in a list covers.
pub const MAX_RANGE_BYTES: u64 = 2 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Need {
    /// The inode, and the directory blocks that lead to it. The name need not exist.
    Inode,
    /// The entries of a directory.
    Listing,
    Data(Range<u64>),
}

/// A thread was caught asleep, in need of this.
#[derive(Debug, Clone)]
pub struct Sighting {
    /// Absolute, with no symbolic link above its last name.
    pub path: Arc<Path>,
    pub need: Need,
    /// The read calls that all of the program's processes have made so far.
    pub read_calls: u64,
    /// Its process has just asked the device for something. Otherwise it waits for a read of ours.
    pub has_read: bool,
}

/// Tells whether a file has changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    pub inode_number: u64,
    pub size_bytes: u64,
    pub modified_ns: i64,
}

impl Stamp {
    pub fn of(status: &Statx) -> Self {
        let seconds_ns = status.stx_mtime.tv_sec.wrapping_mul(1_000_000_000);
        Self {
            inode_number: status.stx_ino,
            size_bytes: status.stx_size,
            modified_ns: seconds_ns.wrapping_add(status.stx_mtime.tv_nsec.into()),
        }
    }

    /// Inode numbers do not count, because each copy of a container's image has its own.
    pub fn is_unchanged(self, now: Self) -> bool {
        (self.size_bytes, self.modified_ns) == (now.size_bytes, now.modified_ns)
    }

    /// As a database's file is, whose pages then mostly stay where they were.
    pub fn is_updated_in_place(self, now: Self) -> bool {
        (self.inode_number, self.size_bytes) == (now.inode_number, now.size_bytes)
            && self.modified_ns != now.modified_ns
    }
}
