use crate::IOCAUSE;
use iocause_testkit::{Place, entries, iocause, items, need_program, need_root, scratch, succeed};
use serde_json::Value;
use std::process::Command;

const SURVEY: &str = "survey --budget 0s --json -";

fn survey(command: &mut Command) -> Value {
    serde_json::from_slice(&succeed(command).stdout).unwrap()
}

fn present<'a>(survey: &'a Value, name: &str) -> &'a Value {
    &items(&survey["cases"]).iter().find(|case| case["name"] == name).unwrap()["present"]
}

#[test]
fn it_needs_no_root_and_tries_all_five() {
    let place = Place::new();
    let survey = survey(&mut place.unprivileged_iocause(SURVEY));
    let names: Vec<&Value> = items(&survey["cases"]).iter().map(|case| &case["name"]).collect();
    assert_eq!(names, ["seek-update", "overwrite", "net-receive", "bonnie", "postmark"]);
    for case in items(&survey["cases"]) {
        assert!(
            case["slowdown"]["low"].as_f64().unwrap() <= case["slowdown"]["high"].as_f64().unwrap()
        );
    }
    assert_eq!(present(&survey, "overwrite"), true);
    assert_eq!(survey["safe_write_bytes"], rustix::param::page_size());
    let ceilings = items(&survey["ceilings"]);
    assert_eq!(ceilings.len(), 6);
    assert!(
        ceilings.iter().all(|it| it["figures"]["iops"]["low"].as_f64() > Some(0.0)),
        "{ceilings:?}"
    );
    assert_eq!(survey["etcd"]["p99_ns"], ceilings[5]["figures"]["latency"]["p99_ns"]);
    assert_eq!(entries(place.dir()), ["iocause"]);
}

#[test]
fn its_answers_follow_the_storage() {
    if !need_root() || !need_program("mkfs.xfs") {
        return;
    }
    let dir = scratch();
    let in_lab = |spec| {
        survey(iocause(dir.path(), &format!("lab {spec} --")).arg(IOCAUSE).args(SURVEY.split(' ')))
    };
    let large_blocks = in_lab("fs=xfs,block=32k");
    assert_eq!(large_blocks["safe_write_bytes"], rustix::param::page_size().max(32768));
    assert_eq!(present(&large_blocks, "seek-update"), false);
    assert_eq!(present(&in_lab("mount=sync"), "seek-update"), true);
}
