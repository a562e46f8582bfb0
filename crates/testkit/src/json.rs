//! Looking things up in a JSON result.

use serde_json::Value;
use std::fs;
use std::path::Path;

pub fn read_json(path: &Path) -> serde_json::Value {
    let bytes = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_slice(&bytes).expect("valid JSON")
}

#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list"))
}

/// The causes that an explanation or a trial found, costliest first.
#[track_caller]
pub fn causes(result: &Value) -> Vec<&str> {
    items(&result["findings"]).iter().map(|found| found["cause"].as_str().unwrap()).collect()
}

#[track_caller]
pub fn finding<'a>(result: &'a Value, cause: &str) -> &'a Value {
    let found = items(&result["findings"]).iter().find(|found| found["cause"] == cause);
    found.unwrap_or_else(|| panic!("no {cause}:\n{}", summary(result)))
}

/// The row of the file whose path ends with `name`.
pub fn find_file<'a>(result: &'a Value, name: &str) -> Option<&'a Value> {
    items(&result["files"])
        .iter()
        .find(|row| Path::new(row["path"].as_str().unwrap()).ends_with(name))
}

#[track_caller]
pub fn file<'a>(result: &'a Value, name: &str) -> &'a Value {
    find_file(result, name).unwrap_or_else(|| panic!("no {name} in {}", result["files"]))
}

/// Read calls and bytes, write calls and bytes, and flushes.
#[track_caller]
pub fn call_counts(counts: &Value) -> [u64; 5] {
    ["read_calls", "read_bytes", "write_calls", "write_bytes", "sync_calls"]
        .map(|name| counts[name].as_u64().expect(name))
}

/// A count of the first trial of a run's cell.
#[track_caller]
pub fn trial_count(cell: &Value, name: &str) -> u64 {
    cell["trials"][0][name].as_u64().unwrap_or_else(|| panic!("no {name} in {cell}"))
}

/// What a failed test shows of an explanation.
pub(crate) fn summary(result: &Value) -> String {
    let names = ["tracer", "verdict", "seconds", "time", "findings", "ruled_out", "not_visible"];
    names.map(|name| format!("{name}: {}\n", result[name])).concat()
}
