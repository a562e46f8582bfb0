use super::results;
use crate::IOCAUSE;
use iocause_testkit::{
    ends_with, entries, eventually, iocause, items, need_root, read_json, refusal, scratch, stdout,
    succeed,
};
use rustix::process::{Pid, Signal};
use serde_json::Value;
use std::fs;
use std::path::Path;
use std::process::{Child, Stdio};

const TINY: &str = "run seek-update --set updates=8";

fn warned_cells<'a>(result: &'a Value, kind: &str) -> Option<&'a [Value]> {
    items(&result["warnings"])
        .iter()
        .find(|each| each["warning"] == kind)
        .map(|each| items(&each["cells"]))
}

#[test]
fn a_grid_records_its_cells_its_method_and_its_machine() {
    let arguments =
        "run overwrite --set size=256K --vary write_size=1k,4096 --vary cache=cold,Warm --rounds 3";
    let (result, text) = results(arguments);
    assert_eq!((&result["schema"], &result["kind"]), (&1.into(), &"run".into()));
    assert_eq!(
        (&result["method"]["rounds"], &result["method"]["stop"]),
        (&3.into(), &"requested".into())
    );
    let mut settings = Vec::new();
    for cell in items(&result["cells"]) {
        let seconds: Vec<f64> =
            items(&cell["trials"]).iter().map(|trial| trial["seconds"].as_f64().unwrap()).collect();
        let [low, mean, high] =
            ["low", "mean", "high"].map(|part| cell["seconds"][part].as_f64().unwrap());
        assert!(seconds.len() == 3 && low < mean && mean < high);
        assert!((mean - seconds.iter().sum::<f64>() / 3.0).abs() < 1e-9);
        assert_eq!(cell["target"], "native");
        settings.push(
            ["size", "write_size", "cache"]
                .map(|key| cell["params"][key].as_str().unwrap())
                .join(" "),
        );
    }
    assert_eq!(settings, ["256K 1k cold", "256K 1k Warm", "256K 4096 cold", "256K 4096 Warm"]);
    assert!(text.contains(r"write_size \ cache cold Warm"), "{text}");
    assert!(text.contains("Too few samples") && text.contains("--rounds 5"), "{text}");

    let environment = &result["environment"];
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    assert_eq!(environment["kernel"], release.trim());
    assert!(environment["command"].as_str().unwrap().starts_with(&format!("iocause {arguments}")));
    for fact in [
        "/version",
        "/memory_bytes",
        "/mount_options",
        "/writeback/dirty_ratio",
        "/device/queue/scheduler",
    ] {
        assert!(environment.pointer(fact).is_some_and(|value| !value.is_null()), "{fact}");
    }
}

#[test]
fn a_cliff_of_one_byte_is_pointed_out() {
    let (result, text) =
        results("run overwrite --set size=2m --vary write_size=8191,8192 --rounds 1");
    assert_eq!(result["cliffs"][0]["measure"], "device_read_bytes");
    assert!(text.contains("a sharp step from write_size=8191 to 8192"), "{text}");
}

#[test]
fn an_open_ended_run_says_what_ended_it() {
    let (result, text) = results(&format!("{TINY} --budget 0s"));
    assert_eq!(result["method"]["stop"], "budget");
    assert_eq!(result["cells"][0]["seconds"]["low"], Value::Null);
    assert!(text.contains("1 round, until the time budget"), "{text}");

    let (result, text) = results(&format!("{TINY} --on model:bsd-sync --on model:bsd-async"));
    assert_eq!(
        (&result["method"]["stop"], &result["cells"][1]["modelled"]),
        (&"exact".into(), &true.into())
    );
    assert!(text.contains("modelled, not measured") && !text.contains("Warning"), "{text}");
}

#[test]
fn only_the_cell_that_stayed_in_memory_is_warned_of() {
    if !need_root() {
        return;
    }
    let (result, _) = results(
        "run seek-update --on lab:size=32m --set updates=64 --vary sync=none,direct --rounds 1",
    );
    assert_eq!(warned_cells(&result, "memory-only"), Some(&[0.into()][..]));
    assert_eq!(warned_cells(&result, "other-traffic"), None);
}

