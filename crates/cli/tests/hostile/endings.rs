//! A full disk, a closed pipe or a signal leaves no scratch data and no half-written result.

use super::strace_log;
use crate::IOCAUSE;
use iocause_testkit::{
    assert_fails, clean_command, comes_true, entries, iocause, need_program, need_root, read_json,
    said, scratch, succeed,
};
use rustix::process::{Pid, Signal, kill_process_group};
use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

const OLD_RESULT: &str = r#"{"old": true}"#;
const SAVING: [&str; 6] = [
    "explain --json out --trace ../log",
    "explain --json out -- true",
    "fix --json out -- true",
    "run --json out overwrite --plan",
    "run --json out overwrite --set size=64k --rounds 1 --dir ..",
    "compare --json out ../saved ../saved",
];

/// Holds the inputs that [`SAVING`] needs, and an empty folder to work in.
fn inputs() -> tempfile::TempDir {
    let dir = scratch();
    fs::write(dir.path().join("log"), strace_log(20, 2000)).unwrap();
    fs::write(dir.path().join("saved"), include_str!("../fixtures/early/run-schema-1.json"))
        .unwrap();
    fs::create_dir(dir.path().join("work")).unwrap();
    dir
}

#[test]
fn a_full_disk_keeps_the_old_result_and_fails_the_command() {
    if !need_root() {
        return;
    }
    let script = r#"mount -t tmpfs -o size=256k none work && cd work || exit
        printf %s "$0" >out; cat /dev/zero >filler 2>/dev/null
        "$@" >/dev/null; status=$?; echo $(ls -A) $(cat out); exit $status"#;
    let dir = inputs();
    let others = [
        "compat fio --name=a --size=4k --ioengine=null --output=out",
        "explain --demo",
        "run overwrite",
        "run postmark",
        "survey",
    ];
    for arguments in SAVING.into_iter().chain(others) {
        let mut command = clean_command("unshare");
        command
            .args(["--mount", "sh", "-c", script, OLD_RESULT, IOCAUSE])
            .args(arguments.split(' '));
        let output = command.current_dir(dir.path()).output().unwrap();
        let (left, said) = (String::from_utf8_lossy(&output.stdout), said(&output));
        assert!(matches!(output.status.code(), Some(1 | 2 | 125)), "{arguments}: {said}");
        assert!(said.contains("No space left") || said.contains("0 B free"), "{arguments}: {said}");
        assert_eq!(left.trim(), format!("filler out {OLD_RESULT}"), "{arguments}");
    }
}

#[test]
fn a_limit_on_file_size_keeps_the_old_result() {
    let dir = inputs();
    let work = dir.path().join("work");
    for arguments in SAVING.into_iter().chain(["explain --demo"]) {
        fs::write(work.join("out"), OLD_RESULT).unwrap();
        let mut command = clean_command("prlimit");
        command.args(["--fsize=100", IOCAUSE]).args(arguments.split(' ')).current_dir(&work);
        let output = command.output().unwrap();
        assert!(said(&output).contains("File too large"), "{arguments}: {output:?}");
        assert_eq!(entries(&work), ["out"], "{arguments}");
        assert_eq!(fs::read_to_string(work.join("out")).unwrap(), OLD_RESULT);
    }
}

