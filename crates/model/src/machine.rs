//! Carries out ops on the modelled kernel, through the library where one is asked for.

use super::kernel::{Kernel, WHOLE_FILE};
use super::library::Library;
use super::{ModelSpec, Policy};
use iocause_cache::policy::planner::{Backing, DEFAULT_BUDGET_BYTES};
use iocause_core::op::{FileId, Op, OpenFlags, SyncKind};
use iocause_workload::Layer;
use std::collections::BTreeMap;
use std::ops::Range;

/// Round figures for a system call and for copying, so that work in memory also takes time.
const CALL_NS: u64 = 500;
const COPIED_BYTES_PER_NS: u64 = 8;
/// The most that Linux moves in one call.
const MAX_CALL_BYTES: u64 = 0x7fff_f000;
const FALLOC_KEEP_SIZE: u8 = 0x01;
/// `FALLOC_FL_PUNCH_HOLE` and `FALLOC_FL_ZERO_RANGE`.
const FALLOC_DISCARDS: u8 = 0x02 | 0x10;

/// How a task reaches a file.
#[derive(Debug, Clone, Copy)]
pub struct Access {
    pub flags: OpenFlags,
    /// Through a mapping, where a write first faults its whole page in.
    pub is_mapped: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Completion {
    pub done_ns: u64,
    pub moved_bytes: u64,
}

#[derive(Debug)]
pub struct Machine {
    pub kernel: Kernel,
    backing: Option<Backing>,
    budget_bytes: u64,
    libraries: BTreeMap<FileId, Library>,
}

impl Machine {
    pub fn new(spec: &ModelSpec, layer: Layer) -> Self {
        let backing = match layer {
            Layer::CachedDirect => Some(Backing::Direct),
            Layer::Cached => Some(Backing::Buffered),
            Layer::None => (spec.policy == Policy::DeferredFill).then_some(Backing::Buffered),
        };
        let budget_bytes = (DEFAULT_BUDGET_BYTES as u64).min(spec.memory_bytes);
        Self { kernel: Kernel::new(spec), backing, budget_bytes, libraries: BTreeMap::new() }
    }

    pub fn apply(&mut self, now_ns: u64, op: Op, access: Access) -> Completion {
        let now_ns = now_ns.saturating_add(CALL_NS);
        let (done_ns, moved_bytes) = match op {
            Op::Read { file, offset, len } => {
                self.read(now_ns, file, span(offset, len.min(MAX_CALL_BYTES)), access)
            }
            Op::Write { file, offset, len } => {
                self.write(now_ns, file, span(offset, len.min(MAX_CALL_BYTES)), access)
            }
            _ => (self.manage(now_ns, op), 0),
        };
        Completion {
            done_ns: done_ns.saturating_add(moved_bytes / COPIED_BYTES_PER_NS),
            moved_bytes,
        }
    }

    fn read(&mut self, now_ns: u64, file: FileId, range: Range<u64>, access: Access) -> (u64, u64) {
        let (done_ns, size_bytes) = match self.library(file, access) {
            (kernel, Some(library)) => {
                (library.read(kernel, now_ns, range.clone()), library.size_bytes())
            }
            (kernel, None) => {
                (kernel.read(now_ns, file, range.clone(), access.flags), kernel.size_bytes(file))
            }
        };
        (done_ns, range.end.min(size_bytes).saturating_sub(range.start))
    }

    fn write(
        &mut self,
        now_ns: u64,
        file: FileId,
        mut range: Range<u64>,
        access: Access,
    ) -> (u64, u64) {
        let (kernel, library) = self.library(file, access);
        if access.flags.contains(OpenFlags::APPEND) {
            let end = library
                .as_ref()
                .map_or_else(|| kernel.size_bytes(file), |library| library.size_bytes());
            range = span(end, range.end - range.start);
        }
        let moved_bytes = range.end - range.start;
        let Some(library) = library else {
            let faulted_ns = if access.is_mapped {
                kernel.read(now_ns, file, range.clone(), access.flags)
            } else {
                now_ns
            };
            return (kernel.write(faulted_ns, file, range, access.flags), moved_bytes);
        };
        let mut done_ns = library.write(kernel, now_ns, range);
        if access.flags.is_synchronous() {
            done_ns = library.flush(kernel, done_ns);
            done_ns = kernel.flush(done_ns, file, WHOLE_FILE, true);
        }
        (done_ns, moved_bytes)
    }

    /// Any op but a read or a write.
    fn manage(&mut self, now_ns: u64, op: Op) -> u64 {
        let now_ns = self.settle_library(now_ns, op);
        let kernel = &mut self.kernel;
        match op {
            Op::Sync { kind: SyncKind::Filesystem, .. } => return kernel.flush_all(now_ns),
            Op::Sync { file, .. } => return kernel.flush(now_ns, file, WHOLE_FILE, true),
            Op::Writeback { file, offset, len, wait } => {
                return kernel.flush(now_ns, file, span_or_rest(offset, len), wait);
            }
            Op::Open { file, flags } if flags.contains(OpenFlags::TRUNCATE) => {
                kernel.truncate(file, 0)
            }
            Op::Close { file } => kernel.close(file),
            Op::Advise { file, offset, len, hint } => {
                kernel.advise(now_ns, file, span_or_rest(offset, len), hint)
            }
            Op::Truncate { file, len } => kernel.truncate(file, len.min(WHOLE_FILE.end)),
            Op::Allocate { file, offset, len, mode } => {
                allocate(kernel, file, span(offset, len), mode)
            }
            Op::Unlink { file } => kernel.unlink(file),
            Op::Rename { file, to } => kernel.rename(file, to),
            _ => {}
        }
        now_ns
    }

    /// Has the library hand its data over before an op that the kernel must see it for.
    fn settle_library(&mut self, now_ns: u64, op: Op) -> u64 {
        let Some(library) = self.libraries.get_mut(&op.file()) else { return now_ns };
        let stays_open = match op {
            Op::Open { flags, .. } if !flags.contains(OpenFlags::TRUNCATE) => return now_ns,
            Op::Writeback { wait: false, .. } => return now_ns,
            Op::Advise { .. } | Op::Stat { .. } | Op::SetAttributes { .. } => return now_ns,
            Op::Sync { .. } | Op::Writeback { .. } => true,
            _ => false,
        };
        let done_ns = library.flush(&mut self.kernel, now_ns);
        if !stays_open {
            self.libraries.remove(&op.file());
        }
        done_ns
    }

    fn library(&mut self, file: FileId, access: Access) -> (&mut Kernel, Option<&mut Library>) {
        let Self { kernel, libraries, budget_bytes, .. } = self;
        let library = self.backing.map(|backing| {
            let backing =
                if access.flags.contains(OpenFlags::DIRECT) { Backing::Direct } else { backing };
            libraries
                .entry(file)
                .or_insert_with(|| Library::open(kernel, file, backing, *budget_bytes))
        });
        (kernel, library)
    }
}

fn allocate(kernel: &mut Kernel, file: FileId, range: Range<u64>, mode: u8) {
    if mode & FALLOC_KEEP_SIZE == 0 && range.end > kernel.size_bytes(file) {
        kernel.truncate(file, range.end);
    }
    if mode & FALLOC_DISCARDS != 0 {
        kernel.punch_hole(file, range);
    }
}

fn span(offset: u64, len: u64) -> Range<u64> {
    offset.min(WHOLE_FILE.end)..offset.saturating_add(len).min(WHOLE_FILE.end)
}

fn span_or_rest(offset: u64, len: u64) -> Range<u64> {
    span(offset, if len == 0 { u64::MAX } else { len })
}
