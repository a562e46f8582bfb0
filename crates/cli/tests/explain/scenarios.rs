//! The causes that need a setting of their own: a limit, a neighbour, a mount or a slow disk. Each
//! is a script in `scenarios/`, which runs in a lab.

use iocause_testkit::{
    Explained, Place, need_program, postgres_directory, read_json, said, skip, succeed,
};
use std::path::Path;

fn place() -> Option<Place> {
    let place = Place::for_root()?.with_program("load", include_str!("programs/load.c"));
    place.reachable_iocause();
    Some(place)
}

/// Returns what was printed. The result is in `MANNER.json`.
fn run(place: &Place, scenario: &str, manner: &str) -> String {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/explain/scenarios/run");
    let mut search = vec![place.dir().to_owned()];
    search.extend(
        std::env::split_paths(&std::env::var_os("PATH").unwrap()).chain(postgres_directory()),
    );
    let mut run = place.command("bash");
    run.arg(script).args([scenario, manner, "--tracer", "bpf", "--json"]);
    run.arg(place.path(&format!("{manner}.json")))
        .env("PATH", std::env::join_paths(search).unwrap());
    said(&succeed(&mut run))
}

/// The bad run and the good one. The cause is among the first `rank` of the bad run's findings, on a
/// file whose path holds `name`, and is ruled out in the good run.
fn both(scenario: &str, name: &str, rank: usize) -> Option<[Explained; 2]> {
    let place = place()?;
    let [bad, good] = ["bad", "good"].map(|manner| {
        let text = run(&place, scenario, manner);
        Explained { json: read_json(&place.path(&format!("{manner}.json"))), text }
    });
    let cause = scenario.split('.').next().unwrap();
    assert!(bad.causes().iter().take(rank).any(|found| *found == cause), "{bad}");
    if !name.is_empty() {
        bad.finding(cause, name);
    }
    good.lacks(cause);
    Some([bad, good])
}

fn first(scenario: &str) -> Option<Explained> {
    both(scenario, "data", 1).map(|[bad, _]| bad)
}

fn figures(explained: &Explained) -> &serde_json::Value {
    &explained.json["findings"][0]["figures"]
}

fn need_cgroup(controller: &str) -> bool {
    Path::new("/sys/fs/cgroup").join(controller).is_dir() || skip("it needs cgroups of version 1")
}

#[test]
fn a_cap_on_reads_is_named_and_its_requests_are_counted() {
    let Some(bad) = need_cgroup("blkio").then(|| first("io-limit")).flatten() else { return };
    assert_eq!(figures(&bad)["limit_per_second"], 200);
    assert!(bad.count("data", "device_read_requests") > 270, "{bad}");
}

#[test]
fn a_cap_on_writes_is_named_and_its_data_is_not_said_to_be_in_memory() {
    let Some(bad) = need_cgroup("blkio").then(|| first("io-limit.writes")).flatten() else {
        return;
    };
    assert_eq!(bad.count("data", "device_write_bytes"), 12 << 20);
    assert_eq!(bad.notes(), [""; 0]);
}

#[test]
fn a_neighbour_that_harms_is_named_and_one_that_merely_exists_is_not() {
    for scenario in ["noisy-neighbour", "noisy-neighbour.reads"] {
        let Some(bad) = first(scenario) else { return };
        assert_eq!(bad.json["findings"][0]["culprits"][0]["process"], "dd", "{bad}");
    }
}

#[test]
fn a_volume_is_slow_by_its_requests_its_latency_or_its_bytes() {
    let Some(capped) = first("slow-device") else { return };
    assert!(figures(&capped)["requests_per_second"].as_u64().unwrap() <= 360, "{capped}");
    assert_eq!(figures(&first("slow-device.latency").unwrap())["slowness"], "latency");
    assert_eq!(figures(&first("slow-device.bandwidth").unwrap())["slowness"], "byte-ceiling");
}

#[test]
fn too_little_memory_is_named_with_its_limit() {
    let Some(bad) = need_cgroup("memory").then(|| first("cache-thrash")).flatten() else { return };
    assert_eq!(figures(&bad)["limit_bytes"], 16 << 20);
    assert!(figures(&bad)["reread_bytes"].as_u64().unwrap() > 48 << 20, "{bad}");
}

#[test]
fn appends_stall_on_the_journal() {
    both("journal-stall", "data", 3);
}

