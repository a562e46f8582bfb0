//! What a trial under MPI says of its ranks.

use super::Cpu;
use iocause_core::Counts;
use iocause_core::wait::{CallKind, WaitReason};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RankResult {
    pub rank: u32,
    pub host: String,
    /// The sum of its own times in the phases, without its waits for the other ranks to end them.
    pub seconds: f64,
    /// Of the device, only the bytes read can be told from those of the host's other ranks.
    #[serde(flatten)]
    pub counts: Counts,
    /// Reads, writes, trims and file operations.
    pub requests: u64,
    pub cpu: Option<Cpu>,
    /// The kind of call that took most of its time. `Other` is any call on a file's name.
    pub longest_in: Option<CallKind>,
    /// What its workers were most often seen asleep for.
    pub waited_for: Option<WaitReason>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct FirstDone {
    pub seconds: f64,
    pub requests: u64,
    pub bytes: u64,
}
