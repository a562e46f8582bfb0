//! The modelled kernel: its calls, each of which takes the time now and gives the time it returns.

mod buffers;
mod cluster;
mod files;

use super::device::{Device, Purpose, Transfer};
use super::{ModelSpec, Policy};
use buffers::Buffer;
use files::{Inode, InodeNumber};
use iocause_cache::policy::{BlockSize, LruMap, Pattern, ReadAhead};
use iocause_core::FileId;
use iocause_core::event::Direction;
use iocause_core::op::{AccessHint, OpenFlags};
use iocause_core::units::{KIB, MIB};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;

/// It ends on a boundary of any block, and far below overflow.
pub const WHOLE_FILE: Range<u64> = 0..1 << 62;

const BSD_CLUSTER_BYTES: u64 = 64 * KIB;
const LINUX_REQUEST_BYTES: u64 = MIB;
const SECTOR: BlockSize = BlockSize::new(512);
/// Linux silently cuts advice to read ahead down to about this.
const MAX_ADVICE_BYTES: u64 = 2 * MIB;
/// Linux starts write-back once a tenth of memory is dirty.
const DIRTY_SHARE_DIVISOR: usize = 10;

#[derive(Debug)]
pub struct Kernel {
    pub device: Device,
    pub block: BlockSize,
    policy: Policy,
    readahead_bytes: u64,
    capacity_blocks: usize,
    names: FxHashMap<FileId, InodeNumber>,
    inodes: FxHashMap<InodeNumber, Inode>,
    next_inode: InodeNumber,
    next_disk_offset: u64,
    buffers: LruMap<(InodeNumber, u64), Buffer>,
    dirty_inodes: BTreeSet<InodeNumber>,
    dirty_blocks: u64,
}

impl Kernel {
    pub fn new(spec: &ModelSpec) -> Self {
        let request_bytes =
            if spec.policy.is_bsd() { BSD_CLUSTER_BYTES } else { LINUX_REQUEST_BYTES };
        Self {
            device: Device::new(spec.disk, request_bytes.max(2 * spec.block_bytes)),
            block: BlockSize::new(spec.block_bytes),
            policy: spec.policy,
            // A larger window would push itself out of memory before its use.
            readahead_bytes: spec.readahead_bytes.min(spec.memory_bytes / 8),
            capacity_blocks: (spec.memory_bytes / spec.block_bytes) as usize,
            names: FxHashMap::default(),
            inodes: FxHashMap::default(),
            next_inode: 0,
            next_disk_offset: 0,
            buffers: LruMap::default(),
            dirty_inodes: BTreeSet::new(),
            dirty_blocks: 0,
        }
    }

    pub fn read(&mut self, now_ns: u64, file: FileId, range: Range<u64>, flags: OpenFlags) -> u64 {
        let number = self.number(file);
        let range = range.start..range.end.min(self.inode(number).size_bytes);
        if range.is_empty() {
            return now_ns;
        }
        if flags.contains(OpenFlags::DIRECT) {
            return self.go_direct(now_ns, number, Direction::Read, range);
        }
        self.inode(number).cluster.note_access(&range);
        let ready_ns = self.bring_in(now_ns, number, self.block.indexes(&range));
        self.read_ahead(now_ns, number, range);
        ready_ns
    }

    pub fn write(&mut self, now_ns: u64, file: FileId, range: Range<u64>, flags: OpenFlags) -> u64 {
        let number = self.number(file);
        if range.is_empty() {
            return now_ns;
        }
        let mut clock_ns = now_ns;
        if flags.contains(OpenFlags::DIRECT) {
            self.inode(number).written.insert(range.clone());
            clock_ns = self.go_direct(clock_ns, number, Direction::Write, range.clone());
        } else {
            self.inode(number).cluster.note_access(&range);
            for (index, bytes) in self.block.pieces(range.clone()) {
                clock_ns = self.change_block(clock_ns, number, index, bytes);
            }
        }
        let inode = self.inode(number);
        inode.size_bytes = inode.size_bytes.max(range.end);
        if flags.is_synchronous() || self.policy == Policy::BsdSync {
            clock_ns = self.flush(clock_ns, file, range, true);
        }
        if self.policy == Policy::BsdSync {
            clock_ns = self.write_inode(clock_ns, file);
        }
        if !self.policy.is_bsd()
            && self.dirty_blocks > (self.capacity_blocks / DIRTY_SHARE_DIVISOR) as u64
        {
            self.write_all(clock_ns, Purpose::Background);
        }
        clock_ns
    }

