//! The model against the figures that the classic reports published.

use iocause_core::units::{KIB, MIB};
use iocause_core::{FileId, Op};
use iocause_model::simulate;
use iocause_workload::trial::Trial;
use iocause_workload::{
    FileSpec, Params, Phase, Rate, Settings, Start, Step, Worker, Workload, builtin,
};
use std::time::Duration;

const FILE: FileId = FileId(0);

fn run(model: &str, workload: &Workload) -> Trial {
    simulate(&model.parse().unwrap(), workload, &|| false)
}

fn run_builtin(model: &str, name: &str, settings: &str) -> Trial {
    let pairs: Vec<(String, String)> = settings
        .split_whitespace()
        .map(|setting| setting.split_once('=').unwrap())
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect();
    run(
        model,
        &[
            builtin::SEEK_UPDATE,
            builtin::OVERWRITE,
            builtin::NET_RECEIVE,
            iocause_compat::bonnie::BONNIE,
        ]
        .iter()
        .find(|it| it.name == name)
        .unwrap()
        .build(Params::new(pairs))
        .unwrap(),
    )
}

fn one_file(size_bytes: u64, workers: Vec<Worker>) -> Workload {
    let mut workload = Workload::new("test", Settings::default());
    workload.add_file(FileSpec::scratch("data", Start::written(size_bytes)));
    workload.phases.push(Phase::new("only", workers));
    workload
}

fn worker(steps: impl IntoIterator<Item = Step>) -> Worker {
    let steps: Vec<Step> = steps.into_iter().collect();
    Worker::of_steps("worker", MIB, move || steps.clone().into_iter())
}

fn read(offset: u64, len: u64) -> Step {
    Step::Do(Op::Read { file: FILE, offset, len })
}

fn output_ios(policy: &str, settings: &str) -> u64 {
    run_builtin(policy, "seek-update", settings).counts.device_write_requests.unwrap()
}

#[test]
fn clustering_gives_the_published_table_and_the_later_fix_empties_it() {
    let write_sizes = [4095, 4096, 4097, 8191, 8192, 8193];
    let published =
        [(8191, [7500; 6]), (8192, [0, 0, 0, 0, 8750, 8750]), (8193, [0, 0, 0, 8750, 8750, 8750])];
    for (stride, row) in published {
        for (write_size, expected) in write_sizes.into_iter().zip(row) {
            let cell = format!("stride={stride} write_size={write_size}");
            let modelled = output_ios("bsd-cluster", &cell);
            assert!(modelled.abs_diff(expected) <= 10, "{cell}: {modelled}");
            assert_eq!(output_ios("bsd-sequential", &cell), 0, "{cell}");
        }
    }
}

#[test]
fn the_other_published_variations_follow_too() {
    for (policy, settings, expected) in [
        ("bsd-cluster", "blocks=16", 9375),
        ("bsd-nocluster", "", 10_000),
        ("bsd-sync", "", 20_000),
        ("bsd-async", "", 0),
        ("linux", "", 0),
        ("linux", "sync=dsync", 10_000),
        ("deferred-fill", "sync=fsync", 10_000),
    ] {
        let modelled = output_ios(policy, settings);
        assert!(modelled.abs_diff(expected) <= 10, "{policy} {settings}: {modelled}");
    }
}

#[test]
fn writes_smaller_than_the_block_read_as_much_as_they_write_until_the_fill_is_deferred() {
    for (model, write_size, read_bytes) in [
        ("linux", "4k", 8 * MIB),
        ("bsd-cluster", "4k", 8 * MIB),
        ("bsd-cluster", "32k", 0),
        ("deferred-fill", "4k", 0),
        ("deferred-fill,memory=1m", "1448", 0),
    ] {
        let settings = format!("size=8m write_size={write_size}");
        let counts = run_builtin(&format!("{model},block=32k"), "overwrite", &settings).counts;
        let moved = (counts.device_read_bytes, counts.device_write_bytes);
        assert_eq!(moved, (Some(read_bytes), Some(8 * MIB)), "{model} {write_size}");
    }
}

#[test]
fn a_working_set_just_over_memory_is_read_again_in_full() {
    for policy in ["linux", "bsd-cluster", "deferred-fill"] {
        for (size_bytes, passes_read) in [(4 * MIB, 1), (4 * MIB + 64 * KIB, 2)] {
            let pass = (0..size_bytes).step_by(16384).map(|offset| read(offset, 16384));
            let workload = one_file(size_bytes, vec![worker(pass.clone().chain(pass))]);
            let counts = run(&format!("{policy},memory=4m"), &workload).counts;
            assert_eq!(counts.device_read_bytes, Some(passes_read * size_bytes), "{policy}");
        }
    }
}

#[test]
fn small_windows_make_a_rewrite_seek_and_long_turns_cure_it() {
    let rewrite = (0..64 * MIB).step_by(16384).flat_map(|offset| {
        [read(offset, 16384), Step::Do(Op::Write { file: FILE, offset, len: 16384 })]
    });
    let sync = Step::Do(Op::Sync { file: FILE, kind: iocause_core::op::SyncKind::All });
    let workload = one_file(64 * MIB, vec![worker(rewrite.chain([sync]))]);
    let share_of_limit = |model| 64.0 / run(model, &workload).seconds / 17.5;
    assert!(share_of_limit("bsd-cluster") < 0.5);
    assert!(share_of_limit("deferred-fill") > 0.9);
}

#[test]
fn workers_keep_their_pace_and_their_order() {
    let mut paced = Worker::of_steps("endless", 1, || std::iter::repeat(read(0, 1)));
    paced.pacing.read_rate = Some(Rate::Calls(100));
    paced.pacing.runtime = Some(Duration::from_secs(2));
    let follower = worker([Step::Await { worker: 0, mark: 1 }, Step::Pause { ns: 1_000_000_000 }]);
    let mut last = worker([Step::Until { ns: 1_000_000_000 }]);
    last.pacing.after = vec![1];
    let trial = run("linux", &one_file(KIB, vec![paced, follower, last]));
    assert_eq!(trial.counts.read_calls, Some(201));
    assert_eq!(trial.seconds.round(), 4.0);
}
