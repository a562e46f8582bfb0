//! `CachedFile` beside the kernel alone.

use crate::pair::compare;
use iocause_cache::{CachedFile, Options};
use iocause_core::disk::DiskCosts;
use iocause_runner::lab::Lab;
use iocause_runner::trial;
use iocause_runner::trial::{Observe, TrialOptions};
use iocause_testkit::{cold_file, evict, scratch, warm_file};
use iocause_workload::Params;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Instant;

const MIB: u64 = 1 << 20;

fn plain(path: &Path) -> File {
    File::options().read(true).write(true).open(path).expect("open")
}

fn cached(path: &Path, is_direct: bool) -> CachedFile {
    Options::new().direct(is_direct).open(path).expect("open")
}

/// From open to close, on a cold file.
fn cold_seconds(path: &Path, work: impl FnOnce()) -> f64 {
    evict(path);
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn overwrite() {
    const SIZE: u64 = 128 * MIB;
    fn fill<W: Write>(mut out: W, write_bytes: u64) -> W {
        let data = vec![0x5a; write_bytes as usize];
        for offset in (0..SIZE).step_by(data.len()) {
            out.write_all(&data[..write_bytes.min(SIZE - offset) as usize]).expect("write");
        }
        out
    }
    let dir = scratch();
    let path = &dir.path().join("data");
    cold_file(path, SIZE);
    let kernel = |bytes| cold_seconds(path, || fill(plain(path), bytes).sync_all().expect("sync"));
    let buffered = |capacity| {
        cold_seconds(path, || {
            let out = fill(BufWriter::with_capacity(capacity, plain(path)), 1448);
            out.into_inner().expect("flush").sync_all().expect("sync");
        })
    };
    let library = |is_direct| {
        cold_seconds(path, || fill(cached(path, is_direct), 1448).sync().expect("sync"))
    };
    compare(
        "Overwrite a cold 128 MiB file, then fsync",
        "s",
        15,
        &mut [
            ("kernel, aligned 1 MiB", &mut || kernel(MIB)),
            ("kernel, 1,448 B", &mut || kernel(1448)),
            ("BufWriter of 8 KiB, 1,448 B", &mut || buffered(8 << 10)),
            ("BufWriter of 1 MiB, 1,448 B", &mut || buffered(1 << 20)),
            ("CachedFile, 1,448 B", &mut || library(false)),
            ("CachedFile direct, 1,448 B", &mut || library(true)),
        ],
    );
}

pub fn rewrite() {
    const SIZE: u64 = 64 * MIB;
    fn rewrite<F: FileExt>(file: F) -> F {
        let mut chunk = [0; 16 << 10];
        for offset in (0..SIZE).step_by(chunk.len()) {
            file.read_exact_at(&mut chunk, offset).expect("read");
            chunk[0] ^= 1;
            file.write_all_at(&chunk, offset).expect("write");
        }
        file
    }
    let dir = scratch();
    let lab = Lab::create(&"disk=hdd".parse().expect("a lab"), dir.path()).expect("a lab, as root");
    let path = &lab.path().join("data");
    cold_file(path, SIZE);
    let rate = |work: &dyn Fn()| (SIZE / MIB) as f64 / cold_seconds(path, work);
    compare(
        "Bonnie's rewrite of 64 MiB on the emulated disk, then fsync",
        "MiB/s",
        3,
        &mut [
            ("half the transfer rate", &mut || {
                DiskCosts::HDD.bytes_per_second as f64 / (2 * MIB) as f64
            }),
            ("kernel", &mut || rate(&|| rewrite(plain(path)).sync_all().expect("sync"))),
            ("CachedFile", &mut || rate(&|| rewrite(cached(path, false)).sync().expect("sync"))),
            ("CachedFile direct", &mut || {
                rate(&|| rewrite(cached(path, true)).sync().expect("sync"))
            }),
        ],
    );
}

pub fn hit() {
    const SIZE: u64 = 16 * MIB;
    const READS: u64 = 200_000;
    fn nanos_each(file: &impl FileExt, buffer: &mut [u8]) -> f64 {
        let (start, len) = (Instant::now(), buffer.len() as u64);
        for turn in 0..READS {
            let scattered = turn.wrapping_mul(turn).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            file.read_exact_at(buffer, scattered % (SIZE / len) * len).expect("read");
        }
        start.elapsed().as_nanos() as f64 / READS as f64
    }
    let dir = scratch();
    let path = &dir.path().join("data");
    warm_file(path, SIZE);
    let (kernel, library) = (plain(path), cached(path, false));
    nanos_each(&library, &mut [0; 4096]);
    for len in [64, 4096, 65536] {
        compare(
            &format!("Random reads of {len} bytes from a cached 16 MiB file"),
            "ns",
            5,
            &mut [
                ("pread", &mut || nanos_each(&kernel, &mut vec![0; len])),
                ("CachedFile", &mut || nanos_each(&library, &mut vec![0; len])),
            ],
        );
    }
}

/// `IOCAUSE_BENCH_WORKLOADS`, such as `bonnie phases=read;postmark`, replaces the built-ins' defaults.
pub fn builtins() {
    let dir = scratch();
    let defaults = || {
        iocause_experiment::builtins::ALL
            .iter()
            .map(|builtin| builtin.name)
            .collect::<Vec<_>>()
            .join(";")
    };
    for case in std::env::var("IOCAUSE_BENCH_WORKLOADS").unwrap_or_else(|_| defaults()).split(';') {
        let seconds = |layer: &str| {
            let mut words = case.split_whitespace();
            let builtin = words
                .next()
                .and_then(iocause_experiment::builtins::find)
                .expect("a built-in's name");
            let settings = words
                .map(|word| word.split_once('=').expect("KEY=VALUE"))
                .chain([("layer", layer)]);
            let settings: Vec<_> =
                settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
            let workload = builtin.build(Params::new(settings)).expect("valid settings");
            let options =
                TrialOptions { observe: Observe::Nothing, ..TrialOptions::new(dir.path()) };
            let trial = trial::run(&workload, &options).expect("a trial");
            assert_eq!(trial.stopped, None);
            trial.seconds
        };
        compare(
            case,
            "s",
            5,
            &mut [
                ("layer=none", &mut || seconds("none")),
                ("layer=cached", &mut || seconds("cached")),
                ("layer=cached-direct", &mut || seconds("cached-direct")),
            ],
        );
    }
}
