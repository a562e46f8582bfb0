//! What is left after SIGKILL.

use iocause_cache::Options;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::time::Duration;

const RECORD: usize = 1448;
const SLOTS: u64 = 200;
const APPENDS_PER_ROUND: u64 = 30;

/// Each round stamps its number on every slot, in a scattered order, and on some new records.
fn write_until_killed(path: &str, direct: bool) {
    let file = Options::new().direct(direct).memory_budget(128 << 10).create(path).unwrap();
    for round in 1..=255u8 {
        let appended = SLOTS + u64::from(round - 1) * APPENDS_PER_ROUND;
        let scattered = (0..SLOTS).map(|n| n * 37 % SLOTS);
        for record in scattered.chain(appended..appended + APPENDS_PER_ROUND) {
            file.write_all_at(&[round; RECORD], record * RECORD as u64).unwrap();
        }
        file.sync().unwrap();
        println!("\nsynced {round}");
    }
}

#[test]
fn all_that_was_synced_survives() {
    if let Ok(order) = std::env::var("IOCAUSE_TEST_VICTIM") {
        let (direct, path) = order.split_once(' ').unwrap();
        return write_until_killed(path, direct == "true");
    }
    let dir = iocause_testkit::scratch();
    let path = dir.path().join("data");
    for attempt in 0..16u64 {
        let mut victim = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "kill::all_that_was_synced_survives", "--nocapture"])
            .env("IOCAUSE_TEST_VICTIM", format!("{} {}", attempt % 2 == 0, path.display()))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(victim.stdout.take().unwrap()).lines().map_while(Result::ok);
        let mut rounds = lines.filter_map(|line| line.strip_prefix("synced ")?.parse::<u8>().ok());
        let first = rounds.next().unwrap();
        std::thread::sleep(Duration::from_micros(attempt * 7919 % 30_000));
        victim.kill().unwrap();
        victim.wait().unwrap();
        let synced = rounds.last().unwrap_or(first);

        let contents = std::fs::read(&path).unwrap();
        let (slots, appended) = contents.split_at(SLOTS as usize * RECORD);
        assert!(slots.iter().all(|stamp| *stamp >= synced), "attempt {attempt}");
        let mut batches = appended.chunks(APPENDS_PER_ROUND as usize * RECORD);
        for round in 1..=synced {
            assert!(batches.next().unwrap() == [round; APPENDS_PER_ROUND as usize * RECORD]);
        }
        assert_ne!(contents.last(), Some(&0), "the file was left padded");
    }
}
