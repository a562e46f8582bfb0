//! What a script that was written for fio relies on, beyond the jobs' own reads and writes.

use super::fio_differential::need_fio_3_33;
use crate::IOCAUSE;
use iocause_testkit::{
    Job, Place, assert_fails, command, entries, eventually, iocause, items, need_program, printed,
    refusal, result, run, run_json, scratch,
};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

const OURS: &str = "iocause compat fio";

fn report(dir: &Path, options: &str) -> Value {
    run_json(dir, &format!("{OURS} --output-format=json {options}"))
}

#[test]
fn a_link_with_a_peers_name_acts_as_that_peer() {
    let place = Place::new();
    for (name, arguments, start) in [
        ("fio", "--version", "fio-3.33"),
        ("postmark", "", "PostMark"),
        ("bonnie++", "-s 1:8k:5 -n 0 -f -q", "1.98,"),
    ] {
        symlink(IOCAUSE, place.path(name)).unwrap();
        let said = printed(place.command(place.path(name)).args(arguments.split_whitespace()));
        assert!(said.starts_with(start), "{name}: {said}");
    }
}

#[test]
fn every_option_is_accepted_at_fios_default() {
    if !need_fio_3_33() {
        return;
    }
    let dir = scratch();
    let names = run(dir.path(), "fio --cmdhelp");
    let mut job = String::from("[a]\nioengine=null\n");
    for name in names.lines().filter_map(|line| Some(line.split_once(':')?.0.trim())) {
        let help = run(dir.path(), &format!("fio --cmdhelp={name}"));
        let default = help.lines().find_map(|line| line.trim().strip_prefix("default: "));
        job.extend(
            default.filter(|it| *it != "no default").map(|value| format!("{name}={value}\n")),
        );
    }
    assert!(job.lines().count() > 100, "{job}");
    fs::write(dir.path().join("job"), job + "size=16k").unwrap();
    assert_eq!(report(dir.path(), "job")["jobs"][0]["read"]["total_ios"], 4);
}

#[test]
fn each_job_gets_its_cpu_and_its_priorities() {
    if !need_program("ionice") {
        return;
    }
    let dir = scratch();
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus: Vec<String> =
        (0..1024).filter(|cpu| allowed.is_set(*cpu)).take(2).map(|cpu| cpu.to_string()).collect();
    let job = Job::start(&mut command(
        dir.path(),
        &format!(
            "{OURS} --name=a --ioengine=null --size=1m --time_based --runtime=1h --rate_iops=1 --numjobs={} --cpus_allowed={} --cpus_allowed_policy=split --nice=19 --prio=6",
            cpus.len(),
            cpus.join(",")
        ),
    ));
    let describe = |thread: &String| {
        let status = fs::read_to_string(format!("/proc/{thread}/status")).unwrap();
        let cpus = status
            .lines()
            .find_map(|line| line.strip_prefix("Cpus_allowed_list:"))
            .unwrap()
            .trim()
            .to_owned();
        let nice = rustix::process::getpriority_process(rustix::process::Pid::from_raw(
            thread.parse().unwrap(),
        ))
        .unwrap();
        format!("{cpus} {nice} {}", run(dir.path(), &format!("ionice -p {thread}")).trim())
    };
    let wanted: BTreeSet<String> =
        cpus.iter().map(|cpu| format!("{cpu} 19 best-effort: prio 6")).collect();
    eventually("each thread had its own CPU", || {
        let threads = entries(Path::new(&format!("/proc/{}/task", job.0.id())));
        wanted.is_subset(&threads.iter().map(describe).collect())
    });
    assert_fails(
        &mut command(
            dir.path(),
            &format!("{OURS} --name=a --ioengine=null --size=4k --cpus_allowed=1023"),
        ),
        1,
        "cpus_allowed",
    );
}

