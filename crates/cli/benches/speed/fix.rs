//! What `iocause fix` gains, and what it costs where it cannot help.

use crate::pair::{Side, compare, iocause, median, seconds};
use iocause_runner::lab::Lab;
use iocause_sys::environment::device_directory;
use iocause_testkit::{cold_file, compile_c, evict, scratch, succeed, warm_file};
use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const FILE_BYTES: u64 = 128 << 20;
const ROUNDS: usize = 9;
const NOBODY: u32 = 65_534;
const DD: &str = "dd if=/dev/zero of=data bs=1448 count=92691 conv=notrunc,fsync";
const FIX: &str = "./iocause fix --";
const COALESCE: &str = "./iocause fix --coalesce data --";

/// Requests and bytes read, and bytes written, by the whole device.
fn device_counts(dir: &Path) -> [f64; 3] {
    let stat =
        device_directory(dir).and_then(|device| fs::read_to_string(device.join("stat")).ok());
    let stat = stat.expect("a block device under the benchmark's directory");
    let fields: Vec<f64> = stat.split_whitespace().map(|field| field.parse().unwrap()).collect();
    [fields[0], fields[2] * 512.0, fields[6] * 512.0]
}

fn command(dir: &Path, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(dir);
    command
}

/// Compares times, then prints the device's median counts. `prepare` and `run` get a side's prefix.
fn contrast(
    dir: &Path,
    (title, rounds): (&str, usize),
    prefixes: &[(&str, &str)],
    prepare: &dyn Fn(&str),
    run: &dyn Fn(&str) -> f64,
) {
    let mut counts = vec![Vec::new(); prefixes.len()];
    let mut runs: Vec<_> = (prefixes.iter().zip(&mut counts))
        .map(|((name, prefix), counts)| {
            move || {
                prepare(name);
                let before = device_counts(dir);
                let seconds = run(prefix);
                succeed(&mut command(dir, "sync -f ."));
                let after = device_counts(dir);
                counts.push([0, 1, 2].map(|field| after[field] - before[field]));
                seconds
            }
        })
        .collect();
    let mut sides: Vec<Side> =
        prefixes.iter().zip(&mut runs).map(|((name, _), run)| (*name, run as _)).collect();
    compare(title, "s", rounds, &mut sides);
    for ((name, _), counts) in prefixes.iter().zip(&counts) {
        let [requests, read, written] =
            [0, 1, 2].map(|field| median(counts.iter().map(|round| round[field]).collect()));
        let [read_kib, written_kib] = [read / 1024.0, written / 1024.0];
        println!(
            "  {name:<32} read {read_kib:.0} KiB in {requests:.0} requests, wrote {written_kib:.0} KiB"
        );
    }
}

/// Puts iocause, `./scan` and a file of written data in `dir`, where any user can reach them.
fn furnish(dir: &Path, file_bytes: u64) {
    succeed(Command::new("install").arg(env!("CARGO_BIN_EXE_iocause")).arg(dir));
    compile_c(dir, "scan", include_str!("../../tests/fix/programs/scan.c"), &[]);
    cold_file(&dir.join("data"), file_bytes);
    succeed(&mut command(dir, "sync -f ."));
}

fn overwrite_in(dir: &Path, title: &str, rounds: usize, file_bytes: u64) {
    furnish(dir, file_bytes);
    let data = dir.join("data");
    let prepare = |side: &str| {
        evict(&data);
        if side == "warm" {
            std::io::copy(&mut fs::File::open(&data).unwrap(), &mut std::io::sink()).unwrap();
        }
    };
    let dd = DD.replace("92691", &(file_bytes / 1448).to_string());
    let sides = [("warm", ""), ("cold", ""), ("cold, fix", FIX), ("cold, --coalesce", COALESCE)];
    let run = |prefix: &str| seconds(&mut command(dir, &format!("{prefix} {dd}")));
    contrast(dir, (title, rounds), &sides, &prepare, &run);
}

pub fn overwrite() {
    overwrite_in(scratch().path(), "dd bs=1448 over 128 MiB", ROUNDS, FILE_BYTES);
}

fn overwrite_in_lab(spec: &str, rounds: usize, file_bytes: u64) {
    let parent = scratch();
    let lab = Lab::create(&spec.parse().unwrap(), parent.path()).unwrap();
    let title = format!("dd bs=1448 over {} MiB, lab {spec}", file_bytes >> 20);
    overwrite_in(lab.path(), &title, rounds, file_bytes);
}

pub fn overwrite_on_other_filesystems() {
    overwrite_in_lab("fs=xfs", 3, FILE_BYTES);
    overwrite_in_lab("fs=btrfs", 3, FILE_BYTES);
}

pub fn overwrite_on_emulated_disk() {
    overwrite_in_lab("disk=hdd", 3, FILE_BYTES / 4);
}

fn with_and_without(dir: &Path, title: &str, rounds: usize, run: &dyn Fn(&str) -> f64) {
    let prepare = |_: &str| evict(&dir.join("data"));
    contrast(dir, (title, rounds), &[("unaided", ""), ("fix", FIX)], &prepare, run);
}

