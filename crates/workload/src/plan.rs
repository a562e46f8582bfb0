//! What a workload would do, worked out without doing any of it.

use super::{Contents, FileSpec, ParamError, Place, Start, Workload};
use iocause_core::text::from_os;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Bad input, in all its forms.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Param(#[from] ParamError),
    #[error("{0}")]
    Refused(String),
}

/// What is at a path that a workload names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Found {
    File {
        size_bytes: u64,
    },
    BlockDevice {
        size_bytes: u64,
    },
    Directory,
    /// A pipe, a socket, a character device or a broken link.
    Other,
}

/// A workload that is well formed, though its plan may say that it cannot run.
#[derive(Debug, Clone)]
pub struct Loaded {
    pub workload: Workload,
    pub plan: Plan,
}

impl Loaded {
    /// For a workload whose workers say all that there is to plan.
    pub fn new(workload: Workload) -> Self {
        let files = workload.files.iter().map(|file| PlannedFile::new(file, None)).collect();
        Self { plan: Plan::new(&workload, jobs_of(&workload), files), workload }
    }

    pub fn runnable(&self) -> Result<&Workload, LoadError> {
        const SHOWN: usize = 10;
        let refusals = &self.plan.refusals;
        if refusals.is_empty() {
            return Ok(&self.workload);
        }
        let more = refusals.len().saturating_sub(SHOWN);
        let more = (more > 0).then(|| format!("and {more} more"));
        let lines: Vec<String> = refusals.iter().take(SHOWN).cloned().chain(more).collect();
        Err(LoadError::Refused(lines.join("\n")))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub workload: String,
    /// Each key, with its value as a string.
    pub params: Map<String, Value>,
    pub jobs: Vec<PlannedJob>,
    pub files: Vec<PlannedFile>,
    /// The free space that the run needs.
    pub space_bytes: u64,
    /// Why the run would be refused; empty if it would not.
    pub refusals: Vec<String>,
    pub notes: Vec<String>,
}

impl Plan {
    pub fn new(workload: &Workload, jobs: Vec<PlannedJob>, files: Vec<PlannedFile>) -> Self {
        let params = workload.params.iter().map(|(key, value)| (key.clone(), value.clone().into()));
        let new_bytes = files.iter().map(|file| file.new_bytes);
        Self {
            workload: workload.name.clone(),
            params: params.collect(),
            space_bytes: new_bytes.fold(workload.undeclared_bytes, u64::saturating_add),
            jobs,
            files,
            ..Self::default()
        }
    }
}

/// The result of `run --plan`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Plans {
    pub cells: Vec<PlannedCell>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlannedCell {
    pub target: String,
    #[serde(flatten)]
    pub plan: Plan,
}

/// Workers that are alike.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlannedJob {
    pub name: String,
    /// Phases count from 1, and run one after another.
    pub phase: usize,
    pub workers: u64,
    /// What it does, in a few words.
    pub pattern: Option<String>,
    pub engine: String,
    pub depth: u32,
    /// What each worker reads and writes; `None` if that is not known beforehand.
    pub bytes_each: Option<u64>,
    pub runtime_seconds: Option<f64>,
    /// The fio options that were set, each with its value in force as a string.
    pub options: Map<String, Value>,
}

fn jobs_of(workload: &Workload) -> Vec<PlannedJob> {
    let phases = workload.phases.iter().enumerate();
    let jobs = phases.filter_map(|(index, phase)| {
        let (first, workers) = (phase.workers.first()?, phase.workers.len() as u64);
        let bytes: Option<u128> =
            phase.workers.iter().map(|worker| worker.expected_bytes.map(u128::from)).sum();
        Some(PlannedJob {
            name: phase.name.clone(),
            phase: index + 1,
            workers,
            engine: first.engine.name().to_owned(),
            depth: first.queue.depth,
            bytes_each: bytes.map(|bytes| (bytes / u128::from(workers)) as u64),
            runtime_seconds: first.pacing.runtime.map(|runtime| runtime.as_secs_f64()),
            ..PlannedJob::default()
        })
    });
    jobs.collect()
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedFile {
    pub path: String,
    /// Whether `path` is relative to the scratch directory.
    pub in_scratch: bool,
    pub start: FileStart,
    /// The most that it holds.
    pub size_bytes: u64,
    /// The part of that which is not on the disk yet.
    pub new_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileStart {
    /// Made during the run, if at all.
    Absent,
    Directory,
    /// Filled with data before the clock starts.
    LaidOut,
    Allocated,
    Empty,
    /// A file or device that is there now, and is only read.
    ExistingRead,
    ExistingOverwritten,
}

impl FileStart {
    pub fn is_existing(self) -> bool {
        matches!(self, Self::ExistingRead | Self::ExistingOverwritten)
    }
}

impl PlannedFile {
    pub fn new(file: &FileSpec, found: Option<Found>) -> Self {
        let start = match (&file.place, &file.start) {
            (_, Start::Directory) => FileStart::Directory,
            (Place::Named { is_written: true, .. }, _) if found.is_some() => {
                FileStart::ExistingOverwritten
            }
            _ if found.is_some() => FileStart::ExistingRead,
            (_, Start::Absent) => FileStart::Absent,
            (_, Start::File { contents: Contents::Allocated, .. }) => FileStart::Allocated,
            (_, Start::File { contents: Contents::Hole, .. }) => FileStart::Empty,
            (_, Start::File { .. }) => FileStart::LaidOut,
        };
        let present_bytes = match found {
            Some(Found::File { size_bytes } | Found::BlockDevice { size_bytes }) => size_bytes,
            _ => 0,
        };
        Self {
            path: from_os(file.place.path()),
            in_scratch: matches!(file.place, Place::Scratch(_)),
            start,
            size_bytes: file.space_bytes().max(present_bytes),
            new_bytes: file.space_bytes().saturating_sub(present_bytes),
        }
    }
}
