//! A file gives the same result however an editor saved it.

use super::strace_log;
use iocause_testkit::{assert_fails, iocause, said, scratch, succeed};
use std::fs;

fn assert_same_however_saved(clean: &str, arguments: &str, more_forms: &[String]) {
    let dir = scratch();
    let shown = |text: &str| {
        fs::write(dir.path().join("input"), text).unwrap();
        said(&succeed(&mut iocause(dir.path(), arguments)))
    };
    let expected = shown(clean);
    let forms = [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        clean.lines().map(|line| format!("  {line} \t\n")).collect(),
        format!("\n{}", clean.replace('\n', "\n\n")),
        clean.trim_end().to_owned(),
    ];
    for form in forms.iter().chain(more_forms) {
        assert_eq!(shown(form).to_lowercase(), expected.to_lowercase(), "{form:?}");
    }
}

#[test]
fn a_fio_job() {
    let job = "[global]\nbs=8k\n[a]\nrw=randwrite\nsize=2m\n";
    assert_same_however_saved(
        job,
        "run input --plan",
        &[job.to_uppercase(), job.replace('=', " =")],
    );
}

#[test]
fn a_postmark_config() {
    let config = "set size 500 2000\nset number 20\nset buffering false\nrun\n";
    let forms = [config.to_uppercase(), config.replace(' ', " \t ")];
    assert_same_however_saved(config, "run input --plan", &forms);
}

#[test]
fn an_strace_log() {
    assert_same_however_saved(&strace_log(2, 400), "explain --trace input", &[]);
}

#[test]
fn an_iolog() {
    let log = "fio version 2 iolog\n/f add\n/f open\n/f write 100 1000\n/f close\n";
    assert_same_however_saved(log, "explain --trace input", &[log.replace(' ', "\t")]);
}

#[test]
fn a_saved_result() {
    let result = include_str!("../fixtures/early/run-schema-1.json");
    assert_same_however_saved(result, "compare input input", &[]);
}

#[test]
fn a_file_that_would_be_misread_is_refused() {
    let dir = scratch();
    for (text, reason) in
        [(&*strace_log(1, 10).replace('\n', "\r"), "CR alone"), ("", "it is empty")]
    {
        fs::write(dir.path().join("input"), text).unwrap();
        assert_fails(&mut iocause(dir.path(), "explain --trace input"), 2, reason);
        assert_fails(&mut iocause(dir.path(), "run input"), 2, reason);
    }
}
