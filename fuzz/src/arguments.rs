//! Moments and gates, as they are typed on a command line.

use crate::assert_printable;
use iocause_core::units::parse_percent;
use iocause_diagnose::gate::Gate;
use iocause_experiment::requirement::Requirement;
use iocause_experiment::run_result::RunResult;
use iocause_monitor::moment;
use std::sync::LazyLock;

static RESULT: LazyLock<RunResult> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../cases/result/run-mpi")).expect("the result of a run")
});

/// The same text with spaces around it, and in capitals.
fn untidy(text: &str) -> String {
    format!(" {} ", text.to_ascii_uppercase())
}

/// `top --at`.
pub fn times(bytes: &[u8]) {
    let Ok(text) = std::str::from_utf8(bytes) else { return };
    let parsed = moment::parse(text);
    assert_eq!(parsed.is_ok(), moment::parse(&untidy(text)).is_ok());
    assert_printable(&parsed.map_or_else(|error| error.to_string(), moment::show_unix_ns));
}

/// `--require`, `--fail-on` and `--fail-if-slower`.
pub fn gates(bytes: &[u8]) {
    let Ok(text) = std::str::from_utf8(bytes) else { return };
    let requirement = text.parse::<Requirement>();
    assert_eq!(requirement.is_ok(), untidy(text).parse::<Requirement>().is_ok());
    match requirement {
        Ok(requirement) => {
            for check in requirement.checks(&RESULT) {
                assert!(check.limit.is_finite() && (check.figure.is_some() || !check.met));
            }
        }
        Err(error) => assert_printable(&error),
    }
    let gate = text.parse::<Gate>();
    assert_eq!(gate.is_ok(), untidy(text).parse::<Gate>().is_ok());
    gate.err().inspect(|error| assert_printable(&error.to_string()));
    assert!(parse_percent(text).ok().is_none_or(|percent| percent.is_finite() && percent >= 0.0));
}
