//! What the text and the page say of waits, stalls and devices.

use super::*;
use iocause_report::{SavedResult, Screen};
use iocause_testkit::scratch;
use serde_json::{Value, json};

const WAL: &str = "pg_wal/0000000100000000000000A3";

/// Through the binary, with runs of white space as one space.
fn report(result: &Value, flags: &str, time_zone: &str) -> String {
    let dir = scratch();
    std::fs::write(dir.path().join("r.json"), result.to_string()).unwrap();
    let mut report = iocause(dir.path(), format!("report r.json {flags}").trim());
    printed(report.env("TZ", time_zone)).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn first_screen(result: &Value) -> String {
    report(result, "", "UTC0")
}

fn without_findings(verdict: &str) -> Value {
    let mut result = made_up();
    (result["findings"], result["verdict"]) = (json!([]), json!(verdict));
    result
}

#[track_caller]
fn assert_says(text: &str, sayings: &[&str]) {
    sayings.iter().for_each(|saying| assert!(text.contains(saying), "{saying}\n{text}"));
}

#[test]
fn the_first_screen_has_what_cost_time_and_verbose_has_the_rest() {
    let (brief, verbose) = (first_screen(&made_up()), report(&made_up(), "--verbose", "UTC0"));
    assert!(
        brief.starts_with("io-problem: another process keeps the disk busy postgres"),
        "{brief}"
    );
    assert_says(
        &brief,
        &[
            "noisy-neighbour 81% of 5.00 s nvme0n1",
            &format!("device flush {WAL} 3.70 s 60 810 ms at 03:00:12"),
            "unknown 200 ms 4 60.0 ms in odd_driver_wait ← vfs_write",
            &format!("03:00:12.500 postgres (pid 4712) device flush {WAL} 810 ms"),
            "base/5/16404 700 ms 22.6 ms 14.3 MiB/s",
            "Disk nvme0n1: 82% busy, queue depth 20.1; read 22.0 ms",
            "other processes made 90% of its traffic, led by restic (pid 5120)",
            "2 other causes were checked",
        ],
    );
    for minor in ["zoneinfo", "held by cron (pid 77)", "XLogFlush", "3 tiny calls", "03:00:11"] {
        assert!(!brief.contains(minor) && verbose.contains(minor), "{minor}\n{brief}\n{verbose}");
    }
}

#[test]
fn clock_times_are_local() {
    assert_says(&report(&made_up(), "", "JST-9"), &["810 ms at 12:00:12"]);
    let mut result = made_up();
    result["stalls"][0]["started_unix_seconds"] = json!(null);
    assert_says(&first_screen(&result), &["810 ms at +2.50 s"]);
}

#[test]
fn findings_that_overlap_read_as_one() {
    let mut result = made_up();
    for text in [first_screen(&result), page_from(&result)] {
        assert_eq!(text.matches("Move the log").count(), 1, "{text}");
        assert_says(&text, &["Also ", "made 60 flushes", "synchronous_commit"]);
        assert!(!text.contains("; also, "), "{text}");
    }
    result["findings"][0]["overlaps"] = json!("sync-storm");
    assert_says(
        &first_screen(&result),
        &["; also, it flushes", "restic (pid 5120) wrote", "made 60"],
    );
}

#[test]
fn a_proof_is_suggested_only_where_a_replay_can_give_one() {
    let mut result = made_up();
    assert_says(&first_screen(&result), &["--prove"]);
    result["findings"].as_array_mut().unwrap().pop();
    assert!(!first_screen(&result).contains("--prove") && !page_from(&result).contains("--prove"));
}

#[test]
fn a_stall_is_the_headline_of_any_verdict() {
    for verdict in ["healthy", "not-file-io", "inconclusive"] {
        let text = first_screen(&without_findings(verdict));
        let headline =
            format!("{verdict}: it stalled for 810 ms at 03:00:12, waiting for the disk");
        assert!(text.starts_with(&headline), "{text}");
    }
}

#[test]
fn time_that_no_cause_claims_is_placed() {
    let mut result = without_findings("inconclusive");
    (result["stalls"], result["missing"]) = (json!([]), json!(["the events that were lost"]));
    result["tracer"] = json!("ptrace");
    let placed = "3.70 s in 120 calls, 30.8 ms each; 90 MiB written at 24.3 MiB/s. \
                  It waited longest for the disk to flush its cache.";
    for text in [first_screen(&result), page_from(&result)] {
        assert_says(&text, &["took 89% of the time", placed, "that were lost", "Run as root"]);
    }
}

#[test]
fn a_file_lock_is_named_with_its_holder() {
    let mut result = without_findings("not-file-io");
    result["time"] = json!([{"spent_on": "lock", "seconds": 0.4, "share": 0.9}]);
    result["waits"] = json!([result["waits"][3]]);
    (result["waits"][0]["seconds"], result["stalls"]) = (json!(0.4), json!([]));
    let headline = "not-file-io: it waited 400 ms for a lock on db.lock, held by cron (pid 77)";
    assert_says(&first_screen(&result), &[headline]);
}

#[test]
fn waits_that_are_spread_over_many_files_are_summed() {
    let mut result = made_up();
    let row = |n| json!({"reason": "data-read", "path": format!("/mail/{n}"), "seconds": 0.125, "count": 2});
    result["waits"] = (0..16).map(row).collect();
    assert_says(&first_screen(&result), &["data read files under /mail/ 2.00 s 32"]);
}

#[test]
fn the_text_fits_a_narrow_terminal_and_keeps_names_as_text() {
    let text = |result: Value, is_verbose| {
        let saved = SavedResult::parse(result.to_string().as_bytes()).unwrap();
        let text = saved.body.text_on(Screen { is_verbose, columns: 80 }, &saved.environment);
        assert!(!text.contains("\x1b[31m\n"), "{text}");
        anstream::adapter::strip_str(&text).to_string()
    };
    for is_verbose in [false, true] {
        let plain = text(made_up(), is_verbose);
        let long: Vec<&str> = plain.lines().filter(|line| line.chars().count() > 80).collect();
        // A command is never broken, so that it can be pasted.
        assert!(matches!(long[..], [only] if only.trim().starts_with("systemctl")), "{plain}");
        assert_says(&text(made_up_hostile(), is_verbose), &[r"\u{1b}[31m\n\xff"]);
    }
}

#[test]
fn the_page_draws_the_account_and_splits_the_traffic() {
    let mut result = made_up();
    let page = page_from(&result);
    assert_eq!(section(&page, "waits").matches("<path").count(), 5);
    assert_says(section(&page, "stalls"), &["810 ms", "postgres (pid 4712)"]);
    assert_says(section(&page, "stacks"), &["<title>blkdev_issue_flush: 3.70 s, 80%</title>"]);
    assert_says(section(&page, "load"), &["<path class=\"others\"", "/backup.service"]);

    result["devices"][0]["neighbours"] = json!(null);
    assert!(!section(&page_from(&result), "load").contains("other processes"));
    assert!(!page_of(&fixture("explain")).contains("id=\"waits\""));
}
