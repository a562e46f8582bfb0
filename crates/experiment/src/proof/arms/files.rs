//! Changes to how files start, and to how many are opened.

use super::Case;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_workload::replay::with_files;
use iocause_workload::replay::{Script, ScriptFile};
use iocause_workload::{CacheState, Contents, FileSpec, MAX_FILES, Start};
use rustc_hash::{FxHashMap, FxHashSet};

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

/// The data is in the page cache, and direct reads take it from there as from a cache of their own.
pub fn resident(case: &Case) -> Script {
    let buffered = super::writes::cached(case);
    warm(&Case { script: &buffered, ..case.clone() })
}

/// A file is deleted before it is written anew or renamed over, so no old contents need protecting.
pub fn replaced(case: &Case) -> Script {
    let exists = |id: &FileId| case.script.file(*id).spec.start != Start::Absent;
    let mut present: FxHashSet<FileId> =
        (0..case.script.files.len() as u32).map(FileId).filter(exists).collect();
    case.rewrite(|mut entry, entries| {
        let old = match &mut entry.op {
            Op::Open { file, flags }
                if flags.intersects(OpenFlags::TRUNCATE | OpenFlags::CREATE) =>
            {
                let is_emptied = !present.insert(*file) && flags.contains(OpenFlags::TRUNCATE);
                flags.set(OpenFlags::CREATE, is_emptied || flags.contains(OpenFlags::CREATE));
                is_emptied.then_some(*file)
            }
            Op::Rename { file, to } => {
                present.remove(file);
                (!present.insert(*to)).then_some(*to)
            }
            Op::Unlink { file } => {
                present.remove(file);
                None
            }
            _ => None,
        };
        entries.extend(old.map(|file| entry.doing(Op::Unlink { file })));
        entries.push(entry);
    })
}

/// A name is looked up, and a directory listed, only once until the program itself changes it.
pub fn remembered(case: &Case) -> Script {
    let mut known = FxHashSet::default();
    case.rewrite(|entry, entries| {
        let file = entry.op.file();
        match entry.op {
            Op::Stat { .. } if !known.insert((file, false)) => return,
            Op::ListDirectory { .. } if !known.insert((file, true)) => return,
            Op::Stat { .. } | Op::ListDirectory { .. } => {}
            Op::Open { .. } | Op::Close { .. } | Op::Read { .. } => {}
            _ => _ = known.remove(&(file, false)),
        }
        entries.push(entry);
    })
}

/// Each task but the first that writes to a file gets a copy of its own, for all of its calls.
pub fn unshared(case: &Case) -> Script {
    let mut files = case.script.files.clone();
    let (mut owners, mut copies) = (FxHashMap::default(), FxHashMap::default());
    for entry in case.script.entries.iter().filter(|entry| case.suspects(entry.op.file())) {
        let file = entry.op.file();
        let is_guest = matches!(entry.op, Op::Write { .. })
            && *owners.entry(file).or_insert(entry.task) != entry.task;
        if is_guest && files.len() < MAX_FILES - 1 {
            copies.entry((entry.task, file)).or_insert_with(|| {
                let original = case.script.file(file);
                let start = match &original.spec.start {
                    Start::Absent => Start::written(0),
                    start => start.clone(),
                };
                let name = format!("copy-for-writer-{}", files.len());
                let spec = FileSpec {
                    cache: original.spec.cache.clone(),
                    ..FileSpec::scratch(name, start)
                };
                files.push(ScriptFile { spec, parent: None, ..original.clone() });
                FileId(files.len() as u32 - 1)
            });
        }
    }
    let script = case.rewrite(|entry, entries| {
        let op = match (copies.get(&(entry.task, entry.op.file())), entry.op) {
            (None, op) | (_, op @ (Op::Rename { .. } | Op::Unlink { .. })) => op,
            (Some(&file), Op::Open { flags, .. }) => {
                Op::Open { file, flags: flags - OpenFlags::EXCLUSIVE }
            }
            (Some(&file), op) => with_files(op, file, None),
        };
        entries.push(entry.doing(op));
    });
    Script { files, ..script }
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
