//! What is particular to tracing without root.

use iocause_testkit::{Place, compile_c, need_program, need_root, skip, succeed};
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
    let place = Place::new();
    compile_c(place.dir(), "logger", BUSY_LOGGER, &[]);
    let report = place.explain_script("ptrace", "./logger");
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
    let place = Place::new();
    compile_c(place.dir(), "old", WRITE_AND_EXIT, &["-m32", "-nostdlib", "-static", "-fno-pic"]);
    if place.command(place.path("old")).output().is_err() {
        skip("this kernel runs no 32-bit programs");
        return;
    }
    let output =
        succeed(place.explain_command("ptrace").args(["--", "sh", "-c", "./old && echo new"]));
    assert_eq!(output.stdout, b"old\nnew\n");
    assert!(place.explained().json["not_visible"].to_string().contains("32-bit"));
}

#[test]
fn a_setuid_command_keeps_its_rights() {
    if !need_root() {
        return;
    }
    let place = Place::new();
    let source =
        "#include <stdio.h>\n#include <unistd.h>\nint main(void) { printf(\"%d\", geteuid()); }";
    let program = compile_c(place.dir(), "whoami", source, &[]);
    // An id that no account has.
    std::os::unix::fs::chown(&program, Some(65533), None).unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o4755)).unwrap();
    let alone = succeed(&mut place.unprivileged(&program));
    let refused = place.explain_command("ptrace").args(["--", "./whoami"]).output().unwrap();
    assert_eq!(refused.status.code(), Some(125));
    assert_eq!(
        succeed(place.explain_command("auto").args(["--", "./whoami"])).stdout,
        alone.stdout
    );
    assert_eq!(place.explained().json["tracer"], "proc");
}

#[test]
fn where_ptrace_is_taken_auto_uses_the_sampler() {
    if !need_program("strace") {
        return;
    }
    let place = Place::new();
    let mut traced = place.unprivileged("strace");
    traced.args(["-f", "-o", "log"]).arg(place.reachable_iocause());
    succeed(traced.args([
        "explain",
        "--json",
        "report.json",
        "--",
        "sh",
        "-c",
        "echo once >> ran",
    ]));
    let report = place.explained();
    assert_eq!(report.json["tracer"], "proc");
    assert!(
        report.json["remarks"].to_string().contains("ptrace tracer"),
        "{}",
        report.json["remarks"]
    );
    assert_eq!(std::fs::read(place.path("ran")).unwrap(), b"once\n");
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
        let place = Place::new();
        compile_c(place.dir(), "holder", HOLDER, &["-include", "stdio.h"]);
        succeed(place.explain_command(tracer).args(["--", "./holder"]));
    }
}

#[test]
fn a_file_whose_path_is_too_long_for_the_kernel_to_print_is_counted() {
    let place = Place::new();
    // The first file's path is 5,000 bytes long, and the second's 10,000.
    let script = "descend() { for _ in $(seq 25); do mkdir $1; cd -P $1; done; }
        write() { dd if=/dev/zero of=$1 bs=4k count=$2 status=none; }
        descend $(printf %0200d 1); write first 7; descend $(printf %0200d 2); write second 9";
    let mut explain = place.explain_command("ptrace");
    iocause_testkit::succeed(explain.args(["--", "bash", "-ec", script]));
    let explained = place.explained();
    for (name, calls) in [("first", 7), ("second", 9)] {
        assert_eq!(explained.counts(name, ["write_calls", "write_bytes"]), [calls, calls << 12]);
        assert!(explained.file(name)["path"].as_str().unwrap().starts_with("/…/inode "));
    }
}