    /// Starts writing what is dirty in `range`, and perhaps waits for all of the file's writes.
    pub fn flush(&mut self, now_ns: u64, file: FileId, range: Range<u64>, waits: bool) -> u64 {
        let number = self.number(file);
        self.write_dirty(now_ns, number, self.block.indexes(&range), Purpose::Call);
        if waits { now_ns.max(self.inode(number).written_at_ns) } else { now_ns }
    }

    pub fn flush_all(&mut self, now_ns: u64) -> u64 {
        self.write_all(now_ns, Purpose::Call);
        now_ns.max(self.device.idle_at_ns())
    }

    pub fn advise(&mut self, now_ns: u64, file: FileId, range: Range<u64>, hint: AccessHint) {
        let number = self.number(file);
        match hint {
            AccessHint::WillNeed => {
                let end = range
                    .end
                    .min(range.start + MAX_ADVICE_BYTES)
                    .min(self.inode(number).size_bytes);
                self.bring_in(now_ns, number, self.block.indexes(&(range.start..end)));
            }
            AccessHint::DontNeed => {
                let whole_blocks =
                    self.block.round_up(range.start)..self.block.round_down(range.end);
                self.drop_clean(number, self.block.indexes(&whole_blocks));
                self.flush(now_ns, file, range, false);
            }
            AccessHint::Random => self.inode(number).reads_ahead = false,
            AccessHint::Normal | AccessHint::Sequential => self.inode(number).reads_ahead = true,
            AccessHint::NoReuse => {}
        }
    }

    fn change_block(
        &mut self,
        now_ns: u64,
        number: InodeNumber,
        index: u64,
        bytes: Range<u32>,
    ) -> u64 {
        let (start, end) = (self.block.offset(index), self.block.offset(index + 1));
        let changed = start + u64::from(bytes.start)..start + u64::from(bytes.end);
        let written = &mut self.inode(number).written;
        let keeps_old_data = [start..changed.start, changed.end..end]
            .into_iter()
            .any(|rest| written.within(rest).next().is_some());
        let mut clock_ns = now_ns;
        if keeps_old_data {
            clock_ns = self.bring_in(clock_ns, number, index..index + 1);
        }
        clock_ns = self.make_dirty(clock_ns, number, index);
        self.inode(number).written.insert(changed.clone());
        if changed.end == end {
            let (policy, run_blocks) =
                (self.policy, self.block.index(self.device.max_request_bytes));
            if let Some(run) = self.inode(number).cluster.finish_block(policy, index, run_blocks) {
                self.write_dirty(clock_ns, number, run, Purpose::Call);
            }
        }
        clock_ns
    }

    /// These kernels follow forward scans only.
    fn read_ahead(&mut self, now_ns: u64, number: InodeNumber, read: Range<u64>) {
        let (block, window_bytes) = (self.block, self.readahead_bytes);
        let inode = self.inode(number);
        if !inode.reads_ahead {
            return;
        }
        let scans =
            inode.scans.get_or_insert_with(|| Box::new(ReadAhead::new(block, window_bytes)));
        let window = scans
            .observe(read, inode.size_bytes)
            .filter(|window| window.pattern == Pattern::Forward);
        for range in window.iter().flat_map(|window| window.ranges()) {
            self.bring_in(now_ns, number, block.indexes(&range));
        }
    }

    fn go_direct(
        &mut self,
        now_ns: u64,
        number: InodeNumber,
        direction: Direction,
        range: Range<u64>,
    ) -> u64 {
        let indexes = self.block.indexes(&range);
        self.write_dirty(now_ns, number, indexes.clone(), Purpose::Call);
        if direction == Direction::Write {
            self.drop_clean(number, indexes);
        }
        if self.inode(number).written.within(range.clone()).next().is_none() {
            return now_ns;
        }
        let sectors = SECTOR.round_down(range.start)..SECTOR.round_up(range.end);
        self.submit(now_ns, number, direction, sectors, Purpose::Direct)
    }

    /// Inodes are at the start of the disk.
    fn write_inode(&mut self, now_ns: u64, file: FileId) -> u64 {
        let (direction, purpose) = (Direction::Write, Purpose::Inode);
        self.device.submit(
            now_ns,
            0,
            Transfer { file, direction, range: 0..self.block.bytes(), purpose },
        )
    }

    fn submit(
        &mut self,
        now_ns: u64,
        number: InodeNumber,
        direction: Direction,
        range: Range<u64>,
        purpose: Purpose,
    ) -> u64 {
        let &mut Inode { name: file, disk_offset, .. } = self.inode(number);
        self.device.submit(now_ns, disk_offset, Transfer { file, direction, range, purpose })
    }
}
