//! How fio divides `size`, `filesize` and `offset` among a job's files.

use super::catalog::Catalog;
use super::random::Tausworthe;
use crate::fio::input::Job;
use crate::fio::input::job::Extent;
use iocause_core::op::{FileId, Op};
use iocause_workload::{DISCARD, PUNCH_HOLE};

/// No file can be longer, and sums of sizes below it cannot overflow.
const MAX_END_BYTES: u64 = 1 << 62;

/// The part of one file that a job uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Region {
    pub file: FileId,
    pub start: u64,
    pub len: u64,
    /// The whole file's size.
    pub file_bytes: u64,
    pub is_device: bool,
}

impl Region {
    pub fn trim(self, offset: u64, len: u64) -> Op {
        Op::Allocate {
            file: self.file,
            offset,
            len,
            mode: if self.is_device { DISCARD } else { PUNCH_HOLE },
        }
    }
}

pub struct Sizes {
    pub regions: Vec<Region>,
    /// What one pass moves.
    pub size_bytes: u64,
    pub io_bytes: Option<u64>,
}

/// The sizes for one clone, given what earlier jobs have made of the files.
pub fn sizes(
    job: &Job,
    clone: u32,
    ids: &[FileId],
    catalog: &mut Catalog,
    generator: &mut Tausworthe,
) -> Sizes {
    let block_bytes = job.access.overall_block_bounds().0;
    let asked_bytes = if let Extent::Bytes(bytes) = job.amount.size { bytes } else { 0 };
    let count = ids.len() as u64;
    let mut spare_blocks = asked_bytes % count / block_bytes;
    let mut regions = Vec::with_capacity(ids.len());
    let mut whole_bytes = 0u64;
    for &file in ids {
        let entry = catalog.entry(file);
        let present_bytes = match (entry.size_bytes, asked_bytes) {
            _ if !job.queue.engine.touches_files() => asked_bytes / count,
            // With no size of its own, a job takes the size that an earlier writer will leave.
            (0, 0) => entry.spec.grows_to_bytes,
            (size_bytes, _) => size_bytes,
        };
        let start = start(job, clone, present_bytes, entry.is_device());
        let mut len = match job.files.size_range {
            None if asked_bytes >= count => {
                let takes_spare = spare_blocks > 0;
                spare_blocks -= u64::from(takes_spare);
                asked_bytes / count + if takes_spare { block_bytes } else { 0 }
            }
            Some((low, high)) if !(low..=high).contains(&present_bytes) => {
                let drawn = if low == high { low } else { low + generator.below(high - low) };
                let spare_bytes = if low == high { 0 } else { drawn % block_bytes };
                (drawn - spare_bytes).saturating_sub(start)
            }
            _ => present_bytes.saturating_sub(start),
        };
        whole_bytes = whole_bytes.saturating_add(start + len);
        if let Extent::Percent(percent @ 1..100) = job.amount.size {
            len = share(start + len, percent).min(len) / block_bytes * block_bytes;
        }
        let is_bounded = entry.is_device() && present_bytes > 0;
        let file_bytes = if is_bounded { present_bytes } else { present_bytes.max(start + len) };
        regions.push(Region { file, start, len, file_bytes, is_device: entry.is_device() });
    }
    let total_bytes = regions.iter().fold(0u64, |sum, region| sum.saturating_add(region.len));
    let io_bytes = match job.amount.io_size {
        Extent::Bytes(bytes) => bytes,
        Extent::Percent(percent) => share(whole_bytes, percent) / block_bytes * block_bytes,
    };
    let size_bytes = if asked_bytes == 0 { total_bytes } else { asked_bytes.min(total_bytes) };
    Sizes { regions, size_bytes, io_bytes: Some(io_bytes).filter(|bytes| *bytes > 0) }
}

fn share(bytes: u64, percent: u64) -> u64 {
    (u128::from(bytes) * u128::from(percent) / 100) as u64
}

fn start(job: &Job, clone: u32, file_bytes: u64, is_device: bool) -> u64 {
    let access = &job.access;
    if job.files.append && !is_device {
        return file_bytes.min(MAX_END_BYTES);
    }
    let [offset, increment] = [access.offset, access.offset_increment].map(|extent| match extent {
        Extent::Bytes(bytes) => bytes,
        Extent::Percent(percent) => share(file_bytes, percent),
    });
    let start = increment.saturating_mul(clone.into()).saturating_add(offset).min(MAX_END_BYTES);
    match (access.offset, access.offset_increment) {
        (Extent::Bytes(_), Extent::Bytes(_)) => start,
        _ => start
            .next_multiple_of(access.offset_align_bytes.unwrap_or(access.overall_block_bounds().0)),
    }
}
