//! Jobs that run to their end.

use super::*;
use iocause_core::units::MIB;
use iocause_testkit::{call_counts, result, scratch};
use serde_json::json;

const SMALL: &str = "write-read --set size=1m --set request_size=64k";

#[test]
fn one_binary_runs_under_every_launcher() {
    for (launcher, hosts, command) in [
        ("open_mpi", ["head"; 4], "mpirun"),
        ("mpich", ["head"; 4], "mpirun"),
        ("open_mpi_on_hosts", ["a", "a", "b", "b"], "mpirun"),
        ("mpich_on_hosts", ["a", "a", "b", "b"], "mpirun"),
        ("start_slurm; srun --mpi=pmix", ["head"; 4], "srun"),
        ("start_slurm; srun --mpi=pmi2", ["head"; 4], "srun"),
    ] {
        let Some(ran) = cluster(&format!("{launcher} -n 4 {RUN} {SMALL} --rounds 1")) else {
            return;
        };
        let trial = ran.says(&format!("Repeat {command} -n 4 iocause run")).trial();
        assert_eq!(call_counts(&trial), [64, 4 * MIB, 64, 4 * MIB, 4], "{launcher}");
        assert_eq!(of_each_rank(&trial, "rank"), [0, 1, 2, 3]);
        assert_eq!(of_each_rank(&trial, "write_bytes"), [MIB; 4]);
        assert!(of_each_rank(&trial, "device_read_bytes").iter().all(|bytes| *bytes >= MIB));
        assert_eq!(Vec::from_iter(items(&trial["ranks"]).iter().map(|it| &it["host"])), hosts);
        assert_eq!((ran.text.matches("Repeat").count(), ran.text.contains('\x1b')), (1, false));
        assert_eq!(trial["write_latency"]["count"], 64);
        let seconds = |of: &Value| of["seconds"].as_f64().unwrap();
        assert!(items(&trial["ranks"]).iter().all(|rank| seconds(rank) <= seconds(&trial)));
        for phase in items(&trial["phases"]) {
            assert!(seconds(&phase["first_done"]) <= seconds(phase), "{phase}");
            let bytes = phase["first_done"]["bytes"].as_u64().unwrap();
            assert!((MIB..=4 * MIB).contains(&bytes), "{phase}");
        }
    }
}

#[test]
fn ranks_keep_together_through_a_grid_until_the_budget_ends() {
    let grid = "--vary layout=own,segments,strides --vary workers=1,2 --budget 2s";
    let Some(ran) = cluster(&format!("mpich_on_hosts -n 4 {RUN} {SMALL} {grid}")) else { return };
    let result = ran.result();
    assert_eq!(items(&result["cells"]).len(), 6);
    for cell in items(&result["cells"]) {
        let workers: u64 = cell["params"]["workers"].as_str().unwrap().parse().unwrap();
        assert_eq!(items(&cell["trials"]).len(), result["method"]["rounds"]);
        for trial in items(&cell["trials"]) {
            assert_eq!(of_each_rank(trial, "read_bytes"), [workers * MIB; 4]);
        }
    }
}

#[test]
fn every_built_in_does_on_each_rank_what_it_does_alone() {
    for workload in [
        "seek-update --set updates=100",
        "overwrite --set size=256k --set files=2",
        "net-receive --set size=256k --set clients=1 --set feed=pipe --set buffer=4k",
        "metadata --set files=50",
        "metadata --set files=50 --set directory=shared --set workers=2",
        "bonnie --set size=256k --set files=20 --set seeks=30",
        "postmark --set number=20 --set transactions=50 --set subdirectories=2",
        "postmark --set number=20 --set transactions=50 --set location=shared",
    ] {
        let Some(ran) = cluster(&format!("mpich -n 3 {RUN} {workload} --rounds 1")) else { return };
        let (together, dir) = (ran.trial(), ran.place.dir());
        let alone = &result(dir, "run", &format!("{workload} --rounds 1"))["cells"][0]["trials"][0];
        assert_eq!(call_counts(&together), call_counts(alone).map(|count| 3 * count), "{workload}");
        assert_eq!(
            file_operations(&together),
            Vec::from_iter(file_operations(alone).iter().map(|count| 3 * count))
        );
    }
}

/// In each phase.
fn file_operations(trial: &Value) -> Vec<u64> {
    let calls = |worker: &Value| worker["file"]["calls"].as_u64().unwrap_or(0);
    items(&trial["phases"])
        .iter()
        .map(|phase| items(&phase["workers"]).iter().map(calls).sum())
        .collect()
}

