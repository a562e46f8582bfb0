//! Jobs that are refused, and ranks that fail, hang or die.

use super::*;
use iocause_testkit::{ends_with, iocause, scratch};

/// It would outlast the test.
const ENDLESS: &str = "--rank-timeout 4s -- --name=j --rw=randwrite --size=1m --time_based --runtime=1h --rate_iops=200";
const ONCE_RUNNING: &str =
    r#"& job=$!; await '[ "$(find shared -name "j.*" -size 1024k | wc -l)" = 4 ]'; sleep 0.5;"#;

#[test]
fn without_a_library_it_says_what_to_install() {
    let dir = scratch();
    for (library, remedy) in [("libabsent.so", "Install Open MPI or MPICH"), ("libm.so.6", "MPI 3")]
    {
        let mut run = iocause(dir.path(), "run metadata --mpi");
        assert!(ends_with(run.env("IOCAUSE_MPI_LIBRARY", library), 1).contains(remedy));
    }
}

#[test]
fn a_launcher_that_the_library_does_not_know_runs_no_load() {
    let Some(ran) = cluster(&format!("start_slurm; srun --mpi=none -n 2 {RUN} metadata")) else {
        return;
    };
    assert_eq!(ran.says("2 processes were started").says("--mpi=pmi2").status, Some(1));
}

#[test]
fn what_differs_among_ranks_is_refused_before_any_load() {
    let job = "echo '[j]\nrw=write\nsize=1m' | tee job.fio | sed s/1m/2m/ >other.fio";
    let cases = [
        (
            format!("on b 'mount -t tmpfs none shared'; mpich_on_hosts -n 4 {RUN} metadata"),
            "rank 2 on b: shared is not shared",
        ),
        (
            format!(
                "mkdir local; on b 'mount -t tmpfs none local'; mpich_on_hosts -n 4 {RUN} metadata --on dir:shared --on dir:local"
            ),
            "rank 2 on b: local is not shared",
        ),
        (
            format!(
                "mkdir local; on b 'mount -t tmpfs none local'; mpich_on_hosts -n 4 {RUN} -- --name=j --size=1m --directory=local"
            ),
            "rank 2 on b: local is not shared",
        ),
        (
            format!("mpich -n 1 {RUN} metadata --rounds 1 : -n 1 {RUN} metadata --rounds 2"),
            "rank 1 on head: the arguments must be the same on every rank, but it has 2 where rank 0 has 1",
        ),
        (
            format!(
                "install $(type -p iocause) .; echo >>iocause; mpich -n 1 {RUN} metadata : -n 1 ./{RUN} metadata"
            ),
            "rank 1 on head: the version of iocause must be the same",
        ),
        (
            format!(
                "{job}; on b 'mount --bind other.fio job.fio'; mpich_on_hosts -n 4 {RUN} job.fio"
            ),
            "it has size=2m where rank 0 has size=1m",
        ),
        (format!("mpich -n 2 {RUN} metadata --set fils=1"), "iocause: metadata has no key 'fils'"),
        (format!("mpich -n 2 {RUN} overwrite --on lab:fs=ext4"), "cannot share a lab"),
        (
            format!(
                "echo data >shared/kept; mpich -n 2 {RUN} -- --name=j --rw=write --size=1m --filename=shared/kept"
            ),
            "give --allow-overwrite",
        ),
    ];
    for (script, reason) in cases {
        cluster(&script).inspect(|ran| ran.is_refused(reason));
    }
}

#[test]
fn jobs_that_end_at_different_times_cannot_catch_up() {
    let jobs = "run --set catch_up=1 -- --size=1m --time_based --runtime=1 --name=a --name=b";
    for difference in ["--wait_for=a", "--runtime=2"] {
        let said = ends_with(&mut iocause(scratch().path(), &format!("{jobs} {difference}")), 2);
        assert!(said.contains("catch_up=1 needs"), "{said}");
    }
}

#[test]
fn a_signal_between_trials_is_reported_with_its_rank() {
    let script = format!(
        "mpich -n 3 {RUN} overwrite --set size=64k --set files=20 --rounds 10000 & \
         await 'test -e result.json'; kill -TERM $(pid_of_rank 2); wait $!"
    );
    let Some(ran) = cluster(&script) else { return };
    assert_eq!(ran.says("iocause: rank 2 on head: interrupted by signal 15").status, Some(1));
}

#[test]
fn the_space_of_all_ranks_is_counted() {
    let script = format!(
        "mount -t tmpfs -o size=10m none shared; mpich -n 4 {RUN} write-read --set size=4m"
    );
    let Some(ran) = cluster(&script) else { return };
    assert_eq!(ran.says("this needs 16 MiB").status, Some(1));
}

#[test]
fn wrong_data_from_another_host_fails_the_job() {
    let script = format!(
        "through_fuse b --write-rate=2M; open_mpi_on_hosts -n 4 {RUN} write-read --set size=2m --rounds 1 & \
         await 'find shared -name data.1 -size 2048k | grep -q .'; \
         printf wrong | dd of=$(echo shared/*/data.1) bs=1 seek=8192 conv=notrunc; wait $!"
    );
    let Some(ran) = cluster(&script) else { return };
    ran.says("iocause: rank 3 on b: data.1: the data at offset 8,192 is not what worker 1 wrote");
    let trial = read_json(&ran.place.path("result.json"))["cells"][0]["trials"][0].take();
    assert_eq!((ran.status, trial["stopped"]["reason"].as_str()), (Some(1), Some("bad-data")));
}

#[test]
fn a_rank_that_fails_stops_the_others_in_mid_phase() {
    for launcher in LAUNCHERS_ON_HOSTS {
        let script = format!(
            "on b 'ulimit -f 16384'; {launcher} -n 4 {RUN} {ENDLESS} --size=64m --fallocate=none"
        );
        let Some(ran) = cluster(&script) else { return };
        assert_eq!(ran.says(" on b: cannot write").says("File too large").status, Some(1));
    }
}

#[test]
fn a_rank_that_is_stopped_killed_or_interrupted_ends_the_job() {
    for (launcher, signal, reason) in [
        ("open_mpi_on_hosts", "STOP", "rank 3 on b has not answered for 4.00 s"),
        ("mpich_on_hosts", "STOP", "rank 3 on b has not answered for 4.00 s"),
        ("open_mpi_on_hosts", "KILL", "on node b exited on signal 9"),
        ("mpich_on_hosts", "KILL", "RUNNING AT b"),
        ("start_slurm; srun --mpi=pmi2", "KILL", "head: task 3: Killed"),
        ("start_slurm; srun --mpi=pmix", "STOP", "rank 3 on head has not answered"),
        ("mpich_on_hosts", "TERM", "rank 3 on b: interrupted by signal 15"),
    ] {
        let script = format!(
            "{launcher} -n 4 {RUN} {ENDLESS} {ONCE_RUNNING} kill -{signal} $(pid_of_rank 3); wait $job"
        );
        let Some(ran) = cluster(&script) else { return };
        assert!(ran.says(reason).status.is_some_and(|status| status != 0), "{}", ran.text);
    }
}

#[test]
fn a_rank_whose_filesystem_hangs_says_what_it_waits_for() {
    let script = format!(
        "through_fuse b; open_mpi_on_hosts -n 4 {RUN} {ENDLESS} 2>said {ONCE_RUNNING} kill -STOP $daemon; \
         await 'grep -q hangs said'; kill -CONT $daemon; wait $job || cat said"
    );
    let Some(ran) = cluster(&script) else { return };
    ran.says(" on b hangs: it has slept for 4.00 s").says("waiting for the file server");
}
