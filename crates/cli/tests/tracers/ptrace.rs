//! What is particular to tracing without root.

use crate::harness::Bench;
use iocause_testkit::{compile_c, need_program, need_root, succeed};
use std::os::unix::fs::PermissionsExt;

/// Computes for 200 µs of CPU time before each one-byte write, which takes about one.
const BUSY_LOGGER: &str = r#"
#include <fcntl.h>
#include <time.h>
#include <unistd.h>
static long cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}
int main(void) {
    int fd = open("log", O_WRONLY | O_CREAT, 0666);
    for (int round = 0; round < 4000; round++) {
        for (long end = cpu_ns() + 200000; cpu_ns() < end;) {}
        if (write(fd, "x", 1) != 1) return 1;
    }
}
"#;

#[test]
fn the_tracers_own_delay_is_no_finding() {
    let bench = Bench::new();
    compile_c(bench.dir(), "logger", BUSY_LOGGER, &[]);
    let report = bench.explain_script("ptrace", "./logger");
    assert_eq!(report.file("log")["write_calls"], 4000);
    assert_eq!((report.causes(), report.main_use_of_time()), (vec![], "cpu"), "{report}");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_child_runs_and_is_said_to_be_unseen() {
    const WRITE_AND_EXIT: &str = r#"
        void _start(void) {
            int call = 4;
            __asm__ volatile("int $0x80" : "+a"(call) : "b"(1), "c"("old\n"), "d"(4) : "memory");
            __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
        }"#;
    let bench = Bench::new();
    compile_c(bench.dir(), "old", WRITE_AND_EXIT, &["-m32", "-nostdlib", "-static", "-fno-pic"]);
    if bench.as_is(bench.path("old")).output().is_err() {
        iocause_testkit::skip("this kernel runs no 32-bit programs");
        return;
    }
    let output = succeed(bench.explain("ptrace").args(["--", "sh", "-c", "./old && echo new"]));
    assert_eq!(output.stdout, b"old\nnew\n");
    assert!(bench.report().0["not_visible"].to_string().contains("32-bit"));
}

#[test]
fn a_setuid_command_keeps_its_rights() {
    if !need_root() {
        return;
    }
    let bench = Bench::new();
    let source =
        "#include <stdio.h>\n#include <unistd.h>\nint main(void) { printf(\"%d\", geteuid()); }";
    let program = compile_c(bench.dir(), "whoami", source, &[]);
    // An id that no account has.
    std::os::unix::fs::chown(&program, Some(65533), None).unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o4755)).unwrap();
    let alone = succeed(&mut bench.unprivileged(&program));
    let refused = bench.explain("ptrace").args(["--", "./whoami"]).output().unwrap();
    assert_eq!(refused.status.code(), Some(125));
    assert_eq!(succeed(bench.explain("auto").args(["--", "./whoami"])).stdout, alone.stdout);
    assert_eq!(bench.report().0["tracer"], "proc");
}

#[test]
fn where_ptrace_is_taken_auto_uses_the_sampler() {
    if !need_program("strace") {
        return;
    }
    let bench = Bench::new();
    let mut traced = bench.unprivileged("strace");
    traced.args(["-f", "-o", "log"]).arg(&bench.iocause);
    succeed(traced.args([
        "explain",
        "--json",
        "report.json",
        "--",
        "sh",
        "-c",
        "echo once >> ran",
    ]));
    let report = bench.report();
    assert_eq!(report.0["tracer"], "proc");
    assert!(report.0["remarks"].to_string().contains("ptrace tracer"), "{}", report.0["remarks"]);
    assert_eq!(std::fs::read(bench.path("ran")).unwrap(), b"once\n");
}

#[test]
fn a_lease_is_not_broken() {
    const HOLDER: &str = r#"
        #include <fcntl.h>
        #include <stdlib.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void) {
            int fd = open("leased", O_RDWR | O_CREAT, 0666);
            if (write(fd, "data", 4) != 4 || fcntl(fd, F_SETLEASE, F_WRLCK) != 0) return 1;
            if (rename("leased", "moved") != 0) return 2;
            char *map = mmap(NULL, 4, PROT_READ, MAP_SHARED, fd, 0);
            for (int round = 0; round < 20; round++) usleep(pwrite(fd, map, 1, 0) * 5000);
            return fcntl(fd, F_GETLEASE) != F_WRLCK;
        }"#;
    for tracer in ["ptrace", "proc"] {
        let bench = Bench::new();
        compile_c(bench.dir(), "holder", HOLDER, &["-include", "stdio.h"]);
        succeed(bench.explain(tracer).args(["--", "./holder"]));
    }
}
