//! `--fail-on`: the causes that make a command fail.

use crate::{Cause, Finding, Scope, UnknownCause};
use std::str::FromStr;

/// The causes that one `--fail-on` names.
#[derive(Debug, Clone)]
pub struct Gate(Vec<Cause>);

impl Gate {
    pub fn first_tripped(gates: &[Gate], findings: &[Finding]) -> Option<Cause> {
        findings
            .iter()
            .map(|finding| finding.cause)
            .find(|cause| gates.iter().any(|gate| gate.0.contains(cause)))
    }
}

impl FromStr for Gate {
    type Err = UnknownCause;

    fn from_str(text: &str) -> Result<Self, UnknownCause> {
        let mut causes = Vec::new();
        for name in text.split(',') {
            if name.trim().eq_ignore_ascii_case("any") {
                // A busy host must not fail a build.
                let is_own = |cause: &Cause| cause.definition().scope != Scope::Surroundings;
                causes.extend(Cause::ALL.into_iter().filter(is_own));
            } else if name.trim().eq_ignore_ascii_case("all") {
                causes.extend(Cause::ALL);
            } else {
                causes.push(name.parse()?);
            }
        }
        Ok(Self(causes))
    }
}
