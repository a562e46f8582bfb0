//! `iocause report` on good, wrong, damaged and newer files.

use super::*;
use iocause_report::{SavedResult, Screen};
use iocause_testkit::{entries, iocause, printed, read_json, refusal, scratch};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use std::panic::catch_unwind;

#[test]
fn every_kind_of_saved_result_opens_as_text() {
    let sayings = [
        "no measurable difference",
        "read-before-write",
        "predicted from the calls",
        "3,000 writes became",
        "Space needed",
        "received and verified 1 MiB",
        "a sharp step from write_size=4095 to 4096",
        "modelled, not measured",
        "classic problems tried",
    ];
    for (name, saying) in FIXTURES.into_iter().zip(sayings) {
        let text = printed(iocause(Path::new("/"), "report").arg(fixture(name)));
        assert!(text.contains(saying), "{name}:\n{text}");
    }
}

#[test]
fn a_mark_line_ends_unknown_fields_and_standard_input_change_nothing() {
    let dir = scratch();
    let mut result = read_json(&fixture("explain"));
    result["added_later"] = json!({"a": 1});
    let text = serde_json::to_string_pretty(&result).unwrap().replace('\n', "\r\n");
    fs::write(dir.path().join("odd.json"), format!("\u{feff}{text}")).unwrap();
    let input = fs::File::open(dir.path().join("odd.json")).unwrap();
    let page = printed(iocause(dir.path(), "report - --html -").stdin(input));
    assert_eq!(page, page_of(&fixture("explain")));
}

#[test]
fn wrong_damaged_and_newer_files_are_named_and_replace_no_page() {
    let good = fs::read_to_string(fixture("explain")).unwrap();
    let edited = |from: &str, to: &str| good.replacen(from, to, 1).into_bytes();
    let cases: [(Vec<u8>, &str); 9] = [
        (Vec::new(), "it is empty"),
        (b"[job]\nrw=read\n".to_vec(), "it is not a result of iocause"),
        (br#"{"fio version": "fio-3.33"}"#.to_vec(), "it is not a result of iocause"),
        (b"\x89iocause\r\n\x1a\n\x01\0\0\0".to_vec(), "it is a recording"),
        (good.as_bytes()[..good.len() / 2].to_vec(), "it is cut short at line 1"),
        (edited("\"schema\":1", "\"schema\":2"), "upgrade iocause"),
        (edited("\"kind\":\"explain\"", "\"kind\":\"foresee\""), "a result of 'foresee'"),
        (edited("\"verdict\"", "\"verdikt\""), "missing field `verdict`"),
        (edited("\"io-problem\"", "\"doomed\""), "unknown variant `doomed`"),
    ];
    let dir = scratch();
    fs::write(dir.path().join("page.html"), "old").unwrap();
    for (bytes, reason) in cases {
        fs::write(dir.path().join("bad.json"), bytes).unwrap();
        let said = refusal(&mut iocause(dir.path(), "report bad.json --html page.html"));
        assert!(said.contains("bad.json: ") && said.contains(reason), "{reason}: {said}");
    }
    assert!(refusal(&mut iocause(dir.path(), "report absent.json")).contains("No such file"));
    assert_eq!(fs::read_to_string(dir.path().join("page.html")).unwrap(), "old");
    assert_eq!(entries(dir.path()), ["bad.json", "page.html"]);
}

#[test]
fn an_output_replaces_neither_an_input_nor_another_output() {
    let dir = scratch();
    fs::copy(fixture("run"), dir.path().join("a.json")).unwrap();
    for (arguments, reason) in [
        ("report a.json --html ./a.json", "will not be overwritten"),
        ("compare a.json a.json --html a.json", "will not be overwritten"),
        ("run a.json --csv a.json", "will not be overwritten"),
        ("report a.json --html out --csv ./out", "two outputs"),
        ("fix --json - --html /dev/stdout -- touch ran", "two outputs"),
        ("explain --html absent/page.html --demo", "cannot write absent/page.html"),
    ] {
        let said = refusal(&mut iocause(dir.path(), arguments));
        assert!(said.contains(reason), "{arguments}: {said}");
    }
    let wrapped = iocause(dir.path(), "explain --html absent/page.html -- touch ran").output();
    assert_eq!(wrapped.unwrap().status.code(), Some(125));
    assert_eq!(entries(dir.path()), ["a.json"]);
    assert_eq!(read_json(&dir.path().join("a.json")), read_json(&fixture("run")));
}

/// One pointer for each field, however many items of a list have it.
fn fields(value: &Value, pointer: String, name: String, found: &mut BTreeMap<String, String>) {
    let last = name.rsplit('.').next().unwrap_or_default();
    match value {
        Value::Object(members) => members.iter().for_each(|(key, member)| {
            fields(member, format!("{pointer}/{key}"), format!("{last}.{key}"), found)
        }),
        Value::Array(items) => items
            .iter()
            .take(1)
            .for_each(|item| fields(item, format!("{pointer}/0"), format!("{name}[]"), found)),
        _ => {}
    }
    found.entry(name).or_insert(pointer);
}

/// Makes the text and the CSV, and returns the page. `None` if the result is refused.
fn every_form(json: &[u8]) -> Option<String> {
    let SavedResult { body, environment, .. } = SavedResult::parse(json).ok()?;
    body.text(&environment);
    body.text_on(Screen { is_verbose: true, columns: 80 }, &environment);
    body.csv();
    Some(body.html(&environment))
}

#[test]
fn no_value_in_a_result_makes_a_panic_or_a_broken_figure() {
    let (mut seen, mut opened, mut failures) = (BTreeMap::new(), 0, Vec::new());
    // The smallest come first, and try the fields that several kinds share.
    let saved = ["receive", "fix", "plan", "compare", "survey", "run-model", "explain", "run"]
        .map(|name| (name, read_json(&fixture(name))));
    let mut unexplained = made_up();
    (unexplained["findings"], unexplained["verdict"]) = (json!([]), json!("healthy"));
    for (name, result) in
        saved.into_iter().chain([("made up", made_up()), ("healthy", unexplained)])
    {
        // Its fields are those of the one before it, but other sentences are made of them.
        if name == "healthy" {
            seen.clear();
        }
        let earlier = seen.clone();
        fields(&result, String::new(), name.to_owned(), &mut seen);
        for (_, pointer) in seen.iter().filter(|(field, _)| !earlier.contains_key(*field)) {
            let odd_values = match result.pointer(pointer).unwrap() {
                Value::Number(number) if number.is_f64() => vec![json!(0), json!(-1), json!(1e300)],
                Value::Number(_) => vec![json!(0), json!(u64::MAX)],
                Value::Array(_) => vec![json!([])],
                _ => continue,
            };
            for odd in odd_values {
                let mut damaged = result.clone();
                *damaged.pointer_mut(pointer).unwrap() = odd.clone();
                match catch_unwind(|| every_form(damaged.to_string().as_bytes())) {
                    Ok(None) => {}
                    Ok(Some(page)) if !page.contains("\"NaN") && page.len() < 1 << 20 => {
                        opened += 1
                    }
                    _ => failures.push(format!("{name}{pointer} = {odd}")),
                }
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
    assert!(opened > 200, "{opened}");
}
