//! The envelope that every JSON result shares.

use crate::environment::Environment;
use serde::{Deserialize, Serialize};

pub const SCHEMA: u32 = 1;

/// One JSON object: these three fields, then those of `body`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Document<T> {
    pub schema: u32,
    /// The command that made it, such as `run`.
    pub kind: String,
    pub environment: Environment,
    #[serde(flatten)]
    pub body: T,
}

impl<T> Document<T> {
    pub fn new(kind: &str, environment: Environment, body: T) -> Self {
        Self { schema: SCHEMA, kind: kind.to_owned(), environment, body }
    }
}
