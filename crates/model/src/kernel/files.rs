//! The kernel's files: their names, sizes and places on the disk.

use super::cluster::Cluster;
use super::{Kernel, WHOLE_FILE};
use iocause_cache::policy::ReadAhead;
use iocause_core::FileId;
use iocause_core::range_set::RangeSet;
use iocause_core::units::{GIB, KIB};
use std::ops::Range;

/// Unlike a [`FileId`], it stays with the data through a rename.
pub type InodeNumber = u64;

/// The room that a file is given on the disk. One that outgrows it overlaps the next, which only
/// makes some seeks look shorter.
const DISK_ROOM_BYTES: std::ops::RangeInclusive<u64> = 16 * KIB..=1024 * GIB;

#[derive(Debug)]
pub struct Inode {
    pub name: FileId,
    pub disk_offset: u64,
    pub size_bytes: u64,
    /// The bytes that are not in a hole.
    pub written: RangeSet,
    /// Blocks.
    pub cached: RangeSet,
    /// Blocks.
    pub dirty: RangeSet,
    /// When its latest write to the device ends.
    pub written_at_ns: u64,
    pub cluster: Cluster,
    pub reads_ahead: bool,
    pub scans: Option<Box<ReadAhead>>,
}

impl Kernel {
    /// Makes an empty file, in place of any of that name, with room to grow to `room_bytes`.
    pub fn create(&mut self, file: FileId, room_bytes: u64) -> InodeNumber {
        self.unlink(file);
        let inode = Inode {
            name: file,
            disk_offset: self.next_disk_offset,
            size_bytes: 0,
            written: RangeSet::default(),
            cached: RangeSet::default(),
            dirty: RangeSet::default(),
            written_at_ns: 0,
            cluster: Cluster::default(),
            reads_ahead: true,
            scans: None,
        };
        let room_bytes = room_bytes.clamp(*DISK_ROOM_BYTES.start(), *DISK_ROOM_BYTES.end());
        self.next_disk_offset = self.next_disk_offset.wrapping_add(self.block.round_up(room_bytes));
        self.next_inode += 1;
        self.names.insert(file, self.next_inode);
        self.inodes.insert(self.next_inode, inode);
        self.next_inode
    }

    /// Puts data on the disk, at no cost.
    pub fn lay_out(&mut self, file: FileId, range: Range<u64>) {
        let inode = self.file(file);
        inode.size_bytes = inode.size_bytes.max(range.end);
        inode.written.insert(range);
    }

    /// Caches a range at no cost. Of one too large for memory, the end stays, as after reading it.
    pub fn warm(&mut self, file: FileId, range: Range<u64>) {
        let number = self.number(file);
        let in_file = range.start..range.end.min(self.size_bytes(file));
        let indexes = self.block.indexes(&in_file);
        for index in
            indexes.start.max(indexes.end.saturating_sub(self.capacity_blocks as u64))..indexes.end
        {
            if self.buffers.find((number, index)).is_none() {
                self.admit(0, number, index, 0);
            }
        }
    }

    /// Makes a file clean and cold, at no cost.
    pub fn evict(&mut self, file: FileId) {
        self.discard(file, WHOLE_FILE);
    }

    pub fn size_bytes(&mut self, file: FileId) -> u64 {
        self.file(file).size_bytes
    }

    pub fn truncate(&mut self, file: FileId, size_bytes: u64) {
        self.punch_hole(file, size_bytes..WHOLE_FILE.end);
        self.file(file).size_bytes = size_bytes;
    }

    pub fn punch_hole(&mut self, file: FileId, range: Range<u64>) {
        self.discard(file, range.clone());
        self.file(file).written.remove(range);
    }

    /// Forgets what belongs to a descriptor.
    pub fn close(&mut self, file: FileId) {
        if let Some(inode) = self.names.get(&file).and_then(|number| self.inodes.get_mut(number)) {
            (inode.scans, inode.reads_ahead) = (None, true);
        }
    }

    pub fn unlink(&mut self, file: FileId) {
        if let Some(&number) = self.names.get(&file) {
            self.evict(file);
            self.names.remove(&file);
            self.inodes.remove(&number);
        }
    }

    pub fn rename(&mut self, file: FileId, to: FileId) {
        if file != to {
            let number = self.number(file);
            self.unlink(to);
            self.names.remove(&file);
            self.names.insert(to, number);
            self.inode(number).name = to;
        }
    }

    /// Drops the blocks that lie wholly in `range`, dirty or not.
    fn discard(&mut self, file: FileId, range: Range<u64>) {
        let number = self.number(file);
        let indexes = self
            .block
            .indexes(&(self.block.round_up(range.start)..self.block.round_down(range.end)));
        self.take_dirty(number, indexes.clone());
        self.drop_clean(number, indexes);
    }

    /// A file that was never made is taken to be new and empty.
    pub(super) fn number(&mut self, file: FileId) -> InodeNumber {
        self.names.get(&file).copied().unwrap_or_else(|| self.create(file, 0))
    }

    pub(super) fn inode(&mut self, number: InodeNumber) -> &mut Inode {
        self.inodes.get_mut(&number).expect("a file that is in use has its inode")
    }

    fn file(&mut self, file: FileId) -> &mut Inode {
        let number = self.number(file);
        self.inode(number)
    }
}