#[test]
fn a_recording_that_runs_out_of_room_fails_and_says_that_it_is_cut() {
    let dir = inputs();
    let mut command = clean_command("prlimit");
    command.args(["--fsize=4000", IOCAUSE, "explain", "--trace", "log", "--record", "cut"]);
    assert_fails(command.current_dir(dir.path()), 1, "cannot write the recording cut");
    assert_fails(&mut iocause(dir.path(), "explain --trace cut"), 0, "cut short");
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_one_loses_no_result() {
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    let full = || Stdio::from(File::options().write(true).open("/dev/full").unwrap());
    let dir = inputs();
    let work = dir.path().join("work");
    for arguments in SAVING {
        succeed(iocause(&work, arguments).stdout(closed()).stderr(closed()));
        assert_eq!(read_json(&work.join("out"))["schema"], 1);
        fs::remove_file(work.join("out")).unwrap();
        succeed(
            iocause(&work, &arguments.replace(" out ", " - ")).stdout(closed()).stderr(closed()),
        );

        let status = iocause(&work, arguments).stdout(full()).stderr(full()).status().unwrap();
        // Where there is a command, the report is on standard error and the status is the command's.
        assert_eq!(
            status.code(),
            Some(if arguments.ends_with("true") { 0 } else { 1 }),
            "{arguments}"
        );
        assert_eq!(entries(&work), ["out"], "{arguments}");
        fs::remove_file(work.join("out")).unwrap();
    }
    fs::write(dir.path().join("config"), "set number 10\nset transactions 10\nrun\n").unwrap();
    for arguments in [
        "--help",
        "generate man",
        "explain --demo",
        "compat fio --name=a --size=4k --unlink=1",
        "compat postmark ../config",
        "compat bonnie++ -s 1 -r 0 -n 0 -f",
    ] {
        succeed(iocause(&work, arguments).stdout(closed()).stderr(closed()));
        assert_eq!(entries(&work), [""; 0], "{arguments}");
    }
}

/// Sends `signal` as a terminal does, to the whole process group.
fn stop_after(delay: Duration, signal: Signal, work: &Path, arguments: &str) {
    let context = format!("{arguments}, {signal:?} after {delay:?}");
    let logs = scratch();
    let log = File::create(logs.path().join("log")).unwrap();
    fs::write(work.join("out"), OLD_RESULT).unwrap();
    let mut command = iocause(work, arguments);
    command.env("TMPDIR", work).process_group(0);
    let mut child = command.stdout(Stdio::null()).stderr(log).spawn().unwrap();
    std::thread::sleep(delay);
    kill_process_group(Pid::from_child(&child), signal).unwrap();
    let has_ended = comes_true(|| child.try_wait().unwrap().is_some());
    child.kill().unwrap();
    let status = child.wait().unwrap();
    let said = fs::read_to_string(logs.path().join("log")).unwrap();
    let by_signal =
        status.signal().or(status.code().map(|code| code - 128)) == Some(signal.as_raw());
    assert!(has_ended && (status.success() || by_signal), "{context}: {status}\n{said}");
    assert!(comes_true(|| entries(work) == ["out"]), "{context} left {:?}", entries(work));
    assert!(read_json(&work.join("out")).is_object());
}

fn stop_at_many_moments(arguments: &str) {
    let dir = inputs();
    let signals = [Signal::INT, Signal::INT, Signal::TERM, Signal::HUP].into_iter().cycle();
    for (delay_ms, signal) in
        [2, 5, 8, 12, 18, 27, 40, 70, 120, 250, 500, 900].into_iter().zip(signals)
    {
        stop_after(Duration::from_millis(delay_ms), signal, &dir.path().join("work"), arguments);
    }
}

#[test]
fn explain_can_be_stopped_at_any_moment() {
    stop_at_many_moments("explain --json out --demo --prove");
    stop_at_many_moments("explain --json out --trace ../log --prove");
}

#[test]
fn workloads_can_be_stopped_at_any_moment() {
    stop_at_many_moments("run --json out overwrite --set size=4m --rounds 10000");
    stop_at_many_moments("run --json out postmark --rounds 10000");
    stop_at_many_moments("survey --json out");
    stop_at_many_moments("compat bonnie++ -s 16 -r 0");
}

#[test]
fn a_lab_can_be_stopped_at_any_moment() {
    if need_root() {
        stop_at_many_moments("lab size=32m -- sleep 1000");
    }
}

#[test]
fn fix_can_be_stopped_at_any_moment() {
    stop_at_many_moments("fix --json out --coalesce file -- sleep 1000");
}

#[test]
fn a_signal_while_a_result_is_written_leaves_no_draft() {
    if !need_program("strace") {
        return;
    }
    let dir = inputs();
    let work = dir.path().join("work");
    for (call, signal) in
        [("write", "TERM"), ("write", "KILL"), ("fsync", "KILL"), ("linkat", "TERM")]
    {
        fs::write(work.join("out"), OLD_RESULT).unwrap();
        let mut strace = clean_command("strace");
        strace.args(["-o", "/dev/null", "-e", &format!("inject={call}:signal={signal}"), IOCAUSE]);
        let output = strace.args(SAVING[5].split(' ')).current_dir(&work).output().unwrap();
        assert!(output.status.signal().is_some(), "{call}: {output:?}");
        assert_eq!(entries(&work), ["out"], "{signal} at {call}");
        assert!(read_json(&work.join("out")).is_object());
    }
}
