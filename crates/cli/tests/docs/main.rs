//! Runs the examples in `README.md` and under `docs/`, and follows their links.
//!
//! Each `sh` block is a test, named `PAGE:LINE`, so `cargo test --test docs proof.md` runs one page.
//! It runs as root under `bash -e`, in an empty directory, with `iocause` on the `PATH`. Blocks of
//! any other kind, such as `console`, are only shown.

use iocause_testkit::{clean_command, need_root, scratch};
use libtest_mimic::{Arguments, Failed, Trial};
use std::fs;
use std::path::{Path, PathBuf};

/// Commands that build or test the project. Running one from here would run this test again.
const SET_UP_COMMANDS: [&str; 4] = ["cargo ", "git clone ", "scripts/", ".ci/"];
/// The tests are root already, and the real `sudo` would reset the `PATH`.
const PRELUDE: &str = r#"sudo() { "$@"; }"#;
const TIME_LIMIT: &str = "300s";

fn main() {
    let mut pages = vec![PathBuf::from("README.md")];
    find_pages(Path::new("docs"), &mut pages);
    let mut tests = Vec::new();
    for page in pages {
        let Ok(text) = fs::read_to_string(checkout().join(&page)) else { continue };
        let (prose, examples) = split(&text);
        for (line, script) in examples {
            tests.push(Trial::test(format!("{}:{line}", page.display()), move || run(&script)));
        }
        let name = format!("{}:links", page.display());
        tests.push(Trial::test(name, move || follow_links(&page, &prose)));
    }
    libtest_mimic::run(&Arguments::from_args(), tests).exit();
}

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn find_pages(folder: &Path, pages: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(checkout().join(folder)).unwrap().map(Result::unwrap) {
        let path = folder.join(entry.file_name());
        if entry.path().is_dir() {
            find_pages(&path, pages);
        } else if path.extension().is_some_and(|ending| ending == "md") {
            pages.push(path);
        }
    }
}

/// The text outside all blocks, and each `sh` block with the number of its first line.
fn split(page: &str) -> (String, Vec<(usize, String)>) {
    let (mut prose, mut examples) = (String::new(), Vec::new());
    let mut lines = page.lines().zip(1..);
    while let Some((line, number)) = lines.next() {
        let Some((indent, kind)) = line.split_once("```").filter(|(it, _)| it.trim().is_empty())
        else {
            prose.extend([line, "\n"]);
            continue;
        };
        let inside = lines.by_ref().map(|(line, _)| line.strip_prefix(indent).unwrap_or(line));
        let block: Vec<&str> = inside.take_while(|line| line.trim() != "```").collect();
        if kind.trim() == "sh" {
            examples.push((number, block.join("\n")));
        }
    }
    (prose, examples)
}

fn run(script: &str) -> Result<(), Failed> {
    let (set_up, commands): (Vec<&str>, Vec<&str>) = script.lines().partition(|line| {
        let command = line.trim_start().trim_start_matches("sudo ");
        SET_UP_COMMANDS.iter().any(|start| command.starts_with(start))
    });
    let words = set_up.iter().flat_map(|line| line.split_whitespace());
    for path in words.filter(|word| word.starts_with("crates/") || word.starts_with("scripts/")) {
        if !checkout().join(path).exists() {
            return Err(format!("{path} is not in the checkout").into());
        }
    }
    if !need_root() {
        return Ok(());
    }
    let binaries = Path::new(env!("CARGO_BIN_EXE_iocause")).parent().unwrap();
    let (dir, logs) = (scratch(), scratch());
    // A file, since a process left in the background would hold a pipe open.
    let log_path = logs.path().join("output");
    let log = fs::File::create(&log_path)?;
    let status = clean_command("timeout")
        .args(["--kill-after=10s", TIME_LIMIT, "bash", "-exc"])
        .arg(format!("{PRELUDE}\n{}", commands.join("\n")))
        .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH")?))
        .current_dir(dir.path())
        .stdout(log.try_clone()?)
        .stderr(log)
        .status()?;
    if status.success() {
        return Ok(());
    }
    Err(format!("{status}\n{}", String::from_utf8_lossy(&fs::read(log_path)?)).into())
}

fn follow_links(page: &Path, prose: &str) -> Result<(), Failed> {
    let folder = checkout().join(page).with_file_name("");
    let targets = prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
    let broken: Vec<&str> =
        targets.filter(|target| !target.contains("://") && !folder.join(target).exists()).collect();
    if broken.is_empty() { Ok(()) } else { Err(format!("no such file: {broken:?}").into()) }
}
