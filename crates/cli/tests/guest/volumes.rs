//! Device-mapper. Each byte passes through several devices, and must be counted once.

use super::{Guest, reasons};
use iocause_testkit::Explained;

/// Reads and writes 4 MiB through the cache, and as much past it.
const WORK: &str = "cold 4 scanned; cold 4 fetched
    explain volume --tracer bpf -- sh -ec 'dd if=scanned of=flushed bs=256k conv=fsync
        dd if=fetched of=stored bs=256k iflag=direct oflag=direct'";

fn explain_on(volume: &str) -> Option<Explained> {
    let guest = Guest::new()?.run(&format!("{volume}\n{WORK}"));
    let explained = guest.explained("volume");
    let moved = |name| explained.counts(name, ["device_read_bytes", "device_write_bytes"]);
    assert_eq!(["scanned", "fetched"].map(moved), [[4 << 20, 0]; 2], "{explained}");
    assert_eq!(["flushed", "stored"].map(moved), [[0, 4 << 20]; 2], "{explained}");
    assert_eq!(explained.notes(), [""; 0], "{explained}");
    assert!(!explained.causes().contains(&"noisy-neighbour"), "{explained}");
    let reasons = reasons(&explained);
    assert!(reasons.contains("data-read") && reasons.contains("data-write"), "{explained}");
    Some(explained)
}

#[test]
fn lvm_on_dm_crypt_counts_each_byte_once() {
    // A cipher that does nothing still takes the path through bounce pages and workers.
    explain_on(
        r#"dmsetup create secret --table "0 262144 crypt cipher_null-ecb - 0 /dev/vdc 0"
        lvm() { command lvm "$@" --config 'activation { udev_sync=0 udev_rules=0 monitoring=0 }
            devices { obtain_device_list_from_udev=0 filter=["r|vd|"] }'; }
        lvm vgcreate pool /dev/mapper/secret
        lvm lvcreate --size 100m --name db pool
        format /dev/mapper/pool-db"#,
    );
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn aes_on_a_striped_volume_counts_each_byte_once() {
    explain_on(
        r#"dmsetup create stripes --table "0 262144 striped 2 128 /dev/vda 0 /dev/vdc 0"
        key=$(printf %032d%032d 1 2)
        dmsetup create secret --table "0 262144 crypt aes-xts-plain64 $key 0 /dev/mapper/stripes 0"
        format /dev/mapper/secret"#,
    );
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn a_delayed_volume_is_a_slow_device_and_a_suspended_one_is_no_all_clear() {
    let Some(guest) = Guest::new() else { return };
    let guest = guest.with_load().run(
        r#"dmsetup create far --table "0 262144 delay /dev/vda 0 60"
        format /dev/mapper/far; cold 4
        explain far --tracer bpf -- load scatter-direct 40
        dmsetup suspend --nolockfs far
        (until [ -e /run/out/begun ]; do sleep 0.1; done; sleep 2; dmsetup resume far) &
        explain suspended --tracer bpf -- sh -c ': >/run/out/begun; exec load scatter-direct 1'"#,
    );
    let far = guest.explained("far");
    assert!(far.causes().contains(&"slow-device"), "{far}");
    assert_eq!(far.finding("slow-device", "data")["figures"]["slowness"], "latency", "{far}");
    assert_eq!(far.counts("data", ["read_calls", "device_read_requests"]), [40, 40], "{far}");
    assert!(reasons(&far).contains("data-read"), "{far}");
    let suspended = guest.explained("suspended");
    assert!(reasons(&suspended).contains("data-read"), "{suspended}");
    assert!(
        ["io-problem", "inconclusive"].contains(&suspended.json["verdict"].as_str().unwrap()),
        "{suspended}"
    );
}
