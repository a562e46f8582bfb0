use iocause_testkit::{ends_with, iocause, items, read_json, refusal, scratch, stdout, succeed};
use serde_json::{Value, json};
use std::fs;
use std::path::Path;

/// Saved by the first release: `overwrite` with writes of 1k and 4k, in five rounds.
const STORED: &str = include_str!("../fixtures/early/run-schema-1.json");

/// Saves the stored result as `name`, with its cells' times replaced by these multiples of one series.
fn save(dir: &Path, name: &str, scales: [f64; 2], change: impl FnOnce(&mut Value)) {
    let mut result: Value = serde_json::from_str(STORED).unwrap();
    for (cell, scale) in scales.into_iter().enumerate() {
        for (round, seconds) in [1.0, 1.02, 0.99, 1.01, 0.98].into_iter().enumerate() {
            result["cells"][cell]["trials"][round]["seconds"] = json!(seconds * scale);
        }
    }
    change(&mut result);
    fs::write(dir.join(name), result.to_string()).unwrap();
}

#[test]
fn a_stored_result_still_reads_even_with_a_bom_and_crlf() {
    serde_json::from_str::<
        iocause_core::document::Document<iocause_experiment::run_result::RunResult>,
    >(STORED)
    .unwrap();
    let dir = scratch();
    fs::write(dir.path().join("a"), STORED).unwrap();
    fs::write(dir.path().join("b"), format!("\u{feff}{}", STORED.replace('\n', "\r\n"))).unwrap();
    let text = stdout(&succeed(&mut iocause(dir.path(), "compare a b --fail-if-slower 0%")));
    assert_eq!(text.matches("no measurable difference").count(), 2, "{text}");
    assert!(text.contains("environments are the same"), "{text}");
}

#[test]
fn cells_are_matched_by_meaning_and_environments_are_told_apart() {
    let dir = scratch();
    save(dir.path(), "a", [1.0, 3.0], |_| {});
    save(dir.path(), "b", [2.0, 3.0], |result| {
        result["environment"]["kernel"] = json!("9.9\x1b[2J");
        result["cells"][1]["params"]["write_size"] = json!("4096");
        result["cells"].as_array_mut().unwrap().reverse();
    });
    let text = stdout(&succeed(&mut iocause(dir.path(), "compare a b --json out")));
    assert!(text.contains("2.00× slower") && text.contains(r"9.9\u{1b}[2J"), "{text}");

    let result = read_json(&dir.path().join("out"));
    let [slower, same] = items(&result["pairs"]) else { panic!("{result}") };
    assert!((slower["ratio"]["mean"].as_f64().unwrap() - 2.0).abs() < 1e-9);
    assert_eq!((&slower["significant"], &same["significant"]), (&json!(true), &json!(false)));
    let [difference] = items(&result["environment_differences"]) else { panic!("{result}") };
    assert_eq!(difference["field"], "kernel");
}

#[test]
fn the_gate_trips_only_on_a_measurable_slowdown_beyond_its_limit() {
    let dir = scratch();
    save(dir.path(), "base", [1.0, 1.0], |_| {});
    save(dir.path(), "slow", [1.0, 1.2], |_| {});
    save(dir.path(), "noisy", [1.0, 1.0], |result| {
        result["cells"][0]["trials"][0]["seconds"] = json!(9.0)
    });
    let gate = |arguments: &str, status| {
        ends_with(&mut iocause(dir.path(), &format!("compare {arguments}")), status)
    };
    assert!(gate("base base slow --fail-if-slower 5%", 3).contains("slow write_size=4k"));
    gate("base slow --fail-if-slower 25%", 0);
    gate("slow base --fail-if-slower 5%", 0);
    gate("base noisy --fail-if-slower 5%", 0);
    gate("base slow", 0);
}

#[test]
fn what_cannot_be_compared_is_named() {
    let dir = scratch();
    save(dir.path(), "good", [1.0, 1.0], |_| {});
    save(dir.path(), "future", [1.0, 1.0], |result| result["schema"] = json!(2));
    save(dir.path(), "survey", [1.0, 1.0], |result| result["kind"] = json!("survey"));
    save(dir.path(), "empty", [1.0, 1.0], |result| result["cells"] = json!([]));
    save(dir.path(), "apart", [1.0, 1.0], |result| result["cells"][0]["target"] = json!("lab"));
    fs::write(dir.path().join("cut"), &STORED[..500]).unwrap();
    for (name, problem) in [
        ("future", "schema 2"),
        ("survey", "of 'survey'"),
        ("empty", "no finished trial"),
        ("cut", "line"),
        ("missing", "No such file"),
    ] {
        let said = refusal(&mut iocause(dir.path(), &format!("compare good {name}")));
        assert!(
            said.starts_with(&format!("iocause: {name}: ")) && said.contains(problem),
            "{said}"
        );
    }
    let text = stdout(&succeed(&mut iocause(dir.path(), "compare good apart")));
    assert!(text.contains("No match for good: on=native write_size=1k"), "{text}");
}

#[test]
fn a_modelled_side_is_marked() {
    let dir = scratch();
    succeed(&mut iocause(dir.path(), "run seek-update --on model:bsd-sync --json a.json"));
    let output = succeed(&mut iocause(dir.path(), "compare a.json a.json"));
    assert!(String::from_utf8_lossy(&output.stdout).contains("a.json (modelled)"));
}
