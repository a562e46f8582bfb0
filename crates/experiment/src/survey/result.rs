//! What `iocause survey` found.

use crate::figures::Figures;
use crate::method::Method;
use crate::run_result::{Cell, Warning};
use iocause_core::Estimate;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    /// The smallest aligned write that was seen to need no read. `None` if reads cannot be seen.
    pub safe_write_bytes: Option<u64>,
    pub cases: Vec<Case>,
    #[serde(default)]
    pub ceilings: Vec<Ceiling>,
    /// `None` if the survey ended before it.
    pub etcd: Option<FlushTest>,
}

/// One classic problem, tried on this storage.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// The built-in workload that shows it.
    pub name: String,
    pub problem: String,
    /// `None` if the evidence that decides it cannot be had here.
    pub present: Option<bool>,
    /// Against the control.
    pub slowdown: Option<Estimate>,
    pub evidence: String,
    /// What to change, where the problem is present.
    pub advice: String,
    /// The speed-up from writing through the library.
    pub fix_gain: Option<Estimate>,
    /// Repeats the case alone.
    pub command: String,
    pub method: Option<Method>,
    pub warnings: Vec<Warning>,
    /// The problem, its control, and the fix if there is one.
    pub cells: Vec<Cell>,
}

/// The most that this storage gave under one kind of load.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ceiling {
    /// Such as `random-read`.
    pub name: String,
    /// The load, in words.
    pub load: String,
    /// `None` if it was not measured, and then `reason` says why.
    pub figures: Option<Figures>,
    pub reason: Option<String>,
    /// Repeats it alone.
    pub command: String,
}

/// The test that etcd's makers give for a disk: small appends, each followed by `fdatasync`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FlushTest {
    /// `None` if the flushes were too few, or too varied, to tell.
    pub passes: Option<bool>,
    pub p99_ns: Estimate,
    pub limit_ns: u64,
    pub flushes: u64,
}
