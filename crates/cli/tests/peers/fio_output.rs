//! What `compat fio` prints, and the jobs that the clock ends.

use super::fio_differential::need_fio_3_33;
use iocause_testkit::{command, listing, need_program, refusal, run, run_json, scratch};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;

const OURS: &str = "iocause compat fio";
const MIXED: &str = "--description=d --name=a --size=256k --rw=randrw --ioengine=libaio --iodepth=2 \
    --fsync=8 --numjobs=2 --group_reporting";

/// The path and the type of every leaf.
fn shape(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, inner)| shape(inner, &format!("{path}/{key}"), found));
        }
        Value::Array(items) => items.iter().for_each(|inner| shape(inner, path, found)),
        leaf => drop(found.insert(format!("{path} {:?}", (leaf.is_string(), leaf.is_f64())))),
    }
}

#[test]
fn the_json_has_every_field_of_fios() {
    if !need_fio_3_33() {
        return;
    }
    let [theirs, ours] = ["fio", OURS].map(|program| {
        let report = run_json(scratch().path(), &format!("{program} {MIXED} --output-format=json"));
        let mut found = BTreeSet::new();
        shape(&report, "", &mut found);
        found
    });
    assert_eq!(theirs.difference(&ours).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_text_formats_have_fios_lines_and_fields() {
    if !need_fio_3_33() {
        return;
    }
    let [theirs, ours] = ["fio", OURS].map(|program| {
        let text = run(scratch().path(), &format!("{program} --disk_util=0 {MIXED}"));
        let wanted = ["a: (g=0)", "fio-", "     issued", "  Description", "Run status"];
        let lines = text.lines().filter(|line| wanted.iter().any(|start| line.starts_with(start)));
        let terse = run(scratch().path(), &format!("{program} --disk_util=0 {MIXED} --minimal"));
        let fields: Vec<&str> = terse.trim().split(';').collect();
        let kept = [0, 1, 2, 5, 46, fields.len() - 1].map(|at| format!("{at} {}", fields[at]));
        lines.map(str::to_owned).chain(kept).collect::<Vec<_>>()
    });
    assert_eq!(ours, theirs);
}

#[test]
fn fio_plot_draws_the_json_and_the_logs() {
    if !need_program("fio-plot") {
        return;
    }
    let scratch = scratch();
    let dir = scratch.path();
    fs::create_dir(dir.join("results")).unwrap();
    for depth in [1, 2] {
        let name = format!("results/randread-iodepth-{depth}-numjobs-1");
        run(
            dir,
            &format!(
                "{OURS} --name=a --size=1m --rw=randread --bs=4k --ioengine=libaio --iodepth={depth} \
             --numjobs=1 --time_based --runtime=1200ms --rate_iops=500 --write_iops_log={name} \
             --log_avg_msec=100 --output-format=json --output={name}.json"
            ),
        );
    }
    for (chart, file) in [("-l", "bars.png"), ("-H", "histogram.png"), ("-g -t iops", "lines.png")]
    {
        let depths = if chart == "-H" { "1" } else { "1 2" };
        run(
            dir,
            &format!("fio-plot -i results -T t -r randread -d {depths} -n 1 {chart} -o {file}"),
        );
        assert!(fs::read(dir.join(file)).unwrap().starts_with(b"\x89PNG"), "{file}");
    }
}

#[test]
fn the_clock_ends_and_paces_jobs() {
    let report = run_json(
        scratch().path(),
        &format!(
            "{OURS} --output-format=json --ioengine=null --size=1m --time_based --rate_iops=200 \
         --name=ramped --ramp_time=500ms --runtime=500ms \
         --name=steady --runtime=1h --steadystate=iops:100000 --steadystate_duration=1 \
         --steadystate_ramp_time=1 \
         --name=short --stonewall --runtime=100ms --exitall --name=long --runtime=1h"
        ),
    );
    let jobs = report["jobs"].as_array().unwrap();
    let reads = jobs[0]["read"]["total_ios"].as_u64().unwrap();
    assert!((1..=202).contains(&reads), "{reads}");
    assert_eq!(jobs[1]["steadystate"]["attained"], 1);
    assert_eq!(jobs[3]["jobname"], "long");
}

#[test]
fn the_rate_of_one_direction_does_not_hold_back_the_other() {
    let job = "--name=a --ioengine=null --size=4m --rw=randrw --rate_iops=,1 --output-format=json";
    let report = run_json(scratch().path(), &format!("{OURS} {job}"));
    let count = |way: &str| report["jobs"][0][way]["total_ios"].as_u64().unwrap();
    assert!(count("write") < 100 && count("read") + count("write") == 1024, "{report}");
}

#[test]
fn job_files_take_flags_as_defaults_and_run_in_turn() {
    let scratch = scratch();
    let dir = scratch.path();
    fs::write(dir.join("a.fio"), "[one]\n[two]\nsize=16k\n").unwrap();
    fs::write(dir.join("b.fio"), "[global]\nrw=write\n[three]\n").unwrap();
    let summary = |flags: &str| -> Vec<String> {
        let report =
            run_json(dir, &format!("{OURS} --size=8k a.fio b.fio --output-format=json {flags}"));
        let jobs = report["jobs"].as_array().unwrap().iter();
        jobs.map(|job| format!("{} {}", job["groupid"], job["read"]["io_bytes"])).collect()
    };
    assert_eq!(summary(""), ["0 8192", "0 16384", "1 0"]);
    assert_eq!(summary("--section=two"), ["0 16384"]);
}

#[test]
fn checking_flags_do_no_io() {
    let scratch = scratch();
    let dir = scratch.path();
    run(dir, &format!("{OURS} --name=a --size=1m --rw=write --parse-only"));
    for (flags, expected) in [
        ("--rw=write --readonly", "--readonly"),
        ("--bs=1.5k --warnings-fatal", "fio differs"),
        ("--exec_prerun=true", "never runs a command"),
        ("--output=missing/report", "cannot write missing/report"),
        ("--write_lat_log=missing/log", "cannot write missing/log"),
        ("--allow_file_create=0", "must exist"),
    ] {
        let said = refusal(&mut command(dir, &format!("{OURS} --name=a --size=1m {flags}")));
        assert!(said.contains(expected), "{said}");
    }
    assert_eq!(listing(dir), []);
}

#[test]
fn names_and_options_are_listed_as_fio_lists_them() {
    if !need_fio_3_33() {
        return;
    }
    let job = "[global]\nname=shared\nsize=64k\nioengine=null\n[first]\nreadwrite=randread\nblocksize=8k\n\
               blockalign=8k\niodepth_batch_submit=1\nnorandommap\n[second]\nname=other\ntimeout=9\n";
    let [theirs, ours] = ["fio", OURS].map(|program| {
        let dir = scratch();
        fs::write(dir.path().join("job"), job).unwrap();
        let report = run_json(dir.path(), &format!("{program} job --output-format=json"));
        [
            "/global options",
            "/jobs/0/jobname",
            "/jobs/0/job options",
            "/jobs/1/jobname",
            "/jobs/1/job options",
        ]
        .map(|at| report.pointer(at).cloned())
    });
    assert_eq!(ours, theirs);
}

#[test]
fn gtod_reduce_keeps_the_samples_of_throughput() {
    let job = "--name=a --ioengine=null --size=1m --gtod_reduce=1 --rate_iops=50 --number_ios=40";
    let report = run_json(scratch().path(), &format!("{OURS} {job} --output-format=json"));
    let read = &report["jobs"][0]["read"];
    assert!(["iops_mean", "bw_mean"].iter().all(|name| read[name].as_f64() > Some(0.0)), "{read}");
}

#[test]
fn no_two_sectors_of_files_laid_out_are_alike() {
    let dir = scratch();
    run(dir.path(), &format!("{OURS} --name=r --size=6m --nrfiles=2 --rw=read --create_only=1"));
    let data = ["r.0.0", "r.0.1"].map(|name| fs::read(dir.path().join(name)).unwrap()).concat();
    assert_eq!(data.chunks(512).collect::<BTreeSet<_>>().len(), (6 << 20) / 512);
}
