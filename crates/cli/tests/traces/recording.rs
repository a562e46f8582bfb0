//! `--record`, and `--trace` on what it wrote.

use super::programs::*;
use iocause_testkit::{
    call_counts, causes, cold_file, command, file, finding, iocause, need_root, refusal, result,
    run, scratch,
};
use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

#[test]
fn a_recording_gives_the_live_result_and_holds_no_contents() {
    let dir = scratch();
    let dir = dir.path();
    fs::write(dir.join("secret"), "hunter2!".repeat(400_000)).unwrap();
    for tracer in
        ["ptrace", "proc", "bpf"].into_iter().filter(|tracer| *tracer != "bpf" || need_root())
    {
        cold_file(&dir.join("data"), 4 << 20);
        let program = OVERWRITE.replace("/dev/zero", "secret");
        let live = result(dir, "explain", &format!("--tracer {tracer} --record rec -- {program}"));
        let later = result(dir, "explain", "--trace rec");
        assert!(tracer == "proc" || causes(&live).contains(&"read-before-write"), "{live:#}");
        for field in
            ["environment", "subject", "verdict", "tracer", "seconds", "findings", "files", "notes"]
        {
            assert_eq!(live[field], later[field], "{field} with {tracer}");
        }
        assert!(!fs::read(dir.join("rec")).unwrap().windows(7).any(|bytes| bytes == b"hunter2"));
    }
}

#[test]
fn a_cut_is_survived_and_damage_is_refused() {
    let dir = scratch();
    let dir = dir.path();
    run(dir, &format!("iocause explain --tracer ptrace --record rec -- {OVERWRITE}"));
    let whole = fs::read(dir.join("rec")).unwrap();
    fs::write(dir.join("cut"), &whole[..whole.len() / 2]).unwrap();
    let cut = result(dir, "explain", "--trace cut");
    assert!((500..2500).contains(&call_counts(file(&cut, "data"))[2]), "{cut:#}");
    assert!(cut["remarks"].to_string().contains("cut short"));

    for (at, words) in [(whole.len() / 2, "damaged"), (13, "newer")] {
        let mut changed = whole.clone();
        changed[at] ^= 1;
        fs::write(dir.join("changed"), changed).unwrap();
        assert!(refusal(&mut iocause(dir, "explain --trace changed")).contains(words));
        assert!(refusal(&mut iocause(dir, "run changed")).contains(words));
    }
}

#[test]
fn what_was_recorded_outlives_a_killed_iocause() {
    let dir = scratch();
    let dir = dir.path();
    fs::write(dir.join("script"), "echo hello > data; read line").unwrap();
    let mut explain = command(dir, "iocause explain --tracer ptrace --record rec -- sh script");
    let mut explain = explain.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let has_the_write = || {
        let output = command(dir, "iocause explain --trace rec").output().unwrap();
        String::from_utf8_lossy(&output.stdout).contains("6 B/1")
    };
    let deadline = Instant::now() + Duration::from_secs(30);
    while !has_the_write() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(200));
    }
    explain.kill().unwrap();
    explain.wait().unwrap();
    let result = result(dir, "explain", "--trace rec");
    assert_eq!(call_counts(file(&result, "data")), [0, 0, 1, 6, 0]);
    assert!(result["remarks"].to_string().contains("cut short"));
}

#[test]
fn recording_harms_no_other_file() {
    let dir = scratch();
    let dir = dir.path();
    let log = "fio version 2 iolog\nf write 0 5\n";
    fs::write(dir.join("log"), log).unwrap();
    std::os::unix::fs::symlink("log", dir.join("link")).unwrap();
    assert!(
        refusal(&mut iocause(dir, "explain --trace log --record ./log"))
            .contains("will not be overwritten")
    );
    assert!(
        refusal(&mut iocause(dir, "explain --trace log --json log"))
            .contains("will not be overwritten")
    );
    let missing = command(dir, "iocause explain --record log -- no-such-program").output().unwrap();
    assert_eq!(missing.status.code(), Some(127));
    run(dir, "iocause explain --record link -- true");
    assert_eq!(fs::read_to_string(dir.join("log")).unwrap(), log);
}

#[test]
fn a_recording_of_version_1_is_still_explained() {
    let dir = scratch();
    fs::write(dir.path().join("rec"), include_bytes!("../fixtures/early/dd-v1.rec")).unwrap();
    let result = result(dir.path(), "explain", "--trace rec");
    assert_eq!(finding(&result, "read-before-write")["basis"], "measured");
    assert_eq!(call_counts(file(&result, "data")), [0, 0, 400, 400_000, 1]);
}
