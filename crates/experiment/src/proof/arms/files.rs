//! Changes to how files start, and to how many are opened.

use super::Case;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_core::units::KIB;
use iocause_workload::replay::with_files;
use iocause_workload::replay::{Script, ScriptFile};
use iocause_workload::{CacheState, Contents, FileSpec, Start};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most data that a small file moves.
const SMALL_BYTES: u64 = 128 * KIB;

fn restart(case: &Case, edit: impl Fn(FileId, &mut FileSpec)) -> Script {
    let mut script = case.script.clone();
    for (id, file) in (0..).map(FileId).zip(&mut script.files) {
        if case.suspects(id) && file.spec.start.space_bytes() > 0 {
            edit(id, &mut file.spec);
        }
    }
    script
}

pub fn warm(case: &Case) -> Script {
    restart(case, |_, spec| match &spec.start {
        _ if spec.cache == CacheState::Warm => {}
        Start::File { contents: Contents::Extents(extents), .. } => {
            spec.cache = CacheState::Ranges(extents.clone());
        }
        _ => spec.cache = CacheState::Warm,
    })
}

/// A program that reads a file cannot do without what it held, nor can one that maps it.
pub fn truncated(case: &Case) -> Script {
    let entries = case.script.entries.iter();
    let reads = entries.filter(|entry| entry.is_mapped || matches!(entry.op, Op::Read { .. }));
    let needed: FxHashSet<FileId> = reads.map(|entry| case.origin(entry.op.file())).collect();
    restart(case, |id, spec| {
        if !needed.contains(&id) {
            (spec.start, spec.cache) = (Start::written(0), CacheState::Cold);
        }
    })
}

pub fn kept_open(case: &Case) -> Script {
    let (mut open, mut reopened) = (FxHashMap::default(), FxHashSet::default());
    let script = case.rewrite(|entry, entries| {
        let (file, key) = (entry.op.file(), (entry.task, entry.op.file()));
        match entry.op {
            Op::Open { flags, .. } if open.insert(key, flags).is_some() => {
                reopened.insert(key);
                let is_emptied = flags.contains(OpenFlags::TRUNCATE);
                entries.extend(is_emptied.then_some(entry.doing(Op::Truncate { file, len: 0 })));
            }
            Op::Close { .. } => {}
            // Libraries stat a file as part of opening it.
            Op::Stat { .. } if reopened.contains(&key) => {}
            Op::Unlink { .. } | Op::Rename { .. } => {
                open.remove(&key);
                entries.extend([entry.doing(Op::Close { file }), entry]);
            }
            _ => entries.push(entry),
        }
    });
    if reopened.is_empty() { case.script.clone() } else { script }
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
    let mut members: Vec<usize> = (0..files.len())
        .filter(|at| size_bytes(*at) <= SMALL_BYTES && !direct.contains(at))
        .collect();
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
    // The large files still need directories, which no entry makes any more.
    for (at, file) in script.files.iter_mut().enumerate() {
        let start = if places[at].is_some() { Start::Absent } else { file.spec.start.clone() };
        file.spec =
            FileSpec { cache: file.spec.cache.clone(), ..FileSpec::scratch(at.to_string(), start) };
        file.parent = None;
    }
    let cache = if cold_bytes > old_end / 2 { CacheState::Cold } else { CacheState::Warm };
    let spec = FileSpec { cache, ..FileSpec::scratch("archive", Start::written(old_end)) };
    script.files.push(ScriptFile { path: "archive".to_owned(), spec, ..script.files[0].clone() });
    script
}
