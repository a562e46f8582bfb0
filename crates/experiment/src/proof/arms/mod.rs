//! The changes that a proof tries: for each cause, what should cure it, one thing at a time.

mod archive;
mod files;
mod flushes;
mod reads;
#[cfg(test)]
mod tests;
mod writes;

use iocause_core::op::{FileId, Op};
use iocause_core::units::KIB;
use iocause_diagnose::finding::Durability;
use iocause_diagnose::proof::Change;
use iocause_diagnose::{Cause, Finding};
use iocause_workload::Start;
use iocause_workload::replay::{Entry, Script};
use rustc_hash::FxHashMap;

const BUFFER_BYTES: u64 = 64 * KIB;

pub const AS_RECORDED: &str = "as recorded";
pub const UNCHANGED: &Durability = &Durability::Unchanged;

/// How one [`Change`] is made to a script.
#[derive(Clone, Copy)]
pub struct Edit {
    pub name: &'static str,
    /// What making the same change in the program would do to the data that survives a crash.
    pub durability: &'static Durability,
    /// A gain from it confirms the cause. A warm cache is no such test: it cures much else too.
    pub is_test: bool,
    /// It is made under the program, which goes on making every call that it made.
    pub is_underneath: bool,
    apply: fn(&Case) -> Script,
}

const fn test(
    name: &'static str,
    durability: &'static Durability,
    edit: fn(&Case) -> Script,
) -> Edit {
    Edit { name, durability, is_test: true, is_underneath: false, apply: edit }
}

impl From<Change> for Edit {
    fn from(kind: Change) -> Self {
        use Change::*;
        use Durability::*;
        match kind {
            WarmCache => Self { is_test: false, ..test("warm cache", &Unchanged, files::warm) },
            Truncated => test("truncated file", &LosesOldContents, files::truncated),
            AlignedWrites => test("aligned writes", &Unchanged, writes::aligned),
            LargeAlignedWrites => {
                test("larger aligned writes (1 MiB)", &LosesBuffer, writes::large_aligned)
            }
            Unmapped => test("pwrite in place of the mapping", &Unchanged, writes::unmapped),
            Fix => test("iocause fix (read-ahead)", &Unchanged, reads::advised),
            Coalesced => Self {
                is_underneath: true,
                ..test("iocause fix --coalesce", &LosesBuffer, writes::coalesced)
            },
            BatchedFlushes => test("batched flushes (1 in 100)", &LosesBatch, flushes::batched),
            Cached => test("no direct I/O", &LosesBatch, writes::cached),
            WideFlushBehind => {
                test("flush-behind of 4 MiB", &UnchangedOnceFlushed, flushes::widened)
            }
            ReadAhead => test("read-ahead of 4 MiB", &Unchanged, reads::read_ahead),
            NoReadAhead => test("no read-ahead", &Unchanged, reads::no_read_ahead),
            LargerReads => test("larger reads (64 KiB)", &Unchanged, reads::buffered),
            LargerWrites => test("larger writes (64 KiB)", &LosesBuffer, writes::buffered),
            KeptOpen => test("file kept open", &Unchanged, files::kept_open),
            OneFile => test("one large file", &Unchanged, archive::archived),
            AlignedDirect => test("aligned direct I/O", &Unchanged, writes::aligned_direct),
            LittleDirty => test("same writes, under the dirty limit", &NotACure, writes::folded),
            Resident => test("data already in the cache", &Unchanged, files::resident),
            Announced => test("reads announced 32 ahead", &Unchanged, reads::announced),
            FewerRewrites => test("one save in 10", &LosesBatch, writes::fewer_passes),
            NewFiles => test("old file deleted first", &LeavesBrokenFiles, files::replaced),
            RememberedLookups => test("answers remembered", &Unchanged, files::remembered),
            OwnFiles => test("a file for each writer", &Unchanged, files::unshared),
        }
    }
}

pub fn edits(cause: Cause) -> impl Iterator<Item = Edit> {
    cause
        .definition()
        .proof
        .into_iter()
        .flat_map(|plan| plan.changes)
        .map(|change| Edit::from(*change))
}

/// A script, and the files in it that a finding blames.
#[derive(Clone)]
pub struct Case<'a> {
    script: &'a Script,
    is_suspect: Vec<bool>,
    /// For each name, the file that a rename put there, or else its own.
    origins: Vec<FileId>,
}

impl<'a> Case<'a> {
    pub fn new(script: &'a Script, finding: &Finding) -> Self {
        let mut is_suspect: Vec<bool> =
            script.files.iter().map(|file| finding.blames(&file.path)).collect();
        // It knows a file by its last name.
        for entry in script.entries.iter().rev() {
            if let Op::Rename { file, to } = entry.op {
                is_suspect[file.0 as usize] |= is_suspect[to.0 as usize];
            }
        }
        let mut origins: Vec<FileId> = (0..script.files.len() as u32).map(FileId).collect();
        for entry in &script.entries {
            if let Op::Rename { file, to } = entry.op
                && script.file(to).spec.start == Start::Absent
            {
                origins[to.0 as usize] = origins[file.0 as usize];
            }
        }
        Self { script, is_suspect, origins }
    }

    /// The script with `change` made, or `None` if there is nothing in it to change.
    pub fn changed(&self, change: &Edit) -> Option<Script> {
        Some((change.apply)(self)).filter(|changed| changed != self.script)
    }

    fn suspects(&self, file: FileId) -> bool {
        self.is_suspect[file.0 as usize]
    }

    fn origin(&self, file: FileId) -> FileId {
        self.origins[file.0 as usize]
    }

    /// The size of the old contents that calls on `file` meet.
    fn old_bytes(&self, file: FileId) -> u64 {
        match self.script.file(self.origin(file)).spec.start {
            Start::File { size_bytes, .. } => size_bytes,
            _ => 0,
        }
    }

    /// The script with each entry on a suspect replaced by what `edit` pushes.
    fn rewrite(&self, mut edit: impl FnMut(Entry, &mut Vec<Entry>)) -> Script {
        let mut entries = Vec::with_capacity(self.script.entries.len());
        for entry in &self.script.entries {
            if self.suspects(entry.op.file()) {
                edit(*entry, &mut entries);
            } else {
                entries.push(*entry);
            }
        }
        Script { entries, files: self.script.files.clone(), remarks: self.script.remarks.clone() }
    }
}

/// Joins each task's calls that follow on in a file into larger ones, as a buffer would.
/// `range_of` picks the reads or the writes; a call may start up to `slack_bytes` past the last.
fn joined(
    case: &Case,
    range_of: fn(&mut Op) -> Option<(u64, &mut u64)>,
    buffer_bytes: u64,
    slack_bytes: u64,
) -> Script {
    let mut growing = FxHashMap::<_, usize>::default();
    case.rewrite(|mut entry, entries| {
        let key = (entry.task, entry.op.file());
        let must_stand = entry.is_mapped
            || (entry.flags.is_synchronous() && matches!(entry.op, Op::Write { .. }));
        let Some((offset, &mut len)) = range_of(&mut entry.op).filter(|_| !must_stand) else {
            if !matches!(entry.op, Op::Stat { .. }) {
                growing.remove(&key);
            }
            return entries.push(entry);
        };
        match growing.get(&key).and_then(|at| range_of(&mut entries[*at].op)) {
            Some((start, held))
                if (start + *held).abs_diff(offset) <= slack_bytes
                    && start <= offset
                    && offset + len <= start + buffer_bytes =>
            {
                *held = (offset + len - start).max(*held);
            }
            _ => {
                growing.insert(key, entries.len());
                entries.push(entry);
            }
        }
    })
}
