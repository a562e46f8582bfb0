//! Bad input and bad luck, through the real binary. `docs/limits.md` makes the promises tested here.

mod endings;
mod limits;
mod links;
mod names;
mod outputs;
mod untidy;

use std::path::Path;
use std::process::{Command, Output, Stdio};

const IOCAUSE: &str = env!("CARGO_BIN_EXE_iocause");

/// `arguments` are split at spaces.
fn iocause(dir: &Path, arguments: &str) -> Command {
    let mut command = Command::new(IOCAUSE);
    command.args(arguments.split_whitespace()).current_dir(dir).stdin(Stdio::null());
    command
}

fn said(output: &Output) -> String {
    String::from_utf8([&output.stdout[..], &output.stderr].concat()).expect("output is UTF-8")
}

#[track_caller]
fn assert_fails(command: &mut Command, status: i32, reason: &str) {
    let output = command.output().unwrap();
    let (code, said) = (output.status.code(), said(&output));
    assert!(
        code == Some(status) && said.contains(reason),
        "{command:?}: {}\n{said}",
        output.status
    );
}

fn entries(dir: &Path) -> Vec<String> {
    let names = dir.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<String> = names.map(|name| name.to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

/// Polls for up to a minute, and says whether `is_so` came true.
fn eventually(mut is_so: impl FnMut() -> bool) -> bool {
    (0..12_000).any(|_| {
        is_so() || {
            std::thread::sleep(std::time::Duration::from_millis(5));
            false
        }
    })
}

/// An strace log of `calls` small writes, spread over `files` files.
fn strace_log(files: usize, calls: usize) -> String {
    let mut log = String::new();
    for file in 0..files {
        log += &format!("openat(AT_FDCWD, \"/data/f{file}\", O_RDWR) = 3\n");
        for call in 0..calls / files {
            log += &format!("pwrite64(3, \"x\"..., 100, {}) = 100\n", call * 8192);
        }
        log += "close(3) = 0\n";
    }
    log
}
