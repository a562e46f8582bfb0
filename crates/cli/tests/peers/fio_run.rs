//! `iocause run JOB.fio`: plans, keys, and the safety of the user's files.

use crate::IOCAUSE;
use iocause_testkit::{
    command, listing, need_program, need_root, outside_material, refusal, run, run_json, scratch,
    succeed,
};
use serde_json::Value;
use std::fs;
use std::path::Path;

fn plan(dir: &Path, arguments: &str) -> Value {
    run_json(dir, &format!("iocause run {arguments} --plan --json -"))["cells"][0].take()
}

#[test]
fn keys_are_fio_options_and_nothing_is_left_behind() {
    let scratch = scratch();
    let dir = scratch.path();
    let job = "[global]\nrw=write\nsize=4g\nbssplit=1k/50:2k/50\n[a]\ndirectory=new\nnumjobs=2";
    fs::write(dir.join("job"), job).unwrap();
    let result =
        run_json(dir, "iocause run job --set size=256k --vary bs=4k,32k --rounds 1 --json -");
    let writes = |cell: usize| &result["cells"][cell]["trials"][0]["write_calls"];
    assert_eq!([writes(0), writes(1)], [128, 16]);
    assert_eq!(result["cells"][1]["params"]["bs"], "32k");
    assert_eq!(listing(dir).len(), 1);
    assert!(
        refusal(&mut command(dir, "iocause run job --set iodpeth=2"))
            .contains("did you mean 'iodepth'")
    );
}

#[test]
fn a_plan_has_the_jobs_the_files_and_the_refusals() {
    let scratch = scratch();
    let dir = scratch.path();
    let job = "[a]\nsize=1p\nnrfiles=2\n[b]\nstonewall\nrw=write\nsize=1m\nnumjobs=3\nlockmem=1\n";
    fs::write(dir.join("job.fio"), job).unwrap();
    let plan = plan(dir, "job.fio");
    assert_eq!(plan["space_bytes"], (1u64 << 50) + (3 << 20));
    assert_eq!([&plan["jobs"][1]["phase"], &plan["jobs"][1]["workers"]], [2, 3]);
    assert_eq!([&plan["files"][1]["path"], &plan["files"][1]["start"]], ["a.0.1", "laid-out"]);
    assert_eq!(plan["refusals"].as_array().unwrap().len(), 2, "the option, and the space");
    let text = run(dir, "iocause run job.fio --plan");
    assert!(text.contains("would be refused") && text.contains("line 9: lockmem=1"), "{text}");
    assert!(
        refusal(&mut command(dir, "iocause run job.fio"))
            .contains("job.fio:9: iocause does not support")
    );
    assert_eq!(listing(dir).len(), 1);
}

#[test]
fn an_existing_file_is_written_only_with_leave() {
    let scratch = scratch();
    let dir = scratch.path();
    let precious = vec![7; 65_536];
    fs::write(dir.join("precious"), &precious).unwrap();
    fs::write(dir.join("job.fio"), "[a]\nfilename=precious\nunlink=1").unwrap();
    let once = "iocause run job.fio --rounds 1";
    run(dir, once);
    for keys in ["--set rw=write", "--set size=1m", "--set rw=rw --set directory=."] {
        assert!(
            refusal(&mut command(dir, &format!("{once} {keys}"))).contains("--allow-overwrite"),
            "{keys}"
        );
    }
    assert_eq!(plan(dir, "job.fio --set rw=write")["files"][0]["start"], "existing-overwritten");
    assert_eq!(fs::read(dir.join("precious")).unwrap(), precious);
    run(dir, &format!("{once} --set rw=write --allow-overwrite"));
    assert_ne!(fs::read(dir.join("precious")).unwrap(), precious);
}

#[test]
fn files_made_in_a_named_directory_are_removed() {
    let (scratch, storage) = (scratch(), scratch());
    let job = format!(
        "[a]\nsize=64k\nfilename_format=in/$filenum\ndirectory={}",
        storage.path().display()
    );
    fs::write(scratch.path().join("job.fio"), job).unwrap();
    let result = run_json(scratch.path(), "iocause run job.fio --rounds 2 --json -");
    assert_eq!(result["cells"][0]["trials"][1]["read_bytes"], 65_536);
    assert_eq!(listing(storage.path()), []);
}

