//! A workload leaves the same file through the library as without it.

use super::builders::*;
use iocause_core::op::{OpenFlags, SyncKind};
use iocause_core::{FileId, Op};
use iocause_testkit::scratch;
use iocause_workload::{Layer, OpStream, Step, Worker};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::sync::{Arc, Mutex};

const WORKERS: u32 = 3;

/// Stamps each write with its number, and keeps what it reads.
struct Witness {
    steps: std::vec::IntoIter<Step>,
    seen: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl OpStream for Witness {
    fn next(&mut self) -> Option<Step> {
        self.steps.next()
    }

    fn fill(&mut self, _: FileId, _: u64, buffer: &mut [u8]) {
        buffer.fill(self.steps.len() as u8);
    }

    fn check(&mut self, _: FileId, _: u64, data: &[u8]) -> Result<(), String> {
        self.seen.lock().unwrap().push(data.to_vec());
        Ok(())
    }
}

fn any_op() -> impl Strategy<Value = Op> {
    let both = OpenFlags::READ | OpenFlags::WRITE;
    let extras = [OpenFlags::TRUNCATE, OpenFlags::APPEND, OpenFlags::DATA_SYNC];
    let flags = [both, both | extras[0], both | extras[1], both | extras[2], OpenFlags::READ];
    (0..12usize, 0..30_000u64, 1..9000u64).prop_map(move |(kind, offset, len)| match kind {
        0 | 1 => Op::Open { file: FILE, flags: flags[offset as usize % flags.len()] },
        2 => Op::Close { file: FILE },
        3 => Op::Sync { file: FILE, kind: SyncKind::Data },
        4..=7 => Op::Read { file: FILE, offset, len },
        _ => Op::Write { file: FILE, offset, len },
    })
}

/// Runs the ops strictly in order, each on its own worker. Returns what was read, and then the file.
fn outcome(layer: Layer, ops: &[(u32, Op)]) -> Vec<Vec<u8>> {
    let dir = scratch();
    let path = dir.path().join("data");
    std::fs::write(&path, [1; 20_000]).unwrap();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let worker = |me: u32| {
        let mut steps = Vec::new();
        for (turn, (_, op)) in ops.iter().enumerate().filter(|(_, (owner, _))| *owner == me) {
            steps.extend(
                turn.checked_sub(1)
                    .map(|last| Step::Await { worker: ops[last].0, mark: turn as u64 }),
            );
            steps.extend([Step::Do(*op), Step::Post { mark: turn as u64 + 1 }]);
        }
        let seen = Arc::clone(&seen);
        let stream = move || Witness { steps: steps.clone().into_iter(), seen: Arc::clone(&seen) };
        let mut worker = Worker::new("worker", 4 * BLOCK, stream);
        worker.tolerates_errors = true;
        worker
    };
    let mut workload = workload(named(&path, true), (0..WORKERS).map(worker).collect());
    workload.settings.layer = layer;
    complete(&workload, dir.path());
    let mut seen = std::mem::take(&mut *seen.lock().unwrap());
    seen.push(std::fs::read(&path).unwrap());
    seen
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(6), ..Config::default() })]

    #[test]
    fn workers_that_share_a_file_see_what_they_would_without_a_layer(
        ops in prop::collection::vec((0..WORKERS, any_op()), 1..60),
    ) {
        let expected = outcome(Layer::None, &ops);
        prop_assert!(outcome(Layer::Cached, &ops) == expected);
        prop_assert!(outcome(Layer::CachedDirect, &ops) == expected);
    }
}
