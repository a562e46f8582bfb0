//! The cache against a plain file, with and without faults.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

const SPACE: u64 = 200_000;

#[derive(Debug, Clone)]
enum Step {
    /// Reads, writes or both, `count` times, moving by `stride`.
    Scan {
        reads: bool,
        writes: bool,
        start: u64,
        len: usize,
        stride: i64,
        count: i64,
    },
    SetLen(u64),
    Flush,
}

fn step() -> impl Strategy<Value = Step> {
    let offset = || prop_oneof![0..SPACE, (0..SPACE / 4096).prop_map(|block| block * 4096)];
    let len = prop_oneof![0..100usize, 0..20_000usize, Just(4096), Just(1448), Just(17_000)];
    let count = prop_oneof![3 => Just(1), 1 => 2..30i64];
    let lengths_apart = prop::sample::select(vec![1, 1, -1, 2, 5, -5]);
    let scan = (1..4u8, offset(), len, lengths_apart, count).prop_map(
        |(what, start, len, apart, count)| {
            let (reads, writes) = (what & 1 != 0, what & 2 != 0);
            Step::Scan { reads, writes, start, len, stride: apart * len as i64, count }
        },
    );
    prop_oneof![12 => scan, 1 => offset().prop_map(Step::SetLen), 1 => Just(Step::Flush)]
}

fn options() -> impl Strategy<Value = Options> {
    let budget = prop::sample::select(vec![0, 40_000, 150_000, 600_000]);
    let age = prop::sample::select(vec![Duration::ZERO, Duration::MAX, Duration::MAX]);
    (any::<bool>(), budget, age).prop_map(|(direct, budget, age)| {
        Options::new().direct(direct).memory_budget(budget).max_dirty_age(age)
    })
}

/// Takes both files through `steps`, and returns how many calls on the cached one failed.
fn compare(fixture: &Fixture, cached: &CachedFile, plain: &Fixture, steps: &[Step]) -> usize {
    let twin = File::options().read(true).write(true).open(&plain.path).unwrap();
    let mut failures = 0;
    for (number, step) in steps.iter().enumerate() {
        match *step {
            Step::Scan { reads, writes, start, len, stride, count } => {
                let offsets = (0..count).map_while(|n| start.checked_add_signed(n * stride));
                for offset in offsets.take_while(|offset| *offset < 2 * SPACE) {
                    if reads {
                        failures += usize::from(!read_agrees(cached, &twin, offset, len));
                    }
                    if writes {
                        let data = pattern(len, number as u8);
                        let taken = cached.write_at(&data, offset).inspect_err(|_| failures += 1);
                        twin.write_all_at(&data[..taken.unwrap_or(0)], offset).unwrap();
                    }
                }
            }
            Step::SetLen(len) => cached.set_len(len).and(twin.set_len(len)).unwrap(),
            Step::Flush => match cached.flush() {
                Ok(()) => assert!(fixture.contents() == plain.contents(), "step {number}"),
                Err(_) => failures += 1,
            },
        }
        assert_eq!(cached.len(), twin.metadata().unwrap().len());
    }
    failures
}

/// `false` if the read failed. Wrong data is a panic.
fn read_agrees(cached: &CachedFile, twin: &File, offset: u64, len: usize) -> bool {
    let (mut expected, mut got) = (vec![0; len], vec![0xee; len]);
    let expected_len = twin.read_at(&mut expected, offset).unwrap();
    let Ok(got_len) = cached.read_at(&mut got, offset) else { return false };
    assert!(got_len <= expected_len && got[..got_len] == expected[..got_len], "at {offset}");
    got_len == expected_len
}

fn config() -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(64, |cases| cases.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn short_and_interrupted_calls_change_nothing(
        options in options(),
        size in 0..SPACE as usize,
        steps in prop::collection::vec(step(), 1..40),
        period in prop::sample::select(vec![5, 11, usize::MAX]),
    ) {
        let (fixture, plain) = (Fixture::new(&pattern(size, 99)), Fixture::new(&pattern(size, 99)));
        let calls = AtomicUsize::new(2);
        let cached = fixture.open_faulty(&options, move |call| match calls.fetch_add(1, SeqCst) {
            n if n % period == 0 && call != Call::Close => Fault::Errno(libc::EINTR),
            n if n % period == 1 => Fault::Short(1 + n * 997 % 5000),
            _ => Fault::None,
        });
        prop_assert_eq!(compare(&fixture, &cached, &plain, &steps), 0);
        cached.close().unwrap();
        prop_assert!(fixture.contents() == plain.contents());
    }

    #[test]
    fn failed_calls_lose_neither_data_nor_the_error(
        options in options(),
        size in 0..SPACE as usize,
        steps in prop::collection::vec(step(), 1..40),
        (period, errno) in (2..40usize, prop::sample::select(vec![libc::ENOSPC, libc::EIO])),
        reads_fail: bool,
    ) {
        let (fixture, plain) = (Fixture::new(&pattern(size, 99)), Fixture::new(&pattern(size, 99)));
        let (is_healed, write_failed) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
        let (healed, failed, calls) = (is_healed.clone(), write_failed.clone(), AtomicUsize::new(0));
        let cached = fixture.open_faulty(&options, move |call| {
            let can_fail = call == Call::Write || (call == Call::Read && reads_fail);
            match calls.fetch_add(1, SeqCst) % period {
                0 => Fault::Short(1000),
                1 if can_fail && !healed.load(SeqCst) => {
                    failed.fetch_or(call == Call::Write, SeqCst);
                    Fault::Errno(errno)
                }
                _ => Fault::None,
            }
        });
        let mut failures = compare(&fixture, &cached, &plain, &steps);
        is_healed.store(true, SeqCst);
        failures += usize::from(cached.flush().is_err());
        cached.close().unwrap();
        prop_assert!(failures > 0 || !write_failed.load(SeqCst));
        prop_assert!(fixture.contents() == plain.contents());
    }
}

#[test]
fn threads_that_share_blocks_keep_their_own_bytes() {
    const THREADS: usize = 4;
    const RECORD: usize = 700;
    const RECORDS: usize = 400;
    for options in both_backings() {
        let size = RECORD * RECORDS;
        let fixture = Fixture::new(&pattern(size, 0));
        let cached =
            fixture.open(&options.memory_budget(60_000).max_dirty_age(Duration::from_millis(1)));
        let work = |thread: usize| {
            let mut mine = pattern(size, 0);
            for turn in 0..1500 {
                let slot = if turn % 300 < 150 { turn } else { turn * 37 };
                let start = (slot * THREADS + thread) % RECORDS * RECORD;
                let (record, mut got) = (&mut mine[start..][..RECORD], [0; RECORD]);
                if turn % 3 == 0 {
                    cached.read_exact_at(&mut got, start as u64).unwrap();
                    assert!(got == *record, "thread {thread}, turn {turn}");
                }
                record.fill(turn as u8);
                cached.write_all_at(record, start as u64).unwrap();
                match turn % 200 {
                    0 => cached.flush().unwrap(),
                    100 => cached.set_len((size + turn % 7 * 1000) as u64).unwrap(),
                    _ => {}
                }
            }
            mine
        };
        let views: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..THREADS).map(|n| scope.spawn(move || work(n))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        cached.close().unwrap();
        for (number, record) in fixture.contents()[..size].chunks(RECORD).enumerate() {
            assert!(
                *record == views[number % THREADS][number * RECORD..][..RECORD],
                "record {number}"
            );
        }
    }
}
