//! A run that cannot finish says why, keeps what it measured, and leaves nothing behind.

use super::builders::*;
use iocause_core::Op;
use iocause_core::op::OpenFlags;
use iocause_core::units::MIB;
use iocause_runner::lab::Lab;
use iocause_runner::trial;
use iocause_runner::trial::{Overwrite, TrialError};
use iocause_testkit::{entries, need_program, need_root, scratch, skip};
use iocause_workload::trial::StopReason;
use iocause_workload::{CacheState, Contents, EngineKind, FileSpec, Queue, Start, Step, Worker};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

#[test]
fn a_full_disk_ends_every_engine_with_a_partial_result() {
    if !need_root() || !need_program("mkfs.ext4") {
        return;
    }
    let dir = scratch();
    let lab = Lab::create(&"fs=ext4,size=32m".parse().unwrap(), dir.path()).unwrap();
    let before = entries(lab.path()).len();
    for (_, engine) in EngineKind::NAMES.into_iter().filter(|(name, _)| *name != "null") {
        let mut writer = Worker::of_steps("writer", BLOCK, || (0..16_384).map(write).map(Step::Do));
        (writer.engine, writer.queue) = (engine, Queue::of_depth(8));
        let mut idler = worker_of([]);
        idler.pacing.start_delay = Duration::from_secs(3600);
        let sparse = Start::File { size_bytes: 64 * MIB, contents: Contents::Hole };
        let trial =
            attempt(&workload(FileSpec::scratch("big", sparse), vec![writer, idler]), lab.path());

        let stop = trial.stopped.expect("a stop");
        assert_eq!(stop.errno, Some(libc::ENOSPC), "{engine:?}: {stop}");
        assert!(stop.message.contains("of big: No space left"), "{stop}");
        assert!((MIB..32 * MIB).contains(&trial.counts.write_bytes.unwrap()), "{engine:?}");
        assert_eq!(entries(lab.path()).len(), before);
    }
}

#[test]
fn a_short_write_is_an_error_and_its_bytes_are_counted() {
    let dir = scratch();
    let mut command = one_round(dir.path(), "overwrite file=new size=4m write_size=1448");
    let limit = Rlimit { current: Some(MIB), maximum: Some(MIB) };
    // SAFETY: the closure makes one system call.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Fsize, limit)?)) };
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("a short write to overwrite.0"));
    assert_eq!(first_trial(&output.stdout).counts.write_bytes, Some(MIB));
    assert_eq!(entries(dir.path()).len(), 0);
}

#[test]
fn an_interrupt_gives_a_partial_result_and_cleans_up() {
    let dir = scratch();
    let mut command = one_round(dir.path(), "seek-update updates=1t");
    let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let write_calls = || {
        let counters = std::fs::read_to_string(format!("/proc/{}/io", child.id())).unwrap();
        counters.lines().find_map(|line| line.strip_prefix("syscw: ")?.parse::<u64>().ok()).unwrap()
    };
    assert!((0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        write_calls() > 1000
    }));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(128 + libc::SIGTERM));
    let trial = first_trial(&output.stdout);
    assert_eq!(trial.stopped.map(|stop| stop.reason), Some(StopReason::Interrupted));
    assert!(trial.counts.write_calls > Some(0));
    assert_eq!(entries(dir.path()).len(), 0);
}

#[test]
fn only_a_tolerant_worker_goes_on_after_a_failed_op() {
    let create = Op::Open { file: FILE, flags: OpenFlags::WRITE | OpenFlags::CREATE };
    let mut worker = worker_of([Op::Stat { file: FILE }, read(0), create, write(0)]);
    let file = FileSpec::scratch("later", Start::Absent);
    let strict = attempt(&workload(file.clone(), vec![worker.clone()]), scratch().path());
    assert!(strict.stopped.unwrap().message.starts_with("cannot stat later: No such file"));
    worker.tolerates_errors = true;
    let work = complete(&workload(file, vec![worker]), scratch().path())
        .phases
        .remove(0)
        .workers
        .remove(0)
        .work;
    assert_eq!((work.failed_calls, work.write.bytes), (2, BLOCK));
}

#[test]
fn a_file_in_memory_is_never_called_cold() {
    let Ok(dir) = tempfile::tempdir_in("/dev/shm") else {
        skip("it needs /dev/shm");
        return;
    };
    let mut workload =
        workload(FileSpec::scratch("data", Start::written(MIB)), vec![worker_of([read(0)])]);
    let trial = complete(&workload, dir.path());
    assert_eq!(trial.cache.map(|check| (check.cached_bytes, check.as_asked)), Some((MIB, false)));
    workload.settings.cache = Some(CacheState::Cold);
    let refused = trial::run(&workload, &options(dir.path(), Overwrite::Never));
    assert!(matches!(refused, Err(TrialError::CacheState(_))), "{refused:?}");
}
