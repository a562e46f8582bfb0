//! A [`Workload`] is files in a starting state, and phases of workers that yield [`Op`]s lazily.
//!
//! It is only a description, so the kernel, the library and the model can all run the same one.
//! [`builtin`] makes workloads from [`Params`], and [`replay`] makes them from recorded events.
//! [`plan`] says what a run would do, and [`trial`] holds what one run measured.
//!
//! This crate is internal to iocause: its items may change in any release.
//!
//! [`Op`]: iocause_core::Op

#![forbid(unsafe_code)]

pub mod builtin;
mod files;
mod flush_behind;
mod params;
pub mod plan;
mod rank;
pub mod replay;
mod settings;
mod steady_state;
mod stream;
pub mod trial;
mod worker;

pub use files::{CacheState, Contents, FileSpec, Place, Start};
pub use params::{ParamError, Params, choose, did_you_mean, parse_flag};
pub use rank::Rank;
pub use settings::{Layer, Settings};
pub use steady_state::{Metric, SteadyState, SteadyStateResult, Tolerance};
pub use stream::{Notice, OpStream, Step, Steps};
pub use worker::{
    EngineKind, Feed, FeedKind, FileAction, LatencyTarget, Measuring, Pacing, Queue, Rate, Ring,
    Scheduling, Share, Worker,
};

use iocause_core::FileId;

/// The most workers that one phase may have. Each is a thread.
pub const MAX_WORKERS: usize = 4096;
/// The most files that a workload may declare. Those that a stream names itself are not limited.
pub const MAX_FILES: usize = 1 << 20;
/// The largest read or write.
pub const MAX_IO_BYTES: u64 = 1 << 30;
/// The modes of `Op::Allocate` that trim a regular file, and a block device.
pub const PUNCH_HOLE: u8 = 3;
pub const DISCARD: u8 = 7;

#[derive(Debug, Clone, Default)]
pub struct Workload {
    pub name: String,
    /// Every key with the value in force, defaults included.
    pub params: Vec<(String, String)>,
    pub settings: Settings,
    /// A [`FileId`] is a position here. Larger ids are named by [`OpStream::path`].
    pub files: Vec<FileSpec>,
    /// Run after the files are laid out and before their cache state is set. Never measured.
    pub setup: Vec<Phase>,
    /// Run one after another.
    pub phases: Vec<Phase>,
    /// The most space that the files which streams name themselves take at once.
    pub undeclared_bytes: u64,
    /// The files whose names mean the same to every rank. Of any other that the run makes, each
    /// rank has its own.
    pub shared_files: Vec<FileId>,
}

impl Workload {
    pub fn new(name: impl Into<String>, settings: Settings) -> Self {
        Self { name: name.into(), settings, ..Self::default() }
    }

    pub fn add_file(&mut self, file: FileSpec) -> FileId {
        self.files.push(file);
        FileId(self.files.len() as u32 - 1)
    }

    /// As [`Self::add_file`], for one of the `shared_files`.
    pub fn add_shared_file(&mut self, file: FileSpec) -> FileId {
        let id = self.add_file(file);
        self.shared_files.push(id);
        id
    }

    /// `None` for a file that a stream names itself.
    pub fn file(&self, id: FileId) -> Option<&FileSpec> {
        self.files.get(id.0 as usize)
    }

    /// How much of `file` starts in the cache. The `cache` key overrules the file's own state.
    pub fn cache_state<'a>(&'a self, file: &'a FileSpec) -> &'a CacheState {
        self.settings.cache.as_ref().unwrap_or(&file.cache)
    }

    /// A worker's steps from the beginning, with the `flush_behind` key applied.
    pub fn stream(&self, worker: &Worker) -> Box<dyn OpStream> {
        match self.settings.flush_behind_bytes {
            0 => worker.stream(),
            window_bytes => Box::new(flush_behind::FlushBehind::new(worker.stream(), window_bytes)),
        }
    }

    /// Whether any worker has an engine other than `null`.
    pub fn touches_files(&self) -> bool {
        let mut workers = self.setup.iter().chain(&self.phases).flat_map(|phase| &phase.workers);
        workers.any(|worker| worker.engine.touches_files())
    }

    /// Whether it has any file but those that the user named.
    pub fn needs_scratch(&self) -> bool {
        let is_named = |file: &FileSpec| matches!(file.place, Place::Named { .. });
        self.files.is_empty() || self.undeclared_bytes > 0 || !self.files.iter().all(is_named)
    }

    /// The most space that all the files take at once.
    pub fn space_bytes(&self) -> u64 {
        self.files
            .iter()
            .map(FileSpec::space_bytes)
            .fold(self.undeclared_bytes, u64::saturating_add)
    }
}

/// Workers that run at the same time.
#[derive(Debug, Clone, Default)]
pub struct Phase {
    pub name: String,
    pub workers: Vec<Worker>,
    /// Files that are flushed and dropped from the cache before the phase, off the clock, unless
    /// the workload has `cache=warm`.
    pub evicts: Vec<FileId>,
    pub steady_states: Vec<SteadyState>,
    /// Later phases need all of its work done, so a diagnosis may not cut it short.
    pub is_needed_later: bool,
    pub quota: Option<Quota>,
}

/// Ties phases to an earlier one that a deadline may have cut short.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quota {
    /// The quota becomes the fewest requests that any worker of any rank made in this phase.
    Sets,
    /// A worker's time is up when it has made that many.
    Keeps,
}

impl Phase {
    pub fn new(name: impl Into<String>, workers: Vec<Worker>) -> Self {
        Self { name: name.into(), workers, ..Self::default() }
    }
}