#[test]
fn direct_reads_are_counted_on_every_engine_however_fast_they_come() {
    if !need_root() {
        return;
    }
    let scratch = scratch();
    let job = "[a]\nsize=16m\nrw=randread\ndirect=1\niodepth=32";
    fs::write(scratch.path().join("job"), job).unwrap();
    let words = "iocause run job --vary ioengine=psync,libaio,io_uring --rounds 1 --json -";
    let result = run_json(scratch.path(), words);
    for trial in (0..3).map(|cell| &result["cells"][cell]["trials"][0]) {
        assert_eq!(trial["device_source"], "bpf", "{trial}");
        assert_eq!([&trial["device_read_requests"], &trial["device_read_bytes"]], [4096, 16 << 20]);
    }
}

/// A loop device of this test's own.
struct LoopDevice(String);

impl Drop for LoopDevice {
    fn drop(&mut self) {
        succeed(&mut command(Path::new("."), &format!("losetup --detach {}", self.0)));
    }
}

#[test]
fn a_device_needs_leave_and_a_mounted_one_is_never_written() {
    if !need_root() || !need_program("losetup") || !need_program("mkfs.ext4") {
        return;
    }
    let scratch = scratch();
    let dir = scratch.path();
    fs::write(dir.join("image"), vec![0; 8 << 20]).unwrap();
    let device = LoopDevice(run(dir, "losetup --find --show image").trim().to_owned());
    let write = format!("iocause compat fio --name=a --filename={} --rw=write --bs=1m", device.0);
    assert!(refusal(&mut command(dir, &write)).contains("--allow-overwrite"));
    let report =
        run_json(dir, &format!("{write} --allow-overwrite --unlink=1 --output-format=json"));
    assert_eq!(report["jobs"][0]["write"]["io_bytes"], 8 << 20);

    run(dir, &format!("mkfs.ext4 -q -F {}", device.0));
    let ours = write.replacen("iocause", IOCAUSE, 1);
    let script = format!("mkdir at && mount {} at && {ours} --allow-overwrite", device.0);
    fs::write(dir.join("script"), script).unwrap();
    assert!(refusal(&mut command(dir, "unshare --mount sh script")).contains("mounted"));
}

#[test]
fn other_peoples_job_files_get_plans() {
    const VARIABLES: &str = "NRFILES=2 NUMJOBS=2 DIR=. BLOCK_SIZE=4k FILE_SIZE=1m READ_TYPE=read \
        SIZE_GIB=1 RUN_TIME=1 IO_ENGINE=sync APP_WORKERS=2 DIRECT=0 DIRECTORY=. PERF_RANDSEED=1 \
        PERF_COMPPERCENT=66 PERF_COMPCHUNK=0 RUNTIME=1 SYNC_TYPE=1 RANDSEED=1 COMPPERCENT=66 \
        COMPCHUNK=0 BLOCKSIZE=8k FILESIZE=1m";
    let Some(corpus) = outside_material("corpus") else { return };
    let scratch = scratch();
    let mut needed_variables = 0;
    for folder in ["fio", "postmark"].map(|name| corpus.join(name)) {
        let sources = fs::read_to_string(folder.join("SOURCES.tsv")).unwrap();
        for row in sources.lines().filter(|row| row.ends_with("\tjob") || row.ends_with("\tconfig"))
        {
            let name = row.split('\t').next().unwrap();
            let mut plan = command(scratch.path(), "iocause run --plan");
            let bare = plan.arg(folder.join(name)).output().unwrap();
            let said = String::from_utf8_lossy(&bare.stderr);
            if name.starts_with("tobert") {
                assert!(said.contains("blocksize={{ .Device.Blocksize }}"), "{said}");
            } else if said.contains("is not set") {
                needed_variables += 1;
                succeed(plan.envs(VARIABLES.split(' ').filter_map(|pair| pair.split_once('='))));
            } else {
                assert!(bare.status.success(), "{name}: {said}");
            }
        }
    }
    assert_eq!((needed_variables, listing(scratch.path())), (5, Vec::new()));
}
