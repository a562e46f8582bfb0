//! The lab, rounds, comparisons and the survey, through the real binary.

mod lab;

use std::path::Path;
use std::process::{Command, Output};

const IOCAUSE: &str = env!("CARGO_BIN_EXE_iocause");

/// iocause in `dir`, with arguments that hold no spaces.
fn iocause(dir: &Path, arguments: &str) -> Command {
    let mut command = Command::new(IOCAUSE);
    command.current_dir(dir).args(arguments.split_whitespace());
    command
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
