//! A workload's files, and the state that they start in.

use std::ops::Range;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileSpec {
    pub place: Place,
    pub start: Start,
    pub cache: CacheState,
    /// The most space that it takes during the run, where that is more than at the start.
    pub grows_to_bytes: u64,
}

impl FileSpec {
    /// A file in the scratch directory, cold if it exists.
    pub fn scratch(name: impl Into<PathBuf>, start: Start) -> Self {
        let place = Place::Scratch(name.into());
        Self { place, start, cache: CacheState::Cold, grows_to_bytes: 0 }
    }

    pub fn space_bytes(&self) -> u64 {
        self.start.space_bytes().max(self.grows_to_bytes)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    /// A relative path with no `..`, inside the scratch directory. Its parents are made as needed,
    /// unless the workload declares them as [`Start::Absent`].
    Scratch(PathBuf),
    /// A file or block device that the user named. One that exists keeps its contents, and is
    /// only lengthened if it is shorter than its [`Start`]. With [`Start::Directory`] it must
    /// exist, and a private directory inside it stands for it, so that nothing in it is harmed.
    Named {
        path: PathBuf,
        /// Without this, every op that would change it is refused.
        is_written: bool,
        /// Leave it behind if the run created it.
        keep: bool,
    },
}

impl Place {
    pub fn path(&self) -> &Path {
        match self {
            Place::Scratch(path) | Place::Named { path, .. } => path,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Start {
    /// Nothing is prepared.
    Absent,
    Directory,
    File {
        size_bytes: u64,
        contents: Contents,
    },
}

impl Start {
    pub fn space_bytes(&self) -> u64 {
        match self {
            Start::File { size_bytes, contents: Contents::Written | Contents::Allocated } => {
                *size_bytes
            }
            Start::File { contents: Contents::Extents(extents), .. } => {
                extents.iter().map(|extent| extent.end.saturating_sub(extent.start)).sum()
            }
            _ => 0,
        }
    }

    pub fn written(size_bytes: u64) -> Self {
        Start::File { size_bytes, contents: Contents::Written }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Contents {
    /// Incompressible data that is on the device.
    Written,
    /// Reserved with `fallocate` and never written.
    Allocated,
    Hole,
    /// These byte ranges are written, and the rest is a hole.
    Extents(Vec<Range<u64>>),
}

/// How much of a file starts in the page cache. Whatever is cached is clean.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CacheState {
    Cold,
    Warm,
    /// These byte ranges are cached, and the rest is not.
    Ranges(Vec<Range<u64>>),
    /// However it was found, or laying it out left it.
    Untouched,
}
