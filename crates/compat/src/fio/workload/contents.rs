//! The bytes that a job writes, and the check of those that it reads.

use super::header;
use super::random::Choice;
use super::task::Task;
use crate::fio::input::job::{Method, Pattern, WRITE};
use rand::{RngCore, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::sync::Arc;

/// Devices deduplicate whole sectors, so one changed word in each is enough to defeat that.
const SECTOR_BYTES: usize = 512;

pub struct Contents {
    task: Arc<Task>,
    rng: Xoshiro256PlusPlus,
    /// The job's pattern, with the offset of the block in hand.
    pattern: Pattern,
    interval_bytes: usize,
}

impl Contents {
    pub fn new(task: Arc<Task>) -> Self {
        let job = &task.job;
        let pattern =
            if job.verify.method.is_some() { &job.verify.pattern } else { &job.data.pattern };
        Self {
            rng: Xoshiro256PlusPlus::seed_from_u64(task.seeds.seed(Choice::Contents)),
            pattern: pattern.clone(),
            interval_bytes: interval_bytes(
                &job.access.block_bounds(WRITE),
                job.verify.interval_bytes,
            ),
            task,
        }
    }

    pub fn fill(&mut self, offset: u64, buffer: &mut [u8]) {
        self.set_offset(offset);
        let (data, method) = (&self.task.job.data, self.task.job.verify.method);
        let has_pattern = !self.pattern.bytes.is_empty();
        if data.compress_percent > 0 && !(has_pattern && method.is_some()) {
            self.fill_compressible(buffer);
        } else if has_pattern || (data.zeros && method.is_none()) {
            repeat(&self.pattern.bytes, buffer);
        } else if data.refill || method.is_some() {
            self.rng.fill_bytes(buffer);
        } else if data.scramble {
            for sector in buffer.as_chunks_mut::<SECTOR_BYTES>().0 {
                sector[..8].copy_from_slice(&self.rng.next_u64().to_le_bytes());
            }
        }
        if let Some(method) = method.filter(|method| header::len(*method) > 0) {
            for (index, block) in buffer.chunks_mut(self.interval_bytes).enumerate() {
                let offset = offset + (index * self.interval_bytes) as u64;
                header::write(method, offset, self.task.run_mark, block);
            }
        }
    }

    /// Each chunk is noise, then the pattern or zeros for the compressible share.
    fn fill_compressible(&mut self, buffer: &mut [u8]) {
        let data = &self.task.job.data;
        let chunk_bytes =
            if data.compress_chunk_bytes == 0 { u64::MAX } else { data.compress_chunk_bytes };
        for chunk in buffer.chunks_mut(chunk_bytes as usize) {
            let noise_bytes = chunk.len() * (100 - data.compress_percent as usize) / 100;
            let (noise, rest) = chunk.split_at_mut(noise_bytes);
            self.rng.fill_bytes(noise);
            repeat(&self.pattern.bytes, rest);
        }
    }

    pub fn check(&mut self, offset: u64, data: &[u8]) -> Result<(), String> {
        let verify = &self.task.job.verify;
        let Some(method) = verify.method.filter(|method| *method != Method::Null) else {
            return Ok(());
        };
        let run_mark = Some(self.task.run_mark).filter(|_| self.task.writes());
        self.set_offset(offset);
        let mut start = 0;
        while start < data.len() {
            let (rest, at) = (&data[start..], offset + start as u64);
            let failed = |problem| format!("verify failed in the block at offset {at}: {problem}");
            let (skipped, len) = match header::len(method) {
                0 => (0, rest.len()),
                len if len > rest.len() => return Ok(()),
                len => (len, header::check(method, at, run_mark, rest).map_err(failed)?),
            };
            self.check_pattern(start + skipped, &rest[skipped..len], offset).map_err(failed)?;
            start += len;
        }
        Ok(())
    }

    /// `data` begins `start` bytes into a read at `offset`.
    fn check_pattern(&self, start: usize, data: &[u8], offset: u64) -> Result<(), String> {
        let pattern = &self.pattern.bytes;
        if pattern.is_empty() {
            return Ok(());
        }
        let expected = || pattern.iter().cycle().skip(start % pattern.len());
        let (first, later) = data.split_at(pattern.len().min(data.len()));
        let starts_well = first.iter().zip(expected()).all(|(found, expected)| found == expected);
        if starts_well && data.starts_with(later) {
            return Ok(());
        }
        let mut pairs = data.iter().zip(expected()).zip(offset + start as u64..);
        pairs.find(|((found, expected), _)| found != expected).map_or(
            Ok(()),
            |((found, expected), at)| {
                Err(format!("byte {at} is {found:#04x}, where the pattern has {expected:#04x}"))
            },
        )
    }

    fn set_offset(&mut self, offset: u64) {
        for &slot in &self.pattern.offset_slots {
            self.pattern.bytes[slot..slot + 8].copy_from_slice(&offset.to_le_bytes());
        }
    }
}

/// The distance between headers: what was asked for if it divides every write, or else the
/// largest that does.
pub fn interval_bytes(&(least, most): &(u64, u64), asked: Option<u64>) -> usize {
    let (mut divisor, mut rest) = (most, least);
    while rest > 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    asked.filter(|asked| divisor.is_multiple_of(*asked)).unwrap_or(divisor) as usize
}

/// An empty pattern is zeros.
fn repeat(pattern: &[u8], buffer: &mut [u8]) {
    let mut filled = pattern.len().min(buffer.len());
    if filled == 0 {
        return buffer.fill(0);
    }
    buffer[..filled].copy_from_slice(&pattern[..filled]);
    while filled < buffer.len() {
        let len = filled.min(buffer.len() - filled);
        buffer.copy_within(..len, filled);
        filled += len;
    }
}
