//! fio jobs, PostMark and bonnie++, checked against the installed programs.

mod bonnie;
mod fio_differential;
mod fio_output;
mod fio_run;
mod fio_verify;
mod postmark;

use serde_json::Value;
use std::path::Path;
use std::process::{Command, Stdio};

/// `words`, split at spaces, to be run in `dir`. The first is a program; `iocause` is ours.
fn command(dir: &Path, words: &str) -> Command {
    let mut words = words.split_whitespace();
    let program = words.next().expect("a program");
    let mut command =
        Command::new(if program == "iocause" { env!("CARGO_BIN_EXE_iocause") } else { program });
    command.args(words).current_dir(dir).stdin(Stdio::null());
    command
}

/// The standard output of a command that must succeed.
fn stdout(dir: &Path, words: &str) -> String {
    String::from_utf8(iocause_testkit::succeed(&mut command(dir, words)).stdout).unwrap()
}

fn json(dir: &Path, words: &str) -> Value {
    serde_json::from_str(&stdout(dir, words)).expect("JSON")
}

/// The standard error of a command that must end with `status`.
#[track_caller]
fn failure(dir: &Path, words: &str, status: i32) -> String {
    let output = command(dir, words).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(status), "{words}: {said}");
    said
}

/// Every file under `dir`, with its size, in order.
fn listing(dir: &Path) -> Vec<(String, u64)> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let (name, about) = (entry.file_name().into_string().unwrap(), entry.metadata().unwrap());
        if about.is_dir() {
            let inner = listing(&entry.path()).into_iter();
            files.extend(inner.map(|(inner, size)| (format!("{name}/{inner}"), size)));
        }
        files.push((name, if about.is_dir() { 0 } else { about.len() }));
    }
    files.sort();
    files
}

/// `check` on each case, a few at a time, since fio spends most of a short run asleep.
fn failures<T: Sync>(cases: &[T], check: impl Fn(&T) -> Option<String> + Sync) -> Vec<String> {
    std::thread::scope(|scope| {
        let check = &check;
        let start =
            |part| scope.spawn(move || <[T]>::iter(part).filter_map(check).collect::<Vec<_>>());
        let threads: Vec<_> = cases.chunks(cases.len().div_ceil(4)).map(start).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}