#[test]
fn a_trim_frees_the_blocks_of_a_file_and_is_guarded_as_a_write_is() {
    let dir = scratch();
    let path = dir.path().join("f");
    fs::write(&path, vec![1; 1 << 20]).unwrap();
    let job = "--name=a --filename=f --rw=randtrim --bs=64k --size=512k";
    assert!(
        refusal(&mut iocause(dir.path(), &format!("run -- {job}"))).contains("--allow-overwrite")
    );
    assert!(
        refusal(&mut command(dir.path(), &format!("{OURS} {job} --readonly")))
            .contains("--readonly")
    );
    let trim = &report(dir.path(), job)["jobs"][0]["trim"];
    assert_eq!([&trim["total_ios"], &trim["io_bytes"], &trim["clat_ns"]["N"]], [8, 512 << 10, 8]);
    assert_eq!(fs::read(&path).unwrap(), [vec![0; 512 << 10], vec![1; 512 << 10]].concat());
    assert!(fs::metadata(&path).unwrap().blocks() < 1500);
}

#[test]
fn a_trim_discards_the_blocks_of_a_device() {
    struct Loop(String);
    impl Drop for Loop {
        fn drop(&mut self) {
            run(Path::new("/"), &format!("losetup -d {}", self.0));
        }
    }
    let Some(place) = Place::for_root() else { return };
    fs::write(place.path("disk"), vec![1; 1 << 20]).unwrap();
    let device = Loop(run(place.dir(), "losetup --find --show disk").trim().to_owned());
    let job = format!("--name=a --filename={} --rw=trim --bs=256k --size=512k", device.0);
    assert!(
        refusal(&mut command(place.dir(), &format!("{OURS} {job}"))).contains("--allow-overwrite")
    );
    let run = result(place.dir(), "run", &format!("--rounds 1 --allow-overwrite -- {job}"));
    assert!(
        run["cells"][0]["phases"][0]["trim"]["iops"].is_object()
            && run["warnings"].to_string().contains("too-few")
            && !run["warnings"].to_string().contains("devtmpfs")
    );
    assert_eq!(
        fs::read(place.path("disk")).unwrap(),
        [vec![0; 512 << 10], vec![1; 512 << 10]].concat()
    );
}

#[test]
fn under_run_the_file_engines_count_files_and_no_bytes_and_spare_the_users() {
    let dir = scratch();
    let phases = "--nrfiles=7 --filesize=4k --filename_format=f.$filenum --stonewall --name=c --ioengine=filecreate --name=s --ioengine=filestat --name=d --ioengine=filedelete";
    let cell = &result(dir.path(), "run", &format!("--rounds 2 -- {phases}"))["cells"][0];
    for (phase, figures) in items(&cell["trials"][1]["phases"]).iter().zip(items(&cell["phases"])) {
        assert_eq!(phase["workers"][0]["file"]["calls"], 7);
        assert!(
            figures["file"]["latency"].is_object() && figures["file"]["bytes_per_second"].is_null()
        );
    }
    assert!(
        refusal(&mut iocause(
            dir.path(),
            "run -- --name=d --ioengine=filedelete --bs=1 --filename=result.json"
        ))
        .contains("--allow-overwrite")
    );
    assert_eq!(entries(dir.path()), ["result.json"]);
}

#[test]
fn a_job_waits_for_the_others_of_its_flow_and_for_no_other() {
    let dir = scratch();
    let jobs = "--ioengine=null --size=1g --name=stuck --flow=1 --thinktime=1h --thinktime_blocks=10 --name=held --flow=3 --name=free --flow=1 --flow_id=1 --number_ios=900 --name=timer --thinktime=1h --runtime=300ms --exitall";
    let report = report(dir.path(), jobs);
    let [stuck, held, free] =
        [0, 1, 2].map(|at| report["jobs"][at]["read"]["total_ios"].as_u64().unwrap());
    assert!(stuck <= 10 && held <= 3 * stuck + 5 && free > held, "{stuck} {held} {free}");
}

