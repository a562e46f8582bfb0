//! What `iocause fix` did.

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
}

impl FixResult {
    /// Whether some file may not hold what it would without `--coalesce`.
    pub fn is_data_in_doubt(&self) -> bool {
        !self.lost_writes.is_empty() || !self.conflicts.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Action {
    pub action: ActionKind,
    pub path: String,
    /// Read from the device, handed to write-back, or gathered.
    pub bytes: u64,
    /// When coalescing, how many of the program's writes were gathered, and into how many.
    pub writes_taken: Option<u64>,
    pub writes_made: Option<u64>,
}

impl Action {
    pub fn new(action: ActionKind, path: String, bytes: u64) -> Self {
        Self { action, path, bytes, writes_taken: None, writes_made: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ActionKind {
    ReadAhead,
    FlushBehind,
    Coalesce,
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
