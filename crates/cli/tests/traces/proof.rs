//! `explain --prove`. Whether a gain is large enough to confirm depends on time, so these tests
//! assert what each arm counted, and outcomes only where counts or an emulated disk decide them.

use super::programs::*;
use crate::IOCAUSE;
use iocause_diagnose::Cause;
use iocause_diagnose::diagnosis::diagnose;
use iocause_diagnose::finding::{Finding, Proof, ProofOutcome};
use iocause_diagnose::profile::Profile;
use iocause_experiment::proof::{Place, Prover};
use iocause_testkit::{
    assert_near, call_counts, cold_file, compile_c, evict, file, finding, iocause, need_program,
    need_root, result, run, said, scratch, succeed, warm_file,
};
use iocause_traces::trace_file::TraceFile;
use iocause_workload::replay::Limits;
use serde_json::Value;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

const PROVE: &str = "--prove --budget 0s";

#[track_caller]
fn arm<'a>(proof: &'a Value, name: &str) -> &'a Value {
    let arms = proof["arms"].as_array().unwrap();
    arms.iter()
        .find(|arm| arm["name"].as_str().unwrap().contains(name))
        .unwrap_or_else(|| panic!("no {name} in {proof:#}"))
}

#[track_caller]
fn assert_faithful(result: &Value, proof: &Value) {
    for name in ["device_read_bytes", "device_write_bytes", "write_calls", "sync_calls"] {
        let [replayed, recorded] =
            [&proof["arms"][0], &result["totals"]].map(|counts| counts[name].as_u64().unwrap());
        assert_near(replayed, recorded, 0.05);
    }
}

#[test]
fn dd_is_replayed_faithfully_once_and_its_file_is_left_alone() {
    if !need_root() {
        return;
    }
    let dir = scratch();
    let dir = dir.path();
    cold_file(&dir.join("data"), 4 << 20);
    fs::write(dir.join("script"), format!("{OVERWRITE}; stat -c %.9Z data >> runs")).unwrap();
    let result = result(dir, "explain", &format!("{PROVE} -- sh script"));
    let proof = &finding(&result, "read-before-write")["proof"];
    assert_faithful(&result, proof);
    let requests = |counts: &Value| counts["device_read_requests"].as_u64().unwrap();
    assert_near(requests(&proof["arms"][0]), requests(&result["totals"]), 0.05);
    assert_ne!(proof["outcome"], "refuted");
    // The script's programs may have been cold too, and no arm changes that.
    let read_bytes = |counts: &Value| counts["device_read_bytes"].as_u64().unwrap();
    let other_bytes = read_bytes(&proof["arms"][0]).saturating_sub(3_000_000);
    for name in ["warm", "truncated", "aligned", "larger aligned", "coalesce"] {
        assert!(read_bytes(arm(proof, name)) <= other_bytes + (16 << 10), "{name}: {proof:#}");
    }
    assert!(arm(proof, "read-ahead")["device_read_requests"].as_u64().unwrap() < 200);
    assert_ne!(arm(proof, "truncated")["durability"], "unchanged");
    let data = fs::metadata(dir.join("data")).unwrap();
    assert_eq!(
        fs::read_to_string(dir.join("runs")).unwrap(),
        format!("{}.{:09}\n", data.ctime(), data.ctime_nsec())
    );
    assert_eq!(fs::read_dir(dir).unwrap().count(), 4);
}

#[test]
fn hidden_reads_from_a_slow_disk_are_confirmed() {
    let Some(place) = iocause_testkit::Place::for_root() else { return };
    // Some 250 reads wait 5 ms each, and a cure leaves only a flush to wait for.
    let script = format!(
        r#"dd if=/dev/zero of=data bs=1M count=1 oflag=direct conv=fsync
           "$0" explain {PROVE} --json "$OLDPWD/report.json" -- {}"#,
        OVERWRITE.replace("count=3000", "count=1000")
    );
    let mut lab = iocause(place.dir(), "lab size=64m,disk=ssd,latency=5ms -- sh -ec");
    let report = said(&succeed(lab.args([&script, IOCAUSE])));
    let explained = place.explained();
    let proof = &explained.finding("read-before-write", "/data")["proof"];
    assert_eq!(proof["outcome"], "confirmed", "{report}");
    assert!(report.to_lowercase().contains("confirmed"), "{report}");
    assert_near(proof["arms"][0]["device_read_bytes"].as_u64().unwrap(), 1_000_000, 0.01);
}

