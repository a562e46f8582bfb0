//! Each kind of problem in a small program, with its control.

use iocause_core::units::{KIB, MIB};
use iocause_testkit::{
    Explained, Place, assert_near, evict, need_program, outside_material, succeed, warm_file,
};

fn with_patterns() -> Option<Place> {
    let place = Place::for_root()?;
    place.compile("patterns", include_str!("programs/patterns.c"), &[]);
    Some(place)
}

/// Runs a pattern badly and then well, each time on a cold file of this size.
fn bad_and_good(place: &Place, pattern: &str, size_bytes: u64) -> [Explained; 2] {
    ["bad", "good"].map(|manner| {
        place.cold("data", size_bytes);
        place.explain(&format!("./patterns {pattern} {manner}"))
    })
}

/// As [`bad_and_good`], where `cause` must be found in the first run and ruled out in the second.
#[track_caller]
fn showing(cause: &str, pattern: &str, size_bytes: u64) -> Option<[Explained; 2]> {
    let [bad, good] = bad_and_good(&with_patterns()?, pattern, size_bytes);
    bad.finding(cause, "/data");
    good.lacks(cause);
    Some([bad, good])
}

#[test]
fn sector_writes_read_every_page_and_the_stacks_say_where() {
    let Some([bad, good]) = showing("read-before-write", "sectors", 4 * MIB) else { return };
    assert_eq!(bad.count("data", "device_read_bytes"), 4 * MIB);
    assert_eq!(good.count("data", "device_read_bytes"), 0);
    let finding = bad.finding("read-before-write", "data");
    assert!(finding["kernel_stack"].to_string().contains("write"), "{}", bad.text);
    assert!(finding["call_site"].to_string().contains("put_sector"), "{}", bad.text);
    assert_eq!(finding["processes"][0]["program"], "patterns");
    assert!(bad.text.contains("iocause fix -- ./patterns sectors bad"), "{}", bad.text);
}

#[test]
fn a_reused_log_reads_its_old_pages_and_an_allocated_one_does_not() {
    let Some(place) = with_patterns() else { return };
    let [bad, good] = ["bad", "good"].map(|manner| {
        place.cold("old", 2 * MIB);
        place.explain(&format!("./patterns reused_log {manner}"))
    });
    bad.finding("read-before-write", "/data");
    bad.finding("sync-storm", "/data");
    assert_near(bad.count("data", "device_read_bytes"), bad.count("data", "write_bytes"), 0.01);
    good.lacks("read-before-write").finding("sync-storm", "/data");
}

#[test]
fn one_small_write_to_each_of_many_cold_files_reads_them_all() {
    let Some(place) = with_patterns() else { return };
    place.shell(
        "mkdir data; head -c 3000000 /dev/urandom | split -b 3000 -d -a 3 - data/; sync -f .",
    );
    for (pattern, evidence) in [("headers", "covered only part"), ("tails", "appended")] {
        (0..1000).for_each(|number| evict(&place.path(&format!("data/{number:03}"))));
        let cold = place.explain(&format!("./patterns {pattern}"));
        let finding = cold.finding("read-before-write", "/data/");
        assert!(finding["evidence"].to_string().contains(evidence), "{}", cold.text);
        assert_eq!(cold.json["totals"]["device_read_bytes"], 4000 * KIB);
        place.explain(&format!("./patterns {pattern}")).lacks("read-before-write");
    }
}

#[test]
fn write_faults_read_first() {
    let Some([bad, _]) = showing("read-before-write", "shared_stores", 64 * MIB) else { return };
    let fields =
        ["write_calls", "write_faults", "device_read_bytes", "device_write_bytes", "sync_calls"];
    assert_eq!(bad.counts("data", fields), [0, 1000, 4000 * KIB, 4000 * KIB, 1]);
    assert!(!bad.text.contains("iocause fix"), "{}", bad.text);
}

#[test]
fn needed_reads_are_innocent() {
    let Some(place) = with_patterns() else { return };
    for pattern in ["private_stores bad", "mapped_scan bad", "mapped_scan good", "random_reads bad"]
    {
        place.cold("data", 64 * MIB);
        let explained = place.explain(&format!("./patterns {pattern}"));
        assert!(explained.count("data", "device_read_bytes") >= 4000 * KIB);
        // On a slow disk these reads take long enough to be named, but never as waste.
        assert!(explained.own_causes().iter().all(|it| *it == "random-reads"), "{explained}");
    }
}

#[test]
fn a_checkpoint_writes_one_page_over_and_over() {
    let Some([bad, good]) = showing("repeated-writeback", "checkpoint", 0) else { return };
    assert_eq!(bad.count("data", "write_bytes"), 4000);
    assert_near(bad.count("data", "device_write_requests"), 500, 0.02);
    assert!(good.count("data", "device_write_requests") <= 2);
}

