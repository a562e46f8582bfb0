//! Which calls the cache makes, and when.

use super::*;
use std::os::unix::fs::FileExt;

const MIB: u64 = 1 << 20;

fn direct() -> Options {
    Options::new().direct(true).max_dirty_age(Duration::MAX)
}

fn filled(bytes: u64) -> Fixture {
    Fixture::new(&pattern(bytes as usize, 0))
}

#[test]
fn an_unaligned_stream_fetches_only_its_two_ends() {
    let fixture = filled(8 * MIB);
    let file = fixture.open(&direct());
    let block = file.block_size() as u64;
    (0..5000).for_each(|n| file.write_all_at(&[7; 1448], 100 + n * 1448).unwrap());
    eventually(|| fixture.bytes(Call::Write) >= 5 * MIB);
    assert_eq!(fixture.bytes(Call::Read), 0);
    file.close().unwrap();
    assert_eq!(fixture.bytes(Call::Read), 2 * block);
    assert_eq!(fixture.bytes(Call::Write), (100 + 5000 * 1448u64).next_multiple_of(block));
    assert!(fixture.calls(Call::Write).len() <= 10);
}

#[test]
fn random_rewrites_wait_for_the_flush_and_leave_as_one() {
    for options in both_backings() {
        let fixture = filled(65536);
        let file = fixture.open(&options.max_dirty_age(Duration::MAX));
        (0..10_000).for_each(|n| file.write_all_at(&[7; 8192], n * 5 % 8 * 8192).unwrap());
        assert_eq!(fixture.bytes(Call::Write), 0);
        file.flush().unwrap();
        assert_eq!(*fixture.log.lock().unwrap(), [(Call::Write, 0..65536)]);
    }
}

#[test]
fn partial_blocks_are_fetched_together() {
    let fixture = filled(MIB);
    let file = fixture.open(&direct());
    (0..256).for_each(|n| file.write_all_at(&[7; 10], n * 77 % 256 * 4096 + 5).unwrap());
    file.flush().unwrap();
    assert_eq!(*fixture.log.lock().unwrap(), [(Call::Read, 0..MIB), (Call::Write, 0..MIB)]);
}

#[test]
fn a_loop_over_a_file_that_fits_is_not_written_every_lap() {
    let fixture = filled(4 * MIB);
    let file = fixture.open(&direct());
    for lap in 0..10 {
        (0..64).for_each(|n| file.write_all_at(&[lap; 65536], n * 65536).unwrap());
        eventually(|| fixture.bytes(Call::Write) >= 4 * MIB);
    }
    file.close().unwrap();
    assert!(fixture.bytes(Call::Write) <= 8 * MIB);
}

#[test]
fn old_data_leaves_unasked() {
    for options in both_backings() {
        let fixture = Fixture::new(&[]);
        let file = fixture.open(&options.max_dirty_age(Duration::from_millis(10)));
        for word in [b"first", b"again"] {
            file.write_all_at(word, 0).unwrap();
            eventually(|| fixture.contents() == word);
        }
    }
}

#[test]
fn scans_are_read_in_few_calls_and_random_reads_as_asked() {
    let fixture = filled(16 * MIB);
    let read = |order: &dyn Fn(u64) -> u64, count| {
        fixture.log.lock().unwrap().clear();
        let file = fixture.open(&direct());
        let block = file.block_size();
        let blocks = 16 * MIB / block as u64;
        for n in 0..blocks / count {
            file.read_exact_at(&mut vec![0; block], order(n) % blocks * block as u64).unwrap();
        }
        file.close().unwrap();
        (fixture.calls(Call::Read).len(), fixture.bytes(Call::Read))
    };
    for (calls, bytes) in [read(&|n| n, 1), read(&|n| u64::MAX - n, 1)] {
        assert!(calls < 40 && bytes == 16 * MIB, "{calls} calls read {bytes}");
    }
    let (_, bytes) = read(&|n| n * n * 7919 + n * 104_729, 16);
    assert!(bytes <= MIB + MIB / 20, "{bytes}");
}

#[test]
fn a_rewrite_on_a_slow_device_takes_long_turns() {
    let fixture = filled(12 * MIB);
    for options in both_backings() {
        fixture.log.lock().unwrap().clear();
        // A turn is then about 1 MiB, and one read moves at most a third of that.
        let options = options.memory_budget(8 << 20).max_dirty_age(Duration::MAX);
        let file = fixture.open_faulty(&options, |call| {
            std::thread::sleep(Duration::from_millis(if call == Call::Read { 3 } else { 0 }));
            Fault::None
        });
        let mut chunk = [0; 65536];
        for offset in (0..12 * MIB).step_by(chunk.len()) {
            file.read_exact_at(&mut chunk, offset).unwrap();
            file.write_all_at(&chunk, offset).unwrap();
        }
        file.close().unwrap();
        assert_eq!([Call::Read, Call::Write].map(|call| fixture.bytes(call)), [12 * MIB; 2]);
        let turns = fixture.log.lock().unwrap().chunk_by(|left, right| left.0 == right.0).count();
        assert!(turns <= 24, "{turns}");
    }
}
