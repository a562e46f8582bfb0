//! Small workloads, and ways to run one trial.

use iocause_core::{FileId, Op};
use iocause_runner::trial;
use iocause_runner::trial::{Observe, Overwrite, TrialOptions};
use iocause_testkit::{iocause, succeed};
use iocause_workload::trial::Trial;
use iocause_workload::{
    CacheState, FileSpec, Phase, Place, Settings, Start, Step, Worker, Workload,
};
use std::path::Path;
use std::process::Command;

pub const FILE: FileId = FileId(0);
pub const BLOCK: u64 = 4096;

pub fn workload(file: FileSpec, workers: Vec<Worker>) -> Workload {
    let mut workload = Workload::new("test", Settings::default());
    workload.add_file(file);
    workload.phases.push(Phase::new("only", workers));
    workload
}

pub fn named(path: &Path, is_written: bool) -> FileSpec {
    let place = Place::Named { path: path.to_owned(), is_written, keep: false };
    FileSpec { place, start: Start::Absent, cache: CacheState::Untouched, grows_to_bytes: 0 }
}

pub fn worker_of(ops: impl IntoIterator<Item = Op>) -> Worker {
    let ops: Vec<Op> = ops.into_iter().collect();
    Worker::of_steps("worker", 16 * BLOCK, move || ops.clone().into_iter().map(Step::Do))
}

pub fn read(block: u64) -> Op {
    Op::Read { file: FILE, offset: block * BLOCK, len: BLOCK }
}

pub fn write(block: u64) -> Op {
    Op::Write { file: FILE, offset: block * BLOCK, len: BLOCK }
}

pub fn options(dir: &Path, overwrite: Overwrite) -> TrialOptions<'_> {
    TrialOptions { overwrite, observe: Observe::Nothing, ..TrialOptions::new(dir) }
}

/// A trial that may be `stopped`.
pub fn attempt(workload: &Workload, dir: &Path) -> Trial {
    trial::run(workload, &options(dir, Overwrite::RegularFiles)).expect("the trial starts")
}

pub fn complete(workload: &Workload, dir: &Path) -> Trial {
    let trial = attempt(workload, dir);
    assert_eq!(trial.stopped, None);
    trial
}

/// One round of `iocause run` in `dir`. `settings` is a workload's name and then its keys.
pub fn one_round(dir: &Path, settings: &str) -> Command {
    let mut command = iocause(dir, "run");
    let mut words = settings.split_whitespace();
    command.args(words.next()).args(["--rounds", "1", "--json", "-"]);
    command.args(words.flat_map(|setting| ["--set", setting]));
    command
}

/// The first trial in a run's JSON.
pub fn first_trial(json: &[u8]) -> Trial {
    let mut result: serde_json::Value = serde_json::from_slice(json).expect("valid JSON");
    serde_json::from_value(result["cells"][0]["trials"][0].take()).expect("a trial")
}

pub fn run_once(dir: &Path, settings: &str) -> Trial {
    first_trial(&succeed(&mut one_round(dir, settings)).stdout)
}
