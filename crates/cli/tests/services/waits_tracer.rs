//! `explain --tracer waits` on single programs.

use iocause_core::units::MIB;
use iocause_testkit::{Explained, Place, iocause, need_program, read_json, succeed};

fn explain(place: &Place, script: &str) -> Explained {
    let mut command =
        iocause(place.dir(), "explain --tracer waits --record run.rec --json report.json");
    succeed(command.args(["--", "sh", "-ec", script]));
    place.explained()
}

/// With a cold file named `data`, on an emulated disk. A virtual machine's own disk can answer before
/// the task has gone to sleep, and this tracer then has no wait to see.
fn explain_on_a_slow_disk(place: &Place, script: &str) -> Explained {
    let outer = r#"dd if=/dev/zero of=data bs=1M count=64 oflag=direct conv=fsync; ln -s "$OLDPWD/causes" .
        exec "$0" explain --tracer waits --record "$OLDPWD/run.rec" --json "$OLDPWD/report.json" -- sh -ec "$1""#;
    let mut lab = iocause(place.dir(), "lab size=256m,latency=300us -- sh -ec");
    succeed(lab.args([outer, crate::IOCAUSE, script]));
    place.explained()
}

fn place() -> Option<Place> {
    Some(Place::for_root()?.with_program("causes", include_str!("../tracers/programs/causes.c")))
}

#[test]
fn old_data_that_writes_read_is_counted_and_calls_are_not_guessed_at() {
    let Some(place) = place() else { return };
    let report =
        explain_on_a_slow_disk(&place, "dd if=/dev/zero of=data bs=1024 count=4096 conv=notrunc");
    let figures = &report.finding("read-before-write", "data")["figures"];
    assert_eq!(figures["hidden_read_bytes"], 4 * MIB, "{report}");
    assert!(figures["read_bytes"].is_null() && report.file("data")["write_calls"].is_null());
    assert!(report.is_unchecked("tiny-io") && report.is_unchecked("reopen-churn"), "{report}");
    succeed(&mut iocause(place.dir(), "explain --trace run.rec --json again.json"));
    assert_eq!(read_json(&place.path("again.json"))["findings"], report.json["findings"]);
    explain_on_a_slow_disk(
        &place,
        "dd if=/dev/zero of=data bs=4096 seek=2048 count=1024 conv=notrunc",
    )
    .lacks("read-before-write");
}

#[test]
fn a_flush_counts_once_however_often_it_sleeps() {
    let Some(place) = Place::for_root() else { return };
    let report =
        explain_on_a_slow_disk(&place, "dd if=/dev/zero of=log bs=512 count=400 oflag=dsync");
    // A flush that the device ends before its task can sleep is not seen.
    let flushes = report.finding("sync-storm", "log")["figures"]["flushes"].as_u64().unwrap();
    assert!((200..=400).contains(&flushes), "{report}");
    assert_eq!(report.count("log", "device_write_requests"), 400, "{report}");
    report.finding("repeated-writeback", "log");
}

#[test]
fn stores_through_a_mapping_are_told_from_loads() {
    let Some(place) = place() else { return };
    explain_on_a_slow_disk(&place, "./causes store").finding("read-before-write", "data");
    explain_on_a_slow_disk(&place, "./causes load_and_store").lacks("read-before-write");
}

#[test]
fn a_backward_scan_is_found_and_a_forward_one_is_innocent() {
    let Some(place) = place() else { return };
    let report = explain_on_a_slow_disk(&place, "./causes backward");
    assert_eq!(report.finding("missed-readahead", "data")["figures"]["order"], "backward");
    let report = explain_on_a_slow_disk(&place, "dd if=data of=/dev/null bs=8k");
    report.lacks("missed-readahead").lacks("random-reads");
    assert_eq!(report.count("data", "device_read_bytes"), 64 * MIB, "{report}");
}

#[test]
fn scattered_reads_are_found() {
    let Some(place) = place().filter(|_| need_program("fio")) else { return };
    let job = "fio --name=a --filename=data --rw=randread --size=64m --io_size=12m";
    let report = explain_on_a_slow_disk(&place, job);
    let reads = report.finding("random-reads", "data")["figures"]["reads"].as_u64().unwrap();
    assert!((2000..=3072).contains(&reads), "{report}");
}

#[test]
fn time_in_the_kernel_is_no_all_clear_and_a_sleep_is_no_file_io() {
    let Some(place) = Place::for_root() else { return };
    let busy = explain(
        &place,
        "dd if=/dev/zero of=data bs=64k count=4; for i in $(seq 40); do dd if=/dev/urandom of=/dev/null bs=1M count=2; done",
    );
    assert_eq!(busy.json["verdict"], "inconclusive", "{busy}");
    let idle = explain(&place, "sleep 1");
    assert_eq!(
        (idle.json["verdict"].as_str(), idle.main_use_of_time()),
        (Some("not-file-io"), "timer")
    );
}

#[test]
fn asynchronous_reads_are_given_to_their_file() {
    let Some(place) = place().filter(|_| need_program("fio")) else { return };
    for engine in ["libaio", "io_uring"] {
        let job = format!(
            "fio --name=a --filename=data --ioengine={engine} --direct=1 --rw=randread --size=4m"
        );
        let report = explain_on_a_slow_disk(&place, &job);
        assert_eq!(report.count("data", "device_read_requests"), 1024, "{report}");
        let is_on_data = |wait: &serde_json::Value| {
            wait["path"].as_str().is_some_and(|it| it.ends_with("/data"))
        };
        assert!(report.list("waits").iter().any(is_on_data), "{engine}: {report}");
    }
}
