use super::*;
use crate::{CacheState, Contents, Start, Step};
use iocause_core::event::{Call, Direction, Event, EventSink, FileInfo, Traffic};
use iocause_core::evidence::Evidence;
use std::ops::Range;

const FILE: FileId = FileId(0);
const BLOCK: u64 = 4096;

fn collect(evidence: Evidence, calls: Range<u64>, events: &[Event]) -> Script {
    let mut collector = Collector::new(evidence, Selection { calls, device: None });
    events.iter().for_each(|event| collector.record(event));
    collector.finish()
}

fn file(blocks: u64, allocated: u64, cached: u64) -> Event {
    let [size_bytes, allocated_bytes, cached_bytes] =
        [blocks, allocated, cached].map(|n| Some(n * BLOCK));
    Event::File(FileInfo {
        size_bytes,
        allocated_bytes,
        cached_bytes,
        ..FileInfo::named(FILE, "/f".into())
    })
}

fn call(task: u32, op: Op) -> Event {
    Event::Call(Call::new(TaskId(task), 0, op))
}

/// A small write into each of four blocks, of which the device reads those in `fetched`.
fn small_writes(first: Event, fetched: Range<u64>) -> Vec<Event> {
    let mut events = vec![first];
    for block in 0..4 {
        events.extend(fetched.contains(&block).then_some(Event::Traffic(Traffic {
            time_ns: 0,
            file: Some(FILE),
            direction: Direction::Read,
            offset: Some(block * BLOCK),
            bytes: BLOCK,
            requests: Some(1),
            caller: None,
            is_metadata: false,
            is_direct: false,
            stack: None,
        })));
        events.push(call(1, Op::Write { file: FILE, offset: block * BLOCK + 10, len: 10 }));
    }
    events
}

#[test]
fn device_reads_place_holes_and_cached_data() {
    let state = |first, fetched, calls| {
        let spec =
            collect(Evidence::BPF, calls, &small_writes(first, fetched)).files.remove(0).spec;
        let Start::File { contents, .. } = spec.start else { panic!("{spec:?}") };
        (contents, spec.cache)
    };
    let blocks =
        |range: Range<u64>| vec![Range { start: range.start * BLOCK, end: range.end * BLOCK }];
    assert_eq!(state(file(4, 4, 0), 0..4, 0..9), (Contents::Written, CacheState::Cold));
    assert_eq!(state(file(4, 4, 4), 0..0, 0..9), (Contents::Written, CacheState::Warm));
    assert_eq!(state(file(4, 4, 0), 0..0, 0..9), (Contents::Allocated, CacheState::Cold));
    assert_eq!(
        state(file(4, 2, 0), 1..3, 0..9),
        (Contents::Extents(blocks(1..3)), CacheState::Cold)
    );
    assert_eq!(
        state(file(4, 4, 3), 0..1, 0..9),
        (Contents::Written, CacheState::Ranges(blocks(1..4)))
    );
    // What came before a part has warmed its blocks.
    assert_eq!(
        state(file(4, 4, 0), 0..4, 2..9),
        (Contents::Written, CacheState::Ranges(blocks(0..2)))
    );
}

fn steps(script: &Script) -> Vec<Vec<Step>> {
    let workload = script.workload("test", Pace::Full);
    let streams = workload.phases[0].workers.iter().map(|worker| worker.stream());
    streams.map(|mut stream| std::iter::from_fn(|| stream.next()).collect()).collect()
}

#[test]
fn threads_run_side_by_side_and_wait_only_for_what_they_need() {
    let flags = OpenFlags::WRITE | OpenFlags::CREATE;
    let write = |offset| Op::Write { file: FILE, offset, len: 1 };
    let ops = [
        (1, Op::Open { file: FILE, flags }),
        (2, write(0)),
        (1, write(1)),
        (2, write(2)),
        (3, write(3)),
    ];
    let events: Vec<_> =
        [file(0, 0, 0)].into_iter().chain(ops.map(|(task, op)| call(task, op))).collect();
    let waits =
        |steps: &Vec<Step>| steps.iter().filter(|step| matches!(step, Step::Await { .. })).count();
    // The second task waits for the file, and the third takes over a lane after both have ended.
    assert_eq!(
        steps(&collect(Evidence::BPF, 0..9, &events)).iter().map(waits).collect::<Vec<_>>(),
        [1, 1]
    );
}

#[test]
fn a_long_stream_gives_a_part_like_the_whole() {
    let is_suspect = |path: &str| path == "/f";
    let mut chooser =
        PartChooser::new(&is_suspect, None, Limits { calls: 800, ..Limits::default() }, None);
    chooser.record(&file(1, 1, 0));
    chooser.record(&Event::File(FileInfo::named(FileId(1), "/other".into())));
    // The suspect has a quarter of the calls: none of the first 6,000, then all, then one in four.
    for index in 0..12_000 {
        let is_suspect = (6000..8000).contains(&index) || index >= 8000 && index % 4 == 0;
        chooser.record(&call(1, Op::Stat { file: FileId((!is_suspect).into()) }));
    }
    let Part { selection: Selection { calls, .. }, share, .. } = chooser.part();
    let suspect_calls =
        calls.clone().filter(|at| (6000..8000).contains(at) || *at >= 8000 && at % 4 == 0);
    assert_eq!((calls.end - calls.start, suspect_calls.count()), (800, 200));
    assert!((share.unwrap() - 800.0 / 12_000.0).abs() < 1e-9);
}
