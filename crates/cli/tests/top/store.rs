//! The store, under the things that go wrong with disks and processes.

use super::lab::{Lab, stop, written_bytes};
use super::saved_store;
use iocause_testkit::{Place, entries, iocause, items, run, run_json};
use rustix::process::Signal;
use std::fs;
use std::os::unix::fs::PermissionsExt;

fn mark(lab: &Lab, name: &str) {
    lab.shell(&format!("dd if=/dev/zero of={name} bs=64k count=1 oflag=direct status=none"));
}

fn has_mark(name: &str) -> impl Fn(&serde_json::Value) -> bool {
    move |report| written_bytes(report, name) == 64 << 10
}

#[test]
fn it_is_private_and_read_while_written_and_outlives_a_kill() {
    let Some(lab) = Lab::start("size=64m") else { return };
    let (mut monitor, _) = lab.monitor("--store token=s3cr3t");
    let store = lab.place.path("token=s3cr3t");
    mark(&lab, "first");
    lab.history("token=s3cr3t", has_mark("first"));
    let arguments = format!("monitor --device {} --store token=s3cr3t", lab.device);
    iocause_testkit::assert_fails(
        &mut iocause(lab.place.dir(), &arguments),
        1,
        "another iocause monitor",
    );
    monitor.signal(Signal::KILL);
    monitor.finish();

    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let shard = store.join(&entries(&store)[0]);
    assert_eq!([mode(&store), mode(&shard)], [0o700, 0o600]);
    let saved = String::from_utf8_lossy(&fs::read(shard).unwrap()).into_owned();
    assert!(saved.contains("--store token=xxxxx") && !saved.contains("s3cr3t"));
    let (mut monitor, _) = lab.monitor("--store token=s3cr3t");
    mark(&lab, "second");
    assert_eq!(stop(&mut monitor), Some(0));
    let report = lab.history("token=s3cr3t", has_mark("second"));
    assert!(has_mark("first")(&report) && !report.to_string().contains("s3cr3t"));
}

/// Thaws its lab, however the test ends.
struct Frozen<'a>(&'a Lab);

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        let _ = self.0.command("fsfreeze --unfreeze .").status();
    }
}

#[test]
fn nothing_is_lost_while_its_disk_is_frozen_or_full() {
    let (Some(watched), Some(under)) = (Lab::start("size=64m"), Lab::start("size=64m")) else {
        return;
    };
    let store = format!("{}/store", under.root_from_outside());
    let (mut monitor, line) = watched.monitor(&format!("--store {store} --listen 0"));
    let address = super::metrics::address_in(&line);
    let wait_for = |name: &str, is_so: &dyn Fn(f64) -> bool| {
        iocause_testkit::eventually(name, || is_so(super::metrics::value(address, name)));
    };
    watched.history(&store, |_| true);

    under.shell("fsfreeze --freeze .");
    let frozen = Frozen(&under);
    mark(&watched, "while-frozen");
    let before = super::metrics::value(address, "iocause_watched_seconds_total");
    wait_for("iocause_watched_seconds_total", &|seconds| seconds > before + 3.5);
    assert!(!has_mark("while-frozen")(&watched.history(&store, |_| true)));
    drop(frozen);
    watched.history(&store, has_mark("while-frozen"));

    // The shard's last block still has room, which many long and unlike names use up.
    under.shell("cat /dev/zero >filler 2>&- || :; sync -f .; while head -c 1k /dev/zero >>filler; do :; done 2>&-; sync -f .");
    mark(&watched, "while-full");
    let names = watched.repeat("dd if=/dev/zero of=$(head -c 99 /dev/urandom | od -An -tx1 | tr -dc 0-9a-f) bs=4k count=1 oflag=direct; sleep 0.02");
    wait_for("iocause_store_failed_writes_total", &|count| count > 0.0);
    drop(names);
    mark(&watched, "after-failing");
    assert!(monitor.error_line().contains("No space left"));
    watched.history(&store, has_mark("while-frozen"));
    under.shell("rm filler; sync -f .");
    watched.history(&store, has_mark("after-failing"));
    assert_eq!(stop(&mut monitor), Some(0));
}

#[test]
fn a_store_of_the_first_version_opens_whole() {
    let place = Place::new();
    let top = format!("iocause top --store {}", saved_store().display());
    let report = run_json(place.dir(), &format!("{top} --for 1h --json -"));
    assert_eq!(report["missing"], serde_json::json!([]));
    assert_eq!(written_bytes(&report, "/late"), 64 << 10);
    let stall = &report["stalls"][0];
    assert_eq!((&stall["process"], &stall["reason"]), (&"touch".into(), &"frozen".into()));
    assert!(items(&report["findings"]).iter().any(|found| found["cause"] == "noisy-neighbour"));

    // Every form of --at names the same moment.
    let second = stall["started_unix_seconds"].as_f64().unwrap() as u64;
    let date = |format: &str| run(place.dir(), &format!("date -u -d @{second} +{format}"));
    let start = |at: &str| {
        run_json(place.dir(), &format!("{top} --json - --at {at}"))["started_unix_seconds"].clone()
    };
    assert_eq!(start(&date("%FT%TZ")), start(&format!("@{second}")));
}

#[test]
fn damage_costs_only_what_follows_it_and_a_newer_version_is_refused() {
    let (place, name) = (Place::new(), &entries(&saved_store())[0]);
    let whole = fs::read(saved_store().join(name)).unwrap();
    let changed = |at: usize| {
        let mut bytes = whole.clone();
        bytes[at] ^= 2;
        fs::write(place.path(name), bytes).unwrap();
        iocause(place.dir(), "top --store . --for 1h --at")
            .arg(format!("@{}", &name[8..18]))
            .output()
            .unwrap()
    };
    let text = iocause_testkit::said(&changed(whole.len() * 3 / 4));
    assert!(text.contains("damaged from") && text.contains("backup"), "{text}");
    let newer = changed(16);
    assert!(
        newer.status.code() == Some(2) && iocause_testkit::said(&newer).contains("upgrade iocause")
    );
}

/// In this store `dd` hands a slow disk 140 MiB at once, which stalls PostgreSQL for seconds.
#[test]
fn a_stall_is_blamed_on_its_cause_wherever_a_report_begins() {
    const FIRST_SECOND: u64 = 1_798_712_586;
    for (start, seconds) in [(2, 4), (3, 4), (4, 2), (5, 2), (5, 4), (6, 1), (6, 4), (7, 1), (7, 2)]
    {
        let words = format!(
            "iocause top --store . --at @{} --for {seconds}s --json -",
            FIRST_SECOND + start
        );
        let report = run_json(&crate::fixtures::fixture("store-1-stall"), &words);
        let blaming =
            items(&report["findings"]).iter().filter(|it| it["cause"] == "noisy-neighbour");
        let names =
            blaming.map(|it| [&it["processes"][0]["program"], &it["culprits"][0]["process"]]);
        assert_eq!(Vec::from_iter(names), [["postgres", "dd"]], "{words}");
    }
}
