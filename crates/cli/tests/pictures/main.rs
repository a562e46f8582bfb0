//! `--html`, `--csv` and `iocause report`, through the real binary and a real browser.

mod browser;
mod csv;
mod pages;
mod perfetto;
mod saved;
mod size;

use iocause_testkit::succeed;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Results that earlier versions saved. They must always open.
const FIXTURES: [&str; 9] =
    ["compare", "explain", "explain-log", "fix", "plan", "receive", "run", "run-model", "survey"];

/// A file name with all that could break out of a page, a table or a terminal.
const HOSTILE: &[u8] = b"=1+1,\"x\"<img src=x onerror=alert(1)><script>&amp;\x1b[31m\n\xff";
const HOSTILE_AS_TEXT: &str =
    r#"=1+1,"x"<img src=x onerror=alert(1)><script>&amp;\u{1b}[31m\n\xff"#;

fn hostile() -> &'static OsStr {
    OsStr::from_bytes(HOSTILE)
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/pictures/saved/{name}.json"))
}

/// iocause in `dir`, with arguments that hold no spaces.
fn iocause(dir: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_iocause"));
    command.current_dir(dir).args(arguments.split_whitespace());
    command
}

fn printed(command: &mut Command) -> String {
    String::from_utf8(succeed(command).stdout).expect("valid UTF-8")
}

fn page_of(result: &Path) -> String {
    printed(iocause(Path::new("/"), "report --html -").arg(result))
}

/// The standard error of a command that must be refused as bad input.
#[track_caller]
fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(2), "{said}");
    said
}

/// The markup of the section with this id.
#[track_caller]
fn section<'a>(page: &'a str, id: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("<section id=\"{id}\">")).expect(id);
    rest.split_once("</section>").unwrap().0
}

fn names_in(dir: &Path) -> Vec<String> {
    let entries = dir.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<String> = entries.map(|name| name.to_string_lossy().into_owned()).collect();
    names.sort();
    names
}
