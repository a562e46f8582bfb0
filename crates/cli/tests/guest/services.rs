//! The `waits` tracer and whole services, with cgroups of version 2.

use super::Guest;

#[test]
fn the_waits_tracer_counts_what_a_cap_holds_and_finds_a_units_processes() {
    let Some(guest) = Guest::new() else { return };
    let guest = guest.with_load().run(
        r#"format /dev/vda; cold 32
        cgroup db.service io.max "$(number /dev/vda) riops=20"
        mkfifo /tmp/said
        iocause explain --tracer waits --unit db --json "$OUT/unit.json" 2>/tmp/said &
        exec 3</tmp/said; read -r _ <&3
        within db.service load scatter-direct 60
        within db.service dd if=/dev/zero of=log bs=1M count=2
        sync -f .; kill $!; cat <&3; wait $! || true"#,
    );
    let unit = guest.explained("unit");
    assert_eq!(unit.count("data", "device_read_requests"), 60, "{unit}");
    assert_eq!(unit.count("log", "device_write_bytes"), 2 << 20, "{unit}");
    assert!(unit.list("waits").iter().any(|wait| wait["reason"] == "data-read"), "{unit}");
    assert!(unit.causes().contains(&"io-limit"), "{unit}");
}
