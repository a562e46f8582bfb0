//! What Linux 6.1 shows through other tracepoints than today's kernels, and a kernel that refuses BPF.

use super::Guest;
use super::machine::kernel;
use iocause_core::units::{KIB, MIB};

fn with_programs() -> Option<Guest> {
    let guest =
        Guest::new()?.with_program("touches", include_str!("../tracers/programs/touches.c"), &[]);
    // The cross compiler has no liburing.
    Some(match kernel().contains("arm64") {
        true => guest,
        false => guest.with_program("ring", include_str!("programs/ring.c"), &["-luring"]),
    })
}

#[test]
fn cold_stores_and_io_uring_are_seen_under_an_overlay_s_paths() {
    let Some(guest) = with_programs().filter(|_| !kernel().contains("arm64")) else { return };
    let guest = guest.run(
        "format /dev/vda; mkdir l u w m; cold 4 u/stored; cold 1 l/rung
        mount -t overlay -o lowerdir=l,upperdir=u,workdir=w overlay m
        IOCAUSE_BPF_LOG=1 explain seen --tracer bpf -- sh -ec 'touches store m/stored; ring m/rung'",
    );
    let seen = guest.explained("seen");
    assert_eq!(seen.files_blamed_for("read-before-write"), ["/mnt/disk/m/stored"], "{seen}");
    let fields = ["write_faults", "sync_calls", "device_read_bytes", "device_write_bytes"];
    assert_eq!(seen.counts("m/stored", fields), [1024, 1, 4 * MIB, 4 * MIB], "{seen}");
    assert_eq!(
        seen.counts("m/rung", ["read_calls", "device_read_bytes"]),
        [64, 256 * KIB],
        "{seen}"
    );
    assert!(seen.list("not_visible").is_empty(), "{seen}");
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn scattered_faults_waste_read_ahead_and_a_scan_does_not() {
    let Some(guest) = with_programs() else { return };
    let guest = guest.run(
        "format /dev/vda; cold 64 sampled; cold 32 scanned; cold 16 stored
        window=/sys/block/vda/queue/read_ahead_kb; usual=$(cat $window); trap 'echo $usual >$window' EXIT
        echo 512 >$window
        explain faults --tracer bpf -- sh -ec 'touches sample sampled; touches scan scanned'
        explain stores --tracer bpf -- touches store stored",
    );
    let faults = guest.explained("faults");
    if kernel() == "6.1-arm64" {
        assert!(faults.is_unchecked("wasted-readahead"), "{faults}");
    } else {
        assert_eq!(faults.files_blamed_for("wasted-readahead"), ["/mnt/disk/sampled"], "{faults}");
    }
    guest.explained("stores").finding("read-before-write", "stored");
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn the_tracer_loads_without_what_linux_5_15_lacks() {
    let Some(guest) = with_programs().filter(|_| kernel() == "6.1") else { return };
    // Linux 6.1 still has the fields that stand in for these.
    let guest = guest.run(
        "format /dev/vda; cold 1
        export IOCAUSE_BPF_WITHOUT=folio,worker_private,cmd,cqe,io_worker,io_rw,mm_mt
        explain old --tracer bpf -- sh -ec 'dd if=data of=copy bs=64k conv=fsync; ring data'",
    );
    let old = guest.explained("old");
    assert_eq!(
        [old.count("data", "device_read_bytes"), old.count("copy", "device_write_bytes")],
        [MIB; 2]
    );
    assert_eq!(
        old.json["not_visible"],
        serde_json::json!(["io_uring, which this kernel does not trace"]),
        "{old}"
    );
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn only_the_strict_lockdown_stops_the_tracer_and_it_is_named() {
    let Some(guest) = Guest::new() else { return };
    let guest = guest.run(
        "for level in integrity confidentiality; do
            echo $level >/sys/kernel/security/lockdown; explain $level -- true
        done",
    );
    assert_eq!(guest.explained("integrity").json["tracer"], "bpf", "{}", guest.log());
    assert_eq!(guest.explained("confidentiality").json["tracer"], "ptrace", "{}", guest.log());
    assert!(guest.log().contains("lockdown=confidentiality"), "{}", guest.log());
}
