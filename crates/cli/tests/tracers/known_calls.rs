//! One suite of programs that make known calls, under every tracer and in a real strace log.

use iocause_testkit::{
    Explained, Place, assert_near, cold_file, compile_c, find_file, need_program, succeed, tracers,
};

const FIELDS: [&str; 5] = ["read_calls", "read_bytes", "write_calls", "write_bytes", "sync_calls"];

/// Runs a scene under each source of events, checks the counts that each one claims, and returns
/// the reports.
fn check(scene: &str, expected: &[(&str, [u64; 5])]) -> Vec<Explained> {
    let strace = need_program("strace").then_some("strace");
    let observe = |source: &str| {
        let place = Place::new();
        compile_c(place.dir(), "known", include_str!("programs/known_calls.c"), &["-w"]);
        cold_file(&place.path("cold"), 1 << 20);
        if source == "strace" {
            succeed(
                place.command("strace").args(["-f", "-ttt", "-T", "-o", "log", "./known", scene]),
            );
            succeed(place.command(place.reachable_iocause()).args([
                "explain",
                "--trace",
                "log",
                "--json",
                "report.json",
            ]));
        } else {
            succeed(place.explain_command(source).args(["--", "./known", scene]));
        }
        let report = place.explained();
        assert_eq!(report.json["tracer"], source);
        for (name, counts) in expected {
            let claimed = FIELDS.map(|field| find_file(&report.json, name)?[field].as_u64());
            let wanted = if source == "proc" { [None; 5] } else { counts.map(Some) };
            assert_eq!(claimed, wanted, "{FIELDS:?} of {name} under {source}");
        }
        report
    };
    tracers().into_iter().chain(strace).map(observe).collect()
}

#[test]
fn read_write_and_sync_families() {
    check("families", &[("a", [4, 4746, 14, 10_950, 2])]);
}

#[test]
fn a_long_run_of_small_calls() {
    check("stream", &[("a", [540, 7000, 1000, 7000, 0])]);
}

#[test]
fn descriptors_that_are_copied_and_reused() {
    let written = |calls| [0, 0, calls, calls * 10, 0];
    check(
        "descriptors",
        &[("a", written(7)), ("b", written(6)), ("c", written(3)), ("d", written(5))],
    );
}

#[test]
fn threads_children_and_exec() {
    check("family_tree", &[("a", [0, 0, 400, 25_600, 0]), ("b", [0, 0, 13, 130, 0])]);
}

#[test]
fn copies_inside_the_kernel() {
    check(
        "copies",
        &[("a", [3, 17_000, 1, 30_000, 0]), ("b", [0, 0, 1, 10_000, 0]), ("c", [0, 0, 2, 7000, 0])],
    );
}

#[test]
fn buffered_streams() {
    check("stdio", &[("a", [0, 0, 10, 40_960, 0])]);
}

#[test]
fn calls_among_signals() {
    check("signals", &[("a", [0, 0, 2000, 200_000, 0])]);
}

#[test]
fn a_file_that_is_renamed_while_open() {
    check("renamed", &[("a", [0, 0, 5, 500, 1])]);
}

#[test]
fn hidden_reads_agree_where_they_are_measured() {
    let read_bytes = 1_000_000u64.next_multiple_of(rustix::param::page_size() as u64);
    for report in check("cold", &[("cold", [0, 0, 1000, 1_000_000, 0])]) {
        let claimed =
            find_file(&report.json, "cold").and_then(|row| row["device_read_bytes"].as_u64());
        match report.json["tracer"].as_str() {
            Some("strace") => assert_eq!(claimed, None),
            Some("proc") => assert!(claimed.is_none_or(|bytes| bytes <= read_bytes), "{claimed:?}"),
            _ => assert_near(claimed.expect("device reads"), read_bytes, 0.01),
        }
    }
}

#[test]
fn the_samplers_estimates_are_near() {
    let reports = check("steady", &[("a", [0, 0, 2000, 200_000, 0])]);
    let sampled = reports.iter().find(|report| report.json["tracer"] == "proc").expect("a report");
    let estimated =
        |field: &str| sampled.file("a")["estimated"][field].as_u64().expect("an estimate");
    assert_near(estimated("write_calls"), 2000, 0.2);
    assert_near(estimated("write_bytes"), 200_000, 0.2);
}
