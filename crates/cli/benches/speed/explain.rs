//! What watching with BPF costs.

use crate::pair::{compare, iocause, seconds};
use iocause_testkit::{cold_file, compile_c, read_json, scratch, succeed, warm_file};
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

/// The loop times itself, so that start-up is measured apart.
const CALL_LOOP: &str = r#"
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
static char block[8192];
static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + t.tv_nsec / 1e9; }
int main(int count, char **words) {
    int file = open("hot", O_RDWR);
    double start = now();
    for (long turn = 0, turns = atol(words[1]); turn < turns; turn++) {
        long offset = turn * 5 % 8 * sizeof block;
        if (lseek(file, offset, SEEK_SET) < 0 || read(file, block, sizeof block) < 0) return 1;
        if (lseek(file, offset, SEEK_SET) < 0 || write(file, block, sizeof block) < 0) return 1;
    }
    printf("%f", (now() - start) / atol(words[1]) * 1e6);
}"#;

fn unwatched(dir: &Path, line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().expect("a program"));
    command.args(words).current_dir(dir);
    command
}

fn watched(dir: &Path, line: &str) -> Command {
    let mut command = iocause(dir);
    command
        .args(["explain", "--tracer", "bpf", "--json", "result.json", "--"])
        .args(line.split(' '));
    command
}

fn printed_figure(mut command: Command) -> f64 {
    String::from_utf8_lossy(&succeed(&mut command).stdout).trim().parse().expect("a number")
}

/// The kernel's own cost for having the tracepoints on, which no tracer of calls can go below.
fn beside_a_watch(dir: &Path, line: &str) -> f64 {
    let mut watch = watched(dir, "cat");
    watch.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut watch = watch.spawn().expect("a watch");
    writeln!(watch.stdin.as_ref().expect("a pipe")).expect("a line for cat");
    watch.stdout.as_mut().expect("a pipe").read_exact(&mut [0]).expect("cat's echo");
    let figure = printed_figure(unwatched(dir, line));
    assert!(watch.wait().expect("its end").success());
    figure
}

pub fn calls() {
    let scratch = scratch();
    let dir = scratch.path();
    compile_c(dir, "loop", CALL_LOOP, &[]);
    warm_file(&dir.join("hot"), 64 << 10);
    let mut lost_events = 0;
    let mut watch = || {
        let figure = printed_figure(watched(dir, "./loop 250000"));
        lost_events +=
            read_json(&dir.join("result.json"))["lost_events"].as_u64().expect("a count");
        figure
    };
    compare(
        "Cached lseek, read, lseek, write of 8 KiB",
        "µs",
        9,
        &mut [
            ("unwatched", &mut || printed_figure(unwatched(dir, "./loop 250000"))),
            ("beside a watched program", &mut || beside_a_watch(dir, "./loop 250000")),
            ("iocause explain", &mut watch),
            ("strace -f", &mut || {
                printed_figure(unwatched(dir, "strace -f -o /dev/null ./loop 2000"))
            }),
        ],
    );
    println!("  lost events: {lost_events}");
}

pub fn start_up_and_memory() {
    let scratch = scratch();
    let dir = scratch.path();
    compare(
        "Start-up and report",
        "s",
        9,
        &mut [
            ("true", &mut || seconds(&mut unwatched(dir, "true"))),
            ("iocause explain -- true", &mut || seconds(&mut watched(dir, "true"))),
        ],
    );
    compile_c(dir, "loop", CALL_LOOP, &[]);
    warm_file(&dir.join("hot"), 64 << 10);
    // The shell is iocause's child, and so can read its peak memory just before the end.
    std::fs::write(dir.join("measure"), "./loop 2500000 >&2; grep VmHWM /proc/$PPID/status")
        .expect("a script");
    let peak = succeed(&mut watched(dir, "sh measure")).stdout;
    let lost_events = &read_json(&dir.join("result.json"))["lost_events"];
    println!(
        "Ten million calls: {}, {lost_events} lost events",
        String::from_utf8_lossy(&peak).trim()
    );
}

pub fn io_bound() {
    let scratch = scratch();
    let dir = scratch.path();
    let archive =
        "mkdir files; seq 5000 | split -l 1 -a 3 - files/; tar cf files.tar files; rm -r files";
    succeed(Command::new("sh").args(["-ec", archive]).current_dir(dir));
    let timer = "start=$(date +%s%N); \"$@\"; echo $(( ($(date +%s%N) - start) / 1000 ))e-3";
    std::fs::write(dir.join("timed"), timer).expect("a script");
    for line in [
        "dd if=/dev/zero of=data bs=1000 count=16777 conv=notrunc",
        "dd if=/dev/zero of=data bs=512 count=2000 oflag=dsync",
        "dd if=data of=/dev/null bs=4k iflag=direct",
        "tar xf files.tar",
    ] {
        let run = |start: fn(&Path, &str) -> Command| {
            cold_file(&dir.join("data"), 16 << 20);
            let _ = std::fs::remove_dir_all(dir.join("files"));
            printed_figure(start(dir, &format!("sh -e timed {line}")))
        };
        compare(
            line,
            "ms",
            25,
            &mut [("unwatched", &mut || run(unwatched)), ("iocause explain", &mut || run(watched))],
        );
    }
}
