//! What the `waits` tracer costs a program that runs while the machine is watched, beside offcputime,
//! and what collecting its windows costs.

use crate::pair::{Side, compare};
use iocause_core::units::MIB;
use iocause_sys::procfs::{ProcDir, Scheduling, value_of};
use iocause_testkit::{Job, cold_file, compile_c, need_root, scratch, warm_file};
use iocause_watch::machine::{Machine, Scope, Subtree};
use std::any::Any;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

const ROUNDS: usize = 9;
const OFFCPUTIME: &str = "/usr/sbin/offcputime";

/// Usage: loop NAME COUNT.
const LOOPS: &str = r#"
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
static char block[8192] __attribute__((aligned(4096)));
int main(int count, char **words) {
    int is_paced = !strcmp(words[1], "paced"), is_direct = is_paced || !strcmp(words[1], "direct");
    int fd = open("data", O_RDWR | (is_direct ? O_DIRECT : 0)), there[2], back[2];
    long turns = atol(words[2]);
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    if (!strcmp(words[1], "pipe")) {
        if (pipe(there) || pipe(back)) return 1;
        int is_parent = fork();
        while (turns--)
            if (is_parent ? write(there[1], block, 1) < 0 || read(back[0], block, 1) < 0
                          : read(there[0], block, 1) < 0 || write(back[1], block, 1) < 0) return 1;
    }
    for (; turns > 0; turns--) {
        off_t at = turns % 8 * sizeof block;
        if (is_direct) {
            if (pread(fd, block, 4096, turns * 7919 % 8192 * 4096) < 0) return 1;
        } else if (!strcmp(words[1], "append")) {
            if (write(fd, block, 4096) < 0 || (turns % 8192 == 0 && lseek(fd, 0, SEEK_SET) + ftruncate(fd, 0))) return 1;
        } else if (pread(fd, block, sizeof block, at) < 0 || pwrite(fd, block, sizeof block, at) < 0) return 1;
        if (is_paced && turns % 100 == 0) {
            due.tv_sec += (due.tv_nsec + 10000000) / 1000000000;
            due.tv_nsec = (due.tv_nsec + 10000000) % 1000000000;
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        }
    }
}
"#;

/// A cgroup for the load, so that nothing else on the machine is recorded. Every task still pays for
/// the probes, and the load pays what it would with no filter.
struct Group(PathBuf);

impl Group {
    fn new() -> Self {
        let mounts = iocause_sys::mounts::all();
        let unified = mounts
            .iter()
            .find(|mount| mount.filesystem == "cgroup2")
            .expect("cgroups of version 2");
        let own = std::fs::read_to_string("/proc/self/cgroup").expect("our cgroups");
        let own = own.lines().find_map(|line| line.strip_prefix("0::/")).expect("our cgroup");
        let directory =
            unified.point.join(own).join(format!("iocause-bench-{}", std::process::id()));
        std::fs::create_dir(&directory).expect("a new cgroup");
        Self(directory)
    }

    fn command(&self, dir: &Path, script: &str) -> Command {
        let mut command = Command::new("sh");
        command
            .current_dir(dir)
            .arg("-c")
            .arg(format!("echo $$ >'{}/cgroup.procs'; {script}", self.0.display()));
        command
    }

    fn watch(&self) -> Machine {
        let cgroup = Some(Subtree::at(&self.0).expect("the cgroup"));
        let machine = Machine::start(&Scope { cgroup, ..Scope::default() }).expect("a watch");
        assert_eq!(machine.missing(), [""; 0]);
        machine
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = iocause_testkit::comes_true(|| std::fs::remove_dir(&self.0).is_ok());
    }
}

