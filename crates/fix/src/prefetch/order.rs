//! The orders in which programs visit the entries of a directory.

use super::handle::DirectoryEntry;
use rustix::fs::FileType;
use std::cmp::Ordering;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Key {
    /// As the directory gives them: `tar`, `du`, `grep -r`, `find`.
    Listed,
    /// `rsync`, a shell's glob, and most programs that sort.
    Name,
    /// `cp -r`, and GNU's tools in very large directories.
    Inode,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Order {
    key: Key,
    /// As `rsync` and Python's `os.walk` do.
    has_files_first: bool,
}

impl Order {
    /// The commonest first.
    pub const ALL: [Self; 6] = [
        Self { key: Key::Listed, has_files_first: false },
        Self { key: Key::Name, has_files_first: false },
        Self { key: Key::Inode, has_files_first: false },
        Self { key: Key::Listed, has_files_first: true },
        Self { key: Key::Name, has_files_first: true },
        Self { key: Key::Inode, has_files_first: true },
    ];

    /// Compares two places in a listing.
    pub fn compare(self, listing: &[DirectoryEntry], a: usize, b: usize) -> Ordering {
        let is_late =
            |place: usize| self.has_files_first && listing[place].kind == FileType::Directory;
        let by_key = || match self.key {
            Key::Listed => Ordering::Equal,
            Key::Name => listing[a].name.cmp(&listing[b].name),
            Key::Inode => listing[a].inode_number.cmp(&listing[b].inode_number),
        };
        is_late(a).cmp(&is_late(b)).then_with(by_key).then(a.cmp(&b))
    }

    /// The places that come after `after`, or all of them, in this order.
    pub fn places(self, listing: &[DirectoryEntry], after: Option<usize>) -> Vec<usize> {
        let is_later =
            |place: &usize| after.is_none_or(|it| self.compare(listing, it, *place).is_lt());
        let mut places: Vec<usize> = (0..listing.len()).filter(is_later).collect();
        places.sort_unstable_by(|a, b| self.compare(listing, *a, *b));
        places
    }
}
