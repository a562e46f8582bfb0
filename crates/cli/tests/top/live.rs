//! What `top` says of real programs.

use super::lab::{Lab, stop, written_bytes};
use super::tmux::Tmux;
use iocause_testkit::{
    Job, eventually, items, postgres_directory, read_json, refusal, run, skip, succeed,
};
use serde_json::Value;

fn assert_names_the_hog(report: &Value) {
    let found = &report["findings"][0];
    let summary = format!("{:#}", report["findings"]);
    assert_eq!(found["cause"], "noisy-neighbour", "{summary}");
    assert_eq!(found["processes"][0]["program"], "postgres", "{summary}");
    assert!(found["files"][0].as_str().unwrap().contains("/pg_wal/"), "{summary}");
    assert!(found["reason"].is_string(), "{summary}");
    assert_eq!(found["culprits"][0]["process"], "dd", "{summary}");
    assert!(!items(&found["advice"]).is_empty());
}

#[test]
fn postgres_beside_a_hog_is_explained_live_and_again_from_the_store() {
    let Some(programs) = postgres_directory() else {
        skip("it needs PostgreSQL");
        return;
    };
    let (Some(lab), Some(tmux)) = (Lab::start("size=512m,bandwidth=50m"), Tmux::start()) else {
        return;
    };
    let nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    let tool = |words: &str| {
        let mut tool = lab.command(&format!("{nobody} {}/{words}", programs.display()));
        tool.env("PGHOST", lab.place.dir()).env("PGUSER", "test").env("PGDATABASE", "postgres");
        tool
    };
    succeed(&mut tool("initdb --no-sync --auth=trust --username=test data"));
    let mut server =
        Job::start(tool("postgres -D data -c listen_addresses= -k").arg(lab.place.dir()));
    eventually("the server is up", || tool("pg_isready").output().unwrap().status.success());
    succeed(&mut tool("pgbench --initialize --quiet"));
    lab.shell("sync -f .");
    let (mut monitor, _) = lab.monitor("--store store");
    let load =
        Job::start(&mut tool("pgbench --no-vacuum --skip-some-updates --client=4 --time=300"));
    let hog = lab.repeat("dd if=/dev/zero of=backup bs=4M count=32 oflag=direct conv=notrunc");

    let named = ["postgres", "pg_wal/", "Waited for", "noisy-neighbour", "dd (pid", "Fix"];
    tmux.enter(&format!("iocause top --device {}", lab.device));
    println!("{}", tmux.wait_for(&named));
    tmux.press("p");
    tmux.wait_for(&["paused"]);
    tmux.press("q");
    run(lab.place.dir(), &format!("iocause top --device {} --for 5s --json live.json", lab.device));
    let live = read_json(&lab.place.path("live.json"));
    assert_names_the_hog(&live);
    assert_eq!(stop(&mut monitor), Some(0));
    drop((load, hog));

    let (store, start) = (lab.place.path("store"), live["started_unix_seconds"].as_f64().unwrap());
    let outputs = "--json stored.json --html stored.html";
    run(lab.place.dir(), &format!("iocause top --store store --at @{start} --for 5s {outputs}"));
    assert_names_the_hog(&read_json(&lab.place.path("stored.json")));
    let page = std::fs::read_to_string(lab.place.path("stored.html")).unwrap();
    assert!(named.iter().all(|text| page.contains(text)), "{page}");
    tmux.enter(&format!("iocause top --store {} --at @{}", store.display(), start + 2.5));
    tmux.wait_for(&[&named[..], &["history"]].concat());
    server.signal(rustix::process::Signal::QUIT);
    server.finish();
}

#[test]
fn write_back_is_its_writers_and_no_other_device_is_shown() {
    let Some(lab) = Lab::start("size=64m") else { return };
    let arguments = format!("top --device /dev/{} --for 1h --json top.json", lab.device);
    let mut top = Job::start(&mut iocause_testkit::iocause(lab.place.dir(), &arguments));
    assert!(top.error_line().starts_with("Watching with waits"));
    lab.place.cold("elsewhere", 1 << 20);
    lab.shell("dd if=/dev/zero of=lazy bs=1M count=8 status=none; sync -f .");
    assert_eq!(stop(&mut top), Some(0));

    let report = read_json(&lab.place.path("top.json"));
    let writer = items(&report["processes"]).iter().find(|it| it["process"] == "dd").expect("dd");
    assert!(writer["device_write_bytes"].as_u64() >= Some(8 << 20), "{report:#}");
    assert_eq!(
        (written_bytes(&report, "/lazy"), written_bytes(&report, "/elsewhere")),
        (8 << 20, 0)
    );
    assert_eq!(
        items(&report["devices"]).iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        [&lab.device]
    );
    assert!(run(lab.place.dir(), "iocause report top.json").contains("/lazy"));
}

#[test]
fn without_root_it_says_what_is_missing() {
    let Some(lab) = Lab::start("size=64m") else { return };
    let arguments = format!("top --device {} --for 1s --json -", lab.device);
    let output = succeed(&mut lab.place.unprivileged_iocause(&arguments));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&report["kind"], &report["tracer"]), (&"top".into(), &"proc".into()));
    let text = iocause_testkit::stderr(&output);
    assert!(
        text.contains("Missing: ") && text.contains("root") && !text.contains("quiet:"),
        "{text}"
    );
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let place = iocause_testkit::Place::new();
    std::os::unix::fs::symlink(super::saved_store(), place.path("saved")).unwrap();
    for (arguments, cause) in [
        ("top --device no-such-disk", "no-such-disk"),
        ("top --cgroup /no/such/cgroup", "/no/such/cgroup"),
        ("top --at 03:00", "--store"),
        ("top --store saved --at teatime", "'10m ago'"),
        ("top --store saved --at 2001-01-01T00:00Z", "the history reaches from"),
        ("top --store saved --for 0", "longer than 0"),
        ("top --store absent", "No such file"),
        ("top --store .", "holds no history"),
        ("monitor", "--store"),
        ("monitor --store s --max-size 1k", "16 KiB"),
        ("monitor --listen 70000", "not a port"),
    ] {
        let said = refusal(&mut iocause_testkit::iocause(place.dir(), arguments));
        assert!(said.contains(cause), "{arguments}: {said}");
    }
}
