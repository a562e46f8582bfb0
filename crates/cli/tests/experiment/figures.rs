//! IOPS, bandwidth and latency, by phase and direction, and what is said about them.

use super::results;
use iocause_testkit::{iocause, items, printed, read_json, result, scratch, stderr, succeed};
use serde_json::Value;
use std::fs;

const TIMED: &str = "--ioengine=null --size=1m --time_based --runtime=20ms";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

fn json_and_text(flags: &str, job: &str) -> (Value, String) {
    let dir = scratch();
    let text = printed(&mut iocause(dir.path(), &format!("run --json r.json {flags} -- {job}")));
    (read_json(&dir.path().join("r.json")), text.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[test]
fn a_timed_job_leads_with_the_mean_of_its_trials_rates() {
    let (run, text) = json_and_text("--rounds 4", &format!("--name=a {TIMED}"));
    let cell = &run["cells"][0];
    let rate = |trial: &Value| number(&trial["read_calls"]) / number(&trial["seconds"]);
    let mean = items(&cell["trials"]).iter().map(rate).sum::<f64>() / 4.0;
    for iops in [&cell["iops"], &cell["phases"][0]["read"]["iops"]] {
        assert!((number(&iops["mean"]) / mean - 1.0).abs() < 1e-9, "{iops}");
        assert!(
            0.0 < number(&iops["low"])
                && number(&iops["low"]) <= mean
                && mean <= number(&iops["high"])
        );
    }
    let headline = format!("{} IOPS", iocause_core::units::show_count(mean.round() as u64));
    assert!(text.split("on average").next().unwrap().contains(&headline), "{text}");
}

#[test]
fn each_phase_and_direction_has_its_own_figures_in_every_form() {
    let dir = scratch();
    let job = "--size=64k --name=w --rw=write --bs=8k --fsync=2 --name=r --stonewall --rw=read --numjobs=2";
    let text = printed(&mut iocause(
        dir.path(),
        &format!("run --rounds 2 --json r.json --csv r.csv -- {job}"),
    ));
    let phases = &read_json(&dir.path().join("r.json"))["cells"][0]["phases"];
    assert!(
        phases[0]["read"].is_null()
            && phases[1]["write"].is_null()
            && phases[0]["sync"]["bytes_per_second"].is_null()
    );
    let block_bytes = |figures: &Value| {
        (number(&figures["bytes_per_second"]["mean"]) / number(&figures["iops"]["mean"])).round()
    };
    assert_eq!([&phases[0]["write"], &phases[1]["read"]].map(block_bytes), [8192.0, 4096.0]);

    let csv = fs::read_to_string(dir.path().join("r.csv")).unwrap();
    let [names, values] =
        [0, 1].map(|at| csv.lines().nth(at).unwrap().split(',').collect::<Vec<_>>());
    let column = names.iter().position(|name| *name == "r.read_latency_p999_ns_high").unwrap();
    assert_eq!(
        values[column].parse::<f64>().unwrap(),
        number(&phases[1]["read"]["latency"]["p999_ns"]["high"])
    );
    assert!(!names.contains(&"r.write_iops"));

    let rows = |text: &str| {
        text.lines()
            .filter(|line| ["  w  ", "  r  "].iter().any(|it| line.starts_with(it)))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    assert_eq!(rows(&text).len(), 3, "{text}");
    assert_eq!(rows(&printed(&mut iocause(dir.path(), "report r.json"))), rows(&text));
}

#[test]
fn a_sweep_of_depths_is_drawn_with_two_dots_for_each() {
    let dir = scratch();
    let job = "--name=a --size=256k --rw=randread --ioengine=libaio --direct=1";
    let page = printed(&mut iocause(
        dir.path(),
        &format!("run --rounds 2 --vary iodepth=1,2,4 --html - -- {job}"),
    ));
    let sweep =
        page.split("Latency against IOPS</h2>").nth(1).unwrap().split("</section>").next().unwrap();
    assert_eq!(sweep.matches("<circle").count(), 6);
}

#[test]
fn a_queue_that_is_not_as_deep_as_asked_is_pointed_out() {
    let job = "--name=a --size=1m --rw=randwrite --ioengine=libaio --iodepth=8";
    for (options, is_short) in [
        ("--direct=1", false),
        ("--direct=1 --fsync=1 --number_ios=20", true),
        ("--direct=0", true),
        ("--ioengine=psync", true),
    ] {
        let (run, text) = json_and_text("--rounds 1", &format!("{job} {options}"));
        assert_eq!(
            text.contains("was 1.0 on average, where 8 was asked for"),
            is_short,
            "{options}: {text}"
        );
        assert_eq!(number(&run["cells"][0]["phases"][0]["depth"]["reached"]) > 7.0, !is_short);
    }
    let dir = scratch();
    let said = stderr(&succeed(&mut iocause(
        dir.path(),
        &format!("compat fio {job} --direct=1 --fsync=1 --number_ios=20"),
    )));
    assert!(said.contains("at most 1 will be in flight"), "{said}");
}

#[test]
fn it_says_whether_the_steady_state_was_reached() {
    let job = "--name=a --ioengine=null --size=1m --time_based --rate_iops=50 --ss=iops:1000";
    for (options, saying) in [
        ("--ss_dur=1 --runtime=1h", "was reached in 1 of 1"),
        ("--ss_dur=60 --runtime=50ms", "was not reached in 1 of 1"),
    ] {
        let (_, text) = json_and_text("--rounds 1", &format!("{job} {options}"));
        assert!(text.contains(saying), "{text}");
    }
}

#[test]
fn compare_finds_the_one_timed_phase_that_slowed() {
    let dir = scratch();
    let job = format!("--rounds 2 -- {TIMED} --name=small --name=large --stonewall --bs=1m");
    let mut run = result(dir.path(), "run", &job);
    for trial in run["cells"][0]["trials"].as_array_mut().unwrap() {
        for phase in trial["phases"].as_array_mut().unwrap() {
            phase["seconds"] = 1.0.into();
            phase["workers"][0]["read"]["bytes"] = 1000.into();
        }
    }
    fs::write(dir.path().join("a.json"), run.to_string()).unwrap();
    for trial in run["cells"][0]["trials"].as_array_mut().unwrap() {
        trial["phases"][0]["workers"][0]["read"]["bytes"] = 500.into();
    }
    fs::write(dir.path().join("b.json"), run.to_string()).unwrap();
    let said = iocause_testkit::ends_with(
        &mut iocause(dir.path(), "compare a.json b.json --fail-if-slower 90%"),
        3,
    );
    assert!(said.trim().ends_with("slower: b.json small"), "{said}");
}

#[test]
fn a_built_in_has_the_figures_too() {
    let (run, _) = results("run overwrite --set size=64k --on model:linux");
    let write = &run["cells"][0]["phases"][0]["write"]["iops"];
    assert!(number(&write["mean"]) > 0.0 && write["low"] == write["high"], "{write}");
}
