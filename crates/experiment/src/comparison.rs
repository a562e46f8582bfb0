//! What `iocause compare` found.

use crate::run_result::{Basis, Provenance};
use iocause_core::Estimate;
use iocause_core::environment::Difference;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// The files, in order. The others are each compared with the first.
    pub results: Vec<String>,
    pub pairs: Vec<Pair>,
    /// Cells that have no match, each with its file.
    pub unmatched: Vec<String>,
    pub environment_differences: Vec<Difference>,
    /// Of the workload, the target and the keys that were not varied.
    pub workload_differences: Vec<Difference>,
}

/// One cell of a later result against the same cell of the first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    /// A position in `results`.
    pub result: usize,
    /// The values that set the cell apart; empty if it is the only one.
    pub cell: String,
    /// Phases that run for a set time are compared one by one. Its name also ends `cell`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    pub baseline: Side,
    pub other: Side,
    pub basis: Basis,
    /// Above 1 where the later result is slower.
    pub ratio: Estimate,
    pub significant: bool,
}

impl Pair {
    /// Whether it is slower by more than `share`. Without an interval, the one figure must serve.
    pub fn is_slower_by(&self, share: f64) -> bool {
        self.ratio.mean > 1.0 + share && (self.significant || self.ratio.low.is_none())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub seconds: Estimate,
    pub iops: Option<Estimate>,
    pub bytes_per_second: Option<Estimate>,
    pub trials: usize,
    /// `None` if it ran on real storage.
    pub provenance: Option<Provenance>,
    pub device_read_bytes: Option<u64>,
    pub device_write_bytes: Option<u64>,
}