#[test]
fn sqlite_is_replayed_faithfully() {
    if !need_root() || !need_program("sqlite3") {
        return;
    }
    let dir = scratch();
    let dir = dir.path();
    let rows = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 4000) select i, randomblob(900) from n";
    fs::write(
        dir.join("make.sql"),
        format!("pragma page_size=1024; create table t(a, b); insert into t {rows};"),
    )
    .unwrap();
    fs::write(
        dir.join("work.sql"),
        "update t set b = randomblob(900) where rowid % 50 = 0;\n".repeat(45),
    )
    .unwrap();
    run(dir, "sqlite3 -init make.sql db .quit");
    // The program and its libraries are to be warm, and only the database cold.
    evict(&dir.join("db"));
    run(dir, "iocause explain --record rec -- sqlite3 -init work.sql db .quit");
    let proof = prove_as(dir, Cause::SyncStorm, "db", Limits::default());
    assert_faithful(&result(dir, "explain", "--trace rec"), &serde_json::to_value(proof).unwrap());
}

/// Proves `cause` on the files of the recording `rec` that have this name, with any number after it,
/// whether or not it was found there.
fn prove_as(dir: &Path, cause: Cause, name: &str, limits: Limits) -> Proof {
    let trace = TraceFile::open(&dir.join("rec"), &[]).unwrap();
    let mut profile = Profile::new(trace.evidence());
    trace.read(&mut profile).unwrap();
    let diagnosis = &diagnose(&profile, None);
    let paths = diagnosis.files.iter().map(|file| &file.path);
    let is_named =
        |path: &&String| Path::new(path.trim_end_matches(char::is_numeric)).ends_with(name);
    let finding: Finding = serde_json::from_value(serde_json::json!({
        "cause": cause, "files": paths.filter(is_named).collect::<Vec<_>>(),
        "basis": "predicted", "processes": [], "evidence": [], "kernel_stack": [], "call_site": [], "advice": [],
    }))
    .unwrap();
    let (recording, place) = (&File::open(dir.join("rec")).unwrap(), Place::Exactly(dir));
    Prover { recording, diagnosis, place, limits, budget: Duration::ZERO, progress: &|_, _| {} }
        .prove(&finding)
        .unwrap()
}

#[test]
fn a_planted_hypothesis_is_refuted() {
    let dir = scratch();
    let dir = dir.path();
    // Whole blocks over a cold file, and then small writes over a warm one: neither reads.
    for (prepare, size) in [(cold_file as fn(&Path, u64), "bs=4096"), (warm_file, "bs=1000")] {
        prepare(&dir.join("data"), 16 << 20);
        run(
            dir,
            &format!("iocause explain --record rec -- {}", OVERWRITE.replace("bs=1000", size)),
        );
        let proof = prove_as(dir, Cause::ReadBeforeWrite, "data", Limits::default());
        assert_eq!(proof.outcome, ProofOutcome::Refuted, "{proof:#?}");
    }
    assert_eq!(
        prove_as(dir, Cause::ReopenChurn, "data", Limits::default()).outcome,
        ProofOutcome::Refuted
    );
}

#[test]
fn holes_and_cached_data_are_rebuilt() {
    if !need_root() {
        return;
    }
    let dir = scratch();
    let (dir, path) = (dir.path(), &dir.path().join("data"));
    // A hole, then cold data, then cached data.
    let data = File::create(path).unwrap();
    data.write_all_at(&[1; 1 << 20], 1 << 20).unwrap();
    evict(path);
    data.write_all_at(&[1; 1 << 20], 2 << 20).unwrap();
    data.sync_all().unwrap();
    let result = result(dir, "explain", &format!("--record rec -- {OVERWRITE}"));
    assert_near(file(&result, "data")["device_read_bytes"].as_u64().unwrap(), 1 << 20, 0.05);
    let proof = prove_as(dir, Cause::ReopenChurn, "data", Limits::default());
    assert_faithful(&result, &serde_json::to_value(proof).unwrap());
}

