//! bonnie++'s phases: many small files are made, examined and removed, in order and at random.

use super::syncing::Syncing;
use iocause_core::op::{FileId, Op, OpenFlags, SyncKind};
use iocause_core::units::KIB;
use iocause_workload::builtin::{MAX_FILE_BYTES, pieces};
use iocause_workload::{
    EngineKind, FileSpec, MAX_IO_BYTES, OpStream, ParamError, Params, Phase, Start, Step, Worker,
    Workload,
};
use rand::seq::SliceRandom;
use rand::{RngCore, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};
use std::io::Write;
use std::iter::once;
use std::path::PathBuf;

const MAX_SMALL_FILES: u64 = 1 << 24;
const MAX_DIRECTORIES: u64 = 1 << 16;
/// What a file is taken to use beyond its data: its inode, its entry and a partly filled block.
const OVERHEAD_BYTES: u64 = 4 * KIB;
/// The small files' ids start here, above any that a workload declares.
const FIRST_ID: u32 = 1 << 28;

/// Each order has a set of files of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Sequential,
    Random,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Create,
    /// Also reads a file that is not empty.
    Stat,
    Delete,
}

#[derive(Clone, Copy)]
pub struct SmallFiles {
    count: u32,
    min_bytes: u64,
    max_bytes: u64,
    chunk_bytes: u64,
    directories: u32,
    syncs: bool,
    seed: u64,
    sets: [Option<Set>; 2],
}

#[derive(Clone, Copy)]
struct Set {
    first_directory: FileId,
    exists: bool,
}

impl SmallFiles {
    pub fn take(params: &mut Params, syncing: Syncing, seed: u64) -> Result<Self, ParamError> {
        let count = params.size("files", "16k", 1..=MAX_SMALL_FILES)? as u32;
        let min_bytes = params.size("file_min", "0", 0..=MAX_FILE_BYTES)?;
        let max_bytes =
            params.size("file_max", &min_bytes.to_string(), min_bytes..=MAX_FILE_BYTES)?;
        let chunk_bytes = params.size("file_chunk", "8k", 1..=MAX_IO_BYTES)?;
        let directories = params.size("directories", "1", 1..=MAX_DIRECTORIES)? as u32;
        let syncs = syncing == Syncing::Each;
        Ok(Self {
            count,
            min_bytes,
            max_bytes,
            chunk_bytes,
            directories,
            syncs,
            seed,
            sets: [None; 2],
        })
    }

    pub fn add_phase(
        &mut self,
        workload: &mut Workload,
        name: &str,
        order: Order,
        action: Action,
    ) -> Result<(), ParamError> {
        let set = match self.sets[order as usize] {
            None => self.declare(workload, order, action != Action::Create),
            Some(set) if set.exists != (action == Action::Create) => set,
            Some(set) => {
                let state = if set.exists { "exist already" } else { "have been deleted" };
                return Err(ParamError::Conflict(format!("phases: by {name}, its files {state}")));
            }
        };
        self.sets[order as usize] = Some(Set { exists: action != Action::Delete, ..set });
        workload.phases.push(self.phase(name, set, order, action));
        let sets_in_use = self.sets.iter().flatten().filter(|set| set.exists).count().max(1) as u64;
        let file_bytes = self.min_bytes.midpoint(self.max_bytes) + OVERHEAD_BYTES;
        let needed_bytes = file_bytes.saturating_mul(sets_in_use * u64::from(self.count));
        workload.undeclared_bytes = workload.undeclared_bytes.max(needed_bytes);
        Ok(())
    }

    fn declare(self, workload: &mut Workload, order: Order, exists: bool) -> Set {
        let set = Set { first_directory: FileId(workload.files.len() as u32), exists };
        let name = if order == Order::Sequential { "sequential" } else { "random" };
        for index in 0..self.directories {
            workload.add_file(FileSpec::scratch(format!("{name}.{index}"), Start::Directory));
        }
        if exists {
            workload.setup.push(self.phase("making files", set, order, Action::Create));
        }
        set
    }

