//! A result as JSON: `schema`, `kind` and `environment`, and then its own fields.

use crate::report::Report;
use iocause_core::document::Envelope;
use iocause_core::environment::Environment;
use std::io;

pub(crate) fn begins(head: &[u8]) -> bool {
    Envelope::begins(head)
}

pub(crate) fn document(
    kind: &str,
    environment: &Environment,
    body: &dyn Report,
) -> io::Result<String> {
    Ok(body.to_json(kind, environment)? + "\n")
}
