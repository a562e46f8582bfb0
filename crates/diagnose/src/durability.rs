//! What a change does to the data that survives a crash.

use serde::{Deserialize, Serialize};

/// In JSON it is its sentence. A variant whose sentence changes keeps the old one as a `serialize`.
#[derive(
    Debug, Clone, PartialEq, Eq, strum::Display, strum::EnumString, Serialize, Deserialize,
)]
#[serde(into = "String", from = "String")]
pub enum Durability {
    #[strum(to_string = "unchanged")]
    Unchanged,
    #[strum(to_string = "unchanged for flushed data")]
    UnchangedOnceFlushed,
    #[strum(to_string = "a crash can lose the records since the last flush")]
    LosesBatch,
    #[strum(to_string = "buffered bytes are lost if the process is killed")]
    LosesBuffer,
    #[strum(to_string = "a crash loses the whole open transaction")]
    LosesTransaction,
    #[strum(to_string = "a power cut can lose the last commits, but never corrupts")]
    LosesLastCommits,
    #[strum(to_string = "more unflushed data is lost in a crash")]
    LosesMoreUnflushed,
    #[strum(to_string = "the old contents are gone before the new ones are safe")]
    LosesOldContents,
    #[strum(to_string = "the data is safe when the command ends, and not before")]
    SafeOnlyAtEnd,
    #[strum(to_string = "unchanged, but recovery after a crash takes longer")]
    LongerRecovery,
    #[strum(to_string = "a crash loses all changes since the last snapshot")]
    LosesSinceSnapshot,
    #[strum(to_string = "after a power cut, replicas can differ from this server")]
    ReplicasDiverge,
    #[strum(to_string = "a crash can leave the new files empty or incomplete")]
    LeavesBrokenFiles,
    #[strum(to_string = "a crash or a reboot can lose all of these files")]
    LosesEverything,
    #[strum(to_string = "not a cure: it only shows the cost")]
    NotACure,
    /// From a result that another release saved.
    #[strum(default)]
    Saved(String),
}

impl From<Durability> for String {
    fn from(durability: Durability) -> Self {
        durability.to_string()
    }
}

impl From<String> for Durability {
    fn from(text: String) -> Self {
        text.parse().unwrap_or(Self::Saved(text))
    }
}