pub fn programs() {
    let scratch = scratch();
    let dir = scratch.path();
    furnish(dir, FILE_BYTES / 2);
    fs::write(dir.join("writer.go"), include_str!("../../tests/fix/programs/writer.go")).unwrap();
    succeed(&mut command(dir, "go build writer.go"));
    let busybox = format!("busybox {}", DD.replace("92691", "46345"));
    for (title, line) in [
        ("static busybox dd, 64 MiB", &*busybox),
        ("a Go writer, 64 MiB", "./writer data"),
        ("a backward scan of 8 KiB preads, 64 MiB", "./scan data read 8192 -8192"),
        ("a 4 KiB pread in every 32 KiB, 64 MiB", "./scan data read 4096 32768"),
    ] {
        with_and_without(dir, title, 3, &|prefix| {
            seconds(&mut command(dir, &format!("{prefix} {line}")))
        });
    }
    let pwrites = "./scan data write 1448 1448 fsync";
    with_and_without(dir, "pwrite as an ordinary user, 64 MiB", 3, &|prefix| {
        seconds(command(dir, &format!("{prefix} {pwrites}")).uid(NOBODY).gid(NOBODY))
    });
    with_and_without(dir, "pwrite, attached with --pid after its start, 64 MiB", 3, &|prefix| {
        let start = Instant::now();
        let mut writer = command(dir, pwrites).stdout(Stdio::null()).spawn().unwrap();
        if !prefix.is_empty() {
            succeed(iocause(dir).args(["fix", "--pid", &writer.id().to_string()]));
        }
        assert!(writer.wait().unwrap().success());
        start.elapsed().as_secs_f64()
    });
    sqlite(dir);
}

fn sqlite(dir: &Path) {
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60000) \
                INSERT INTO t SELECT randomblob(800) FROM n;";
    let prepare = |_: &str| {
        fs::remove_file(dir.join("data")).unwrap();
        let setup = "PRAGMA page_size = 1024; PRAGMA secure_delete = 0; CREATE TABLE t(x);";
        succeed(command(dir, "sqlite3 data").arg(format!("{setup} {fill} DELETE FROM t;")));
        evict(&dir.join("data"));
    };
    let run = |prefix: &str| seconds(command(dir, &format!("{prefix} sqlite3 data")).arg(fill));
    let title = "sqlite3 with 1 KiB pages, 60,000 rows into freed pages";
    contrast(dir, (title, 3), &[("unaided", ""), ("fix", FIX)], &prepare, &run);
}

pub fn network() {
    let scratch = scratch();
    let dir = scratch.path();
    furnish(dir, FILE_BYTES / 2);
    let run = |prefix: &str| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut wire = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let start = Instant::now();
        let mut send =
            iocause(dir).args(["send", "64m", "1"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut sent = send.stdout.take().unwrap();
        // Loopback's segments are whole pages, which a real network's are not.
        let relay = std::thread::spawn(move || {
            let mut burst = [0; 45 * 1448];
            while let len @ 1.. = sent.read(&mut burst).unwrap() {
                wire.write_all(&burst[..len]).unwrap();
            }
        });
        let mut receive = command(dir, &format!("{prefix} ./iocause receive data 64m 1"));
        succeed(receive.stdin(OwnedFd::from(listener.accept().unwrap().0)));
        relay.join().unwrap();
        assert!(send.wait().unwrap().success());
        start.elapsed().as_secs_f64()
    };
    let sides = [("unaided", ""), ("fix", FIX), ("--coalesce", COALESCE)];
    let prepare = |_: &str| evict(&dir.join("data"));
    contrast(dir, ("send | receive over TCP, 64 MiB", ROUNDS), &sides, &prepare, &run);
}

fn harmless(workloads: &[(&str, &str)]) {
    let scratch = scratch();
    let dir = scratch.path();
    furnish(dir, 2 * FILE_BYTES);
    let prepare = |_: &str| {
        warm_file(&dir.join("log"), 0);
        evict(&dir.join("data"));
    };
    let sides = [("unaided", ""), ("fix", FIX), ("--coalesce", "./iocause fix --coalesce . --")];
    for (title, line) in workloads {
        let run = |prefix: &str| seconds(&mut command(dir, &format!("{prefix} {line}")));
        contrast(dir, (title, 25), &sides, &prepare, &run);
    }
}

pub fn harmless_when_healthy() {
    harmless(&[
        ("aligned 4 KiB overwrites, 256 MiB", "./scan data write 4096 4096"),
        ("a forward scan of 1,000 B preads, 256 MiB", "./scan data read 1000 1000"),
        (
            "appends of 200 B, 50 MB",
            "dd if=/dev/zero of=log bs=200 count=250000 conv=notrunc oflag=append",
        ),
    ]);
}

pub fn harmless_when_random() {
    harmless(&[
        ("10,000 random 4 KiB reads", "./scan data read 4096 0"),
        ("10,000 random 512 B writes", "./scan data write 512 0"),
        ("direct 64 KiB writes, 256 MiB", "./scan data write 65536 65536 direct"),
    ]);
}
