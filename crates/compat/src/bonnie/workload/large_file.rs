//! Bonnie's passes over one large file.

use super::syncing::Syncing;
use iocause_core::op::{FileId, Op, OpenFlags, SyncKind};
use iocause_workload::builtin::{MAX_FILE_BYTES, pieces};
use iocause_workload::{
    EngineKind, FileSpec, MAX_IO_BYTES, MAX_WORKERS, OpStream, ParamError, Params, Phase, Start,
    Step, Worker, Workload,
};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::hint::black_box;
use std::iter::once;

/// One seek in this many writes its chunk back.
const SEEKS_PER_REWRITE: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    Putc,
    Rewrite,
    Write,
    Getc,
    Read,
    Seek,
}

#[derive(Clone, Copy)]
pub struct LargeFile {
    size_bytes: u64,
    chunk_bytes: u64,
    /// How much the two passes by character move, and how much they move in each call.
    char_bytes: u64,
    char_buffer_bytes: u64,
    seeks: u64,
    seekers: u64,
    block_flags: OpenFlags,
    syncing: Syncing,
    seed: u64,
    /// The file once it is declared, and its length after the phases so far.
    state: Option<(FileId, u64)>,
}

impl LargeFile {
    pub fn take(params: &mut Params, syncing: Syncing, seed: u64) -> Result<Self, ParamError> {
        let size_bytes = params.size("size", "256m", 1..=MAX_FILE_BYTES)?;
        let directs = [("0", OpenFlags::empty()), ("1", OpenFlags::DIRECT)];
        Ok(Self {
            size_bytes,
            chunk_bytes: params.size("chunk", "16k", 1..=MAX_IO_BYTES)?.min(size_bytes),
            char_bytes: params
                .size("char_size", &size_bytes.to_string(), 1..=MAX_FILE_BYTES)?
                .min(size_bytes),
            char_buffer_bytes: params.size("char_buffer", "4k", 1..=MAX_IO_BYTES)?,
            seeks: params.size("seeks", "4000", 1..=u64::from(u32::MAX))?,
            seekers: params.size("seekers", "3", 1..=MAX_WORKERS as u64)?,
            block_flags: params.choice("direct", "0", &directs)?,
            syncing,
            seed,
            state: None,
        })
    }

    pub fn add_phase(&mut self, workload: &mut Workload, name: &str, pass: Pass) {
        let is_by_char = matches!(pass, Pass::Putc | Pass::Getc);
        let pass_bytes = if is_by_char { self.char_bytes } else { self.size_bytes };
        let creates = matches!(pass, Pass::Putc | Pass::Write);
        let (file, length) = match self.state {
            Some((file, _)) if creates => (file, pass_bytes),
            Some((file, length)) if length >= pass_bytes => (file, length),
            // No earlier phase leaves what this one needs, so it is laid out beforehand.
            _ => {
                let start = if creates { Start::Absent } else { Start::written(self.size_bytes) };
                let spec = FileSpec::scratch(format!("bonnie.{}", workload.files.len()), start);
                let file = workload.add_file(FileSpec { grows_to_bytes: self.size_bytes, ..spec });
                (file, if creates { pass_bytes } else { self.size_bytes })
            }
        };
        self.state = Some((file, length));
        let mut workers = match pass {
            Pass::Seek => (0..self.seekers).map(|index| self.seeker(file, index)).collect(),
            _ => vec![self.scanner(file, name, pass, pass_bytes)],
        };
        workers.iter_mut().for_each(|worker| worker.engine = EngineKind::Sync);
        workload.phases.push(Phase {
            evicts: vec![file],
            is_needed_later: creates,
            ..Phase::new(name, workers)
        });
    }

    fn scanner(self, file: FileId, name: &str, pass: Pass, pass_bytes: u64) -> Worker {
        let is_by_char = matches!(pass, Pass::Putc | Pass::Getc);
        let (piece_bytes, extra_flags) = match is_by_char {
            true => (self.char_buffer_bytes, OpenFlags::empty()),
            false => (self.chunk_bytes, self.block_flags),
        };
        let flags = match pass {
            Pass::Putc | Pass::Write => OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::TRUNCATE,
            Pass::Getc | Pass::Read => OpenFlags::READ,
            Pass::Rewrite | Pass::Seek => OpenFlags::READ | OpenFlags::WRITE,
        };
        let (reads, writes) = (flags.contains(OpenFlags::READ), flags.contains(OpenFlags::WRITE));
        let steps = move || {
            let visit = move |(offset, len)| {
                let read = reads.then_some(Op::Read { file, offset, len });
                read.into_iter().chain(writes.then_some(Op::Write { file, offset, len }))
            };
            let visits = pieces(pass_bytes, piece_bytes).flat_map(visit);
            self.while_open(file, flags | extra_flags, visits)
        };
        let mut worker = match is_by_char {
            true => {
                Worker::new(name, piece_bytes, move || ByCharacter { steps: steps(), tally: 0 })
            }
            false => Worker::of_steps(name, piece_bytes, steps),
        };
        worker.expected_bytes = Some(pass_bytes * (u64::from(reads) + u64::from(writes)));
        worker
    }

    fn seeker(self, file: FileId, index: u64) -> Worker {
        let (len, chunks) = (self.chunk_bytes, self.size_bytes / self.chunk_bytes);
        let own_seeks = move || (index..self.seeks).step_by(self.seekers as usize).enumerate();
        let mut worker = Worker::of_steps(format!("seeker {index}"), len, move || {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(self.seed.wrapping_add(index));
            let seek = move |(count, _): (usize, u64)| {
                let offset = random.random_range(0..chunks) * len;
                let rewrites = (count as u64 + 1).is_multiple_of(SEEKS_PER_REWRITE);
                let syncs = rewrites && self.syncing == Syncing::Each;
                once(Op::Read { file, offset, len })
                    .chain(rewrites.then_some(Op::Write { file, offset, len }))
                    .chain(syncs.then_some(Op::Sync { file, kind: SyncKind::All }))
            };
            let flags = OpenFlags::READ | OpenFlags::WRITE | self.block_flags;
            self.while_open(file, flags, own_seeks().flat_map(seek))
        });
        let seeks = self.seeks.div_ceil(self.seekers);
        worker.expected_bytes = (seeks + seeks / SEEKS_PER_REWRITE).checked_mul(len);
        worker
    }

    fn while_open(
        self,
        file: FileId,
        flags: OpenFlags,
        ops: impl Iterator<Item = Op>,
    ) -> impl Iterator<Item = Step> {
        let syncs = flags.contains(OpenFlags::WRITE) && self.syncing != Syncing::None;
        once(Op::Open { file, flags })
            .chain(ops)
            .chain(syncs.then_some(Op::Sync { file, kind: SyncKind::All }))
            .chain([Op::Close { file }])
            .map(Step::Do)
    }
}

/// Handles its buffers one byte at a time, as `putc` and `getc` do. That cost is the point.
struct ByCharacter<I> {
    steps: I,
    tally: u8,
}

impl<I: Iterator<Item = Step> + Send> OpStream for ByCharacter<I> {
    fn next(&mut self) -> Option<Step> {
        self.steps.next()
    }

    fn fill(&mut self, _: FileId, _: u64, buffer: &mut [u8]) {
        buffer.iter_mut().for_each(|byte| *byte = black_box(byte.wrapping_add(1)));
    }

    fn check(&mut self, _: FileId, _: u64, data: &[u8]) -> Result<(), String> {
        self.tally = data.iter().fold(self.tally, |tally, byte| tally ^ black_box(*byte));
        Ok(())
    }
}
