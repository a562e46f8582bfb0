//! A pasted command line, two directories, and a gate.

use iocause_testkit::{
    assert_fails, entries, iocause, items, read_json, refusal, result, scratch, trial_count,
};
use serde_json::Value;
use std::fs;

#[test]
fn a_pasted_command_line_gets_rounds_and_keys_and_leaves_nothing() {
    let dir = scratch();
    let run = result(
        dir.path(),
        "run",
        "--rounds 2 --vary bs=4k,16k -- sudo fio --name a --filename=f --size=64k --rw=write --minimal",
    );
    assert_eq!([0, 1].map(|at| trial_count(&run["cells"][at], "write_calls")), [16, 4]);
    assert!(run["cells"][1]["ratio"]["low"].is_f64());
    assert_eq!(entries(dir.path()), ["result.json"]);
}

#[test]
fn a_pasted_command_line_keeps_the_guards() {
    let dir = scratch();
    fs::write(dir.path().join("mine"), [1; 4096]).unwrap();
    for (words, reason) in [
        ("-- --name=a --filename=mine --rw=write", "--allow-overwrite"),
        ("-- --name=a --size=4k --rw=write --readonly", "--readonly"),
        ("-- --size=4k", "no job is defined"),
        ("overwrite -- --name=a", "cannot be used with"),
        ("--on dir:absent -- --name=a --size=4k", "--on dir:absent"),
        ("--require b:iops>1 -- --name=a --size=4k", "the phases are a"),
    ] {
        let said = refusal(&mut iocause(dir.path(), &format!("run {words}")));
        assert!(said.contains(reason), "{words}: {said}");
    }
    assert_eq!(fs::read(dir.path().join("mine")).unwrap(), [1; 4096]);
}

#[test]
fn each_cell_runs_on_and_is_labelled_with_its_own_storage() {
    let (dir, memory) = (scratch(), tempfile::tempdir_in("/dev/shm").unwrap());
    let shm = memory.path().display();
    let job = "--name=a --size=64k --rw=write --end_fsync=1";
    let is_in_memory = |cell: &Value| cell["storage"]["filesystem"] == "tmpfs";
    let run = result(dir.path(), "run", &format!("--rounds 1 --on dir:. --on dir:{shm} -- {job}"));
    assert_eq!(items(&run["cells"]).iter().map(is_in_memory).collect::<Vec<_>>(), [false, true]);
    let written =
        |at: usize| run["cells"][at]["trials"][0]["device_write_bytes"].as_u64().unwrap_or(0);
    assert!(written(0) >= 65_536 && written(1) == 0);

    let named = result(dir.path(), "run", &format!("--rounds 1 -- {job} --directory={shm}"));
    assert!(is_in_memory(&named["cells"][0]) && named["environment"]["filesystem"] == "tmpfs");
    let said =
        refusal(&mut iocause(dir.path(), &format!("run --on dir:. -- {job} --directory={shm}")));
    assert!(said.contains("would not be measured"), "{said}");
    assert!(entries(memory.path()).is_empty());
}

#[test]
fn a_requirement_gates_the_run_and_is_saved() {
    let dir = scratch();
    let job = "--rounds 2 --json r.json -- --size=16k --rw=write --name=plain --name=flushed --stonewall --fdatasync=1";
    let run = |bound: &str| iocause(dir.path(), &format!("run --require {bound} {job}"));
    assert_fails(&mut run("sync.p99.99<1h --require plain:write.iops>0"), 0, "Met");
    let checks = read_json(&dir.path().join("r.json"))["requirements"].clone();
    assert_eq!(
        items(&checks).iter().map(|check| check["phase"].as_str().unwrap()).collect::<Vec<_>>(),
        ["flushed", "plain"]
    );
    assert_fails(&mut run("sync.p99<1ns"), 3, "NOT MET");
    assert_fails(&mut run("read.p99<1h"), 3, "did not measure");
}
