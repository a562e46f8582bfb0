//! What `iocause fix` did.

use iocause_core::Estimate;
use iocause_core::evidence::Tracer;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FixResult {
    /// What follows `iocause explain` to explain the same program, quoted for a shell.
    #[serde(default)]
    pub arguments: String,
    pub seconds: f64,
    /// The command's own; `None` for a process that was already running.
    pub exit_status: Option<u8>,
    /// Each way in which the program was followed at some time.
    pub tracers: Vec<Tracer>,
    /// Largest first.
    pub actions: Vec<Action>,
    pub skipped: Vec<Skipped>,
    pub lost_writes: Vec<LostWrite>,
    /// Files that changed while bytes were held, so that those may have replaced another writer's.
    #[serde(default)]
    pub conflicts: Vec<String>,
    /// What concerns no one file.
    pub remarks: Vec<String>,
    #[serde(default)]
    pub failed_flushes: Vec<FailedFlush>,
    /// With `--learn`.
    #[serde(default)]
    pub list: Option<ListUse>,
    /// With `--measure`: the time without the fix, over the time with it. The fields above are then
    /// those of the last run with the fix.
    #[serde(default)]
    pub speedup: Option<Estimate>,
    #[serde(default)]
    pub measurement: Option<Measurement>,
}

impl FixResult {
    /// Whether some file may not hold what it would without `--coalesce` or `--defer-flushes`.
    pub fn is_data_in_doubt(&self) -> bool {
        !self.lost_writes.is_empty()
            || !self.conflicts.is_empty()
            || !self.failed_flushes.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Action {
    pub action: ActionKind,
    pub path: String,
    /// Read from the device, handed to write-back, or gathered; or the size of the files whose flushes
    /// were deferred.
    pub bytes: u64,
    /// When coalescing, how many of the program's writes were gathered, and into how many.
    pub writes_taken: Option<u64>,
    pub writes_made: Option<u64>,
    /// How many flushes were deferred.
    #[serde(default)]
    pub flushes: Option<u64>,
}

impl Action {
    pub fn new(action: ActionKind, path: String, bytes: u64) -> Self {
        Self { action, path, bytes, writes_taken: None, writes_made: None, flushes: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ActionKind {
    ReadAhead,
    FlushBehind,
    Coalesce,
    Prefetch,
    DeferFlush,
}

impl ActionKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    pub path: String,
    pub reason: String,
}

/// Bytes that the shim accepted from the program, and that may not have reached their file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LostWrite {
    pub path: String,
    pub bytes: u64,
    pub error: String,
}

/// A path whose deferred flushes could not be made good.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedFlush {
    pub path: String,
    pub error: String,
}

/// What became of the list of `--learn`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListUse {
    pub path: String,
    /// Those that it had before the run.
    pub entries: u64,
    /// Those that were fetched, or that the program was seen to pass.
    pub reached_entries: u64,
    pub went_another_way: bool,
    /// `None` if the file was left as it was.
    pub saved_entries: Option<u64>,
}

/// The times of the pairs that `--measure` finished, in order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub plain_seconds: Vec<f64>,
    pub fixed_seconds: Vec<f64>,
    /// Why there are fewer than were asked for.
    pub stopped_by: Option<String>,
}
