//! Limits and neighbours in cgroups of version 2.

use super::Guest;

#[test]
fn a_parents_cap_on_reads_is_named_and_the_held_requests_are_counted() {
    let Some(guest) = Guest::new() else { return };
    let guest = guest.with_load().run(
        r#"format /dev/vda; cold 32
        cgroup db.slice io.max "$(number /dev/vda) riops=20"; cgroup db.slice/db
        within db.slice/db explain capped --tracer bpf -- load scatter-direct 60"#,
    );
    let capped = guest.explained("capped");
    let figures = &capped.finding("io-limit", "data")["figures"];
    assert_eq!(figures["limit_file"], "/sys/fs/cgroup/db.slice/io.max", "{capped}");
    assert_eq!(figures["limit_per_second"], 20);
    let counts = capped.counts("data", ["read_calls", "device_read_requests", "device_read_bytes"]);
    assert_eq!(counts, [60, 60, 60 << 12], "{capped}");
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn a_cap_holds_cached_reads_and_write_back_and_one_that_is_not_reached_is_ruled_out() {
    let Some(guest) = Guest::new() else { return };
    let guest = guest.with_load().run(
        r#"format /dev/vda; cold 16
        cgroup db io.max "$(number /dev/vda) rbps=$((4 << 20)) wbps=$((4 << 20))"
        within db explain reads --tracer bpf -- dd if=data of=/dev/null bs=1M
        for tracer in bpf ptrace; do
            within db explain $tracer --tracer $tracer -- dd if=/dev/zero of=$tracer bs=1M count=12 conv=fsync
        done
        cgroup loose io.max "$(number /dev/vda) riops=1000000"
        within loose explain loose --tracer bpf -- load scatter-direct 60"#,
    );
    let [reads, writes] = ["reads", "bpf"].map(|name| guest.explained(name));
    assert_eq!(reads.finding("io-limit", "data")["figures"]["direction"], "read");
    assert_eq!(reads.count("data", "device_read_bytes"), 16 << 20, "{reads}");
    assert_eq!(writes.count("bpf", "device_write_bytes"), 12 << 20, "{writes}");
    for tracer in ["bpf", "ptrace"] {
        let writes = guest.explained(tracer);
        assert!(writes.causes().contains(&"io-limit"), "{writes}");
    }
    guest.explained("loose").lacks("io-limit");
}

#[test]
fn a_memory_limit_that_makes_it_read_again_is_named() {
    let Some(guest) = Guest::new() else { return };
    let guest = guest.run(
        r#"format /dev/vdc; cold 20
        cgroup db memory.max 16M
        explain short --tracer bpf -- sh -c 'echo $$ >/sys/fs/cgroup/db/cgroup.procs
            exec cat data data data >/dev/null'"#,
    );
    let short = guest.explained("short");
    assert!(short.causes().contains(&"cache-thrash"), "{short}");
    let figures = &short.finding("cache-thrash", "data")["figures"];
    assert_eq!(figures["limit_bytes"], 16 << 20);
    assert!(figures["reread_bytes"].as_u64().unwrap() >= 8 << 20, "{short}");
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn a_neighbour_is_named_by_its_cgroup() {
    let Some(guest) = Guest::new() else { return };
    let guest = guest.with_load().run(
        "format /dev/vdc; cold 1; cgroup backup.service; cgroup db
        fallocate --length 1500M backup
        within backup.service dd if=/dev/zero of=backup bs=8M count=180 oflag=direct conv=notrunc &
        within db explain crowded --tracer bpf -- load commit 12",
    );
    let crowded = guest.explained("crowded");
    assert!(crowded.causes().contains(&"noisy-neighbour"), "{crowded}");
    let culprit = &crowded.finding("noisy-neighbour", "data")["culprits"][0];
    assert_eq!([&culprit["process"], &culprit["cgroup"]], ["dd", "/backup.service"], "{crowded}");
    assert_eq!(crowded.count("data", "device_write_bytes"), 12 << 14, "{crowded}");
}
