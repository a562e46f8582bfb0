//! The lab, rounds, comparisons and the survey, through the real binary.

mod classics;
mod compare;
mod lab;
mod run;
mod survey;

use iocause_testkit::{read_json, succeed};
use serde_json::Value;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

const IOCAUSE: &str = env!("CARGO_BIN_EXE_iocause");

/// iocause in `dir`, with arguments that hold no spaces.
fn iocause(dir: &Path, arguments: &str) -> Command {
    let mut command = Command::new(IOCAUSE);
    command.current_dir(dir).args(arguments.split_whitespace());
    command
}

/// As [`iocause`], but never as root. Root runs a copy in `home`, since others may not reach the build.
fn unprivileged(home: &Path, arguments: &str) -> Command {
    if !rustix::process::geteuid().is_root() {
        return iocause(home, arguments);
    }
    let copy = home.join("iocause");
    succeed(Command::new("cp").arg(IOCAUSE).arg(&copy));
    let mut command = Command::new(copy);
    command.current_dir(home).args(arguments.split_whitespace()).uid(65534).gid(65534);
    command
}

/// The JSON and the text, with its lines joined, of a command that must succeed and leave nothing.
fn results(arguments: &str) -> (Value, String) {
    let (dir, outside) = (iocause_testkit::scratch(), iocause_testkit::scratch());
    let json = outside.path().join("result.json");
    let output = succeed(iocause(dir.path(), arguments).arg("--json").arg(&json));
    assert!(is_empty(dir.path()));
    (read_json(&json), stdout(&output).split_whitespace().collect::<Vec<_>>().join(" "))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list"))
}

fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Runs a command that must end with `status`, and returns its standard error.
#[track_caller]
fn refusal(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(status), "{said}");
    said
}

fn is_empty(dir: &Path) -> bool {
    dir.read_dir().unwrap().next().is_none()
}

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 60, "it never came to be that {what}");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}
