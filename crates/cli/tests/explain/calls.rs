//! Every family of calls is seen, whatever the language.

use iocause_core::units::{KIB, MIB};
use iocause_testkit::{Place, assert_near, need_program};

#[test]
fn copies_vectors_renames_and_stdio() {
    let Some(place) = Place::for_root() else { return };
    place.compile("families", include_str!("programs/families.c"), &[]);
    place.cold("data", MIB);
    let explained = place.explain("./families");
    assert_eq!(explained.counts("data", ["read_calls", "read_bytes"]), [3, 36 * KIB]);
    for (name, bytes) in
        [("copied", 8 * KIB), ("sent", 12 * KIB), ("spliced", 16 * KIB), ("stdio", 10_000)]
    {
        assert_eq!(explained.count(name, "write_bytes"), bytes, "{name}");
    }
    assert_eq!(explained.counts("vectored", ["read_bytes", "write_calls"]), [8 * KIB, 202]);
    explained.finding("sync-storm", "vectored");
    assert_eq!(
        explained.counts("final", ["write_bytes", "device_write_bytes", "sync_calls"]),
        [8 * KIB, 8 * KIB, 1]
    );
}

#[test]
fn go_java_static_programs_and_grandchildren() {
    let has_tools = |_: &Place| ["go", "javac", "busybox"].into_iter().all(need_program);
    let Some(place) = Place::for_root().filter(has_tools) else { return };
    std::fs::write(place.path("writer.go"), include_str!("programs/writer.go")).unwrap();
    std::fs::write(place.path("Writer.java"), include_str!("programs/Writer.java")).unwrap();
    place.shell(
        "HOME=${HOME:-$PWD} go build -buildvcs=false -o writer writer.go; javac Writer.java",
    );
    // Over 8 MiB of hidden reads, so that the time a runtime takes to start does not matter.
    let dd = "busybox dd if=/dev/zero of=data bs=1000 count=9000 conv=notrunc";
    for (script, program) in [
        ("./writer", "writer"),
        ("java Writer", "java"),
        (&format!("(sh -c '{dd}'; :) & wait"), "busybox"),
    ] {
        place.cold("data", 9 * MIB);
        let explained = place.explain_sh(script);
        assert_eq!(
            explained.counts("data", ["write_calls", "write_bytes"]),
            [9000, 9_000_000],
            "{script}"
        );
        assert_near(explained.count("data", "device_read_bytes"), 9_000_000, 0.01);
        // Go's writers are threads, which queue for the file's lock while one of them reads.
        let mut causes = explained.causes();
        causes.retain(|cause| program != "writer" || *cause != "inode-contention");
        assert_eq!(causes, ["read-before-write"], "{}", explained.text);
        assert_eq!(
            explained.finding("read-before-write", "data")["processes"][0]["program"],
            program
        );
    }
}

#[test]
fn libaio_and_io_uring() {
    let Some(place) = Place::for_root().filter(|_| need_program("fio")) else { return };
    let fio = |size_mib: u64, options: &str| {
        place.cold("data", size_mib * MIB);
        place.explain(&format!(
            "fio --name=job --filename=data --size={size_mib}m --iodepth=8 --ioengine={options}"
        ))
    };
    for engine in ["libaio", "io_uring", "io_uring --registerfiles --fixedbufs"] {
        let read = fio(4, &format!("{engine} --direct=1 --rw=randread --bs=4k"));
        let fields = ["read_calls", "read_bytes", "device_read_requests", "device_read_bytes"];
        assert_eq!(
            read.has_no_findings().counts("data", fields),
            [1024, 4 * MIB, 1024, 4 * MIB],
            "{engine}"
        );
        let written = fio(4, &format!("{engine} --direct=1 --rw=randwrite --bs=4k"));
        assert_eq!(
            written.has_no_findings().counts("data", ["write_bytes", "device_write_bytes"]),
            [4 * MIB; 2],
            "{engine}"
        );
        // From 8 MiB, hidden reads are a finding whatever share of the time they take.
        fio(10, &format!("{engine} --rw=write --bs=2k")).finding("read-before-write", "data");
    }
}
