//! A cause of slow I/O, with its evidence, its cost and its cure.

pub use crate::account::Basis;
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
    /// Where the hidden reads began, innermost frame first.
    pub kernel_stack: Vec<String>,
    pub call_site: Vec<String>,
    pub advice: Vec<Advice>,
    pub proof: Option<Proof>,
}

impl Finding {
    pub(crate) fn new(cause: Cause, details: Details) -> Self {
        Self {
            cause,
            files: details.files,
            processes: details.processes,
            time_share: details.time_share,
            overlaps: details.overlaps.and_then(|name| name.parse().ok()),
            device: details.device,
            culprits: details.culprits,
            basis: details.basis,
            figures: details.figures,
            evidence: details.evidence,
            kernel_stack: details.kernel_stack,
            call_site: details.call_site,
            advice: details.advice,
            proof: None,
        }
    }
}