#[test]
fn a_fio_job_has_files_for_each_rank_unless_it_shares_them() {
    let job = "--rounds 1 -- --name=j --bs=64k --size=1m";
    for options in [
        "--rw=randwrite --verify=crc32c --filename=data",
        "--rw=randwrite --verify=crc32c --directory=$PWD/shared",
        "--rw=randwrite --verify=crc32c --filename=$PWD/shared/new/data --unique_filename=0 --offset_increment=1m",
        "--rw=read --filename=data --unique_filename=0 --offset_increment=1m",
    ] {
        let Some(ran) = cluster(&format!("open_mpi_on_hosts -n 4 {RUN} {job} {options}")) else {
            return;
        };
        assert_eq!(of_each_rank(&ran.trial(), "read_bytes"), [MIB; 4], "{options}");
    }
    let job = format!(
        "{job} --rw=write --verify=crc32c --filename=shared/kept --unique_filename=0 --offset_increment=1m"
    );
    let script = format!("touch shared/kept; mpich -n 3 {RUN} --allow-overwrite {job}");
    let Some(ran) = cluster(&script) else { return };
    assert_eq!(ran.trial()["write_bytes"], 3 * MIB);
    let data = std::fs::read(ran.place.path("shared/kept")).unwrap();
    assert_eq!(data.len() as u64, 3 * MIB);
    assert!(data.chunks(64 << 10).all(|block| block.iter().any(|byte| *byte != 0)));
    // A block's header has the mark of its run. With another, it would be taken for a lost write.
    assert!(data.chunks(64 << 10).all(|block| block[8..16] == data[8..16]));
}

#[test]
fn a_client_that_remembers_absent_names_still_finds_shared_files() {
    let job = "-- --name=j --size=1m --rw=read --filename=d --directory=shared --unique_filename=0";
    for workload in
        [job, SMALL, "metadata --set files=20", "metadata --set files=20 --set directory=shared"]
    {
        let script = format!(
            "through_fuse b -o negative_timeout=30; open_mpi_on_hosts -n 4 {RUN} --rounds 1 {workload}"
        );
        let Some(ran) = cluster(&script) else { return };
        assert!(of_each_rank(&ran.trial(), "requests").iter().all(|requests| *requests >= 32));
    }
}

#[test]
fn a_plan_has_the_space_of_all_ranks() {
    let Some(ran) = cluster(&format!("mpich -n 3 {RUN} {SMALL} --plan")) else { return };
    assert_eq!(ran.says("rank 0, out of 3").result()["cells"][0]["space_bytes"], 3 * MIB);
}

#[test]
fn a_slow_host_is_named_and_catches_up_after_a_deadline() {
    let slowed = format!("through_fuse b --write-rate=8M; open_mpi_on_hosts -n 4 {RUN} --rounds 2");
    let timed =
        "write-read --set size=4m --set request_size=64k --set deadline=200ms --html page.html";
    let Some(ran) = cluster(&format!("{slowed} {timed}")) else { return };
    let (trial, slow) = (ran.trial(), ran.result()["cells"][0]["slow_ranks"].take());
    let written = of_each_rank(&trial, "write_bytes");
    assert_eq!(
        (&written, of_each_rank(&trial, "read_bytes")),
        (&vec![written[0]; 4], written.clone())
    );
    assert_eq!(items(&slow).len(), 1, "{slow}");
    let named = ["host", "ranks", "waited_for", "longest_in"].map(|field| slow[0][field].clone());
    assert_eq!(named, [json!("b"), json!([2, 3]), json!("remote"), json!("write")]);
    ran.says("All the ranks on b (2, 3) took")
        .says("waiting for the file server, mostly in writes");
    let page = std::fs::read_to_string(ran.place.path("page.html")).unwrap();
    assert!(page.contains("4 ranks on 2 hosts") && page.contains("All the ranks on b"));

    let trial = cluster(&format!("{slowed} {timed} --set catch_up=0")).unwrap().trial();
    let written = of_each_rank(&trial, "write_bytes");
    assert!(written[2] < written[0], "{written:?}");
    assert_eq!(of_each_rank(&trial, "read_bytes"), [written[2].min(written[3]); 4]);

    let job = "--set catch_up=1 -- --name=j --rw=write --bs=64k --size=1m --time_based --runtime=200ms \
               --rate=20m --ioengine=io_uring --iodepth=4 --numjobs=2";
    let written =
        of_each_rank(&cluster(&format!("{slowed} {job}")).unwrap().trial(), "write_bytes");
    assert_eq!(written, [written[0]; 4]);
}

#[test]
fn without_mpi_a_deadline_limits_the_later_phases() {
    let timed = "metadata --set files=100m --set workers=2 --set deadline=50ms --rounds 1";
    let counts = file_operations(&result(scratch().path(), "run", timed)["cells"][0]["trials"][0]);
    assert!(counts[0] > 0 && counts[0].is_multiple_of(2) && counts == [counts[0]; 3], "{counts:?}");
}
