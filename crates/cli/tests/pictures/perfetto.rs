//! Recordings as Perfetto traces, read back with Perfetto's own schema.

use super::*;
use iocause_testkit::{
    clean_command, cold_file, entries, iocause, need_program, need_root, printed, read_json,
    refusal, scratch, succeed,
};
use serde_json::Value;
use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

const LOG_LINE: &str =
    "7 1700000000.000100 pwrite64(3</data/a>, \"\"..., 100, 0) = 100 <0.000050>\n";

fn events(trace: &Path) -> Vec<Value> {
    let mut decode = clean_command("perfetto-python");
    serde_json::from_str(&printed(decode.args(["-c", include_str!("decode_trace.py")]).arg(trace)))
        .unwrap()
}

/// Records `dd` over a cold file with a hostile name, as `r.rec` and `r.json`.
fn record(dir: &Path) {
    cold_file(&dir.join(hostile()), 1 << 20);
    let dd = "dd if=/dev/zero bs=1000 count=1000 conv=notrunc,fsync";
    let mut explain = iocause(dir, &format!("explain --record r.rec --json r.json -- {dd}"));
    succeed(explain.arg(OsString::from_iter([OsStr::new("of="), hostile()])));
}

#[test]
fn a_trace_has_every_call_and_every_byte_of_its_recording() {
    if !need_root() || !need_program("perfetto-python") {
        return;
    }
    let dir = scratch();
    record(dir.path());
    succeed(&mut iocause(dir.path(), "report r.rec --perfetto r.pftrace"));
    let (events, result) =
        (events(&dir.path().join("r.pftrace")), read_json(&dir.path().join("r.json")));
    let path = format!("{}/{HOSTILE_AS_TEXT}", dir.path().canonicalize().unwrap().display());
    let named = |name: &'static str| {
        events
            .iter()
            .filter(|event| event["file"] == *path)
            .filter(move |event| event["name"] == name)
    };
    let sum = |name, detail| named(name).map(|event| event[detail].as_u64().unwrap()).sum::<u64>();
    let file = &result["files"][0];
    assert_eq!(named("write").count() + named("write with hidden read").count(), 1000);
    assert_eq!(sum("write with hidden read", "device_read_bytes"), file["device_read_bytes"]);
    assert_eq!(sum("device read", "bytes"), file["device_read_bytes"]);
    assert_eq!(sum("device write", "bytes"), file["device_write_bytes"]);
    let flush = named("fsync").next().unwrap();
    assert!(flush["track"].as_str().unwrap().starts_with("dd (pid "), "{flush}");
    assert!(flush["duration_ns"].as_u64() > Some(0));
    let written =
        events.iter().rfind(|event| event["track"] == "device / file data written so far");
    assert_eq!(written.unwrap()["total"], result["totals"]["device_write_bytes"]);
    assert!(events.iter().any(|event| event["name"] == "CPU"));

    let on_track = |end: &'static str| {
        events.iter().filter(move |event| event["track"].as_str().unwrap().ends_with(end))
    };
    let waited_ns: u64 = on_track(" / waits").map(|it| it["duration_ns"].as_u64().unwrap()).sum();
    assert_eq!(waited_ns as f64 / 1e9, result["blocked_seconds"]);
    let wait =
        on_track(" / waits").find(|it| it["file"] == *path && it["call"] == "write").unwrap();
    let (_, frame) = wait["name"].as_str().unwrap().split_once(" in ").unwrap();
    assert!(wait["kernel_stack"].as_str().unwrap().starts_with(frame), "{wait}");
    assert!(on_track(" / bytes read/s").any(|event| event["total"].as_u64() > Some(0)));
    assert!(on_track(" / busy %").all(|event| event["total"].as_u64() <= Some(100)));
}

#[test]
fn a_log_has_calls_and_claims_nothing_of_the_device() {
    if !need_program("perfetto-python") {
        return;
    }
    let dir = scratch();
    fs::write(dir.path().join("log"), LOG_LINE).unwrap();
    succeed(&mut iocause(dir.path(), "report log --perfetto r.pftrace"));
    let events = events(&dir.path().join("r.pftrace"));
    assert_eq!(events.iter().filter(|event| event["name"] == "write").count(), 1);
    assert!(events.iter().all(|event| !event["track"].as_str().unwrap().contains("device")));
}

#[test]
fn a_damaged_recording_leaves_no_trace_and_a_cut_one_says_so() {
    let dir = scratch();
    record(dir.path());
    let mut bytes = fs::read(dir.path().join("r.rec")).unwrap();
    let near_end = bytes.len() - 100;
    fs::write(dir.path().join("cut.rec"), &bytes[..near_end]).unwrap();
    bytes[near_end] ^= 0xff;
    fs::write(dir.path().join("bad.rec"), bytes).unwrap();
    for (input, reason) in [("bad.rec", "damaged"), ("r.json", "it is JSON")] {
        let said = refusal(&mut iocause(dir.path(), &format!("report {input} --perfetto out")));
        assert!(said.contains(reason) && !dir.path().join("out").exists(), "{said}");
    }
    let output = succeed(&mut iocause(dir.path(), "report cut.rec --perfetto out"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cut short"));
}

#[test]
fn an_export_streams_and_a_kill_leaves_no_part_of_it() {
    let dir = scratch();
    let mut export = iocause(dir.path(), "report - --perfetto r.pftrace");
    let mut child = export.stdin(Stdio::piped()).spawn().unwrap();
    // This is more than is read to tell the format, and more again than a pipe holds.
    child.stdin.as_mut().unwrap().write_all(LOG_LINE.repeat(30_000).as_bytes()).unwrap();
    let descriptors = fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap();
    let files = descriptors.filter_map(|entry| fs::metadata(entry.ok()?.path()).ok());
    let written_bytes =
        files.filter(|file| file.is_file() && file.nlink() == 0).map(|file| file.len()).max();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(written_bytes > Some(1 << 20), "{written_bytes:?}");
    assert_eq!(entries(dir.path()), [""; 0]);
}
