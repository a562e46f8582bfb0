//! `explain --cgroup`, `--unit` and `--container`.

use super::rig::Group;
use iocause_testkit::{Explained, Job, Place, assert_fails, iocause, refusal, skip};
use rustix::process::Signal;

/// Explains a service while `script` runs.
fn explain(place: &Place, tracer: &str, subject: [&str; 2], script: &str) -> Explained {
    let mut command =
        iocause(place.dir(), &format!("explain --json report.json --tracer {tracer}"));
    let mut watch = Job::start(command.args(subject));
    let first = watch.error_line();
    assert!(first.starts_with("Watching cgroup"), "{first}");
    place.shell(script);
    watch.signal(Signal::INT);
    assert_eq!(watch.finish(), Some(0));
    place.explained()
}

fn direct_read(name: &str, blocks: u32) -> String {
    format!("dd if={name} of=/dev/null bs=4k count={blocks} iflag=direct status=none")
}

#[test]
fn processes_that_come_and_go_are_counted_in_either_version_and_outsiders_are_not() {
    for (controller, tracer) in [("", "waits"), ("blkio", "waits"), ("", "auto"), ("blkio", "bpf")]
    {
        let Some(place) = Place::for_root() else { return };
        let Some(group) = Group::new(controller, &place) else { return };
        ["inside", "outside"].iter().for_each(|name| place.cold(name, 1 << 20));
        let visit = format!("{} exec {}", group.enter("a/b"), direct_read("inside", 10));
        std::fs::write(place.path("visit"), visit).unwrap();
        let script =
            format!("for turn in $(seq 20); do sh visit; done; {}", direct_read("outside", 50));
        let report = explain(&place, tracer, ["--cgroup", group.0.to_str().unwrap()], &script);
        let counts = report.counts("inside", ["device_read_requests", "device_read_bytes"]);
        assert_eq!(counts, [200, 200 << 12], "{tracer}: {report}");
        assert!(iocause_testkit::find_file(&report.json, "outside").is_none(), "{report}");
        assert!(report.json["process_count"].as_u64().unwrap() >= 20, "{report}");
    }
}

#[test]
fn a_unit_and_a_container_are_found_by_name_and_paths_are_the_containers() {
    let Some(place) = Place::for_root() else { return };
    let Some(group) = Group::new("", &place) else { return };
    let id = format!("{:08x}", std::process::id()).repeat(8);
    let unit = format!("db{}", std::process::id());
    let enter = group.enter(&format!("{unit}.service/docker-{id}.scope"));
    place.shell("mkdir volume inner");
    // The second file is written out by a call that names neither it nor its mount. That takes the
    // container's table of mounts, which can be read only while it lives.
    let inside = "mount --bind volume inner; dd if=/dev/zero of=inner/wal bs=4k count=50 oflag=dsync status=none
        dd if=/dev/zero of=inner/heap bs=4k count=8 status=none; sync -f inner; sleep 1.5";
    let script = format!("{enter} unshare -m sh -ec '{inside}'");
    for subject in
        [["--unit", &unit], ["--container", &format!("docker://{}", id[..12].to_uppercase())]]
    {
        let report = explain(&place, "waits", subject, &script);
        assert_eq!(report.count("inner/wal", "device_write_bytes"), 50 << 12, "{report}");
        assert_eq!(report.count("inner/heap", "device_write_bytes"), 8 << 12, "{report}");
        place.shell("rm volume/*");
    }
}

#[test]
fn the_sampler_follows_a_cgroups_members_and_ptrace_is_refused() {
    let Some(place) = Place::for_root() else { return };
    let Some(group) = Group::new("", &place) else { return };
    place.cold("data", 1 << 20);
    let script =
        format!("{} exec 3<data; sleep 1; cat <&3 >/dev/null; sleep 0.3", group.enter("a"));
    let path = group.0.to_str().unwrap();
    let report = explain(&place, "proc", ["--cgroup", path], &script);
    assert!(report.json["process_count"].as_u64().unwrap() >= 1, "{report}");
    let mut traced = iocause(place.dir(), "explain --tracer ptrace --cgroup");
    assert_fails(traced.arg(path), 1, "cannot attach to a running process");
}

#[test]
fn a_watch_ends_when_its_cgroup_is_removed() {
    let Some(place) = Place::for_root() else { return };
    let Some(group) = Group::new("", &place) else { return };
    let mut watch =
        Job::start(iocause(place.dir(), "explain --tracer waits --cgroup").arg(&group.0));
    assert!(watch.error_line().starts_with("Watching cgroup"));
    drop(group);
    assert_eq!(watch.finish(), Some(0));
}

#[test]
fn names_that_match_nothing_or_too_much_are_refused() {
    let place = Place::new();
    if !std::path::Path::new("/sys/fs/cgroup").read_dir().is_ok_and(|mut it| it.next().is_some()) {
        skip("it needs cgroups");
        return;
    }
    let refused = |words: &str| refusal(&mut iocause(place.dir(), &format!("explain {words}")));
    assert!(refused("--cgroup /no/such/cgroup").contains("no cgroup has the path"));
    assert!(refused("--cgroup /etc").contains("no cgroup has the path"));
    assert!(refused("--unit no-such-unit").contains("'no-such-unit.service'"));
    assert!(refused("--container my-database").contains("give the id and not the name"));
    assert!(refused("--unit a --pid 1").contains("cannot be used with"));
    let Some(group) = Group::new("", &place) else { return };
    let start = format!("{:08x}f", std::process::id().swap_bytes());
    ["a", "b"].iter().for_each(|it| _ = group.enter(&format!("docker/{start}{}", it.repeat(55))));
    assert!(refused(&format!("--container {start}")).contains("matches several cgroups"));
}
