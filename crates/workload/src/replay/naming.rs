//! Gives each of a trace's files a name in the scratch directory.
//!
//! Files that shared a directory share one again, since that is what creating and listing them
//! costs. A name is a number and a few harmless letters, so no trace can reach outside.

use crate::Start;
use iocause_core::op::FileId;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

/// Keeps a scratch path well within `PATH_MAX`.
const MAX_DEPTH: usize = 32;
const MAX_LETTERS: usize = 24;

/// One file as a trace has it.
pub struct TracedFile<'a> {
    pub path: &'a Path,
    pub start: &'a Start,
    /// A call of the script makes it, as a directory.
    pub is_made: bool,
}

/// Each file's scratch path, and its directory if that is one of `files`.
pub fn scratch_paths(files: &[TracedFile]) -> Vec<(PathBuf, Option<FileId>)> {
    let positions: FxHashMap<&Path, usize> =
        files.iter().enumerate().map(|(index, file)| (file.path, index)).collect();
    let mut parents_first: Vec<usize> = (0..files.len()).collect();
    parents_first.sort_by_key(|index| files[*index].path.as_os_str().len());
    let mut named = vec![(PathBuf::new(), None); files.len()];
    let mut stand_ins: FxHashMap<&Path, usize> = FxHashMap::default();
    for index in parents_first {
        let file = &files[index];
        let directory = file.path.parent().unwrap_or(Path::new(""));
        let can_hold_it = |parent: &usize| {
            let TracedFile { start, is_made, .. } = files[*parent];
            let is_there = *start == Start::Directory || (is_made && *file.start == Start::Absent);
            is_there && *parent != index && named[*parent].0.components().count() < MAX_DEPTH
        };
        let parent = positions.get(directory).copied().filter(can_hold_it);
        let base = match parent {
            Some(parent) => named[parent].0.clone(),
            None => {
                let next = stand_ins.len();
                format!("d{}", stand_ins.entry(directory).or_insert(next)).into()
            }
        };
        named[index] =
            (base.join(harmless_name(index, file.path)), parent.map(|at| FileId(at as u32)));
    }
    named
}

pub fn harmless_name(index: usize, path: &Path) -> String {
    let bytes = path.file_name().unwrap_or_default().as_encoded_bytes().iter();
    let harmless = bytes.filter(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte));
    let letters: String = harmless.take(MAX_LETTERS).map(|byte| char::from(*byte)).collect();
    format!("{index}-{letters}")
}
