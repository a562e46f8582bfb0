//! Changes to the size, place and manner of writes.

use super::{BUFFER_BYTES, Case, joined};
use iocause_cache::policy::BlockSize;
use iocause_core::event::TaskId;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_core::units::MIB;
use iocause_fix::policy::Coalescer;
use iocause_workload::replay::is_refused;
use iocause_workload::replay::{Entry, Script};
use rustc_hash::{FxHashMap, FxHashSet};

/// Each write grows to whole blocks, as it would with a larger record or page, and leaves out the
/// blocks that the one before has just written.
pub fn aligned(case: &Case) -> Script {
    let mut last_blocks = FxHashMap::default();
    case.rewrite(|entry, entries| {
        let key = (entry.task, entry.op.file());
        let (Op::Write { file, offset, len: len @ 1.. }, false) = (entry.op, entry.is_mapped)
        else {
            if !matches!(entry.op, Op::Read { .. } | Op::Stat { .. }) {
                last_blocks.remove(&key);
            }
            return entries.push(entry);
        };
        let block = BlockSize::new(case.script.file(file).block_bytes);
        let (mut start, mut end) = (block.round_down(offset), block.round_up(offset + len));
        let is_whole = (start, end) == (offset, offset + len);
        if let Some(last) = last_blocks.insert(key, start..end)
            && !is_whole
            && !entry.flags.is_synchronous()
        {
            start = if last.contains(&start) { last.end } else { start };
            end = if last.contains(&(end - 1)) { last.start } else { end };
        }
        let len = end.saturating_sub(start);
        entries.extend((len > 0).then_some(entry.doing(Op::Write { file, offset: start, len })));
    })
}

/// Every read and write goes past the cache, in whole blocks.
pub fn aligned_direct(case: &Case) -> Script {
    // A refused call and its retry through the cache become one call.
    let is_direct = |entry: &Entry| entry.flags.contains(OpenFlags::DIRECT);
    let is_transfer = |entry: &&Entry| matches!(entry.op, Op::Read { .. } | Op::Write { .. });
    let cached = case.script.entries.iter().filter(is_transfer).filter(|entry| !is_direct(entry));
    let retried: FxHashSet<FileId> = cached.map(|entry| entry.op.file()).collect();
    let once = case.rewrite(|entry, entries| {
        let is_repeated = retried.contains(&entry.op.file()) && is_refused(entry.op, entry.flags);
        entries.extend((!is_repeated).then_some(entry));
    });
    let mut script = aligned(&Case { script: &once, ..case.clone() });
    for entry in
        script.entries.iter_mut().filter(|entry| case.suspects(entry.op.file()) && !entry.is_mapped)
    {
        let block = BlockSize::new(case.script.file(entry.op.file()).block_bytes);
        match &mut entry.op {
            Op::Read { offset, len, .. } | Op::Write { offset, len, .. } => {
                let end = block.round_up(*offset + *len);
                *offset = block.round_down(*offset);
                *len = end - *offset;
            }
            Op::Open { flags, .. } => *flags |= OpenFlags::DIRECT,
            _ => continue,
        }
        entry.flags |= OpenFlags::DIRECT;
    }
    script
}

pub fn unmapped(case: &Case) -> Script {
    case.rewrite(|entry, entries| {
        entries.push(Entry {
            is_mapped: entry.is_mapped && !matches!(entry.op, Op::Write { .. }),
            ..entry
        });
    })
}

pub fn cached(case: &Case) -> Script {
    case.rewrite(|entry, entries| entries.push(entry.without(OpenFlags::DIRECT)))
}

fn write_range(op: &mut Op) -> Option<(u64, &mut u64)> {
    if let Op::Write { offset, len, .. } = op { Some((*offset, len)) } else { None }
}

pub fn buffered(case: &Case) -> Script {
    joined(case, write_range, BUFFER_BYTES, 0)
}

/// Nothing is changed if no writes follow on, since that would only repeat [`aligned`].
pub fn large_aligned(case: &Case) -> Script {
    let aligned = aligned(case);
    let large = joined(&Case { script: &aligned, ..case.clone() }, write_range, MIB, 0);
    if large == aligned || aligned == *case.script { case.script.clone() } else { large }
}

/// The writes that the shim would make. It sees no fault, and lets direct and synchronous ones by.
pub fn coalesced(case: &Case) -> Script {
    let (mut shims, mut last) = (FxHashMap::default(), FxHashMap::default());
    let mut script = case.rewrite(|entry, entries| {
        if entry.is_mapped || !entry.flags.is_empty() {
            return entries.push(entry);
        }
        let block_bytes = case.script.file(entry.op.file()).block_bytes;
        let shim = shims.entry(entry.task).or_insert_with(|| Coalescer::new(block_bytes));
        shim.push(entry.op, &mut |op| entries.push(entry.doing(op)));
        last.insert(entry.task, entry);
    });
    for (task, mut shim) in shims {
        shim.finish(&mut |op| script.entries.push(last[&task].doing(op)));
    }
    script
}

/// The same calls copy the same bytes, but into one small stretch, so little is ever dirty.
pub fn folded(case: &Case) -> Script {
    case.rewrite(|mut entry, entries| {
        if let Op::Write { offset, .. } = &mut entry.op {
            *offset %= MIB / 4;
        }
        entries.push(entry);
    })
}

/// Of the passes that write a file from its start, one in ten stays, and the last.
pub fn fewer_passes(case: &Case) -> Script {
    const SPARED: usize = 10;
    let begins_pass = |entry: &Entry| matches!(entry.op, Op::Write { offset: 0, .. });
    let mut remaining: FxHashMap<TaskId, usize> = FxHashMap::default();
    // Each pass may go to a temporary file with a new name, so they are counted by task.
    for entry in case.script.entries.iter().filter(|entry| case.suspects(entry.op.file())) {
        *remaining.entry(entry.task).or_default() += usize::from(begins_pass(entry));
    }
    case.rewrite(|entry, entries| {
        let left = remaining.entry(entry.task).or_default();
        *left -= usize::from(begins_pass(&entry));
        if left.is_multiple_of(SPARED) || !matches!(entry.op, Op::Write { .. } | Op::Sync { .. }) {
            entries.push(entry);
        }
    })
}
