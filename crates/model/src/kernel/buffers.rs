//! The buffer cache: whole blocks, evicted in order of last use.

use super::files::InodeNumber;
use super::{Kernel, Purpose};
use iocause_core::event::Direction;
use std::ops::Range;

#[derive(Debug, Default)]
pub struct Buffer {
    /// When its read ends.
    valid_at_ns: u64,
    /// When its latest write to the device ends.
    clean_at_ns: u64,
}

impl Kernel {
    /// Reads whichever of the blocks are missing, and returns when they are all in memory.
    pub(super) fn bring_in(
        &mut self,
        now_ns: u64,
        number: InodeNumber,
        indexes: Range<u64>,
    ) -> u64 {
        let (mut ready_ns, mut index) = (now_ns, indexes.start);
        while index < indexes.end {
            if let Some(place) = self.buffers.find((number, index)) {
                self.buffers.touch(place);
                ready_ns = ready_ns.max(self.buffers[place].valid_at_ns);
                index += 1;
                continue;
            }
            let is_data = self.holds_data(number, index);
            let unlike = (index..indexes.end).find(|next| {
                self.buffers.find((number, *next)).is_some()
                    || self.holds_data(number, *next) != is_data
            });
            let missing = index..unlike.unwrap_or(indexes.end);
            index = missing.end;
            let mut valid_at_ns = now_ns;
            if is_data {
                valid_at_ns = self.submit(
                    now_ns,
                    number,
                    Direction::Read,
                    self.bytes(&missing),
                    Purpose::Call,
                );
            }
            for index in missing {
                ready_ns = ready_ns.max(self.admit(valid_at_ns, number, index, valid_at_ns));
            }
        }
        ready_ns
    }

    /// Returns when the block may be changed.
    pub(super) fn make_dirty(&mut self, now_ns: u64, number: InodeNumber, index: u64) -> u64 {
        let free_at_ns = match self.buffers.find((number, index)) {
            Some(place) => {
                self.buffers.touch(place);
                let buffer = &self.buffers[place];
                // BSD locks a buffer for as long as it is being written.
                buffer.valid_at_ns.max(if self.policy.is_bsd() { buffer.clean_at_ns } else { 0 })
            }
            None => self.admit(now_ns, number, index, 0),
        };
        self.dirty_blocks += self.inode(number).dirty.insert(index..index + 1);
        self.dirty_inodes.insert(number);
        now_ns.max(free_at_ns)
    }

    /// Adds a buffer, and returns when there is room for it.
    pub(super) fn admit(
        &mut self,
        now_ns: u64,
        number: InodeNumber,
        index: u64,
        valid_at_ns: u64,
    ) -> u64 {
        let room_at_ns =
            if self.buffers.len() < self.capacity_blocks { 0 } else { self.evict_oldest(now_ns) };
        let place =
            self.buffers.find_or_insert((number, index), || Buffer { valid_at_ns, clean_at_ns: 0 });
        self.buffers.touch(place);
        self.inode(number).cached.insert(index..index + 1);
        now_ns.max(room_at_ns)
    }

    fn evict_oldest(&mut self, now_ns: u64) -> u64 {
        let Some((number, index)) = self.buffers.oldest() else { return now_ns };
        if self.inode(number).dirty.around(index).is_some() {
            let with_neighbours = index..index + self.block.index(self.device.max_request_bytes);
            self.write_dirty(now_ns, number, with_neighbours, Purpose::Background);
        }
        self.inode(number).cached.remove(index..index + 1);
        self.buffers.remove(&(number, index)).map_or(now_ns, |buffer| buffer.clean_at_ns)
    }

    /// Starts a transfer for each dirty stretch among the blocks.
    pub(super) fn write_dirty(
        &mut self,
        now_ns: u64,
        number: InodeNumber,
        indexes: Range<u64>,
        purpose: Purpose,
    ) {
        for stretch in self.take_dirty(number, indexes) {
            let done_ns =
                self.submit(now_ns, number, Direction::Write, self.bytes(&stretch), purpose);
            self.inode(number).written_at_ns = done_ns;
            for index in stretch {
                if let Some(place) = self.buffers.find((number, index)) {
                    self.buffers[place].clean_at_ns = done_ns;
                }
            }
        }
    }

    pub(super) fn write_all(&mut self, now_ns: u64, purpose: Purpose) {
        for number in std::mem::take(&mut self.dirty_inodes) {
            self.write_dirty(now_ns, number, 0..u64::MAX, purpose);
        }
    }

    pub(super) fn take_dirty(
        &mut self,
        number: InodeNumber,
        indexes: Range<u64>,
    ) -> Vec<Range<u64>> {
        let dirty = &mut self.inode(number).dirty;
        let stretches = dirty.remove(indexes);
        if dirty.is_empty() {
            self.dirty_inodes.remove(&number);
        }
        self.dirty_blocks -=
            stretches.iter().map(|stretch| stretch.end - stretch.start).sum::<u64>();
        stretches
    }

    pub(super) fn drop_clean(&mut self, number: InodeNumber, indexes: Range<u64>) {
        let inode = self.inodes.get_mut(&number).expect("a file that is in use has its inode");
        for index in inode.cached.remove(indexes).into_iter().flatten() {
            if inode.dirty.around(index).is_some() {
                inode.cached.insert(index..index + 1);
            } else {
                self.buffers.remove(&(number, index));
            }
        }
    }

    /// A hole, or space that was only allocated, needs no read.
    fn holds_data(&self, number: InodeNumber, index: u64) -> bool {
        self.inodes[&number].written.within(self.bytes(&(index..index + 1))).next().is_some()
    }

    fn bytes(&self, indexes: &Range<u64>) -> Range<u64> {
        self.block.offset(indexes.start)..self.block.offset(indexes.end)
    }
}
