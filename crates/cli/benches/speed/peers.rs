//! iocause beside fio, PostMark and bonnie++, each given the same arguments as its `compat` twin.

use crate::pair::{Side, compare, iocause, seconds, seconds_and_peak_bytes};
use iocause_core::units::MIB;
use iocause_sys::page_cache;
use iocause_testkit::{assert_near, need_program, scratch, succeed, warm_file};
use serde_json::Value;
use std::cell::RefCell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

const ROUNDS: usize = 9;
const DATA_BYTES: u64 = 512 * MIB;
const RANDOM_READS: &str = "--name=job --filename=data --size=512m --rw=randread --bs=4k \
                            --time_based --runtime=500ms --output-format=json";

/// A name, and the words that start a program that takes fio's arguments.
struct Fio(String, Vec<PathBuf>);

impl Fio {
    /// The system's fio, the one in `NEWER_FIO`, and ours.
    fn all() -> Vec<Self> {
        let newer = std::env::var_os("NEWER_FIO").map(PathBuf::from);
        if newer.is_none() {
            println!("Set NEWER_FIO to the path of a second fio to compare with that too.");
        }
        let named = |program: PathBuf| {
            let version = succeed(Command::new(&program).arg("--version")).stdout;
            Self(String::from_utf8_lossy(&version).trim().to_owned(), vec![program])
        };
        let ours = [env!("CARGO_BIN_EXE_iocause"), "compat", "fio"].map(PathBuf::from);
        let theirs = [Some("fio".into()), newer].into_iter().flatten().map(named);
        theirs.chain([Self("iocause".to_owned(), ours.into())]).collect()
    }

    fn command(&self, dir: &Path, arguments: &str) -> Command {
        let mut command = Command::new(&self.1[0]);
        command.current_dir(dir).args(&self.1[1..]).args(arguments.split_whitespace());
        command
    }

    fn random_reads(&self, dir: &Path, options: &str) -> Rates {
        let output = succeed(&mut self.command(dir, &format!("{RANDOM_READS} {options}")));
        let result: Value = serde_json::from_slice(&output.stdout).expect("fio's JSON");
        let figure =
            |pointer| result["jobs"][0].pointer(pointer).and_then(Value::as_f64).expect(pointer);
        assert!(figure("/read/clat_ns/N") > 0.0, "{} recorded no latency", self.0);
        let (iops, cpu_share) =
            (figure("/read/iops"), (figure("/usr_cpu") + figure("/sys_cpu")) / 100.0);
        Rates { millions_a_second: iops / 1e6, cpu_us_each: cpu_share / iops * 1e6 }
    }
}

struct Rates {
    millions_a_second: f64,
    cpu_us_each: f64,
}

fn names(fios: &[Fio]) -> Vec<&str> {
    fios.iter().map(|fio| fio.0.as_str()).collect()
}

/// The limit for `psync`, in millions a second: each block once, with no clock and no counts.
fn bare_loop(data: &Path) -> f64 {
    #[repr(align(4096))]
    struct Page([u8; 4096]);
    let (file, mut page) = (File::open(data).expect("the data"), Page([0; 4096]));
    let (blocks, start) = (DATA_BYTES / 4096, Instant::now());
    let mut block = 0;
    for _ in 0..3 * blocks {
        block = (block * 1_664_525 + 1_013_904_223) % blocks;
        rustix::io::pread(&file, &mut page.0[..], block * 4096).expect("a read");
    }
    (3 * blocks) as f64 / start.elapsed().as_secs_f64() / 1e6
}

fn compare_fios(
    title: &str,
    unit: &str,
    rounds: usize,
    names: &[&str],
    measure: impl Fn(usize) -> f64,
) {
    let measure = &measure;
    let mut runs: Vec<_> = (0..names.len()).map(|index| move || measure(index)).collect();
    let sides = names.iter().zip(&mut runs).map(|(name, run)| (*name, run as _));
    compare(title, unit, rounds, &mut sides.collect::<Vec<Side>>());
}

