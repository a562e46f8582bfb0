use super::shard::ShardWriter;
use super::trim::trimmed;
use super::*;
use crate::history::{History, StallSearch, row_count};
use crate::moment::SECOND_NS;
use crate::test_windows::{START_UNIX_NS, watch, window};
use iocause_watch::machine::Window;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const ROOMY: Limits = Limits { keep: Duration::from_secs(86_400), max_bytes: 1 << 30 };

fn at(second: u64) -> u64 {
    START_UNIX_NS + second * SECOND_NS
}

fn small(second: u64) -> Window {
    window(second, &[(1, "db", 1, 10 + second % 7), (2, "dd", 2 + second as u32, 5)])
}

/// New processes and new files every second.
fn busy(second: u64) -> Window {
    let wait = |at: u32| {
        (
            second as u32 * 40 + at % 40 + 1,
            "cc",
            second as u32 * 200 + at,
            u64::from(at * 31 % 97 + 1),
        )
    };
    window(second, &(0..200).map(wait).collect::<Vec<_>>())
}

fn write(path: &Path, limits: Limits, windows: impl IntoIterator<Item = Window>) {
    let mut writer =
        StoreWriter::start(path, limits, Arc::new(watch()), |note| panic!("{note}")).unwrap();
    windows.into_iter().for_each(|window| writer.append(&window));
    writer.finish().unwrap();
}

fn read(path: &Path, span: std::ops::Range<u64>) -> (Vec<Window>, Vec<String>) {
    let mut windows = Vec::new();
    let unread =
        StoreReader::open(path).unwrap().read(span, &mut |it| windows.push((*it.window).clone()));
    (windows, unread)
}

fn size_bytes(path: &Path) -> u64 {
    path.read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn any_moment_comes_back_as_it_was_written() {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path(), ROOMY, (0..700).map(small));
    assert_eq!(dir.path().read_dir().unwrap().count(), 2);
    assert_eq!(read(dir.path(), at(598)..at(602)), ((598..602).map(small).collect(), vec![]));
    assert_eq!(StoreReader::open(dir.path()).unwrap().extent(), Some(at(0)..at(700)));
}

#[test]
fn stalls_are_found_across_shards_and_a_clock_that_was_set_back_hides_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let stalled = |second| window(second, &[(1, "db", 1, 1000)]);
    write(dir.path(), ROOMY, [stalled(5), small(6), small(7), small(8), stalled(5000), small(6)]);
    let mut reader = StoreReader::open(dir.path()).unwrap();
    assert_eq!(reader.find_stall(StallSearch::After(at(5))), Some(at(5000)));
    assert_eq!(reader.find_stall(StallSearch::Before(at(5000))), Some(at(5)));
    assert_eq!(reader.find_stall(StallSearch::Before(at(5))), None);
    assert_eq!(read(dir.path(), at(8)..at(9)).0, [small(8)]);
}

#[test]
fn a_shard_that_is_cut_anywhere_keeps_its_whole_windows_and_damage_is_told() {
    let mut writer = ShardWriter::new(&watch()).unwrap();
    let pieces: Vec<Vec<u8>> = (0..3).map(|second| writer.encode(small(second)).unwrap()).collect();
    let count = |bytes: &[u8]| {
        let mut count = 0;
        let read = |shard: ShardReader<&[u8]>| shard.read(&(0..u64::MAX), &mut |_| count += 1);
        let outcome = ShardReader::open(bytes).and_then(|shard| shard.map_or(Ok(()), read));
        (count, outcome.is_ok())
    };
    let mut bytes = pieces.concat();
    for len in 0..=bytes.len() {
        let whole = (1..=3).filter(|count| pieces[..*count].concat().len() <= len).count();
        assert_eq!(count(&bytes[..len]), (whole, true), "{len}");
    }
    bytes[pieces[0].len() + 20] ^= 1;
    assert_eq!(count(&bytes), (1, false));
}

#[test]
fn each_limit_removes_the_oldest_shards_and_nothing_else() {
    let strangers = ["notes.txt", "iocause-0000000000001.history"];
    let oldest_second = |limits: Limits| {
        let dir = tempfile::tempdir().unwrap();
        strangers.iter().for_each(|name| fs::write(dir.path().join(name), "mine").unwrap());
        write(dir.path(), limits, (0..400).map(small));
        assert!(strangers.iter().all(|name| fs::read(dir.path().join(name)).unwrap() == b"mine"));
        assert!(size_bytes(dir.path()) <= limits.max_bytes + 8);
        let extent = StoreReader::open(dir.path()).unwrap().extent().unwrap();
        assert_eq!(extent.end, at(400));
        (extent.start - at(0)) / SECOND_NS
    };
    assert_eq!(oldest_second(Limits { keep: Duration::from_secs(80), ..ROOMY }), 320);
    assert!(oldest_second(Limits { max_bytes: 16 << 10, ..ROOMY }) > 100);
}

#[test]
fn trimming_keeps_every_total_and_the_heaviest_rows() {
    let mut window = busy(0);
    window.processes[7].sums.calls[2].waits[0].ns = 900_000_000;
    let totals = |window: &Window| {
        let sums = || window.processes.iter().map(|it| &it.sums);
        let waits = sums().flat_map(|it| &it.calls).flat_map(|it| &it.waits);
        (
            waits.map(|it| it.count).sum::<u64>(),
            sums().flat_map(|it| &it.traffic).map(|it| it.bytes).sum::<u64>(),
        )
    };
    let less = trimmed(&window, 16);
    assert!(row_count(&less) <= 32, "{}", row_count(&less));
    assert_eq!(totals(&less), totals(&window));
    assert_eq!(less.processes[0].process, window.processes[7].process);
    assert!(less.processes[0].sums.calls.contains(&window.processes[7].sums.calls[2]));
}

#[test]
fn a_busy_machine_is_held_to_about_a_kilobyte_a_second() {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path(), ROOMY, (0..200).map(busy));
    assert!(size_bytes(dir.path()) < 140_000 + 200 * 1050, "{}", size_bytes(dir.path()));
}

#[test]
fn a_second_writer_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let start = || StoreWriter::start(dir.path(), ROOMY, Arc::new(watch()), |_| ());
    let _first = start().unwrap();
    assert!(matches!(start(), Err(StoreError::Busy(_))));
}
