//! The arm that keeps many small files in one.

use super::Case;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_core::units::KIB;
use iocause_workload::replay::{Script, ScriptFile, with_files};
use iocause_workload::{CacheState, FileSpec, Start};
use rustc_hash::FxHashSet;

/// The most data that a small file moves.
const SMALL_BYTES: u64 = 128 * KIB;

/// The blamed files that can go into the archive. A file that stays outside still needs its
/// directories, and the other name of each of its renames.
fn members(case: &Case, is_small: impl Fn(usize) -> bool) -> Vec<usize> {
    let files = &case.script.files;
    let mut needs: Vec<Vec<FileId>> =
        files.iter().map(|file| file.parent.into_iter().collect()).collect();
    for entry in &case.script.entries {
        if let Op::Rename { file, to } = entry.op {
            needs[file.0 as usize].push(to);
            needs[to.0 as usize].push(file);
        }
    }
    let mut is_member: Vec<bool> =
        (0..files.len()).map(|at| case.suspects(FileId(at as u32)) && is_small(at)).collect();
    let mut outside: Vec<usize> = (0..files.len()).filter(|at| !is_member[*at]).collect();
    while let Some(at) = outside.pop() {
        let needed = needs[at].iter().map(|id| id.0 as usize);
        outside.extend(needed.filter(|at| std::mem::take(&mut is_member[*at])));
    }
    (0..files.len()).filter(|at| is_member[*at]).collect()
}

/// Puts the small files end to end in one, and makes the same reads, writes and flushes there.
pub fn archived(case: &Case) -> Script {
    let files = &case.script.files;
    let mut extents = vec![0u64; files.len()];
    for entry in &case.script.entries {
        if let Op::Read { file, offset, .. } = entry.op {
            extents[file.0 as usize] = extents[file.0 as usize].max(offset);
        } else if let Op::Write { file, offset, len } = entry.op {
            extents[file.0 as usize] = extents[file.0 as usize].max(offset + len);
        }
    }
    let old_bytes = |at: usize| case.old_bytes(FileId(at as u32));
    let size_bytes = |at: usize| extents[at].max(old_bytes(at));
    // Direct I/O could not keep its alignment in an archive.
    let direct = case.script.entries.iter().filter(|entry| entry.flags.contains(OpenFlags::DIRECT));
    let direct: FxHashSet<usize> = direct.map(|entry| entry.op.file().0 as usize).collect();
    let is_small = |at: usize| size_bytes(at) <= SMALL_BYTES && !direct.contains(&at);
    let mut members = members(case, is_small);
    // Files that exist come first, so that writing a new one is an append.
    members.sort_by_key(|at| old_bytes(*at) == 0);
    let (mut places, mut end, mut old_end, mut cold_bytes) = (vec![None; files.len()], 0, 0, 0);
    for &at in &members {
        places[at] = Some(end..end + size_bytes(at));
        end += size_bytes(at);
        old_end = if old_bytes(at) > 0 { end } else { old_end };
        cold_bytes += if files[at].spec.cache == CacheState::Cold { old_bytes(at) } else { 0 };
    }
    if members.len() < 2 {
        return case.script.clone();
    }

    let archive = FileId(files.len() as u32);
    let mut script = case.rewrite(|entry, entries| {
        let Some(place) = &places[entry.op.file().0 as usize] else { return entries.push(entry) };
        let mut op = with_files(entry.op, archive, None);
        match &mut op {
            Op::Read { offset, len, .. } | Op::Write { offset, len, .. } => {
                *offset += place.start;
                *len = place.end.saturating_sub(*offset).min(*len);
                if *len > 0 {
                    entries.push(entry.doing(op));
                }
            }
            Op::Sync { .. } => entries.push(entry.doing(op)),
            _ => {}
        }
    });
    for at in members {
        let file = &mut script.files[at];
        (file.spec, file.parent) =
            (FileSpec::scratch(format!("archived-{at}"), Start::Absent), None);
    }
    let cache = if cold_bytes > old_end / 2 { CacheState::Cold } else { CacheState::Warm };
    let spec = FileSpec { cache, ..FileSpec::scratch("archive", Start::written(old_end)) };
    script.files.push(ScriptFile {
        path: "archive".to_owned(),
        spec,
        parent: None,
        ..script.files[0].clone()
    });
    script
}
