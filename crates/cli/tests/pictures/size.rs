//! A page stays under 2 MB, whatever it is of.

use super::*;
use iocause_core::event::{Call, Direction, FileInfo, TaskId, Timing, Traffic};
use iocause_core::{Event, EventSink, Evidence, FileId, Op};
use iocause_testkit::{iocause, printed, read_json, scratch};
use iocause_traces::recording::{Header, RecordingWriter};
use std::fs;
use std::io::Write;
use std::process::Stdio;

const MAX_PAGE_BYTES: u64 = 2_000_000;
/// Enough to fill every cell of every map, after which a page grows no more.
const EVENTS: u64 = 1_000_000;
const BUSY_FILES: u64 = 3;
const IDLE_FILES: u64 = 2000;

/// Reads and writes in a chequered pattern over offset and time, which is the costliest to draw.
/// Now and then a file is used once, so that there are more files than can be tracked.
fn write_recording(out: impl Write) {
    let header = Header {
        evidence: Evidence::BPF,
        command: "chequers".to_owned(),
        fix_arguments: None,
        environment: serde_json::json!({}),
    };
    let mut writer = RecordingWriter::new(out, &header).unwrap();
    for id in 0..(BUSY_FILES + IDLE_FILES) as u32 {
        writer.record(&Event::File(FileInfo::named(FileId(id), format!("/data/{id}").into())));
    }
    let (steps, task) = (EVENTS / 2, TaskId(1));
    for step in 0..steps {
        let (time_ns, row) = ((step << 30) / steps, step % 128);
        let period = steps / IDLE_FILES;
        let id = if step % period == 0 { BUSY_FILES + step / period } else { step % BUSY_FILES };
        let (file, offset, len) = (FileId(id as u32), row << 12, 4096);
        let (op, direction) = match (row + (time_ns >> 22)) % 2 {
            0 => (Op::Read { file, offset, len }, Direction::Read),
            _ => (Op::Write { file, offset, len }, Direction::Write),
        };
        writer.record(&Event::Traffic(Traffic {
            time_ns,
            file: Some(file),
            direction,
            offset: Some(offset),
            bytes: len,
            requests: Some(1),
            caller: None,
            is_metadata: false,
            is_direct: false,
            stack: None,
        }));
        let timing = Some(Timing { elapsed_ns: 100 + step % 100, ..Timing::default() });
        writer.record(&Event::Call(Call { timing, ..Call::new(task, time_ns, op) }));
    }
    writer.record(&Event::End { elapsed_ns: 1 << 30 });
    writer.finish().unwrap();
}

#[test]
fn full_offset_maps_fit() {
    let dir = scratch();
    let mut explain = iocause(dir.path(), "explain --trace - --json r.json --html r.html");
    let mut child = explain.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    write_recording(child.stdin.take().unwrap());
    assert!(child.wait().unwrap().success());

    let result = read_json(&dir.path().join("r.json"));
    let calls = |name: &str| result["totals"][name].as_u64().unwrap();
    assert_eq!(calls("read_calls") + calls("write_calls"), EVENTS / 2);
    let maps = result["offset_maps"].as_array().unwrap();
    assert_eq!(maps.len() as u64, BUSY_FILES);
    for map in maps {
        assert_eq!(map["is_partial"], false);
        assert_eq!(map["rows"][0], "5i".repeat(128));
    }
    let page_bytes = fs::metadata(dir.path().join("r.html")).unwrap().len();
    println!("the page has {page_bytes} bytes");
    assert!(page_bytes < MAX_PAGE_BYTES);
}

#[test]
fn the_largest_grid_fits() {
    let dir = scratch();
    let values = |count: u32| (1..=count).map(|it| it.to_string()).collect::<Vec<_>>().join(",");
    let grid = format!("--vary updates={0} --vary blocks={0} --set sync=fsync", values(32));
    let page = printed(&mut iocause(
        dir.path(),
        &format!("run seek-update --on model:linux {grid} --html -"),
    ));
    assert!(section(&page, "grid").matches("--heat:").count() >= 1024);
    println!("the page has {} bytes", page.len());
    assert!((page.len() as u64) < MAX_PAGE_BYTES);
}

#[test]
fn a_very_long_command_line_fits() {
    let dir = scratch();
    let word = "<".repeat(100_000);
    let page = printed(iocause(dir.path(), "explain --html - -- true").args([&word; 8]));
    assert!(section(&page, "repeat").contains("Its middle is left out"));
    assert!((page.len() as u64) < MAX_PAGE_BYTES);
}

#[test]
fn ten_thousand_ranks_make_a_small_page_that_names_the_slow_host() {
    let page = page_from(&many_ranks(10_000));
    assert!(page.len() < 200_000, "{}", page.len());
    assert!(page.contains("5 (40, 41, 42, 43, 44, 45, 46, 47) took"));
    assert_eq!(section(&page, "ranks").matches("<circle").count(), 8);
}
