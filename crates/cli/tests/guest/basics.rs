//! The tracers, the engines, the library and the shim, on each kernel and processor.

use super::Guest;
use iocause_testkit::{items, trial_count};

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn both_exact_tracers_count_the_demonstration() {
    let Some(guest) = Guest::new() else { return };
    let guest = guest.run(
        "format /dev/vdc
        for tracer in bpf ptrace; do explain $tracer --demo --tracer $tracer; done",
    );
    for tracer in ["bpf", "ptrace"] {
        let demo = guest.explained(tracer);
        let path = demo.finding("read-before-write", "")["files"][0].as_str().unwrap();
        let counts = demo.counts(path, ["write_calls", "write_bytes", "device_read_bytes"]);
        assert_eq!(counts, [16_777, 16_777_000, 16 << 20], "{demo}");
    }
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn the_shim_gathers_writes_and_changes_no_byte() {
    let Some(guest) = Guest::new() else { return };
    let guest = guest.run(
        "format /dev/vda
        head -c 1000000 /dev/urandom >in
        cold 1 out
        iocause fix --json $OUT/fix.json --coalesce out -- dd if=in of=out bs=100 conv=notrunc
        cmp -n 1000000 in out",
    );
    let fixed = guest.explained("fix");
    assert!(fixed.list("actions").iter().any(|it| it["action"] == "coalesce"), "{fixed}");
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn every_engine_verifies_what_it_wrote_and_the_library_reads_nothing() {
    let Some(guest) = Guest::new() else { return };
    let guest = guest.run(
        r"format /dev/vda
        printf '[a]\nrw=randwrite\nsize=1m\niodepth=4\nverify=crc32c\n' >job.fio
        iocause run job.fio --rounds 1 --json $OUT/engines.json \
            --vary ioengine=sync,psync,vsync,pvsync,mmap,libaio,io_uring
        iocause run overwrite --rounds 1 --json $OUT/library.json \
            --set size=2m --set write_size=1000 --vary layer=cached,cached-direct",
    );
    let counts = |name, field| -> Vec<u64> {
        let result = guest.explained(name);
        items(&result.json["cells"]).iter().map(|cell| trial_count(cell, field)).collect()
    };
    assert_eq!(counts("engines", "write_bytes"), [1 << 20; 7], "{}", guest.log());
    assert_eq!(counts("engines", "read_bytes"), [1 << 20; 7], "{}", guest.log());
    assert_eq!(counts("library", "device_read_bytes"), [0; 2], "{}", guest.log());
}