#[test]
fn another_programs_traffic_is_warned_of() {
    if !need_root() {
        return;
    }
    let dir = scratch();
    let script = r#"
        dd if=/dev/zero of=noise bs=1M count=16 conv=fsync status=none
        while :; do dd if=noise of=/dev/null bs=1M iflag=direct status=none; done &
        "$0" run seek-update --set updates=20 --set sync=direct --rounds 2 --json -"#;
    let output =
        succeed(iocause(dir.path(), "lab disk=ssd,size=64m -- sh -ec").args([script, IOCAUSE]));
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(warned_cells(&result, "other-traffic").is_some(), "{}", result["warnings"]);
    assert_eq!(result["cells"][0]["emulated"], true);
}

#[test]
fn jobs_that_run_for_a_set_time_are_compared_by_what_they_got_done() {
    let dir = scratch();
    let job = dir.path().join("job.fio");
    fs::write(&job, "[job]\nioengine=null\nsize=1g\ntime_based\nruntime=100ms\nrate_iops=100\n")
        .unwrap();
    let (result, _) = results(&format!("run {} --vary bs=4k,4m --rounds 1", job.display()));
    assert_eq!(result["basis"], "time-per-byte");
    assert!(result["cells"][1]["ratio"]["mean"].as_f64().unwrap() < 0.1);
}

/// Starts a run with no end in sight, and returns once it has saved two trials.
fn start_long_run(dir: &Path, json: &Path) -> Child {
    let mut command = iocause(dir, "run overwrite --set size=1m --rounds 100000 --json");
    let child = command.arg(json).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    eventually("two trials are saved", || {
        json.exists() && items(&read_json(json)["cells"][0]["trials"]).len() >= 2
    });
    child
}

#[test]
fn ctrl_c_reports_what_was_measured() {
    let (dir, outside) = (scratch(), scratch());
    let json = outside.path().join("result.json");
    let child = start_long_run(dir.path(), &json);
    rustix::process::kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(143));
    assert!(stdout(&output).contains("then interrupted"));
    assert_eq!(read_json(&json)["method"]["stop"], "interrupted");
    assert!(entries(dir.path()).is_empty());
}

#[test]
fn sigkill_leaves_the_finished_trials_and_no_scratch_files() {
    let (dir, outside) = (scratch(), scratch());
    let json = outside.path().join("result.json");
    let mut child = start_long_run(dir.path(), &json);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(read_json(&json)["method"]["stop"], "unfinished");
    eventually("the scratch directory is gone", || entries(dir.path()).is_empty());
}

#[test]
fn bad_input_is_refused_before_any_cell_runs() {
    let dir = scratch();
    fs::write(dir.path().join("old.json"), "old").unwrap();
    for (arguments, remedy) in [
        ("--vary write_size=4k,lots --json old.json", "write_size=lots"),
        ("--set sixe=1m --json old.json", "did you mean 'size'"),
        ("--vary block=4k,32k", "add --on lab"),
        ("--on lab:fs=zfs", "ext4, xfs or btrfs"),
        ("--on model:vms", "bsd-cluster"),
        ("--rounds 0", "--rounds"),
        ("--json missing/result.json", "missing/result.json"),
        ("--json .", "directory"),
        ("--dir old.json", "--dir old.json"),
    ] {
        let said = refusal(&mut iocause(dir.path(), &format!("run overwrite {arguments}")));
        assert!(said.contains(remedy), "{arguments}: {said}");
    }
    ends_with(&mut iocause(dir.path(), "run overwrite --set size=900t --json old.json"), 1);
    assert_eq!(fs::read(dir.path().join("old.json")).unwrap(), b"old");
}

#[test]
fn a_result_replaces_a_link_and_not_what_it_points_to() {
    let dir = scratch();
    fs::write(dir.path().join("precious"), "keep").unwrap();
    std::os::unix::fs::symlink("precious", dir.path().join("result.json")).unwrap();
    succeed(&mut iocause(dir.path(), &format!("{TINY} --rounds 1 --json result.json")));
    assert_eq!(fs::read(dir.path().join("precious")).unwrap(), b"keep");
    assert_eq!(read_json(&dir.path().join("result.json"))["kind"], "run");
}

#[test]
fn standard_output_takes_one_json_object_or_may_be_closed() {
    let dir = scratch();
    let output =
        succeed(&mut iocause(dir.path(), &format!("{TINY} --rounds 2 --json /dev/stdout")));
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["method"]["rounds"], 2);

    let (_, closed) = std::io::pipe().unwrap();
    assert_eq!(ends_with(iocause(dir.path(), &format!("{TINY} --rounds 1")).stdout(closed), 0), "");
}
