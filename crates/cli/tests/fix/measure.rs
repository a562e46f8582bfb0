//! `--measure`: which runs it makes, and what it says of them.

use iocause_testkit::{Job, Place};
use rustix::process::Signal;
use std::fs::{self, File};

/// Notes `f` in `log` if it runs under `--coalesce`, and otherwise `p`.
const NOTE: &str = r#"if [ -n "$LD_PRELOAD" ]; then printf f; else printf p; fi >>log"#;

fn log(place: &Place) -> String {
    fs::read_to_string(place.path("log")).unwrap()
}

#[test]
fn pairs_take_turns_and_each_run_is_prepared() {
    let place = Place::new();
    fs::write(place.path("input"), "in\n").unwrap();
    let mut command = place.fix_command("--measure --rounds 3 --coalesce x --learn list --prepare");
    command.args(["printf . >>log", "--", "sh", "-c", &format!("{NOTE}; cat; echo ran >&2")]);
    let fixed = place.finish(command.stdin(File::open(place.path("input")).unwrap())).succeeded();
    assert_eq!((log(&place), fixed.printed()), (".f.f.p.p.f.f.p".into(), "in\n".repeat(7)));
    assert!(
        fixed.report().starts_with("iocause fix: the command will run 7 times"),
        "{}",
        fixed.report()
    );
    let logs = |side: &str| -> Vec<f64> {
        fixed.json["measurement"][side]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it.as_f64().unwrap().ln())
            .collect()
    };
    let mean = (logs("plain_seconds").iter().sum::<f64>()
        - logs("fixed_seconds").iter().sum::<f64>())
        / 3.0;
    let speedup = |field: &str| fixed.json["speedup"][field].as_f64().unwrap();
    assert!((speedup("mean").ln() - mean).abs() < 1e-9);
    assert!(speedup("low") < speedup("mean") && speedup("mean") < speedup("high"));
}

#[test]
fn a_failure_ends_the_measurement_with_its_status() {
    let third_fails = "printf x >>log; [ $(wc -c <log) -lt 3 ] || exit 9";
    for (prepare, script, blamed) in
        [("true", third_fails, "the command without"), (third_fails, "true", "--prepare")]
    {
        let place = Place::new();
        let fixed = place.finish(
            place.fix_command("--measure --prepare").args([prepare, "--", "sh", "-c", script]),
        );
        assert_eq!((fixed.output.status.code(), &*log(&place)), (Some(9), "xxx"));
        assert!(fixed.json["measurement"]["stopped_by"].as_str().unwrap().starts_with(blamed));
        assert!(fixed.json["speedup"]["low"].is_null());
    }
}

#[test]
fn ctrl_c_ends_the_measurement_though_the_command_survives_it() {
    let place = Place::new();
    let script = "trap '' INT; printf x >>log; echo ready; read line; true";
    let mut job = Job::start(place.fix_command("--measure -- sh -c").arg(script));
    assert_eq!(job.line(), "ready");
    job.signal_group(Signal::INT);
    assert_eq!((job.finish(), &*log(&place)), (Some(130), "x"));
    assert!(iocause_testkit::read_json(&place.path("fix.json"))["speedup"].is_null());
}
