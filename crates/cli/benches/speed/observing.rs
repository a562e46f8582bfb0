//! What exact device counts cost the pass that is timed.

use crate::pair::compare;
use iocause_core::op::{Op, OpenFlags};
use iocause_core::units::{KIB, MIB};
use iocause_runner::trial;
use iocause_runner::trial::{Observe, TrialOptions};
use iocause_testkit::{need_root, scratch};
use iocause_workload::trial::DeviceSource;
use iocause_workload::{
    EngineKind, FileSpec, Params, Phase, Queue, Settings, Start, Step, Worker, Workload,
};

const ROUNDS: usize = 9;

pub fn run() {
    if !need_root() {
        return;
    }
    let built = |name, keys: &[(&str, &str)]| {
        iocause_experiment::builtins::find(name)
            .expect(name)
            .build(Params::new(keys.iter().copied()))
            .expect(name)
    };
    let cut_blocks = [("size", "16m"), ("write_size", "1448"), ("sync", "none")];
    let dir = scratch();
    for (title, workload) in [
        ("cached updates", built("seek-update", &[("updates", "25000")])),
        ("a cold overwrite, with a request for each block", built("overwrite", &cut_blocks)),
        ("direct 4 KiB reads at depth 32", deep_direct_reads()),
    ] {
        let time = |observe| {
            let options = TrialOptions { observe, ..TrialOptions::new(dir.path()) };
            let trial = trial::run(&workload, &options).expect("a trial");
            assert_eq!(trial.device_source == Some(DeviceSource::Bpf), observe == Observe::Device);
            trial.seconds
        };
        let (mut bare, mut counted) = (|| time(Observe::Nothing), || time(Observe::Device));
        compare(
            title,
            "s",
            ROUNDS,
            &mut [("unobserved", &mut bare), ("with exact counts", &mut counted)],
        );
    }
}

fn deep_direct_reads() -> Workload {
    let (len, blocks) = (4 * KIB, 16 * KIB);
    let mut workload = Workload::new("direct", Settings::default());
    let file = workload.add_file(FileSpec::scratch("data", Start::written(64 * MIB)));
    let mut worker = Worker::of_steps("reader", len, move || {
        let reads =
            (0..blocks).map(move |at| Op::Read { file, offset: at * 7919 % blocks * len, len });
        let open = Op::Open { file, flags: OpenFlags::READ | OpenFlags::DIRECT };
        std::iter::once(open).chain(reads).map(Step::Do)
    });
    (worker.engine, worker.queue) = (EngineKind::Libaio, Queue::of_depth(32));
    workload.phases.push(Phase::new("read", vec![worker]));
    workload
}
