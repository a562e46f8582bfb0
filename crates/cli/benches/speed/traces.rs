//! Reading logs, writing recordings, and how well a proof foretells a real gain.

use crate::pair::{compare, iocause, median, seconds, seconds_and_peak_bytes};
use iocause_core::event::{Call, TaskId, Timing};
use iocause_core::{Event, EventSink, Evidence, FileId, Op};
use iocause_testkit::{cold_file, evict, read_json, scratch, succeed, warm_file};
use iocause_traces::recording::{Header, RecordingReader, RecordingWriter};
use std::fs::{self, File};
use std::io::{BufReader, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

fn shell(dir: &Path, line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("exec {line}")]).current_dir(dir);
    command
}

/// The seconds that `explain --trace log` takes, and its peak memory in MB.
fn explain_log(dir: &Path) -> (f64, f64) {
    let (seconds, peak_bytes) =
        seconds_and_peak_bytes(iocause(dir).args(["explain", "--trace", "log"]));
    (seconds, peak_bytes / 1e6)
}

/// Real logs, repeated to 100 MB and to 1 GB.
pub fn strace_logs() {
    let dir = scratch();
    let dir = dir.path();
    warm_file(&dir.join("data"), 8 << 20);
    for (name, line) in [
        ("dd, no options", "dd if=/dev/zero of=data bs=1448 count=5000 conv=notrunc"),
        ("one-byte reads, no options", "dd if=data of=/dev/null bs=1 count=10000"),
        (
            "tar and cp, -f -ttt -T -y",
            "-f -ttt -T -y sh -c 'tar cf t -C /usr/include linux & cp -r /usr/include/linux c; wait; rm -r c t'",
        ),
    ] {
        succeed(&mut shell(dir, &format!("strace -o once {line}")));
        let (once, mut log) =
            (fs::read(dir.join("once")).unwrap(), File::create(dir.join("log")).unwrap());
        let mut size_bytes = 0;
        for wanted_bytes in [100_000_000, 1_000_000_000] {
            while size_bytes < wanted_bytes {
                log.write_all(&once).unwrap();
                size_bytes += once.len();
            }
            log.sync_all().unwrap();
            let (size, (elapsed, memory)) = (size_bytes as f64 / 1e6, explain_log(dir));
            println!(
                "  {name:<28} {size:>5.0} MB  {:>4.0} MB/s  {memory:>5.1} MB of memory",
                size / elapsed
            );
        }
    }
}

pub fn recording() {
    const EVENTS: u64 = 10_000_000;
    let dir = scratch();
    let path = dir.path().join("rec");
    let header = Header {
        evidence: Evidence::BPF,
        command: String::new(),
        fix_arguments: None,
        environment: ().into(),
    };
    let mut write = || {
        let (start, mut writer) =
            (Instant::now(), RecordingWriter::new(File::create(&path).unwrap(), &header).unwrap());
        for n in 0..EVENTS {
            let op = Op::Read {
                file: FileId(n as u32 % 7),
                offset: (n * 7919 % 100_003) << 12,
                len: 4096,
            };
            let timing =
                Some(Timing { elapsed_ns: 300 + n % 999, blocked_ns: Some(0), throttled_ns: 0 });
            writer.record(&Event::Call(Call {
                timing,
                ..Call::new(TaskId(4000 + n as u32 % 3), n * 500, op)
            }));
        }
        writer.finish().unwrap();
        EVENTS as f64 / 1e6 / start.elapsed().as_secs_f64()
    };
    write();
    println!("  {:.1} bytes an event", fs::metadata(&path).unwrap().len() as f64 / EVENTS as f64);
    let mut read = || {
        let (start, mut count) = (Instant::now(), 0.0);
        let reader = RecordingReader::new(BufReader::new(File::open(&path).unwrap())).unwrap();
        reader.read(&mut |_: &Event| count += 1.0).unwrap();
        count / 1e6 / start.elapsed().as_secs_f64()
    };
    compare(
        "Random reads of 7 files by 3 threads",
        "M/s",
        3,
        &mut [("write", &mut write), ("read", &mut read)],
    );
}

