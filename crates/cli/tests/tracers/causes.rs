//! Which tracer establishes which cause. The table in the manual is the expectation.

use iocause_core::units::MIB;
use iocause_testkit::{
    Explained, Place, assert_near, cold_file, compile_c, evict, need_program, need_root, pin,
    succeed, tracers, warm_file,
};

const MANUAL: &str = include_str!("../../../../docs/tracers.md");

/// Whether the manual says that `tracer` establishes `cause`.
fn is_promised(cause: &str, tracer: &str) -> bool {
    let cells = |first: &str| -> Vec<&str> {
        let row = MANUAL.lines().find(|line| line.starts_with(&format!("| {first} |")));
        row.unwrap_or_else(|| panic!("no row for {first}")).split('|').map(str::trim).collect()
    };
    let column = cells("Cause").iter().position(|name| name.trim_matches('`') == tracer);
    cells(&format!("`{cause}`"))[column.expect("a column")].starts_with("yes")
}

fn run(tracer: &str, prepare: fn(&Place), script: &str) -> Explained {
    let place = Place::new();
    if script.contains("./causes") {
        compile_c(place.dir(), "causes", include_str!("programs/causes.c"), &[]);
    }
    prepare(&place);
    place.explain_script(tracer, script)
}

/// Each tracer either finds `cause` first, on the right file, or says that it could not check it.
fn check(cause: &str, prepare: fn(&Place), script: &str) {
    for tracer in tracers() {
        let report = run(tracer, prepare, script);
        if is_promised(cause, tracer) {
            let files = report.files_blamed_for(cause);
            assert!(files.first().is_some_and(|file| file.contains("/data")), "{report}");
            // Its time is counted under the flushes that cause it.
            assert!(report.causes()[0] == cause || cause == "repeated-writeback", "{report}");
        } else {
            assert!(report.is_unchecked(cause), "{report}");
            assert_ne!(report.json["verdict"], "not-file-io", "{report}");
        }
    }
}

fn check_innocent(prepare: fn(&Place), script: &str) -> Vec<Explained> {
    let reports = ["ptrace", "proc"].map(|tracer| run(tracer, prepare, script));
    reports.iter().for_each(|report| assert_eq!(report.causes(), [""; 0], "{script}\n{report}"));
    reports.into()
}

fn nothing(_: &Place) {}

fn cold(place: &Place) {
    cold_file(&place.path("data"), 16 * MIB);
}

fn large_and_cold(place: &Place) {
    cold_file(&place.path("data"), 64 * MIB);
}

fn warm(place: &Place) {
    warm_file(&place.path("data"), 16 * MIB);
    pin(&place.path("data"));
}

const UNALIGNED_DD: &str = "dd if=/dev/zero of=data bs=1000 count=16777 conv=notrunc";

#[test]
fn read_before_write_by_dd() {
    check("read-before-write", cold, UNALIGNED_DD);
}

#[test]
fn dd_is_innocent_where_nothing_need_be_read() {
    let sparse =
        |place: &Place| drop(succeed(place.unprivileged("truncate").args(["-s16M", "data"])));
    check_innocent(cold, "dd if=/dev/zero of=data bs=1M count=16 conv=notrunc");
    check_innocent(cold, "dd if=/dev/zero of=data bs=1000 count=16777");
    check_innocent(warm, UNALIGNED_DD);
    check_innocent(sparse, UNALIGNED_DD);
}

#[test]
fn a_cold_input_is_not_blamed_on_the_writes() {
    let cold_input = |place: &Place| {
        cold(place);
        warm_file(&place.path("copy"), 16 * MIB);
        pin(&place.path("copy"));
    };
    check_innocent(cold_input, "dd if=data of=copy bs=1000 conv=notrunc");
    check_innocent(cold, "cp data copy");
}

/// A cold database of 1 KiB pages, after `statements`.
fn database(place: &Place, statements: &str) {
    let script = format!(
        "PRAGMA page_size=1024; PRAGMA secure_delete=0; CREATE TABLE t(v); {FILL} {statements}"
    );
    succeed(place.unprivileged("sqlite3").args(["data", &script]));
    evict(&place.path("data"));
}

const FILL: &str = "INSERT INTO t SELECT randomblob(900) FROM generate_series(1, 15000);";

