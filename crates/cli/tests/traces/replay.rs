//! `iocause run` on a trace.

use super::programs::*;
use iocause_testkit::{
    call_counts, compile_c, entries, iocause, need_program, refusal, result, run, scratch,
};
use serde_json::Value;
use std::fs;
use std::path::Path;

fn only_trial(dir: &Path, arguments: &str) -> Value {
    result(dir, "run", &format!("{arguments} --rounds 1"))["cells"][0]["trials"][0].take()
}

#[test]
fn a_replay_makes_the_same_calls_in_as_many_threads() {
    let dir = scratch();
    let dir = dir.path();
    compile_c(dir, "busy", BUSY_SOURCE, &["-w", "-static"]);
    run(dir, "iocause explain --tracer ptrace --record rec -- ./busy");
    let mut traces = vec!["rec"];
    if need_program("strace") {
        run(dir, "strace -f -o log ./busy");
        traces.push("log");
    }
    for trace in traces {
        let trial = only_trial(dir, trace);
        assert_eq!(call_counts(&trial), BUSY_COUNTS, "{trace}");
        assert!(trial["phases"][0]["workers"].as_array().unwrap().len() >= 2);
    }
}

#[test]
fn no_path_in_a_trace_is_touched() {
    let (dir, elsewhere) = (scratch(), scratch());
    let (dir, precious) = (dir.path(), elsewhere.path().join("precious"));
    fs::write(&precious, "keep").unwrap();
    fs::write(dir.join("near"), "keep").unwrap();
    let names = [precious.to_str().unwrap(), "near", "../near", "../../near"];
    let calls = names.map(|name| {
        format!(
            "open(\"{name}\", O_RDWR|O_TRUNC) = 3\nwrite(3, \"abc\", 3) = 3\nclose(3) = 0\n\
             rename(\"{name}\", \"{name}.new\") = 0\nunlink(\"{name}.new\") = 0\nmkdir(\"{name}.d\", 0777) = 0\n"
        )
    });
    fs::write(dir.join("log"), calls.concat()).unwrap();
    assert_eq!(call_counts(&only_trial(dir, "log --allow-overwrite")), [0, 0, 4, 12, 0]);
    for file in [precious, dir.join("near")] {
        assert_eq!(fs::read_to_string(file).unwrap(), "keep");
    }
    assert_eq!((entries(dir).len(), entries(elsewhere.path()).len()), (3, 1));
}

#[test]
fn the_recorded_pace_is_kept_only_if_asked_for_and_known() {
    let dir = scratch();
    let dir = dir.path();
    fs::write(dir.join("slow"), "fio version 3 iolog\n0 f write 0 5\n300000 f write 5 5\n")
        .unwrap();
    fs::write(
        dir.join("glacial"),
        "fio version 3 iolog\n0 f write 0 5\n999999999999 f write 5 5\n",
    )
    .unwrap();
    fs::write(dir.join("untimed"), "fio version 2 iolog\nf write 0 5\n").unwrap();
    assert!(only_trial(dir, "slow --set pace=recorded")["seconds"].as_f64().unwrap() >= 0.29);
    assert_eq!(only_trial(dir, "glacial")["write_calls"], 2);
    assert_eq!(only_trial(dir, "glacial --set calls=1")["write_calls"], 1);
    assert!(refusal(&mut iocause(dir, "run untimed --set pace=recorded")).contains("no times"));
}

#[test]
fn a_few_calls_far_apart_need_little_space() {
    let dir = scratch();
    let dir = dir.path();
    fs::write(
        dir.join("log"),
        "fio version 2 iolog\n/disk read 0 4096\n/disk read 999999995904 4096\n",
    )
    .unwrap();
    assert_eq!(call_counts(&only_trial(dir, "log")), [2, 8192, 0, 0, 0]);
}
