//! The pages as Chromium lays them out: wide and narrow, light and dark.

use super::*;
use iocause_testkit::{clean_command, cold_file, iocause, need_program, printed, scratch};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update --dump-dom";

/// What `inspect.js` saw of one page in one frame.
#[derive(Deserialize)]
struct View {
    name: String,
    width: u32,
    scheme: String,
    faults: Vec<String>,
    is_dark: bool,
    verdict_bottom: f64,
    headings: Vec<String>,
    text: String,
}

fn inspect(pages: &BTreeMap<String, String>) -> Vec<View> {
    let dir = scratch();
    let pages = serde_json::to_string(pages).unwrap().replace('<', "\\u003c");
    let script = include_str!("inspect.js");
    let harness = format!(
        "<!doctype html><meta charset=utf-8><body><script>const pages = {pages};\n{script}</script>"
    );
    fs::write(dir.path().join("harness.html"), harness).unwrap();
    let mut chromium = clean_command("timeout");
    chromium.args(["600", "chromium"]).args(FLAGS.split_whitespace());
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", dir.path().join("profile").display()));
    let dump = printed(chromium.env("HOME", dir.path()).arg(dir.path().join("harness.html")));
    let (_, rest) = dump.split_once("<body>").expect("a document");
    serde_json::from_str(rest.split_once("</body>").unwrap().0).expect("the script ran to its end")
}

/// The pages of commands whose files and arguments have a hostile name.
fn hostile_pages() -> [(String, String); 4] {
    let (dir, jobs) = (scratch(), scratch());
    let dd = |arguments: &str| {
        cold_file(&dir.path().join(hostile()), 1 << 20);
        let output = OsString::from_iter([OsStr::new("of="), hostile()]);
        let dd = "--html - -- dd if=/dev/zero bs=1000 count=500 conv=notrunc";
        printed(iocause(dir.path(), &format!("{arguments} {dd}")).arg(output))
    };
    fs::write(jobs.path().join(hostile()), "[job]\nrw=write\nsize=64k\n").unwrap();
    let run = printed(iocause(jobs.path(), "run --rounds 2 --json r.json --html -").arg(hostile()));
    fs::rename(jobs.path().join("r.json"), jobs.path().join(hostile())).unwrap();
    let compare = printed(iocause(jobs.path(), "compare --html -").args([hostile(); 2]));
    [
        ("explain", dd("explain")),
        ("fix", dd("fix --coalesce .")),
        ("run", run),
        ("compare", compare),
    ]
    .map(|(name, page)| (format!("hostile {name}"), page))
}

#[test]
fn every_page_reads_well_and_keeps_names_as_text() {
    if !need_program("chromium") {
        return;
    }
    let saved = FIXTURES.map(|name| (name.to_owned(), page_of(&fixture(name))));
    let made_up = [
        ("made up", made_up()),
        ("hostile made up", made_up_hostile()),
        ("hostile ranks", many_ranks(1000)),
    ]
    .map(|(name, result)| (name.to_owned(), page_from(&result)));
    let pages = saved.into_iter().chain(made_up).chain(hostile_pages()).collect();
    let views = inspect(&pages);
    assert_eq!(views.len(), pages.len() * 4);

    let mut faults = Vec::new();
    for view in &views {
        let place = format!("{}, {} px, {}", view.name, view.width, view.scheme);
        faults.extend(view.faults.iter().map(|fault| format!("{place}: {fault}")));
        assert_eq!(view.is_dark, view.scheme == "dark", "{place}");
        assert!(view.verdict_bottom < 100.0, "{place}");
        assert!(view.headings.ends_with(&["Environment".into(), "To repeat it".into()]), "{place}");
        if view.name.starts_with("hostile") {
            assert!(view.text.contains(HOSTILE_AS_TEXT), "{place}:\n{}", view.text);
            assert!(!view.text.contains('\x1b'), "{place}");
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
