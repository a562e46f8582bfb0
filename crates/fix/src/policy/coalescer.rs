//! The writes that the shim would make in place of a program's own.

use iocause_cache::policy::{BlockSize, Gather, Gathered};
use iocause_core::op::{FileId, Op, OpenFlags};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Rewrites one process's ops, for a replay.
#[derive(Debug)]
pub struct Coalescer {
    empty: Gather,
    held: BTreeMap<FileId, Gather>,
    written_through: BTreeSet<FileId>,
}

impl Coalescer {
    pub fn new(block_bytes: u64) -> Self {
        let empty = Gather::new(BlockSize::new(block_bytes), Gather::SHIM_CAPACITY_BYTES);
        Self { empty, held: BTreeMap::new(), written_through: BTreeSet::new() }
    }

    /// Gives `emit` the ops that reach the kernel when the program makes `op`.
    pub fn push(&mut self, op: Op, emit: &mut dyn FnMut(Op)) {
        match op {
            Op::Write { file, offset, len } if !self.written_through.contains(&file) => {
                return self.write(file, offset..offset.saturating_add(len), emit);
            }
            Op::Open { file, flags }
                if flags.is_synchronous()
                    || flags.intersects(OpenFlags::DIRECT | OpenFlags::APPEND) =>
            {
                self.written_through.insert(file);
            }
            Op::Sync { .. } | Op::Rename { .. } | Op::Unlink { .. } => self.finish(emit),
            _ => {}
        }
        if let Some(gather) = self.held.remove(&op.file()) {
            emit_write(op.file(), gather.held(), emit);
        }
        emit(op);
    }

    /// Gives `emit` all that is still held.
    pub fn finish(&mut self, emit: &mut dyn FnMut(Op)) {
        for (file, gather) in std::mem::take(&mut self.held) {
            emit_write(file, gather.held(), emit);
        }
    }

    fn write(&mut self, file: FileId, range: Range<u64>, emit: &mut dyn FnMut(Op)) {
        let gather = self.held.entry(file).or_insert_with(|| self.empty.clone());
        loop {
            match gather.offer(range.clone()) {
                Gathered::Hold { .. } => return,
                Gathered::Pass => return emit_write(file, range, emit),
                Gathered::Spill(front) => {
                    gather.release(front.end - front.start);
                    emit_write(file, front, emit);
                }
            }
        }
    }
}

fn emit_write(file: FileId, range: Range<u64>, emit: &mut dyn FnMut(Op)) {
    if !range.is_empty() {
        emit(Op::Write { file, offset: range.start, len: range.end - range.start });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use iocause_core::op::SyncKind;

    #[test]
    fn writes_merge_up_to_each_flush_and_never_across_one() {
        let file = FileId(0);
        let write = |offset, len| Op::Write { file, offset, len };
        let sync = Op::Sync { file, kind: SyncKind::Data };
        let (mut coalescer, mut made) = (Coalescer::new(4096), Vec::new());
        for op in [write(0, 100), write(100, 100), sync, write(200, 100)] {
            coalescer.push(op, &mut |op| made.push(op));
        }
        coalescer.finish(&mut |op| made.push(op));
        assert_eq!(made, [write(0, 200), sync, write(200, 100)]);
    }
}