#[test]
fn a_file_that_is_renamed_before_it_is_opened_is_rebuilt() {
    let dir = scratch();
    let dir = dir.path();
    cold_file(&dir.join("old"), 4 << 20);
    fs::write(dir.join("script"), format!("mv old data; {OVERWRITE}")).unwrap();
    let result = result(dir, "explain", &format!("{PROVE} -- sh script"));
    let proof = &finding(&result, "read-before-write")["proof"];
    for name in ["as recorded", "read-ahead"] {
        assert!(arm(proof, name)["device_read_bytes"].as_u64().unwrap() >= 3_000_000, "{proof:#}");
    }
}

#[test]
fn faults_are_replayed_without_the_read_ahead_that_the_program_turned_off() {
    let dir = scratch();
    let dir = dir.path();
    compile_c(dir, "causes", include_str!("../tracers/programs/causes.c"), &[]);
    for tracer in ["ptrace", "bpf"].into_iter().filter(|tracer| *tracer != "bpf" || need_root()) {
        cold_file(&dir.join("data"), 64 << 20);
        let result =
            result(dir, "explain", &format!("{PROVE} --tracer {tracer} -- ./causes store"));
        let proof = &finding(&result, "read-before-write")["proof"];
        let read_bytes = |counts: &Value| counts["device_read_bytes"].as_u64().unwrap();
        assert_near(read_bytes(&proof["arms"][0]), read_bytes(file(&result, "data")), 0.05);
        assert!(read_bytes(arm(proof, "pwrite")) <= 16 << 10, "{proof:#}");
    }
}

#[test]
fn of_a_long_run_a_part_is_replayed_and_that_is_said() {
    let dir = scratch();
    let dir = dir.path();
    cold_file(&dir.join("data"), 4 << 20);
    run(dir, &format!("iocause explain --record rec -- {OVERWRITE}"));
    let proof = prove_as(
        dir,
        Cause::TinyIo,
        "data",
        Limits { calls: 400, call_ns: u64::MAX, bytes: u64::MAX },
    );
    let counts = proof.arms[0].counts;
    assert_eq!(counts.write_calls, Some(400));
    assert_near(counts.device_read_bytes.unwrap(), 400_000, 0.05);
    assert!(
        proof.remarks.iter().any(|remark| remark.contains("representative part")),
        "{proof:#?}"
    );
}

/// A log that shows the pattern of every cause in its own file.
fn every_pattern() -> String {
    let each = |count: u64, line: &dyn Fn(u64) -> String| (0..count).map(line).collect::<String>();
    let open = |name: &str, flags: &str| format!("open(\"{name}\", {flags}) = 3\n");
    let moved = |call: &str, len: u64, offset: u64| {
        format!("{call}64(3, \"\"..., {len}, {offset}) = {len}\n")
    };
    [
        open("flushed", "O_WRONLY|O_DSYNC") + &each(20, &|_| moved("pwrite", 4096, 0)),
        open("tiny", "O_RDWR")
            + &each(50, &|n| moved("pread", 1, n))
            + &each(50, &|n| moved("pwrite", 1, n)),
        each(20, &|n| {
            open("reopened", "O_WRONLY") + &moved("pwrite", 4096, n * 4096) + "close(3) = 0\n"
        }),
        each(20, &|n| {
            open(&format!("small{n}"), "O_WRONLY|O_CREAT|O_EXCL") + &moved("pwrite", 9, 0)
        }),
        open("backward", "O_RDONLY") + &each(50, &|n| moved("pread", 4096, (50 - n) * 4096)),
        open("behind", "O_WRONLY")
            + &each(20, &|n| {
                moved("pwrite", 65536, n << 16)
                    + &format!(
                        "sync_file_range(3, {}, 65536, SYNC_FILE_RANGE_WRITE) = 0\n",
                        n << 16
                    )
            }),
        each(20, &|_| {
            open("saved", "O_WRONLY|O_CREAT|O_TRUNC") + &moved("pwrite", 4096, 0) + "close(3) = 0\n"
        }),
        open("polled", "O_RDONLY") + &moved("pread", 9, 0),
        each(20, &|_| "stat(\"polled\", {st_mode=S_IFREG|0644, st_size=9, ...}) = 0\n".to_owned()),
        open("direct", "O_WRONLY|O_DIRECT") + "write(3, \"\", 99) = -1 EINVAL (Invalid argument)\n",
        open("direct", "O_WRONLY") + &moved("pwrite", 99, 0),
    ]
    .concat()
}

