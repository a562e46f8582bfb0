//! Other people's checkers, run under each mode. A process outside `fix` checks each result.

use super::SCAN;
use iocause_core::units::MIB;
use iocause_testkit::{Place, evict, need_program, need_root};
use std::fs;

/// `mmap_weight` is that of fsx's reads, and of its writes, through a mapping.
fn configure_fsx(place: &Place, mmap_weight: f64) {
    let settings = format!(
        "flen = 4194304\n[opsize]\nmax = 20000\n[weights]\nmapread = {mmap_weight:?}\n\
         mapwrite = {mmap_weight:?}\nread = 10\nwrite = 30\ntruncate = 0.05\nclose_open = 1\n\
         fsync = 0.02\nsendfile = 1\ncopy_file_range = 1\npunch_hole = 0.1\n"
    );
    fs::write(place.path("fsx.toml"), settings).unwrap();
}

const FSX: &str = "fsx -q -S 7 -N 8000 -f fsx.toml";

#[test]
fn fsx_passes_with_its_writes_held() {
    if !need_program("fsx") {
        return;
    }
    for mmap_weight in [0.0, 0.02] {
        let place = Place::new();
        configure_fsx(&place, mmap_weight);
        let fixed = place.fix(&format!("--coalesce exercised -- {FSX} exercised"));
        fixed.assert_did("coalesce", 1);
        assert_eq!(fixed.report().contains("mmap"), mmap_weight > 0.0, "{}", fixed.report());
        place.shell(&format!("{FSX} expected && cmp expected exercised"));
    }
}

#[test]
fn fsx_passes_with_its_file_read_ahead() {
    if !need_program("fsx") || !need_root() {
        return;
    }
    // fsx's own calls are random and get no advice. So a second process keeps dropping fsx's file
    // from the cache and scanning it backward, through holes and truncations.
    let script = format!(
        "touch exercised
         until [ -e done ]; do
             sync exercised; dd if=exercised iflag=nocache count=0 status=none
             ./scan exercised read 4096 -4096 >/dev/null 2>&1
         done &
         trap 'touch done; wait' EXIT
         {FSX} exercised && sync exercised && dd if=exercised iflag=nocache count=0 status=none &&
             ./scan exercised read 4096 -4096 >/dev/null"
    );
    for mmap_weight in [0.0, 10.0] {
        let place = Place::favoured().with_program("scan", SCAN);
        configure_fsx(&place, mmap_weight);
        place.fix_script("--tracer bpf", &script).assert_did("read-ahead", 1);
        place.shell(&format!("{FSX} expected && cmp expected exercised"));
    }
}

#[test]
fn fio_verifies_what_it_wrote() {
    if !need_program("fio") || !need_root() {
        return;
    }
    let job = "fio --name=job --filename=data --size=24m --rw=write --bs=1536 --verify=crc32c \
               --verify_state_save=0 --verify_fatal=1";
    for (options, action) in [("--tracer bpf", "read-ahead"), ("--coalesce data", "coalesce")] {
        for engine in ["--ioengine=psync", "--ioengine=sync --thread"] {
            let place = Place::with_cold_data(24 * MIB);
            let exercise =
                format!("dd if=data iflag=nocache count=0 && {job} {engine} --end_fsync=1");
            place.fix_script(options, &exercise).assert_did(action, 8 * MIB);
            evict(&place.path("data"));
            place.shell(&format!("{job} --verify_only"));
        }
    }
}

#[test]
fn fsx_and_sqlite_pass_with_a_list_and_with_deferred_flushes() {
    if !need_program("fsx") || !need_program("sqlite3") {
        return;
    }
    let place = Place::new();
    configure_fsx(&place, 10.0);
    let fill = ROWS.replace("COUNT", "3000");
    place.shell(&format!(
        "{FSX} expected; sqlite3 db 'CREATE TABLE t(x); {fill} CREATE INDEX i ON t(x)'"
    ));
    let update = "UPDATE t SET x = randomblob(800) WHERE rowid % 7 = 0; ".repeat(2);
    let writer = format!("sqlite3 -bail -cmd '.timeout 60000' db '{update}'");
    let script = format!("{writer} & {writer} && wait $! && {FSX} exercised");
    for options in ["--learn list", "--learn list", "--learn list --defer-flushes ."] {
        evict(&place.path("db"));
        let fixed = place.fix_script(options, &script);
        assert_eq!(fixed.bytes("defer-flush") > 0, options.contains("defer"), "{}", fixed.report());
        let check =
            "cmp expected exercised; sqlite3 db 'PRAGMA integrity_check; SELECT count(*) FROM t'";
        assert_eq!(place.shell(check), "ok\n3000\n");
    }
}

const ROWS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < COUNT) \
                    INSERT INTO t SELECT randomblob(800) FROM n;";

#[test]
fn several_sqlite_processes_leave_a_sound_database() {
    if !need_root() || !need_program("sqlite3") {
        return;
    }
    for (options, journal) in [("", "delete"), ("--coalesce .", "delete"), ("--coalesce .", "wal")]
    {
        let place = Place::favoured();
        // Freed pages are written again without being read, which is what makes SQLite wait.
        let setup = "PRAGMA page_size = 1024; PRAGMA secure_delete = 0; CREATE TABLE t(x);";
        let fill = ROWS.replace("COUNT", "20000");
        place.shell(&format!(
            "sqlite3 db '{setup} {fill} DELETE FROM t; PRAGMA journal_mode = {journal}'"
        ));
        evict(&place.path("db"));
        let work = ROWS.replace("COUNT", "1500").repeat(3);
        let writer = format!("sqlite3 -bail -cmd '.timeout 60000' db '{work}'");
        // The BPF tracer sees every call, where sampling could miss these short processes.
        let fixed = place.fix_script(
            &format!("--tracer bpf {options}"),
            &format!("for _ in 1 2 3 4; do {writer} & done; wait"),
        );
        if !options.is_empty() {
            fixed.assert_skipped("locks");
        }
        let check = place.shell("sqlite3 db 'PRAGMA integrity_check; SELECT count(*) FROM t'");
        assert_eq!(check, "ok\n18000\n");
        fixed.assert_did("read-ahead", MIB);
    }
}
