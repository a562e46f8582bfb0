//! A cause of slow I/O, with its evidence, its cost and its cure.

pub use crate::account::Basis;
pub use crate::blamed::BlamedFiles;
pub use crate::durability::Durability;
pub use crate::proof::{Arm, Proof, ProofOutcome};
pub use crate::remedy::Advice;
pub use iocause_core::event::Process;

use crate::causes::Cause;
use crate::ruling::Details;
use iocause_core::surroundings::Neighbour;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub cause: Cause,
    /// Costliest first.
    pub files: Vec<String>,
    /// All the files that it blames, of which `files` lists the first. It is not saved.
    #[serde(skip)]
    pub blamed: BlamedFiles,
    /// The processes that spent the time, costliest first.
    pub processes: Vec<Process>,
    /// The share of the elapsed time that the cause took. No two findings count the same second.
    pub time_share: Option<f64>,
    /// An earlier finding that has most of this one's time, since both are true of it.
    #[serde(default)]
    pub overlaps: Option<Cause>,
    /// The device at issue, for a cause that lies around the program.
    #[serde(default)]
    pub device: Option<String>,
    /// Other processes that are to blame, the worst first.
    #[serde(default)]
    pub culprits: Vec<Neighbour>,
    pub basis: Basis,
    /// The numbers behind the sentences. A name ends in its unit, and a bare noun is a count.
    #[serde(default)]
    pub figures: Map<String, Value>,
    /// The figures, in sentences.
    pub evidence: Vec<String>,
    /// For a cause that no replay can rebuild: how the run itself went with it and without.
    #[serde(default)]
    pub live_comparison: Option<String>,
    /// Where the hidden reads began, innermost frame first.
    pub kernel_stack: Vec<String>,
    pub call_site: Vec<String>,
    pub advice: Vec<Advice>,
    pub proof: Option<Proof>,
}

impl Finding {
    pub fn blames(&self, path: &str) -> bool {
        self.blamed.contains(path) || self.files.iter().any(|listed| listed == path)
    }

    pub(crate) fn new(cause: Cause, details: Details) -> Self {
        Self {
            cause,
            files: details.files,
            blamed: details.blamed,
            processes: details.processes,
            time_share: details.time_share,
            overlaps: details.overlaps.and_then(|name| name.parse().ok()),
            device: details.device,
            culprits: details.culprits,
            basis: details.basis,
            figures: details.figures,
            evidence: details.evidence,
            live_comparison: details.live_comparison,
            kernel_stack: details.kernel_stack,
            call_site: details.call_site,
            advice: details.advice,
            proof: None,
        }
    }
}
