//! The lab, rounds, comparisons and the survey, through the real binary.

mod classics;
mod compare;
mod figures;
mod lab;
mod questions;
mod run;
mod survey;

use iocause_testkit::{entries, iocause, read_json, scratch, stdout, succeed};
use serde_json::Value;

/// The JSON and the text, with its lines joined, of a command that must succeed and leave nothing.
fn results(arguments: &str) -> (Value, String) {
    let (dir, outside) = (scratch(), scratch());
    let json = outside.path().join("result.json");
    let output = succeed(iocause(dir.path(), arguments).arg("--json").arg(&json));
    assert!(entries(dir.path()).is_empty());
    (read_json(&json), stdout(&output).split_whitespace().collect::<Vec<_>>().join(" "))
}
