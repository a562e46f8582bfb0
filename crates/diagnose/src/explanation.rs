//! The result of `explain`.

use crate::diagnosis::Diagnosis;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    /// What was explained, in a few words or as a command line.
    pub subject: String,
    /// What follows `iocause explain` to explain the same thing again, quoted for a shell.
    pub arguments: String,
    /// The status of the command, if one was run.
    pub exit_status: Option<u8>,
    /// Why a better tracer was not used, and what else there is to know about the evidence.
    pub remarks: Vec<String>,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
}
