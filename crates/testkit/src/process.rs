//! Starting commands from a known state, and reading what they say.

use rustix::fs::Mode;
use serde_json::Value;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

/// The ordinary user and group that tests become.
pub const NOBODY: u32 = 65_534;
pub(crate) const UMASK: Mode = Mode::WGRP.union(Mode::WOTH);
/// Variables that change what a program prints, or which lab iocause believes that it is in.
const UNWANTED_VARIABLES: [&str; 7] = [
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "COLUMNS",
    "IOCAUSE_LAB",
    "LANGUAGE",
    "NO_COLOR",
    "POSIXLY_CORRECT",
];

/// A command that inherits no ignored or blocked signal, umask, input, locale or colour setting.
/// A shell ignores SIGINT in its background jobs, for one, and `nohup` ignores SIGHUP.
pub fn clean_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).env("LC_ALL", "C.UTF-8").env("TERM", "xterm");
    for name in UNWANTED_VARIABLES {
        command.env_remove(name);
    }
    let last_signal = libc::SIGRTMAX();
    let reset = move || {
        rustix::process::umask(UMASK);
        // SAFETY: a zeroed set is the empty one. Signals that cannot be changed are refused harmlessly.
        unsafe {
            for signal in 1..=last_signal {
                libc::signal(signal, libc::SIG_DFL);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
        }
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls.
    unsafe { command.pre_exec(reset) };
    command
}

/// The binary that Cargo built with the running test, which lies in a folder below it.
pub(crate) fn built_iocause() -> PathBuf {
    let beside_test =
        || std::env::current_exe().expect("the test's path").with_file_name("../iocause");
    std::env::var_os("CARGO_BIN_EXE_iocause").map_or_else(beside_test, PathBuf::from)
}

/// `words`, split at spaces, to be run in `dir`. The first is a program; `iocause` is the built one.
pub fn command(dir: &Path, words: &str) -> Command {
    let mut words = words.split_whitespace();
    let mut command = match words.next().expect("a program") {
        "iocause" => clean_command(built_iocause()),
        program => clean_command(program),
    };
    command.args(words).current_dir(dir);
    command
}

/// iocause in `dir`, with `arguments` split at spaces.
pub fn iocause(dir: &Path, arguments: &str) -> Command {
    command(dir, &format!("iocause {arguments}"))
}

/// Runs a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} ended with {}:\n{said}", output.status);
    output
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8(output.stdout.clone()).expect("output in UTF-8")
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Standard output, and then standard error.
pub fn said(output: &Output) -> String {
    String::from_utf8([&output.stdout[..], &output.stderr].concat()).expect("output is UTF-8")
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn printed(command: &mut Command) -> String {
    stdout(&succeed(command))
}

/// The standard output of [`command`], which must succeed.
#[track_caller]
pub fn run(dir: &Path, words: &str) -> String {
    printed(&mut command(dir, words))
}

/// As [`run`], for a command that prints JSON.
#[track_caller]
pub fn run_json(dir: &Path, words: &str) -> Value {
    serde_json::from_str(&run(dir, words)).expect("valid JSON")
}

/// The result of `iocause VERB ARGUMENTS`, which must succeed. It stays in `dir` as `result.json`.
#[track_caller]
pub fn result(dir: &Path, verb: &str, arguments: &str) -> Value {
    succeed(&mut iocause(dir, &format!("{verb} --json result.json {arguments}")));
    crate::read_json(&dir.join("result.json"))
}

/// The standard error of a command that must end with `status`.
#[track_caller]
pub fn ends_with(command: &mut Command, status: i32) -> String {
    let output = command.output().expect("start a command");
    assert_eq!(output.status.code(), Some(status), "{command:?}: {}", stderr(&output));
    stderr(&output)
}

/// The standard error of a command that must be refused as bad input.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    ends_with(command, 2)
}

/// The command ends with `status`, and gives `reason` on either stream.
#[track_caller]
pub fn assert_fails(command: &mut Command, status: i32, reason: &str) {
    let output = command.output().unwrap();
    let (code, said) = (output.status.code(), said(&output));
    assert!(
        code == Some(status) && said.contains(reason),
        "{command:?}: {}\n{said}",
        output.status
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_has_no_ignored_or_blocked_signal() {
        // SAFETY: the set is valid, and nothing else in this program uses these signals.
        unsafe {
            libc::signal(libc::SIGUSR1, libc::SIG_IGN);
            let mut blocked = std::mem::zeroed();
            libc::sigaddset(&mut blocked, libc::SIGUSR2);
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, std::ptr::null_mut());
        }
        let status = run(Path::new("/"), "grep -E ^Sig(Ign|Blk) /proc/self/status");
        let masks = status.lines().map(|line| u64::from_str_radix(&line[8..], 16).unwrap());
        // The C library keeps signals 32 and 33 to itself.
        assert_eq!(masks.map(|mask| mask & !(3 << 31)).collect::<Vec<_>>(), [0, 0]);
    }
}
