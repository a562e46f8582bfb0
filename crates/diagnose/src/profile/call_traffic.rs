//! Ties device traffic to the call that caused it.

use super::tally::Tally;
use iocause_core::event::{Direction, StackId, Traffic};
use iocause_core::op::FileId;

const MAX_CAUSED_RANGES: usize = 64;

/// The traffic that a task has caused since its last call.
#[derive(Debug, Default)]
pub(super) struct CallTraffic {
    pub cached_reads: Tally,
    read_file: Option<FileId>,
    pub read_ranges: Vec<(u64, u64)>,
    pub read_stack: Option<StackId>,
    pub first_read_ns: Option<u64>,
    pub first_write_ns: Option<u64>,
    pub cached_write_bytes: u64,
    pub has_direct: bool,
}

impl CallTraffic {
    pub fn is_empty(&self) -> bool {
        self.first_read_ns.is_none() && self.first_write_ns.is_none() && !self.has_direct
    }

    pub fn clear(&mut self) {
        let mut read_ranges = std::mem::take(&mut self.read_ranges);
        read_ranges.clear();
        *self = Self { read_ranges, ..Self::default() };
    }

    pub fn add(&mut self, traffic: &Traffic) {
        if traffic.is_direct {
            self.has_direct = true;
        } else if traffic.direction == Direction::Write {
            self.cached_write_bytes = self.cached_write_bytes.saturating_add(traffic.bytes);
            self.first_write_ns.get_or_insert(traffic.time_ns);
        } else {
            // Reads of another file belong to something else, such as a fault on the call's buffer.
            if self.read_file != traffic.file {
                self.clear();
                self.read_file = traffic.file;
            }
            self.cached_reads.record(traffic.requests.unwrap_or(0).into(), traffic.bytes, 0);
            self.first_read_ns.get_or_insert(traffic.time_ns);
            self.read_stack = traffic.stack.or(self.read_stack);
            if self.read_ranges.len() < MAX_CAUSED_RANGES {
                self.read_ranges.extend(traffic.offset.map(|offset| (offset, traffic.bytes)));
            }
        }
    }

    pub fn reads_of(&self, file: FileId) -> Option<Tally> {
        let is_this_file = self.read_file.is_none_or(|read| read == file);
        (self.cached_reads.bytes > 0 && is_this_file).then_some(self.cached_reads)
    }
}