#[test]
fn a_latency_target_ends_at_the_deepest_queue_that_keeps_it() {
    let dir = scratch();
    let job = "--name=a --size=1m --rw=randread --ioengine=libaio --direct=1 --iodepth=6 --time_based --runtime=1h --latency_window=10ms";
    let found = &report(dir.path(), &format!("{job} --latency_target=1h"))["jobs"][0];
    assert_eq!((&found["latency_depth"], &found["iodepth_level"]["8"]), (&6.into(), &0.0.into()));
    let lenient = report(
        dir.path(),
        &format!(
            "{job} --latency_target=1 --latency_percentile=99 --latency_run=1 --runtime=100ms"
        ),
    );
    assert_eq!(
        (&lenient["jobs"][0]["latency_depth"], &lenient["jobs"][0]["iodepth_level"]["1"]),
        (&1.into(), &100.0.into())
    );
    assert_fails(
        &mut command(dir.path(), &format!("{OURS} {job} --latency_target=1")),
        1,
        "even at a depth of 1",
    );
}

#[test]
fn a_written_iolog_shows_the_backlog_and_fio_replays_it() {
    let dir = scratch();
    report(
        dir.path(),
        "--name=a --size=16k --rw=write --verify=md5 --verify_backlog=2 --fdatasync=3 --write_iolog=log",
    );
    let log = fs::read_to_string(dir.path().join("log")).unwrap();
    let actions: Vec<&str> =
        log.lines().skip(1).map(|line| line.split(' ').nth(2).unwrap()).collect();
    assert_eq!(
        actions.join(" "),
        "add open write write read read write datasync write read read close"
    );
    if need_fio_3_33() {
        let replayed =
            &run_json(dir.path(), "fio --name=b --read_iolog=log --output-format=json")["jobs"][0];
        assert_eq!([&replayed["read"]["io_bytes"], &replayed["write"]["io_bytes"]], [16_384; 2]);
    }
}

#[test]
fn a_status_interval_gives_growing_totals_while_the_job_runs() {
    let dir = scratch();
    let options = "--name=first --size=4k --ioengine=null --name=a --stonewall --size=1m --ioengine=null --time_based --runtime=1h --rate_iops=100 --status-interval=100ms";
    let _job = Job::start(&mut command(
        dir.path(),
        &format!("{OURS} {options} --output-format=json --output=out"),
    ));
    eventually("two reports differed", || {
        let text = fs::read_to_string(dir.path().join("out")).unwrap_or_default();
        let reports =
            serde_json::Deserializer::from_str(&text).into_iter::<Value>().map_while(Result::ok);
        let counts: BTreeSet<u64> =
            reports.filter_map(|report| report["jobs"][1]["read"]["total_ios"].as_u64()).collect();
        counts.len() > 2
    });
}

#[test]
fn every_form_has_the_disk_and_two_have_the_idle_time() {
    let dir = scratch();
    let job = "--name=a --size=256k --rw=write --direct=1 --rate_iops=500 --idle-prof=percpu";
    let json = report(dir.path(), job);
    let disk = json["disk_util"][0]["name"].as_str().unwrap();
    assert!(json["disk_util"][0]["write_ios"].as_u64() >= Some(64), "{json}");
    assert!(json["cpu_idleness"]["system"].is_f64() && json["cpu_idleness"]["cpu-0"].is_f64());
    let normal = run(dir.path(), &format!("{OURS} {job} --significant_figures=7"));
    assert!(
        [&format!("\n  {disk}: ios="), "\n  percpu: ", "io=262144B"]
            .iter()
            .all(|part| normal.contains(part)),
        "{normal}"
    );
    let terse = run(dir.path(), &format!("{OURS} {job} --minimal"));
    assert_eq!((terse.split(';').nth(121), terse.split(';').count()), (Some(disk), 130));
    assert!(report(dir.path(), &format!("{job} --disk_util=0"))["disk_util"].is_null());
}
