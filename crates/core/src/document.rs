//! The envelope that every JSON result shares.

use crate::environment::Environment;
use crate::text::{BYTE_ORDER_MARK, printable};
use serde::de::DeserializeOwned;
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

#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    #[error("it is empty")]
    Empty,
    #[error("it is not a result of iocause: {0}")]
    Foreign(serde_json::Error),
    #[error("it is cut short at line {0}")]
    Cut(usize),
    #[error(
        "it has schema {0}, and this version of iocause reads schema {SCHEMA}{advice}",
        advice = if *.0 > SCHEMA { "; upgrade iocause" } else { "" }
    )]
    Schema(u32),
    #[error("it is a result of '{}', which this version of iocause does not know", printable(.0))]
    UnknownKind(String),
    #[error("the result is damaged, or from a newer iocause: {0}")]
    Damaged(serde_json::Error),
}

/// A saved result of a schema that can be read, whose body has not been read yet.
#[derive(Debug)]
pub struct Envelope<'a> {
    pub kind: String,
    json: &'a [u8],
}

impl<'a> Envelope<'a> {
    /// Whether `head` is the start of a result as iocause writes it.
    pub fn begins(head: &[u8]) -> bool {
        let mut words = head.split(|byte| !byte.is_ascii_alphabetic()).filter(|it| !it.is_empty());
        head.starts_with(b"{") && words.next() == Some(b"schema") && words.next() == Some(b"kind")
    }

    pub fn open(json: &'a [u8]) -> Result<Self, DocumentError> {
        #[derive(Deserialize)]
        #[serde(expecting = "an object with a schema and a kind")]
        struct Head {
            schema: u32,
            kind: String,
        }
        let json = json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(json);
        match serde_json::from_slice(json) {
            Ok(Head { schema: SCHEMA, kind }) => Ok(Self { kind, json }),
            Ok(Head { schema, .. }) => Err(DocumentError::Schema(schema)),
            Err(_) if json.trim_ascii().is_empty() => Err(DocumentError::Empty),
            Err(error) if error.is_eof() => Err(DocumentError::Cut(error.line())),
            Err(error) => Err(DocumentError::Foreign(error)),
        }
    }

    /// The fields of the document that `T` has.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, DocumentError> {
        serde_json::from_slice(self.json).map_err(DocumentError::Damaged)
    }

    pub fn environment(&self) -> Result<Environment, DocumentError> {
        #[derive(Deserialize)]
        struct Part {
            environment: Environment,
        }
        self.read().map(|part: Part| part.environment)
    }
}