/// A slow command, and the same command with a finding's advice followed.
struct Trial<'a> {
    cause: &'a str,
    arm: &'a str,
    prepare: &'a dyn Fn(),
    slow: &'a str,
    cured: &'a str,
}

impl Trial<'_> {
    fn show(&self, dir: &Path) {
        let time = |line: &str| {
            (self.prepare)();
            let mut words = line.split(' ');
            seconds(Command::new(words.next().unwrap()).args(words).current_dir(dir))
        };
        let real = median((0..9).map(|_| time(self.slow) / time(self.cured)).collect());
        (self.prepare)();
        let explain = ["explain", "--prove", "--budget", "8s", "--json", "proof.json", "--"];
        succeed(iocause(dir).args(explain).args(self.slow.split(' ')));
        let result = read_json(&dir.join("proof.json"));
        let finding = result["findings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|found| found["cause"] == self.cause);
        let proof = &finding.expect("the cause is found")["proof"];
        let arm = proof["arms"]
            .as_array()
            .unwrap()
            .iter()
            .find(|arm| arm["name"].as_str().unwrap().starts_with(self.arm));
        let arm = arm.expect("the arm is run");
        let proved = arm["time_saved_share"]["mean"].as_f64().unwrap() * 100.0;
        let (real, outcome) = ((1.0 - real.recip()) * 100.0, &proof["outcome"]);
        let bound = if arm["is_lower_bound"] == true { "at least " } else { "" };
        println!(
            "  {}\n    {}, {}: {outcome}, the proof saves {bound}{proved:.0}%, the real change {real:.0}%",
            self.cured, self.cause, self.arm
        );
    }
}

pub fn proof_gain() {
    let dir = scratch();
    let dir = dir.path();
    let dd =
        |options: &str| format!("dd if=/dev/zero of=data {options} iflag=count_bytes count=16M");
    let (slow, prepare) =
        (&dd("bs=1448 conv=notrunc,fsync"), &|| cold_file(&dir.join("data"), 16 << 20));
    let cause = "read-before-write";
    Trial { cause, arm: "aligned", prepare, slow, cured: &dd("bs=4096 conv=notrunc,fsync") }
        .show(dir);
    Trial { cause, arm: "larger", prepare, slow, cured: &dd("bs=1M conv=notrunc,fsync") }.show(dir);

    let inserts = "insert into t values (randomblob(100));\n".repeat(100);
    fs::write(dir.join("each.sql"), inserts.repeat(4)).unwrap();
    let batches = format!("begin;\n{inserts}commit;\n");
    fs::write(dir.join("batched.sql"), batches.repeat(4)).unwrap();
    let prepare = &|| {
        succeed(&mut shell(
            dir,
            "sqlite3 db 'pragma journal_mode=wal; drop table if exists t; create table t(a)'",
        ));
        evict(&dir.join("db"));
    };
    let (slow, cured) = ("sqlite3 -init each.sql db .quit", "sqlite3 -init batched.sql db .quit");
    Trial { cause: "sync-storm", arm: "batched", prepare, slow, cured }.show(dir);
    fs::write(dir.join("lax.sql"), format!("pragma synchronous=normal;\n{}", inserts.repeat(4)))
        .unwrap();
    let cured = "sqlite3 -init lax.sql db .quit";
    Trial { cause: "sync-storm", arm: "batched", prepare, slow, cured }.show(dir);

    fs::write(dir.join("logger.c"), LOGGER).unwrap();
    succeed(&mut shell(dir, "cc -O1 -w -o logger logger.c"));
    let prepare = &|| cold_file(&dir.join("journal"), 0);
    Trial {
        cause: "sync-storm",
        arm: "batched",
        prepare,
        slow: "./logger 1",
        cured: "./logger 100",
    }
    .show(dir);
}

/// Computes a record, appends it, and flushes after every so many.
const LOGGER: &str = r#"
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
int main(int count, char **words) {
    int journal = open("journal", O_WRONLY | O_APPEND), batch = atoi(words[1]);
    long record[16] = {0};
    for (int n = 1; n <= 1000; n++) {
        for (int step = 0; step < 2000; step++) record[step % 16] += random();
        write(journal, record, sizeof record);
        if (n % batch == 0) fdatasync(journal);
    }
}
"#;
