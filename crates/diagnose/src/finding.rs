//! A cause of slow I/O, with its evidence, its cost and its cure.

use iocause_core::{Counts, Estimate};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    ReadBeforeWrite,
    RepeatedWriteback,
    SyncStorm,
    ReadWriteInterference,
    TinyIo,
    ReopenChurn,
    SmallFiles,
    WastedReadahead,
    MissedReadahead,
    DirectIoMisaligned,
    DirtyThrottling,
}

impl Cause {
    pub const ALL: [Cause; 11] = [
        Cause::ReadBeforeWrite,
        Cause::RepeatedWriteback,
        Cause::SyncStorm,
        Cause::ReadWriteInterference,
        Cause::TinyIo,
        Cause::ReopenChurn,
        Cause::SmallFiles,
        Cause::WastedReadahead,
        Cause::MissedReadahead,
        Cause::DirectIoMisaligned,
        Cause::DirtyThrottling,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Cause::ReadBeforeWrite => "read-before-write",
            Cause::RepeatedWriteback => "repeated-writeback",
            Cause::SyncStorm => "sync-storm",
            Cause::ReadWriteInterference => "read-write-interference",
            Cause::TinyIo => "tiny-io",
            Cause::ReopenChurn => "reopen-churn",
            Cause::SmallFiles => "small-files",
            Cause::WastedReadahead => "wasted-readahead",
            Cause::MissedReadahead => "missed-readahead",
            Cause::DirectIoMisaligned => "direct-io-misaligned",
            Cause::DirtyThrottling => "dirty-throttling",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("no cause is named '{}'; the causes are {}", iocause_core::text::printable(.0), Cause::ALL.map(Cause::name).join(", "))]
pub struct UnknownCause(String);

impl FromStr for Cause {
    type Err = UnknownCause;

    fn from_str(text: &str) -> Result<Self, UnknownCause> {
        Cause::ALL
            .into_iter()
            .find(|cause| cause.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| UnknownCause(text.to_owned()))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub cause: Cause,
    /// Costliest first.
    pub files: Vec<String>,
    /// The processes at fault, costliest first.
    pub processes: Vec<Process>,
    /// The share of the elapsed time that the cause took. No two findings count the same second.
    pub time_share: Option<f64>,
    pub basis: Basis,
    /// Sentences in plain words.
    pub evidence: Vec<String>,
    /// Where the hidden reads began, innermost frame first.
    pub kernel_stack: Vec<String>,
    pub call_site: Vec<String>,
    pub advice: Vec<Advice>,
    pub proof: Option<Proof>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub program: String,
    pub pid: u32,
}

/// What a finding rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    Measured,
    /// The calls would cause this on a cold file, but no cost was measured.
    Predicted,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advice {
    pub text: String,
    /// What following it changes about the data that survives a crash.
    pub durability: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub outcome: ProofOutcome,
    /// The first is the replay as recorded.
    pub arms: Vec<Arm>,
    /// Why the outcome is what it is, and what was left out of the replay.
    pub remarks: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProofOutcome {
    Confirmed,
    Refuted,
    Inconclusive,
}

/// A replay with one thing changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    pub name: String,
    /// Of the whole program, where its time outside the replayed calls is known; else of those.
    pub speedup: Estimate,
    /// Of the replayed calls alone.
    pub io_speedup: Option<Estimate>,
    /// What the replay took.
    pub seconds: Option<Estimate>,
    pub durability: String,
    #[serde(flatten)]
    pub counts: Counts,
}
