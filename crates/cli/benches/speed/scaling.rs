//! What ten times the input costs each reader.

use crate::pair::{iocause, median, seconds_and_peak_bytes};
use iocause_testkit::scratch;
use std::fs::File;
use std::io::{BufWriter, Write};

const ROUNDS: usize = 5;

/// What is counted, the smaller count, the command, the input's first line, and its nth piece.
type Case = (&'static str, u64, &'static str, &'static str, fn(u64) -> String);

const PLAN: &str = "run input --plan";
const EXPLAIN: &str = "explain --trace input";
const IOLOG: &str = "fio version 2 iolog";
const CASES: [Case; 8] = [
    ("fio settings", 20_000, PLAN, "[a]", |n| format!("size={}k", 4 + n)),
    ("fio jobs of 100 files", 400, PLAN, "", |n| format!("[j{n}]\nsize=1m\nnrfiles=100")),
    ("PostMark commands", 50_000, PLAN, "set seed 1", |n| format!("set number {}", 1 + n % 99)),
    ("strace calls", 200_000, EXPLAIN, "open(\"/f\", O_RDWR) = 3", strace_call),
    ("strace files", 30_000, EXPLAIN, "", strace_file),
    ("strace files, replayed", 10_000, PLAN, "", strace_file),
    ("iolog calls", 200_000, EXPLAIN, IOLOG, |n| format!("/f write {} 100", n % 9973 * 8192)),
    ("iolog files", 30_000, EXPLAIN, IOLOG, |n| format!("/f{n} add\n/f{n} write 0 100")),
];

fn strace_call(n: u64) -> String {
    format!("pwrite64(3, \"x\"..., 100, {}) = 100", n % 9973 * 8192)
}

fn strace_file(n: u64) -> String {
    format!("open(\"/f{n}\", O_RDWR) = 3\n{}\nclose(3) = 0", strace_call(0))
}

pub fn run() {
    for (name, count, arguments, head, piece) in CASES {
        let dirs = [count, 10 * count].map(|count| {
            let dir = scratch();
            // Written as it is made, since a child's peak memory starts from this process's.
            let mut input = BufWriter::new(File::create(dir.path().join("input")).unwrap());
            let lines = std::iter::once(head.to_owned()).chain((0..count).map(piece));
            lines.for_each(|line| writeln!(input, "{line}").unwrap());
            input.flush().unwrap();
            dir
        });
        let round = |_| {
            dirs.each_ref()
                .map(|dir| seconds_and_peak_bytes(iocause(dir.path()).args(arguments.split(' '))))
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        let ratio = median(rounds.iter().map(|[small, large]| large.0 / small.0).collect());
        let seconds = median(rounds.iter().map(|[_, large]| large.0).collect());
        let [small_mb, large_mb] = rounds[0].map(|(_, peak_bytes)| peak_bytes / 1e6);
        println!(
            "  {name:<24} {count:>7} and ten times that: {seconds:.2} s, {ratio:.1} times as long; \
             {small_mb:.0} and {large_mb:.0} MB"
        );
    }
}
