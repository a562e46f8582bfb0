//! Every engine does to a file exactly what the ops say.

use super::builders::*;
use iocause_core::op::{OpenFlags, SyncKind};
use iocause_core::{FileId, Op};
use iocause_testkit::scratch;
use iocause_workload::trial::StopReason;
use iocause_workload::{EngineKind, FileSpec, OpStream, Queue, Ring, Start, Step, Worker};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const BLOCKS: u64 = 48;

fn real_engines() -> impl Iterator<Item = EngineKind> {
    EngineKind::NAMES.into_iter().map(|(_, kind)| kind).filter(|kind| *kind != EngineKind::Null)
}

fn byte_at(offset: u64) -> u8 {
    (offset % 251) as u8 + 1
}

/// Writes each offset's own byte, and insists on reading it back.
struct Verifying(std::vec::IntoIter<Step>);

impl OpStream for Verifying {
    fn next(&mut self) -> Option<Step> {
        self.0.next()
    }

    fn fill(&mut self, _: FileId, offset: u64, buffer: &mut [u8]) {
        buffer.iter_mut().zip(offset..).for_each(|(byte, at)| *byte = byte_at(at));
    }

    fn check(&mut self, _: FileId, offset: u64, data: &[u8]) -> Result<(), String> {
        let is_right = data.iter().zip(offset..).all(|(byte, at)| *byte == byte_at(at));
        if is_right { Ok(()) } else { Err(format!("wrong data at {offset}")) }
    }
}

fn verifying(engine: EngineKind, ops: Vec<Op>) -> Worker {
    let steps: Vec<Step> = ops.into_iter().map(Step::Do).collect();
    let mut worker = Worker::new("worker", BLOCK, move || Verifying(steps.clone().into_iter()));
    worker.engine = engine;
    worker
}

fn queues() -> impl Strategy<Value = Queue> {
    (1..12u32, 0..14u32, 0..14u32, 0..14u32, 0..14u32).prop_map(
        |(depth, submit_batch, complete_min, complete_max, low_water)| Queue {
            depth,
            submit_batch,
            complete_min,
            complete_max,
            low_water,
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_queue_moves_exactly_the_bytes_asked_for(
        runs in prop::collection::vec((0..BLOCKS - 4, 1..5u64), 1..12),
        queue in queues(),
        is_direct: bool,
        registers: bool,
    ) {
        let blocks: Vec<u64> = runs.iter().flat_map(|(first, count)| *first..first + count).collect();
        let mut expected = vec![0; (BLOCKS * BLOCK) as usize];
        for at in blocks.iter().flat_map(|block| block * BLOCK..(block + 1) * BLOCK) {
            expected[at as usize] = byte_at(at);
        }
        let mut flags = OpenFlags::READ | OpenFlags::WRITE;
        flags.set(OpenFlags::DIRECT, is_direct);
        let mut ops = vec![Op::Open { file: FILE, flags }];
        ops.extend(blocks.iter().copied().map(write));
        ops.push(Op::Sync { file: FILE, kind: SyncKind::Data });
        ops.extend(blocks.iter().copied().map(read));

        let dir = scratch();
        for engine in real_engines() {
            let path = dir.path().join(engine.name());
            std::fs::File::create(&path).unwrap().set_len(BLOCKS * BLOCK).unwrap();
            let mut worker = verifying(engine, ops.clone());
            worker.queue = queue;
            worker.ring = Ring { fixed_buffers: registers, registered_files: registers, ..Ring::default() };
            let trial = complete(&workload(named(&path, true), vec![worker]), dir.path());

            let (calls, counts) = (blocks.len() as u64, trial.counts);
            prop_assert_eq!([counts.read_calls, counts.write_calls], [Some(calls); 2], "{:?}", engine);
            prop_assert_eq!([counts.read_bytes, counts.write_bytes], [Some(calls * BLOCK); 2]);
            prop_assert_eq!(trial.read_latency.map(|latency| latency.count), Some(calls));
            prop_assert!(std::fs::read(&path).unwrap() == expected, "{:?}", engine);
        }
    }
}

#[test]
fn wrong_data_ends_the_run_on_every_engine() {
    let dir = scratch();
    for engine in real_engines() {
        let mut worker = verifying(engine, (0..8).map(read).collect());
        worker.queue = Queue::of_depth(4);
        let file = FileSpec::scratch("noise", Start::written(8 * BLOCK));
        let stop = attempt(&workload(file, vec![worker]), dir.path()).stopped.expect("a stop");
        assert_eq!(stop.reason, StopReason::BadData, "{engine:?}");
        assert!(stop.message.starts_with("noise: wrong data at "), "{stop}");
    }
}

#[test]
fn a_read_past_the_end_counts_only_what_it_got() {
    let dir = scratch();
    for engine in real_engines() {
        let mut worker = worker_of((0..3).map(read));
        (worker.engine, worker.queue) = (engine, Queue::of_depth(3));
        let file = FileSpec::scratch("short", Start::written(BLOCK + 100));
        let trial = complete(&workload(file, vec![worker]), dir.path());
        assert_eq!(trial.counts.read_bytes, Some(BLOCK + 100), "{engine:?}");
        assert_eq!(trial.phases[0].workers[0].work.read.short_calls, 2, "{engine:?}");
    }
}

#[test]
fn a_file_cut_short_under_a_mapping_is_an_error_and_no_crash() {
    // Two ids for one file, so that the engine does not know of the truncation.
    let alias = FileId(1);
    let mut worker = worker_of([read(0), Op::Truncate { file: alias, len: 0 }, read(1)]);
    worker.engine = EngineKind::Mmap;
    let mut workload = workload(FileSpec::scratch("data", Start::written(4 * BLOCK)), vec![worker]);
    workload.add_file(FileSpec::scratch("data", Start::Absent));
    let trial = attempt(&workload, scratch().path());
    assert_eq!(trial.stopped.and_then(|stop| stop.errno), Some(libc::EIO));
    assert_eq!(trial.counts.read_calls, Some(1));
}

#[test]
fn the_null_engine_needs_no_directory() {
    let mut worker = worker_of([write(0), Op::Unlink { file: FILE }, read(9)]);
    worker.engine = EngineKind::Null;
    let file = FileSpec::scratch("never", Start::written(1 << 50));
    let trial = complete(&workload(file, vec![worker]), "/no/such/directory".as_ref());
    assert_eq!((trial.counts.write_bytes, trial.counts.read_bytes), (Some(BLOCK), Some(BLOCK)));
}