#[test]
fn large_folios_do_not_inflate_device_writes() {
    let Some(place) = with_patterns() else { return };
    warm_file(&place.path("data"), 8 * MIB);
    let explained = place.explain("./patterns page_checkpoint bad");
    assert_near(explained.count("data", "device_write_bytes"), 2_048_000, 0.05);
}

#[test]
fn a_flush_for_each_line_is_a_storm() {
    let Some([bad, _]) = showing("sync-storm", "log_lines", 0) else { return };
    assert_eq!(bad.counts("data", ["sync_calls", "write_bytes"]), [300, 30_000]);
    let shares = bad.list("findings").iter().map(|finding| finding["time_share"].as_f64().unwrap());
    assert!(shares.sum::<f64>() <= 1.0);
}

#[test]
fn scattered_faults_waste_read_ahead() {
    let Some([bad, good]) = showing("wasted-readahead", "lookups", 64 * MIB) else { return };
    assert!(bad.count("data", "device_read_bytes") > 8 * MIB);
    assert_eq!(good.count("data", "device_read_bytes"), 400 * KIB);
}

#[test]
fn backward_and_strided_scans_miss_read_ahead() {
    for (pattern, size_bytes) in [("backward", 8 * MIB), ("strided", 65 * MIB)] {
        let Some([bad, _]) = showing("missed-readahead", pattern, size_bytes) else { return };
        assert_near(bad.count("data", "device_read_requests"), 1024, 0.02);
    }
}

#[test]
fn one_byte_reads_are_tiny() {
    let Some([bad, good]) = showing("tiny-io", "bytes", 100_000) else { return };
    assert_eq!(bad.count("data", "read_calls"), 100_001);
    good.has_no_findings();
}

#[test]
fn an_open_for_each_line_is_churn() {
    let Some([bad, _]) = showing("reopen-churn", "reopen", 0) else { return };
    assert_eq!(bad.count("data", "opens"), 10_001);
}

#[test]
fn refused_direct_writes_are_found_and_a_probe_is_not() {
    let Some([_, good]) = showing("direct-io-misaligned", "direct", 0) else { return };
    assert_eq!(good.has_no_findings().count("data", "device_write_bytes"), 8 * MIB);
}

#[test]
fn reading_memory_is_a_note_and_no_finding() {
    let Some(place) = with_patterns() else { return };
    warm_file(&place.path("data"), 32 * MIB);
    assert_eq!(
        place.explain("./patterns reread bad").has_no_findings().notes(),
        ["served-from-cache"]
    );
    assert_eq!(place.explain("./patterns reread good").has_no_findings().notes(), [""; 0]);
}

#[test]
fn publicly_reported_cases_and_their_controls() {
    let Some(cases) = outside_material("cases") else { return };
    iocause_testkit::run_alone();
    let Some(place) = Place::for_root().filter(|_| need_program("python3")) else { return };
    for (name, cause, file) in [
        ("redo_512", "read-before-write", "redo.log"),
        ("recycled_wal", "read-before-write", "0002.wal"),
        ("mmap_overwrite", "read-before-write", "pages.db"),
        ("checkpoint_rewrite", "repeated-writeback", "offset.chk"),
        ("fsync_per_line", "sync-storm", "requests.log"),
        ("mmap_random_readahead", "wasted-readahead", "vectors.bin"),
        ("backward_scan", "missed-readahead", "table.dat"),
        ("one_byte_reads", "tiny-io", "names.txt"),
        ("reopen_per_line", "reopen-churn", "trace.log"),
        ("odirect_misaligned", "direct-io-misaligned", "chunk"),
        ("iops_cap_reads", "io-limit", "nodes.db"),
        ("neighbour_wal", "noisy-neighbour", "raft.wal"),
        ("index_over_memory", "cache-thrash", "index.seg"),
        ("index_scan_heap", "random-reads", "heap.dat"),
        ("truncate_rewrite", "hidden-flush", "/out."),
        ("overlay_umount", "hidden-flush", "/root"),
        ("state_rewrite", "whole-file-rewrite", "store.sdb"),
        ("overlay_copy_up", "overlay-copy-up", "data.mdf"),
        ("cold_imports", "cold-start", ".pyc"),
        ("fstat_per_entry", "metadata-churn", ".journal"),
        ("maildir_cold", "small-files", ".mail"),
        ("unpack_fsync", "sync-storm", ""),
    ] {
        let script = cases.join(format!("{name}.py"));
        let [bad, good] = ["run", "fixed"].map(|mode| {
            succeed(place.command("/usr/bin/python3").arg(&script).args(["setup", name]));
            let explained =
                place.explain_words(&["/usr/bin/python3", script.to_str().unwrap(), mode, name]);
            if std::fs::read_to_string(&script).unwrap().contains("def teardown") {
                succeed(place.command("/usr/bin/python3").arg(&script).args(["teardown", name]));
            }
            explained
        });
        bad.finding(cause, file);
        good.lacks(cause);
    }
}