pub fn overhead() {
    if !need_root() {
        return;
    }
    let (scratch, group) = (scratch(), Group::new());
    let dir = scratch.path();
    compile_c(dir, "loop", LOOPS, &[]);
    for (title, arguments) in [
        ("cached 8 KiB pread and pwrite pairs", "cached 150000"),
        ("cached 4 KiB appends", "append 100000"),
        ("direct 4 KiB reads", "direct 6000"),
        ("round trips through two pipes", "pipe 15000"),
    ] {
        let prepare = if arguments.starts_with("direct") { cold_file } else { warm_file };
        prepare(&dir.join("data"), 32 * MIB);
        // The load waits for its input to end, so that a watcher is given its id before it begins.
        let time = |watcher: &dyn Fn(u32) -> Box<dyn Any>| {
            let mut load = Job::start(
                &mut group.command(dir, &format!("echo; read _; exec ./loop {arguments}")),
            );
            load.line();
            let (_watcher, start) = (watcher(load.0.id()), Instant::now());
            assert_eq!(load.finish(), Some(0));
            start.elapsed().as_secs_f64()
        };
        let mut alone = || time(&|_| Box::new(()));
        let mut watched = || time(&|_| Box::new(group.watch()));
        let mut beside_peer = || time(&|pid| Box::new(offcputime(pid).expect("offcputime")));
        let mut sides: Vec<Side<'_>> =
            vec![("alone", &mut alone), ("iocause, waits", &mut watched)];
        match offcputime(std::process::id()) {
            Some(_) => sides.push(("offcputime", &mut beside_peer)),
            None => println!("offcputime is absent, or cannot run on this kernel"),
        }
        compare(title, "s", ROUNDS, &mut sides);
    }
}

/// One process's uninterruptible sleeps, as near as it comes to the same work. It is killed before it
/// prints anything. `None` where it is absent or cannot run.
fn offcputime(pid: u32) -> Option<Job> {
    let mut command = Command::new(Path::new(OFFCPUTIME).canonicalize().ok()?);
    let mut job = Job::start(command.args(["--state", "2", "-p", &pid.to_string()]));
    let has_link = |pid| {
        let descriptors =
            std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        descriptors
            .filter_map(|it| it.path().read_link().ok())
            .any(|it| it.ends_with("anon_inode:bpf_link"))
    };
    let mut is_running = true;
    iocause_testkit::eventually("offcputime is attached or has ended", || {
        is_running = matches!(job.0.try_wait(), Ok(None));
        !is_running || has_link(job.0.id())
    });
    is_running.then_some(job)
}

pub fn collecting() {
    if !need_root() {
        return;
    }
    let (scratch, group) = (scratch(), Group::new());
    let dir = scratch.path();
    compile_c(dir, "loop", LOOPS, &[]);
    cold_file(&dir.join("data"), 32 * MIB);
    let mut machine = group.watch();
    let churn = "head -c 30 /dev/zero >seed; for round in $(seq 100); do mkdir $round; cd $round
        for name in $(seq 200); do split -b 2 ../seed $name.; done; sync -f .; cd ..; rm -r $round; done";
    for (title, script) in [
        ("idle", "sleep 8"),
        ("10,000 direct reads a second", "exec ./loop paced 80000"),
        ("20,000 processes that write 300,000 files", churn),
    ] {
        let mut load = Job::start(&mut group.command(dir, script));
        let (start, cpu_before_ns) = (Instant::now(), cpu_ns());
        let (mut requests, mut lost, mut resident) = (0, 0, Vec::new());
        while matches!(load.0.try_wait(), Ok(None)) {
            let window = machine.next_window(Duration::from_secs(1)).expect("a window");
            requests += window
                .processes
                .iter()
                .flat_map(|it| &it.sums.traffic)
                .map(|it| it.requests)
                .sum::<u64>();
            lost += window.lost;
            resident.push(status_megabytes(b"\nVmRSS:"));
        }
        let seconds = start.elapsed().as_secs_f64();
        let percent = (cpu_ns() - cpu_before_ns) as f64 / 1e7 / seconds;
        let quarters = [1, 2, 3, 4].map(|quarter| resident[(resident.len() - 1) * quarter / 4]);
        println!(
            "{title}: {requests} requests in {seconds:.0} s, {lost} lost; {percent:.2}% of a CPU; \
             resident after each quarter {quarters:.1?} MB"
        );
    }
    println!("peak resident, with loading: {:.1} MB", status_megabytes(b"\nVmHWM:"));
}

fn cpu_ns() -> u64 {
    let file =
        std::fs::File::open("/proc/thread-self/schedstat").expect("the scheduler's counters");
    Scheduling::read(&file).expect("the scheduler's counters").cpu_ns
}

fn status_megabytes(label: &[u8]) -> f64 {
    let status =
        ProcDir::root().ok().and_then(|proc| proc.read("self/status")).expect("our status");
    value_of(&status, label, 10).expect("a size") as f64 * 1024.0 / 1e6
}