#[test]
fn read_before_write_by_sqlite() {
    if need_program("sqlite3") {
        // On a fast disk, the commit's flush could take as long as the reads.
        let script =
            format!("sqlite3 data 'PRAGMA secure_delete=0; PRAGMA synchronous=OFF; {FILL}'");
        check("read-before-write", |place| database(place, "DELETE FROM t;"), &script);
    }
}

#[test]
fn sqlite_is_innocent_when_it_updates_or_imports() {
    if need_program("sqlite3") {
        check_innocent(
            |place| database(place, ""),
            "sqlite3 data 'UPDATE t SET v = randomblob(900) WHERE rowid <= 5000'",
        );
        check_innocent(nothing, &format!("sqlite3 data 'CREATE TABLE t(v); {FILL}'"));
    }
}

#[test]
fn ptrace_tells_stores_from_loads_through_a_mapping() {
    let stored = run("ptrace", large_and_cold, "./causes store");
    assert_eq!(stored.causes(), ["read-before-write"], "{stored}");
    let loaded = &check_innocent(large_and_cold, "./causes load_and_store")[0];
    for report in [&stored, loaded] {
        let read_bytes = report.file("data")["device_read_bytes"].as_u64().expect("device reads");
        assert_near(read_bytes, 1000 * rustix::param::page_size() as u64, 0.05);
    }
}

const SYNCED_DD: &str = "dd if=/dev/zero of=data bs=512 count=1500 oflag=dsync";

#[test]
fn sync_storm() {
    check("sync-storm", nothing, SYNCED_DD);
    check("sync-storm", |place| warm_file(&place.path("data"), 0), "./causes flush_each");
}

#[test]
fn repeated_writeback() {
    check("repeated-writeback", nothing, SYNCED_DD);
}

#[test]
fn tiny_io() {
    // Long enough for the sampler, and no longer than ptrace can bear.
    let script = "n=300000; grep -q 'TracerPid:.0' /proc/self/status || n=10000; dd if=/dev/zero of=data bs=1 count=$n";
    check("tiny-io", nothing, script);
}

#[test]
fn tiny_writes_to_a_pipe_are_no_file_io() {
    check_innocent(warm, "exec 3<data; dd if=/dev/zero bs=1 count=10000 | cat >/dev/null");
}

#[test]
fn reopen_churn() {
    check("reopen-churn", |place| warm_file(&place.path("data"), 0), "./causes reopen");
}

#[test]
fn small_files() {
    let archive = |place: &Place| {
        let script = "mkdir data; head -c 500000 /dev/zero | split -b 100 -a 4 - data/; tar cf all.tar data; rm -r data";
        succeed(place.command("sh").args(["-c", script]));
    };
    check("small-files", archive, "tar xf all.tar");
}

#[test]
fn missed_readahead() {
    check("missed-readahead", cold, "./causes backward");
}

#[test]
fn wasted_readahead() {
    check("wasted-readahead", large_and_cold, "./causes look_up");
    assert_eq!(run("ptrace", large_and_cold, "./causes look_up").json["verdict"], "inconclusive");
}

#[test]
fn direct_io_misaligned() {
    check("direct-io-misaligned", warm, "./causes misaligned");
}

#[test]
fn dirty_throttling() {
    if !need_root() {
        return;
    }
    for tracer in tracers() {
        let place = Place::new();
        let mut lab = place.command(place.reachable_iocause());
        lab.args(["lab", "disk=hdd,dirty_limit=4m", "--"]).arg(place.reachable_iocause());
        lab.args(["explain", "--tracer", tracer, "--json"]).arg(place.path("report.json"));
        succeed(lab.args(["--", "dd", "if=/dev/zero", "of=data", "bs=64k", "count=512"]));
        let report = place.explained();
        assert_eq!(
            report.causes() == ["dirty-throttling"],
            is_promised("dirty-throttling", tracer),
            "{report}"
        );
        let cause = "read-write-interference";
        assert_eq!(report.is_unchecked(cause), !is_promised(cause, tracer), "{report}");
    }
}

#[test]
fn time_that_is_not_file_io_gets_its_real_reason() {
    let programs = [
        ("cpu", "i=0; while [ $i -lt 200000 ]; do i=$((i + 1)); done"),
        ("timer", "sleep 0.7"),
        ("pipe", "sleep 0.7 | cat"),
    ];
    for (reason, script) in programs {
        for report in check_innocent(nothing, script) {
            assert_eq!(report.json["verdict"], "not-file-io", "{report}");
            assert_eq!(report.main_use_of_time(), reason, "{report}");
        }
    }
}
