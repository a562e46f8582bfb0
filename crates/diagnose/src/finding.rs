//! A cause of slow I/O, with its evidence, its cost and its cure.

pub use crate::account::Basis;
pub use crate::durability::Durability;
pub use crate::process::Process;
pub use crate::proof::{Arm, Proof, ProofOutcome};
pub use crate::remedy::Advice;

use crate::causes::Cause;
use crate::ruling::Details;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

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
        let Details {
            files,
            processes,
            time_share,
            basis,
            figures,
            evidence,
            kernel_stack,
            call_site,
            advice,
        } = details;
        Self {
            cause,
            files,
            processes,
            time_share,
            basis,
            figures,
            evidence,
            kernel_stack,
            call_site,
            advice,
            proof: None,
        }
    }
}
