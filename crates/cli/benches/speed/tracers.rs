//! What the tracers that need no root cost: `ptrace` beside strace, and `proc` beside no tracer.

use crate::pair::{compare, iocause, seconds};
use iocause_testkit::{cold_file, compile_c, scratch, succeed, warm_file};
use std::path::Path;
use std::process::Command;

const MIB: u64 = 1 << 20;

/// Updates cached 8 KiB blocks. Its argument is the number of turns.
const UPDATE_LOOP: &str = r#"
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
int main(int count, char **words) {
    static char block[8192];
    int fd = open("data", O_RDWR);
    for (long turn = atol(words[1]); turn > 0; turn--) {
        off_t at = turn % 8 * sizeof block;
        if (pread(fd, block, sizeof block, at) < 0 || pwrite(fd, block, sizeof block, at) < 0) return 1;
    }
}
"#;

/// The calls of these programs that the ptrace tracer stops at, so that strace does no more than it.
const SAME_CALLS: &str = "trace=read,write,pread64,pwrite64,openat,close,newfstatat,fsync,utimensat,fchmod,fchown,mkdirat";

fn run(mut wrapper: Command, dir: &Path, line: &str) -> f64 {
    seconds(wrapper.current_dir(dir).args(line.split(' ')))
}

fn explain(dir: &Path, tracer: &str) -> Command {
    let mut command = iocause(dir);
    command.args(["explain", "--tracer", tracer, "--"]);
    command
}

pub fn ptrace() {
    let scratch = scratch();
    let dir = scratch.path();
    compile_c(dir, "update", UPDATE_LOOP, &[]);
    let pack =
        "mkdir tree; head -c 100000 /dev/zero | split -b 100 -a 4 - tree/; tar cf all.tar tree";
    succeed(Command::new("sh").args(["-c", pack]).current_dir(dir));
    let strace = || {
        let mut command = Command::new("strace");
        command.args(["-f", "--seccomp-bpf", "-e", SAME_CALLS, "-o", "/dev/null"]);
        command
    };
    for line in [
        "./update 5000",
        "dd if=data of=copy bs=1 count=5000",
        "dd if=/dev/zero of=data bs=1000 count=4000 conv=notrunc",
        "tar xf all.tar",
    ] {
        let side = |wrapper| {
            let _ = std::fs::remove_dir_all(dir.join("tree"));
            cold_file(&dir.join("data"), 8 * MIB);
            run(wrapper, dir, line)
        };
        compare(
            line,
            "s",
            5,
            &mut [
                ("strace -f --seccomp-bpf", &mut || side(strace())),
                ("iocause, ptrace", &mut || side(explain(dir, "ptrace"))),
            ],
        );
    }
}

pub fn sampler() {
    let scratch = scratch();
    let dir = scratch.path();
    compile_c(dir, "update", UPDATE_LOOP, &[]);
    type Case = (&'static str, fn(&Path, u64));
    let cases: [Case; 4] = [
        ("./update 200000", warm_file),
        ("dd if=data of=copy bs=1 count=250000", warm_file),
        ("dd if=/dev/zero of=data bs=1000 count=33000 conv=notrunc", cold_file),
        ("dd if=/dev/zero of=data bs=512 count=3000 oflag=dsync conv=notrunc", warm_file),
    ];
    for (line, prepare) in cases {
        let side = |wrapper| {
            prepare(&dir.join("data"), 32 * MIB);
            run(wrapper, dir, line)
        };
        compare(
            line,
            "s",
            11,
            &mut [
                ("alone", &mut || side(Command::new("env"))),
                ("iocause, proc", &mut || side(explain(dir, "proc"))),
            ],
        );
    }
    own_cpu_share(dir);
}

/// The machine's noise is larger than the sampler's effect, so its own CPU time is shown too.
fn own_cpu_share(dir: &Path) {
    let cpu_ns = r#"cut -d" " -f1 /proc/$PPID/schedstat"#;
    for copies in [1, 32] {
        let storm = "timeout 3 dd if=/dev/zero of=data$i bs=512 oflag=dsync";
        let script =
            format!("{cpu_ns}; for i in $(seq {copies}); do {storm} & done; wait; {cpu_ns}");
        let output = succeed(explain(dir, "proc").args(["sh", "-c", &script]));
        let readings = String::from_utf8_lossy(&output.stdout);
        let readings: Vec<f64> = readings.lines().filter_map(|line| line.parse().ok()).collect();
        let percent = (readings[1] - readings[0]) / 3e9 * 100.0;
        println!("the sampler's own time with {copies} of dd flushing: {percent:.1}% of one CPU");
    }
}