#[test]
fn every_cause_has_an_arm_that_runs() {
    let dir = scratch();
    let dir = dir.path();
    fs::write(dir.join("log"), every_pattern()).unwrap();
    run(dir, "iocause explain --trace log --record rec");
    for cause in Cause::ALL.into_iter().filter(|cause| cause.definition().proof.is_some()) {
        let (name, arm_name, fewer_writes) = match cause {
            Cause::ReadBeforeWrite => ("tiny", "aligned", 49),
            Cause::RepeatedWriteback | Cause::SyncStorm => ("flushed", "batched", 0),
            Cause::ReadWriteInterference => ("behind", "flush-behind", 0),
            Cause::TinyIo => ("tiny", "larger writes", 49),
            Cause::ReopenChurn => ("reopened", "kept open", 0),
            Cause::SmallFiles => ("small", "one large file", 0),
            Cause::WastedReadahead => ("backward", "no read-ahead", 0),
            Cause::MissedReadahead => ("backward", "iocause fix", 0),
            Cause::DirectIoMisaligned => ("direct", "aligned direct", 0),
            Cause::DirtyThrottling => ("behind", "dirty limit", 0),
            Cause::RandomReads => ("backward", "announced", 0),
            Cause::WholeFileRewrite => ("saved", "one save in 10", 18),
            Cause::HiddenFlush => ("saved", "deleted first", 0),
            Cause::MetadataChurn => ("polled", "remembered", 0),
            // It takes several tasks, which the next test has.
            Cause::InodeContention => continue,
            _ => panic!("{cause} has a proof, and no case here"),
        };
        let proof = serde_json::to_value(prove_as(dir, cause, name, Limits::default())).unwrap();
        let [before, after] = [&proof["arms"][0], arm(&proof, arm_name)].map(call_counts);
        assert_eq!(
            (after[2], after[0] > 0),
            (before[2] - fewer_writes, true),
            "{cause}: {proof:#}"
        );
    }
}

#[test]
fn writers_of_one_file_are_replayed_with_a_file_each() {
    let dir = scratch();
    let dir = dir.path();
    let write = "dd if=/dev/zero of=data bs=4k count=50 conv=notrunc";
    fs::write(dir.join("script"), format!("{write} & {write} seek=50 & {write} seek=100; wait"))
        .unwrap();
    run(dir, "iocause explain --record rec -- sh script");
    let proof = prove_as(dir, Cause::InodeContention, "data", Limits::default());
    let arms: Vec<_> = proof.arms.iter().map(|arm| (&*arm.name, arm.counts.write_bytes)).collect();
    assert_eq!(
        arms,
        ["as recorded", "a file for each writer"].map(|name| (name, Some(150 * 4096)))
    );
}

#[test]
fn a_small_budget_replays_only_some_of_many_files() {
    let dir = scratch();
    let dir = dir.path();
    let read =
        |n| format!("open(\"f{n}\", O_RDONLY) = 3\nread(3, \"\"..., 99) = 99\nclose(3) = 0\n");
    fs::write(dir.join("log"), (0..3000).map(read).collect::<String>()).unwrap();
    let result = result(dir, "explain", "--trace log --prove --budget 50ms");
    let proof = &finding(&result, "small-files")["proof"];
    assert!(proof["arms"][0]["read_calls"].as_u64().unwrap() < 1000, "{proof:#}");
    assert!(proof["remarks"].to_string().contains("representative part"), "{proof:#}");
}

#[test]
fn a_log_and_the_demo_can_be_proved_but_a_sampler_cannot() {
    let dir = scratch();
    let dir = dir.path();
    let writes: String =
        (0..600).map(|n| format!("/absent/data write {} 1000\n", n * 1000)).collect();
    fs::write(dir.join("log"), format!("fio version 2 iolog\n{writes}")).unwrap();
    for (subject, read_bytes) in [("--trace log", 600_000), ("--demo", 16 << 20)] {
        let result = result(dir, "explain", &format!("{PROVE} {subject}"));
        let proof = &finding(&result, "read-before-write")["proof"];
        assert_near(proof["arms"][0]["device_read_bytes"].as_u64().unwrap(), read_bytes, 0.05);
    }
    run(dir, "iocause explain --tracer proc --record rec -- true");
    let proof = prove_as(dir, Cause::TinyIo, "data", Limits::default());
    assert!(proof.outcome == ProofOutcome::Inconclusive && proof.remarks[0].contains("sampler"));
}
