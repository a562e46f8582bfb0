//! A disk that serves requests one at a time, in the order they come.

use iocause_core::FileId;
use iocause_core::disk::{Disk, DiskCosts};
use iocause_core::event::Direction;
use std::ops::Range;

/// Why a transfer is made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The cache moves data for the call that is being made.
    Call,
    Direct,
    /// The cache makes room, or limits its dirty data.
    Background,
    Inode,
}

/// A contiguous part of a file, moved in as few requests as the kernel allows.
#[derive(Debug, Clone)]
pub struct Transfer {
    pub file: FileId,
    pub direction: Direction,
    pub range: Range<u64>,
    pub purpose: Purpose,
}

#[derive(Debug, Clone)]
pub struct Served {
    pub transfer: Transfer,
    pub requests: u64,
    pub done_ns: u64,
}

#[derive(Debug)]
pub struct Device {
    disk: Disk,
    pub max_request_bytes: u64,
    idle_at_ns: u64,
    /// For the owner to take after each op.
    pub served: Vec<Served>,
}

impl Device {
    pub fn new(costs: DiskCosts, max_request_bytes: u64) -> Self {
        Self { disk: Disk::new(costs), max_request_bytes, idle_at_ns: 0, served: Vec::new() }
    }

    pub fn idle_at_ns(&self) -> u64 {
        self.idle_at_ns
    }

    /// Queues a transfer for a file that begins at `disk_offset`, and returns when it will be done.
    pub fn submit(&mut self, now_ns: u64, disk_offset: u64, transfer: Transfer) -> u64 {
        let (mut done_ns, mut requests) = (self.idle_at_ns.max(now_ns), 0);
        for start in transfer.range.clone().step_by(self.max_request_bytes as usize) {
            let bytes = (transfer.range.end - start).min(self.max_request_bytes);
            done_ns =
                done_ns.saturating_add(self.disk.serve(disk_offset.wrapping_add(start), bytes));
            requests += 1;
        }
        self.idle_at_ns = done_ns;
        self.served.push(Served { transfer, requests, done_ns });
        done_ns
    }
}
