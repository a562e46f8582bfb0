//! Whether experiments can be trusted, and what the classic cases cost.

use crate::pair::iocause;
use iocause_testkit::{read_json, scratch, succeed};
use serde_json::Value;
use std::path::Path;

fn result(dir: &Path, arguments: &str, name: &str) -> Value {
    succeed(iocause(dir).args(arguments.split_whitespace()).args(["--json", name]));
    read_json(&dir.join(name))
}

/// Compares a workload with itself, so that every difference found is a false alarm.
pub fn false_alarms() {
    const COMPARISONS: usize = 100;
    const RUN: &str = "run overwrite --set size=1m --rounds 6";
    let dir = scratch();
    let paired = (0..COMPARISONS).filter(|_| {
        let run = result(dir.path(), &format!("{RUN} --on native --on native"), "paired");
        let bound = |side: &str| run["cells"][1]["ratio"][side].as_f64().expect("an interval");
        bound("low") > 1.0 || bound("high") < 1.0
    });
    println!("two cells of one run: {} of {COMPARISONS} called significant", paired.count());
    let apart = (0..COMPARISONS).filter(|_| {
        result(dir.path(), RUN, "a");
        result(dir.path(), RUN, "b");
        result(dir.path(), "compare a b", "apart")["pairs"][0]["significant"] == true
    });
    println!("two runs, by compare: {} of {COMPARISONS} called significant", apart.count());
}

pub fn classics() {
    let dir = scratch();
    let cases = [
        "bonnie --set phases=rewrite --set size=16m --on lab:disk=hdd,readahead=64k --vary flush_behind=4m,64k --rounds 3",
        "net-receive --set size=16m --vary buffer=64k,8k --rounds 6",
        "overwrite --set size=32m --on lab:fs=xfs,block=32k --vary write_size=32k,4k --rounds 6",
    ];
    for case in cases {
        let run = result(dir.path(), &format!("run {case}"), "result");
        let [mean, low, high] = ["mean", "low", "high"]
            .map(|part| run["cells"][1]["ratio"][part].as_f64().expect("a ratio"));
        println!("{case}\n  the second cell takes {mean:.2} times as long ({low:.2} to {high:.2})");
    }
}