#[test]
fn calls_wait_for_a_fuse_daemon() {
    let Some(bad) = need_program("bindfs").then(|| first("remote-round-trips")).flatten() else {
        return;
    };
    let row = &figures(&bad)["by_file"][0];
    assert!(row["call"] == "stat" && row["calls"].as_u64().unwrap() > 100, "{bad}");
}

#[test]
fn scattered_reads_and_faults_wait_one_at_a_time() {
    let Some([bad, _]) = both("random-reads", "data", 2) else { return };
    assert!(bad.finding("random-reads", "data")["figures"]["reads"].as_u64().unwrap() > 1200);
    both("random-reads.faults", "data", 2);
}

#[test]
fn modules_come_from_the_device() {
    both("cold-start", "", 2);
}

#[test]
fn unmounting_and_truncating_flush_unasked() {
    let Some([bad, _]) = both("hidden-flush", "", 2) else { return };
    let loading = bad.list("time").iter().find(|time| time["spent_on"] == "loading");
    assert!(loading.is_none_or(|time| time["share"].as_f64() < Some(0.5)), "{bad}");
    both("hidden-flush.truncate", "data", 2);
}

#[test]
fn a_whole_file_is_saved_for_each_change() {
    for scenario in ["whole-file-rewrite", "whole-file-rewrite.in-place"] {
        let Some([bad, _]) = both(scenario, "data", 2) else { return };
        assert_eq!(bad.finding("whole-file-rewrite", "data")["figures"]["rewrites"], 40);
    }
}

#[test]
fn a_lower_file_is_copied_for_a_small_write() {
    let Some(bad) = first("overlay-copy-up") else { return };
    assert_eq!(figures(&bad)["copied_bytes"], 48 << 20);
}

#[test]
fn deleting_waits_for_discards() {
    both("slow-delete", "data", 2);
}

#[test]
fn writers_queue_for_one_file_and_are_not_reported_as_one_process() {
    let Some(bad) = first("inode-contention") else { return };
    assert_eq!(bad.json["findings"][0]["processes"].as_array().unwrap().len(), 4, "{bad}");
    assert!(bad.text.contains("4 dd processes"), "{bad}");
}

#[test]
fn the_same_name_is_looked_up_over_and_over() {
    let Some(bad) = first("metadata-churn") else { return };
    assert_eq!(figures(&bad)["lookups"], 100_000);
    assert_eq!(figures(&first("metadata-churn.absent").unwrap())["failed_lookups"], 100_000);
}

/// Each of `expected` is a condition, the cause that comes first under it, and a part of its file's path.
fn check_database(name: &str, program: &str, expected: &[(&str, &str, &str)]) {
    let can_run = need_cgroup("blkio") && need_cgroup("memory") && need_program(program);
    let Some(place) = place().filter(|_| can_run) else { return };
    let manners = [name.to_owned(), format!("{name}.hog")];
    let texts = manners.each_ref().map(|manner| run(&place, "databases", manner));
    for (condition, cause, file) in expected {
        let which = usize::from(*condition == "hog");
        let (manner, text) = (&manners[which], &texts[which]);
        let json = read_json(&place.path(&format!("{manner}.json.{condition}")));
        let explained = Explained { json, text: format!("{condition}\n{text}") };
        assert_eq!(explained.causes().first(), Some(cause), "{explained}");
        explained.finding(cause, file);
    }
}

#[test]
fn postgres_when_cold_capped_short_of_memory_and_beside_a_hog() {
    check_database(
        "postgres",
        "psql",
        &[
            ("cold", "random-reads", "/base/"),
            ("capped", "io-limit", "/base/"),
            ("memory", "cache-thrash", "/base/"),
            ("hog", "noisy-neighbour", "/pg_wal/"),
        ],
    );
}

#[test]
fn redis_when_alone_capped_and_beside_a_hog() {
    let causes = [("plain", "sync-storm"), ("capped", "io-limit"), ("hog", "noisy-neighbour")];
    check_database("redis", "redis-server", &causes.map(|(when, cause)| (when, cause, ".aof")));
}

#[test]
fn rocksdb_when_cold_capped_short_of_memory_and_beside_a_hog() {
    check_database(
        "rocksdb",
        "db_bench",
        &[
            ("cold", "random-reads", ".sst"),
            ("capped", "io-limit", ".sst"),
            ("memory", "cache-thrash", ".sst"),
            ("hog", "noisy-neighbour", ".log"),
        ],
    );
}
