//! Unmodified programs, bad and innocent.

use crate::IOCAUSE;
use iocause_core::units::MIB;
use iocause_testkit::{Place, assert_near, evict, need_program, warm_file};
use std::process::Stdio;

const OVERWRITE: &str = "dd if=/dev/zero of=data bs=1000 count=16777 conv=notrunc";

#[test]
fn dd_reads_before_writing_only_over_cold_written_data() {
    let Some(place) = Place::for_root() else { return };
    place.cold("data", 16 * MIB);
    let cold = place.explain(OVERWRITE);
    assert_eq!(
        (&cold.json["verdict"], cold.causes()),
        (&"io-problem".into(), vec!["read-before-write"])
    );
    assert_eq!(
        cold.counts("data", ["write_calls", "read_calls", "device_read_bytes"]),
        [16_777, 0, 16 * MIB]
    );
    assert_near(cold.count("data", "device_read_requests"), 4096, 0.01);

    warm_file(&place.path("data"), 16 * MIB);
    place.explain(OVERWRITE).has_no_findings();
    place.shell("rm data; truncate -s 16M data");
    place.explain(OVERWRITE).has_no_findings();
    place.cold("data", 16 * MIB);
    place.explain(OVERWRITE.trim_end_matches(" conv=notrunc")).has_no_findings();
    place.cold("data", 16 * MIB);
    place.explain("dd if=/dev/zero of=data bs=1M count=16 conv=notrunc").has_no_findings();
}

#[test]
fn another_programs_traffic_changes_no_figure() {
    let Some(place) = Place::for_root() else { return };
    place.cold("data", 16 * MIB);
    place.cold("other", 4 * MIB);
    let noise = "while [ ! -e stop ]; do dd if=other of=noise bs=64k iflag=direct conv=fsync; done";
    let mut neighbour = place
        .command("timeout")
        .args(["60", "sh", "-c", noise])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let explained = place.explain(&format!("{OVERWRITE},fsync"));
    place.shell("touch stop");
    neighbour.wait().unwrap();
    assert_eq!(explained.json["totals"]["device_read_bytes"], 16 * MIB);
    assert_near(explained.json["totals"]["device_write_bytes"].as_u64().unwrap(), 16 * MIB, 0.02);
    assert!(!explained.json["files"].to_string().contains("noise"));
}

#[test]
fn write_back_by_kernel_threads_is_the_programs() {
    let Some(place) = Place::for_root() else { return };
    // syncfs hands the work to the kernel's flusher threads.
    let script = "dd if=/dev/zero of=data bs=1M count=8; sync -f data";
    let explained = place.explain_under(&["lab", "--", IOCAUSE], &["sh", "-c", script]);
    assert_eq!(explained.count("data", "device_write_bytes"), 8 * MIB);
    assert_eq!(explained.notes(), [""; 0]);
}

#[test]
fn deleted_data_is_noted() {
    let Some(place) = Place::for_root() else { return };
    // In a lab, no other test's flush writes the data out.
    let script = "dd if=/dev/zero of=data bs=1M count=8; rm data";
    let explained = place.explain_under(&["lab", "--", IOCAUSE], &["sh", "-c", script]);
    assert_eq!(explained.has_no_findings().notes(), ["never-reached-device"]);
    assert!(explained.text.contains("was deleted before"), "{}", explained.text);
}

/// A cold database with pages of 1 KiB, most of them free.
pub fn cold_database_with_free_pages(place: &Place) {
    place.shell(
        "rm -f db; sqlite3 db 'PRAGMA page_size=1024; PRAGMA secure_delete=off; CREATE TABLE t(b); CREATE TABLE u(b);
         INSERT INTO t SELECT zeroblob(900) FROM generate_series(1, 12000);
         INSERT INTO u SELECT zeroblob(900) FROM generate_series(1, 4000); DELETE FROM t'",
    );
    evict(&place.path("db"));
}

pub const REFILL: &str = "INSERT INTO t SELECT randomblob(900) FROM generate_series(1, 11000)";

#[test]
fn sqlite_reads_before_writing_freed_pages_but_not_updated_ones() {
    let Some(place) = Place::for_root().filter(|_| need_program("sqlite3")) else { return };
    cold_database_with_free_pages(&place);
    let inserted = place.explain_words(&["sqlite3", "db", REFILL]);
    assert_eq!(inserted.causes()[0], "read-before-write", "{}", inserted.text);
    evict(&place.path("db"));
    let updated = place.explain_words(&["sqlite3", "db", "UPDATE t SET b = randomblob(900)"]);
    assert!(updated.lacks("read-before-write").count("db", "device_read_bytes") > 8 * MIB);
}

#[test]
fn synchronous_sectors_are_a_storm_and_repeat_their_pages() {
    let Some(place) = Place::for_root() else { return };
    let explained = place.explain("dd if=/dev/zero of=data bs=512 count=1000 oflag=dsync");
    assert_eq!(explained.causes(), ["sync-storm", "repeated-writeback"], "{}", explained.text);
}

#[test]
fn copies_and_bulk_imports_are_innocent() {
    let Some(place) = Place::for_root().filter(|_| need_program("sqlite3")) else { return };
    place.cold("data", 64 * MIB);
    let copied = place.explain("cp --reflink=never data copy");
    assert_eq!(copied.has_no_findings().json["verdict"], "healthy");
    assert_eq!(copied.count("copy", "write_bytes"), 64 * MIB);
    evict(&place.path("data"));
    assert_eq!(
        place.explain("cp data second").has_no_findings().count("data", "read_bytes"),
        64 * MIB
    );
    place.shell("seq 200000 | sed 's/$/,some text/' > rows.csv");
    place
        .explain_words(&["sqlite3", "db", "CREATE TABLE t(a, b)", ".import --csv rows.csv t"])
        .has_no_findings();
}

#[test]
fn loading_a_cold_executable_is_not_blamed_on_data() {
    let Some(place) = Place::for_root() else { return };
    let source = "const char table[48 << 20] = {1};
        int main(void) { for (long n = 0; n < 60; n++) (void)((volatile const char *)table)[n * 7654321 % sizeof table]; }";
    place.compile("large", source, &["-static"]);
    evict(&place.path("large"));
    let explained = place.explain("./large");
    assert_eq!(explained.has_no_findings().file("large")["kind"], "code");
    assert!(explained.count("large", "device_read_bytes") > 4 * MIB);
    assert_eq!(explained.json["totals"]["device_read_bytes"], 0);
}