    fn phase(self, name: &str, set: Set, order: Order, action: Action) -> Phase {
        let naming = Naming { files: self, set, order };
        let mut worker = Worker::new(name, self.chunk_bytes, move || {
            let mut visits: Vec<u32> = (0..self.count).collect();
            if order == Order::Random {
                let seed = self.seed.wrapping_add(action as u64);
                visits.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
            }
            let lists = order == Order::Sequential && action != Action::Create;
            let listings = (0..if lists { self.directories } else { 0 }).map(move |index| {
                Op::ListDirectory { file: FileId(set.first_directory.0 + index) }
            });
            let ops = visits.into_iter().flat_map(move |index| naming.visit(index, action));
            NamedSteps { naming, steps: listings.chain(ops).map(Step::Do) }
        });
        worker.engine = EngineKind::Sync;
        Phase { is_needed_later: action != Action::Stat, ..Phase::new(name, vec![worker]) }
    }
}

/// Where each file of a set is, and how large.
#[derive(Clone, Copy)]
struct Naming {
    files: SmallFiles,
    set: Set,
    order: Order,
}

impl Naming {
    fn first_id(self) -> u32 {
        FIRST_ID * (1 + self.order as u32)
    }

    fn directory(self, index: u32) -> FileId {
        let per_directory = self.files.count.div_ceil(self.files.directories);
        FileId(self.set.first_directory.0 + index / per_directory)
    }

    fn hash(self, index: u32) -> u64 {
        SplitMix64::seed_from_u64(self.files.seed ^ (u64::from(index) << 32)).next_u64()
    }

    fn visit(self, index: u32, action: Action) -> impl Iterator<Item = Op> {
        let SmallFiles { min_bytes, max_bytes, chunk_bytes, syncs, .. } = self.files;
        let file = FileId(self.first_id() + index);
        let size_bytes = min_bytes + self.hash(index) % (max_bytes - min_bytes + 1);
        let (by_name, flags) = match action {
            Action::Create => {
                (None, Some(OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUSIVE))
            }
            Action::Stat => (Some(Op::Stat { file }), (size_bytes > 0).then_some(OpenFlags::READ)),
            Action::Delete => (Some(Op::Unlink { file }), None),
        };
        let sync = move |file| {
            (syncs && action != Action::Stat).then_some(Op::Sync { file, kind: SyncKind::All })
        };
        let transfer = move |(offset, len)| match action {
            Action::Create => Op::Write { file, offset, len },
            _ => Op::Read { file, offset, len },
        };
        let while_open = move |flags| {
            once(Op::Open { file, flags })
                .chain(pieces(size_bytes, chunk_bytes).map(transfer))
                .chain(sync(file))
                .chain([Op::Close { file }])
        };
        by_name
            .into_iter()
            .chain(flags.into_iter().flat_map(while_open))
            .chain(sync(self.directory(index)))
    }
}

struct NamedSteps<I> {
    naming: Naming,
    steps: I,
}

impl<I: Iterator<Item = Step> + Send> OpStream for NamedSteps<I> {
    fn next(&mut self) -> Option<Step> {
        self.steps.next()
    }

    /// Names in the sequential set sort in the order that they are made, and the others do not.
    fn path(&self, file: FileId, path: &mut PathBuf) {
        let index = file.0 - self.naming.first_id();
        let noise = (self.naming.hash(index) >> 40) as u32;
        let mut name = [0; 14];
        // The name fills the array exactly.
        let _ = match self.naming.order {
            Order::Sequential => write!(&mut name[..], "{index:08}{noise:06x}"),
            Order::Random => write!(&mut name[..], "{noise:06x}{index:08}"),
        };
        path.push(str::from_utf8(&name).unwrap_or_default());
    }

    fn parent(&self, file: FileId) -> Option<FileId> {
        Some(self.naming.directory(file.0 - self.naming.first_id()))
    }
}
