//! Changes to when data is flushed.

use super::Case;
use iocause_core::op::{AccessHint, FileId, Op, OpenFlags, SyncKind};
use iocause_core::units::MIB;
use iocause_workload::replay::{Entry, Script};
use rustc_hash::FxHashMap;

const BATCH: usize = 100;
/// With more files than this in a batch, one `syncfs` stands for their flushes.
const MOST_SEPARATE_FLUSHES: usize = 4;
const WINDOW_BYTES: u64 = 4 * MIB;
const SYNCHRONOUS: OpenFlags = OpenFlags::SYNC.union(OpenFlags::DATA_SYNC);

/// The flush that an entry makes, if it makes one.
fn flush_of(entry: &Entry) -> Option<Op> {
    match entry.op {
        Op::Sync { .. } => Some(entry.op),
        Op::Write { file, .. } if entry.flags.is_synchronous() => {
            let kind =
                if entry.flags.contains(OpenFlags::SYNC) { SyncKind::All } else { SyncKind::Data };
            Some(Op::Sync { file, kind })
        }
        _ => None,
    }
}

/// Flushes once a batch and at the last flush, so all that was durable at the end still is.
pub fn batched(case: &Case) -> Script {
    let entries = case.script.entries.iter().filter(|entry| case.suspects(entry.op.file()));
    let total = entries.filter_map(flush_of).count();
    let (mut made, mut owed) = (0, Vec::<Op>::new());
    case.rewrite(|entry, entries| {
        if !matches!(entry.op, Op::Sync { .. }) {
            entries.push(entry.without(SYNCHRONOUS));
        }
        if let Op::Unlink { file } | Op::Rename { file, .. } = entry.op {
            let new_name = if let Op::Rename { to, .. } = entry.op { Some(to) } else { None };
            let debt = owed.iter().position(|flush| flush.file() == file).map(|at| owed.remove(at));
            owed.extend(debt.and(new_name).map(|file| Op::Sync { file, kind: SyncKind::All }));
        }
        let Some(flush) = flush_of(&entry) else { return };
        made += 1;
        owed.retain(|earlier| earlier.file() != flush.file());
        owed.push(flush);
        if made % BATCH == 0 || made == total {
            if owed.len() > MOST_SEPARATE_FLUSHES {
                owed = vec![Op::Sync { file: flush.file(), kind: SyncKind::Filesystem }];
            }
            entries.extend(owed.drain(..).map(|flush| entry.without(SYNCHRONOUS).doing(flush)));
        }
    })
}

/// Starts write-back once for each window's worth of requests, over all that they covered.
pub fn widened(case: &Case) -> Script {
    let is_request =
        |op: Op| matches!(op, Op::Writeback { .. } | Op::Advise { hint: AccessHint::DontNeed, .. });
    let mut remaining: FxHashMap<FileId, usize> = FxHashMap::default();
    for entry in case.script.entries.iter().filter(|entry| is_request(entry.op)) {
        *remaining.entry(entry.op.file()).or_default() += 1;
    }
    // For each file: the bytes written since the last request was made, and the range asked for.
    let mut waiting: FxHashMap<FileId, (u64, Option<(u64, u64)>)> = FxHashMap::default();
    case.rewrite(|mut entry, entries| {
        let (file, is_request) = (entry.op.file(), is_request(entry.op));
        let (written_bytes, covered) = waiting.entry(file).or_default();
        match &mut entry.op {
            Op::Write { len, .. } => *written_bytes = written_bytes.saturating_add(*len),
            Op::Writeback { offset, len, .. } | Op::Advise { offset, len, .. } if is_request => {
                let end = if *len == 0 { u64::MAX } else { offset.saturating_add(*len) };
                let (start, end) =
                    covered.map_or((*offset, end), |old| (old.0.min(*offset), old.1.max(end)));
                let left = remaining.entry(file).and_modify(|left| *left -= 1).or_default();
                if *written_bytes < WINDOW_BYTES && *left > 0 {
                    *covered = Some((start, end));
                    return;
                }
                (*offset, *len) = (start, if end == u64::MAX { 0 } else { end - start });
                (*written_bytes, *covered) = (0, None);
            }
            _ => {}
        }
        entries.push(entry);
    })
}