fn random_reads(jobs: &[(&str, &str)], shows_cpu: bool) {
    if !need_program("fio") {
        return;
    }
    let (dir, fios) = (scratch(), Fio::all());
    let data = dir.path().join("data");
    warm_file(&data, DATA_BYTES);
    for (title, options) in jobs {
        let cpu_figures = RefCell::new(vec![Vec::new(); fios.len()]);
        let mut sides = names(&fios);
        sides.extend(title.starts_with("psync").then_some("a bare loop"));
        compare_fios(title, "M/s", ROUNDS, &sides, |index| {
            // A kernel may reclaim idle pages even when memory is plentiful.
            if title.contains("cached") {
                let cached_bytes = page_cache::warm(&File::open(&data).expect("the data"));
                assert_near(cached_bytes.expect("warm the data").unwrap_or(0), DATA_BYTES, 0.005);
            }
            let Some(fio) = fios.get(index) else { return bare_loop(&data) };
            let rates = fio.random_reads(dir.path(), options);
            cpu_figures.borrow_mut()[index].push(rates.cpu_us_each);
            rates.millions_a_second
        });
        if shows_cpu {
            let recall = |index: usize| cpu_figures.borrow_mut()[index].remove(0);
            compare_fios("  CPU for each read, in those runs", "µs", ROUNDS, &sides, recall);
        }
    }
}

pub fn cached() {
    let batched = "--ioengine=io_uring --invalidate=0 --iodepth=32 --iodepth_batch_submit=32 \
                   --iodepth_batch_complete_min=1 --iodepth_batch_complete_max=32 --fixedbufs \
                   --registerfiles";
    let jobs = [
        ("null engine", "--ioengine=null --invalidate=0"),
        ("psync, cached", "--ioengine=psync --invalidate=0"),
        ("io_uring, cached, depth 32, batched", batched),
    ];
    random_reads(&jobs, false);
}

pub fn direct() {
    let jobs = [
        ("libaio, direct, depth 32", "--ioengine=libaio --direct=1 --iodepth=32"),
        ("io_uring, direct, depth 32", "--ioengine=io_uring --direct=1 --iodepth=32"),
    ];
    random_reads(&jobs, true);
}

pub fn start_up() {
    if !need_program("fio") {
        return;
    }
    let (dir, fios) = (scratch(), Fio::all());
    let trivial = |index: usize| fios[index].command(dir.path(), "--name=job --size=4k --rw=read");
    compare_fios("one 4 KiB read, start to exit", "ms", 9, &names(&fios), |index| {
        seconds(&mut trivial(index)) * 1e3
    });
    compare_fios("its peak memory", "MB", 3, &names(&fios), |index| {
        seconds_and_peak_bytes(&mut trivial(index)).1 / 1e6
    });
}

/// Times `program` and its twin from start to exit, each after earlier write-back has settled.
fn twins(title: &str, rounds: usize, program: &str, dir: &Path, arguments: &str) {
    if !need_program(program) {
        return;
    }
    let time = |command: &mut Command| {
        rustix::fs::syncfs(File::open(dir).expect("scratch")).expect("settle");
        seconds(command.current_dir(dir).args(arguments.split_whitespace()))
    };
    let mut theirs = || time(&mut Command::new(program));
    let mut ours = || time(iocause(dir).args(["compat", program]));
    compare(title, "s", rounds, &mut [(program, &mut theirs), ("iocause", &mut ours)]);
}

pub fn postmark() {
    let dir = scratch();
    let config = "set number 5000\nset transactions 20000\nrun\nquit\n";
    std::fs::write(dir.path().join("config"), config).expect("write the config");
    twins("5,000 files and 20,000 transactions", 15, "postmark", dir.path(), "config");
}

pub fn bonnie() {
    let user = if rustix::process::geteuid().is_root() { "-u root" } else { "" };
    let arguments = format!("-d . -s 256 -r 128 -n 16 -q {user}");
    twins("a 256 MiB file and 16,384 small ones", 3, "bonnie++", scratch().path(), &arguments);
}
