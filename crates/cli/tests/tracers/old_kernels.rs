//! The BPF tracer with parts of this kernel hidden from it, which is how older kernels look.

use iocause_core::units::MIB;
use iocause_testkit::{Explained, Place, need_program, stderr, succeed};

const FILE_FAULTS: &str = "mm_filemap_fault,mm_filemap_map_pages";

fn explain_without(place: &Place, hidden: &str, script: &str) -> Explained {
    let mut command = place.explain_command("bpf");
    let output =
        succeed(command.env("IOCAUSE_BPF_WITHOUT", hidden).args(["--", "sh", "-ec", script]));
    Explained { text: format!("without {hidden}: {}", stderr(&output)), ..place.explained() }
}

fn with_touches() -> Option<Place> {
    Some(Place::for_root()?.with_program("touches", include_str!("programs/touches.c")))
}

#[test]
fn faults_are_the_same_without_their_own_tracepoints() {
    let Some(place) = with_touches().filter(|_| cfg!(target_arch = "x86_64")) else { return };
    for hidden in ["", FILE_FAULTS] {
        ["stored", "updated", "picked"].into_iter().for_each(|name| place.cold(name, 4 * MIB));
        let script = "./touches store stored; ./touches update updated; ./touches pick picked";
        let explained = explain_without(&place, hidden, script);
        let faults = |name| explained.counts(name, ["read_faults", "write_faults", "sync_calls"]);
        let expected = [[0, 1024, 1], [1024, 0, 0], [256, 0, 0]];
        assert_eq!(["stored", "updated", "picked"].map(faults), expected, "{explained}");
        assert_eq!(
            explained.files_blamed_for("read-before-write"),
            [place.path("stored").to_str().unwrap()],
            "{explained}"
        );
        assert!(!explained.json["not_visible"].to_string().contains("fault"), "{explained}");
    }
}

#[test]
fn with_no_tracepoint_on_faults_the_rest_is_not_ruled_out() {
    let Some(place) = with_touches() else { return };
    place.cold("data", 4 * MIB);
    let hidden = format!("{FILE_FAULTS},page_fault_user");
    let explained = explain_without(&place, &hidden, "./touches update data");
    assert!(explained.file("data")["read_faults"].is_null(), "{explained}");
    // Only a fault whose read ends before it can sleep is taken for a part of the next.
    assert!(explained.count("data", "calls") > 1, "{explained}");
    assert!(explained.is_unchecked("wasted-readahead"), "{explained}");
}

#[test]
fn a_kernel_without_io_uring_s_types_loads_and_says_what_it_misses() {
    let Some(place) = Place::for_root().filter(|_| need_program("fio")) else { return };
    let script = "fio --name=job --ioengine=io_uring --filename=data --size=64k --rw=write --thread
        echo > plain";
    let explained = explain_without(&place, "io_kiocb,io_worker,io_rw,worker_private", script);
    assert_eq!(explained.count("plain", "write_calls"), 1);
    let hidden = explained.json["not_visible"].to_string();
    assert!(hidden.contains("io_uring") && !hidden.contains("stacks"), "{explained}");
    assert!(explained.list("ruled_out").iter().all(|it| it["cause"] != "tiny-io"), "{explained}");
}

#[test]
fn a_kernel_that_refuses_waits_still_gives_calls() {
    let Some(place) = Place::for_root() else { return };
    let explained = explain_without(&place, "file_lock_context", "echo > plain");
    assert_eq!(explained.count("plain", "write_calls"), 1);
    assert!(explained.json["not_visible"].to_string().contains("stacks of waits"), "{explained}");
}

#[test]
fn a_kernel_that_refuses_the_tracer_is_passed_over_with_the_reason() {
    let Some(place) = Place::for_root() else { return };
    let mut command = place.command(crate::IOCAUSE);
    command.args(["explain", "--json", "report.json", "--", "true"]);
    let said = stderr(&succeed(command.env("IOCAUSE_BPF_WITHOUT", "block_bio_queue")));
    assert_eq!(place.explained().json["tracer"], "ptrace");
    assert!(said.contains("block_bio_queue") && !said.contains("needs Linux"), "{said}");
}

#[test]
fn perf_s_tracepoints_give_the_same_calls() {
    let Some(place) = Place::for_root() else { return };
    let script = "dd if=/dev/zero of=data bs=100 count=300 conv=fsync; mv data moved; wc -l moved";
    let [usual, by_perf] = ["", "sys_enter"].map(|hidden| {
        let fields = ["opens", "write_calls", "write_bytes", "sync_calls", "read_bytes", "calls"];
        explain_without(&place, hidden, &format!("{script}; mv moved end; rm end"))
            .counts("end", fields)
    });
    assert_eq!((usual, &usual[..5]), (by_perf, &[2, 300, 30_000, 1, 30_000][..]));
}
