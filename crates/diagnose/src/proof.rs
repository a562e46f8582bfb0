//! How a cause is put to the test, and what came of it.

use crate::durability::Durability;
use iocause_core::{Counts, Estimate};
use serde::{Deserialize, Serialize};

/// The experiment that tests a cause.
#[derive(Debug, Clone, Copy)]
pub struct ProofPlan {
    pub symptom: Symptom,
    /// Each becomes an arm, if the recorded calls hold anything for it to change.
    pub changes: &'static [Change],
    /// Why an arm that gains nothing would still not refute the cause.
    pub excuse_for_no_gain: Option<&'static str>,
}

impl ProofPlan {
    pub(crate) const fn new(symptom: Symptom, changes: &'static [Change]) -> Self {
        Self { symptom, changes, excuse_for_no_gain: None }
    }

    pub(crate) const fn excusing(self, no_gain: &'static str) -> Self {
        Self { excuse_for_no_gain: Some(no_gain), ..self }
    }
}

/// What an arm must lessen, besides the time, for its gain to confirm a cause. Fewer calls are
/// faster whatever the cause, so a gain alone proves little.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Symptom {
    DeviceReads,
    DeviceWrites,
    /// The time asleep in calls.
    Sleep,
    /// The calls themselves, in their number, order or flags. Each change removes just that from
    /// the replay, so only the gain is left to measure.
    Calls,
}

/// One thing that a replay can do otherwise than the program did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    WarmCache,
    Truncated,
    AlignedWrites,
    LargeAlignedWrites,
    Unmapped,
    Fix,
    Coalesced,
    BatchedFlushes,
    Cached,
    WideFlushBehind,
    ReadAhead,
    NoReadAhead,
    LargerReads,
    LargerWrites,
    KeptOpen,
    OneFile,
    AlignedDirect,
    LittleDirty,
    Resident,
    Announced,
    FewerRewrites,
    NewFiles,
    RememberedLookups,
    OwnFiles,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub outcome: ProofOutcome,
    /// The first is the replay as recorded.
    pub arms: Vec<Arm>,
    /// Why the outcome is what it is, and what was left out of the replay.
    pub remarks: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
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
    /// The same gain, as the share of the time that it saves.
    #[serde(default)]
    pub time_saved_share: Option<Estimate>,
    /// The real cure would also spare the program work of its own, so it gains at least this.
    #[serde(default)]
    pub is_lower_bound: bool,
    /// Of the replayed calls alone.
    pub io_speedup: Option<Estimate>,
    /// What the replay took.
    pub seconds: Option<Estimate>,
    pub durability: Durability,
    #[serde(flatten)]
    pub counts: Counts,
}
