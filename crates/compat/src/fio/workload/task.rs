//! One clone of one job, resolved.

use super::iolog::Log;
use super::random::Seeds;
use super::sizing::Region;
use crate::fio::input::Job;
use crate::fio::input::job::{Distribution, OpenSync, READ, Trim, WRITE};
use iocause_core::op::OpenFlags;
use std::sync::Arc;

#[derive(Debug)]
pub struct Task {
    pub job: Arc<Job>,
    /// Clones count from 1, across all jobs.
    pub number: usize,
    pub regions: Vec<Region>,
    /// `size`, resolved.
    pub size_bytes: u64,
    /// `io_size`, resolved.
    pub io_bytes: Option<u64>,
    /// The most that one pass moves.
    pub pass_bytes: u64,
    /// The most that all passes move.
    pub total_bytes: u64,
    pub seeds: Seeds,
    /// Tells this run's verified blocks from those that an earlier run left.
    pub run_mark: u64,
    /// Whether opening a file drops it from the cache.
    pub invalidates: bool,
    /// Whether it is reported as fio would report it.
    pub is_peer: bool,
    pub log: Option<Arc<Log>>,
}

impl Task {
    pub fn writes(&self) -> bool {
        self.job.writes()
    }

    pub fn reads_back(&self) -> bool {
        let verify = &self.job.verify;
        self.job.access.writes && verify.method.is_some() && verify.reads_back
    }

    pub fn checks_data(&self) -> bool {
        self.job.verify.method.is_some() && self.job.queue.engine.touches_files()
    }

    /// Whether it only reads, or only writes, blocks of one size at uniformly random places in one
    /// file, with nothing between them. That is the job that people measure a device's limit with.
    pub fn is_plain(&self) -> bool {
        let Job { access, flush, pace, verify, .. } = &*self.job;
        let direction = if access.reads { READ } else { WRITE };
        let (least, most) = access.block_bounds(direction);
        self.regions.len() == 1
            && access.reads != access.writes
            && access.is_random
            && access.trim.is_none()
            && (access.run_length, access.random_percent[direction]) == (1, 100)
            && access.distribution == Distribution::Uniform
            && [most, access.alignment_bytes(direction)] == [least; 2]
            && (flush.fsync_every, flush.fdatasync_every) == (0, 0)
            && pace.think.is_zero()
            && verify.method.is_none()
            && !verify.only
    }

    /// Whether a pass ends at `size`. Where each I/O is complete at once, fio goes on until the
    /// files are used up, which takes longer for a mixed job or one whose files are larger.
    pub fn stops_at_size(&self) -> bool {
        let queue = &self.job.queue;
        queue.engine.queues() || (!queue.engine.touches_files() && queue.depth > 1)
    }

    pub fn open_flags(&self) -> OpenFlags {
        self.open_flags_to(self.writes())
    }

    pub fn open_flags_to(&self, write: bool) -> OpenFlags {
        let files = &self.job.files;
        let mut flags = OpenFlags::READ;
        flags.set(OpenFlags::WRITE, write);
        flags.set(OpenFlags::CREATE, write && files.may_create);
        flags.set(OpenFlags::DIRECT, files.direct);
        flags.set(OpenFlags::SYNC, files.sync == OpenSync::All);
        flags.set(OpenFlags::DATA_SYNC, files.sync == OpenSync::Data);
        flags
    }

    /// The most I/Os that one pass is likely to make.
    pub fn most_ios(&self) -> u64 {
        self.pass_bytes / self.job.access.overall_block_bounds().0
    }

    /// What it reads and writes, unless the clock decides that.
    pub fn expected_bytes(&self) -> Option<u64> {
        if self.job.queue.engine.file_action().is_some() {
            return None;
        }
        if let Some(log) = &self.log {
            return Some(log.total_bytes);
        }
        let (amount, most) = (&self.job.amount, self.job.access.overall_block_bounds().1);
        let by_count = amount.number_ios.saturating_mul(amount.loops).saturating_mul(most);
        let bytes = if by_count > 0 { by_count.min(self.total_bytes) } else { self.total_bytes };
        let is_doubled = (self.reads_back() && self.writes() && !self.job.access.reads)
            || self.job.access.trim == Some(Trim::ThenWrite);
        (!amount.time_based).then(|| bytes.saturating_mul(1 + u64::from(is_doubled)))
    }
}
