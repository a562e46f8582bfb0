//! Changes to what is read, and when.

use super::{BUFFER_BYTES, Case, joined};
use iocause_cache::policy::{BlockSize, ReadAhead};
use iocause_core::event::{Call, Event, FileInfo, Via};
use iocause_core::op::{AccessHint, FileId, Op, OpenFlags};
use iocause_core::units::{KIB, MIB};
use iocause_fix::policy::Advisor;
use iocause_workload::replay::{Entry, Script};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

const WINDOW_BYTES: u64 = 4 * MIB;
const ANNOUNCED_READS: usize = 32;
/// The kernel silently ignores the rest of a longer request for read-ahead on some devices.
const LONGEST_ADVICE_BYTES: u64 = 128 * KIB;

/// Advice is a call, even where a fault prompted it.
fn push_advice(after: Entry, op: Op, entries: &mut Vec<Entry>) {
    let after = Entry { is_mapped: false, ..after };
    let Op::Advise { file, offset, len, hint } = op else { return entries.push(after.doing(op)) };
    entries.extend((0..len).step_by(LONGEST_ADVICE_BYTES as usize).map(|done| {
        after.doing(Op::Advise {
            file,
            offset: offset + done,
            len: LONGEST_ADVICE_BYTES.min(len - done),
            hint,
        })
    }));
}

/// What `iocause fix` would tell the kernel, made by the program's own threads.
pub fn advised(case: &Case) -> Script {
    let (mut advisor, mut described) = (Advisor::default(), FxHashSet::default());
    case.rewrite(|entry, entries| {
        let (id, file) = (entry.op.file(), case.script.file(entry.op.file()));
        if described.insert(id) {
            let (size_bytes, block_bytes) =
                (Some(case.old_bytes(id)), file.block_bytes.try_into().ok());
            let info = FileInfo {
                size_bytes,
                block_bytes,
                ..FileInfo::named(id, file.path.clone().into())
            };
            advisor.observe(&Event::File(info), &mut |_| {});
        }
        let via = if entry.is_mapped { Via::Fault } else { Via::Positional };
        let call =
            Call { via, flags: entry.flags, ..Call::new(entry.task, entry.start_ns, entry.op) };
        entries.push(entry);
        advisor.observe(&Event::Call(call), &mut |op| push_advice(entry, op, entries));
    })
}

/// The program announces each scan's next reads, whichever way the scan goes.
pub fn read_ahead(case: &Case) -> Script {
    let mut scans: FxHashMap<FileId, ReadAhead> = FxHashMap::default();
    case.rewrite(|entry, entries| {
        entries.push(entry);
        let Op::Read { file, offset, len } = entry.op else { return };
        if len == 0 || entry.flags.contains(OpenFlags::DIRECT) {
            return;
        }
        let known = case.script.file(file);
        let scan = scans
            .entry(file)
            .or_insert_with(|| ReadAhead::new(BlockSize::new(known.block_bytes), WINDOW_BYTES));
        for range in scan
            .observe(offset..offset + len, case.old_bytes(file))
            .iter()
            .flat_map(|window| window.ranges())
        {
            let (offset, len) = (range.start, range.end - range.start);
            push_advice(
                entry,
                Op::Advise { file, offset, len, hint: AccessHint::WillNeed },
                entries,
            );
        }
    })
}

/// The program, or `iocause fix --learn`, asks for each read's data some reads before it is needed.
pub fn announced(case: &Case) -> Script {
    let advice = |entry: &Entry| match entry.op {
        Op::Read { file, offset, len: len @ 1.. } if !entry.flags.contains(OpenFlags::DIRECT) => {
            Some(Op::Advise {
                file,
                offset,
                len: len.min(WINDOW_BYTES),
                hint: AccessHint::WillNeed,
            })
        }
        _ => None,
    };
    let mut coming: FxHashMap<_, VecDeque<Op>> = FxHashMap::default();
    for entry in case.script.entries.iter().filter(|entry| case.suspects(entry.op.file())) {
        coming.entry((entry.task, entry.op.file())).or_default().extend(advice(entry));
    }
    let mut begun = FxHashSet::default();
    case.rewrite(|entry, entries| {
        let key = (entry.task, entry.op.file());
        if let Some(coming) = coming.get_mut(&key).filter(|_| advice(&entry).is_some()) {
            let count = if begun.insert(key) { ANNOUNCED_READS } else { 1 };
            coming.drain(..count.min(coming.len())).for_each(|op| push_advice(entry, op, entries));
        }
        entries.push(entry);
    })
}

pub fn no_read_ahead(case: &Case) -> Script {
    let mut advised = FxHashSet::default();
    case.rewrite(|entry, entries| {
        let (file, key) = (entry.op.file(), (entry.task, entry.is_mapped, entry.op.file()));
        match entry.op {
            Op::Advise {
                hint: AccessHint::Normal | AccessHint::Sequential | AccessHint::WillNeed,
                ..
            } => return,
            Op::Open { .. } => _ = advised.remove(&key),
            Op::Read { .. } | Op::Write { .. } if advised.insert(key) => {
                entries.push(entry.doing(Op::Advise {
                    file,
                    offset: 0,
                    len: 0,
                    hint: AccessHint::Random,
                }));
            }
            _ => {}
        }
        entries.push(entry);
    })
}

pub fn buffered(case: &Case) -> Script {
    joined(
        case,
        |op| if let Op::Read { offset, len, .. } = op { Some((*offset, len)) } else { None },
        BUFFER_BYTES,
        4 * KIB,
    )
}
