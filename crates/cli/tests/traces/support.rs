use iocause_testkit::{read_json, succeed};
use serde_json::Value;
use std::path::Path;
use std::process::Command;

pub const CALL_COUNTS: [&str; 5] =
    ["read_calls", "read_bytes", "write_calls", "write_bytes", "sync_calls"];

/// `words` are split at spaces.
pub fn command(dir: &Path, words: &str) -> Command {
    let mut words = words.split_whitespace();
    let program = words.next().expect("a program");
    let mut command =
        Command::new(if program == "iocause" { env!("CARGO_BIN_EXE_iocause") } else { program });
    command.args(words).current_dir(dir);
    command
}

pub fn run(dir: &Path, words: &str) {
    succeed(&mut command(dir, words));
}

/// The JSON result of `iocause VERB ARGUMENTS`, which must succeed.
pub fn result(dir: &Path, verb: &str, arguments: &str) -> Value {
    run(dir, &format!("iocause {verb} --json result.json {arguments}"));
    read_json(&dir.join("result.json"))
}

/// What iocause says when it refuses its input.
#[track_caller]
pub fn refusal(dir: &Path, arguments: &str) -> String {
    let output = command(dir, &format!("iocause {arguments}")).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(2), "{said}");
    said
}

#[track_caller]
pub fn file<'a>(result: &'a Value, name: &str) -> &'a Value {
    let is_it = |file: &&Value| Path::new(file["path"].as_str().unwrap()).ends_with(name);
    result["files"]
        .as_array()
        .unwrap()
        .iter()
        .find(is_it)
        .unwrap_or_else(|| panic!("no {name} in {result:#}"))
}

#[track_caller]
pub fn finding<'a>(result: &'a Value, cause: &str) -> &'a Value {
    let findings = result["findings"].as_array().unwrap();
    findings
        .iter()
        .find(|found| found["cause"] == cause)
        .unwrap_or_else(|| panic!("no {cause} in {result:#}"))
}

pub fn call_counts(counts: &Value) -> [u64; 5] {
    CALL_COUNTS.map(|name| counts[name].as_u64().unwrap())
}

pub fn causes(result: &Value) -> Vec<&str> {
    result["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| found["cause"].as_str().unwrap())
        .collect()
}

/// 3,000 writes of 1,000 bytes over the file `data`.
pub const OVERWRITE: &str =
    "dd if=/dev/zero of=data bs=1000 count=3000 conv=notrunc,fsync status=none";

/// Threads and a child share a file, and the program chatters on standard error meanwhile.
pub const BUSY_SOURCE: &str = r#"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
static int shared, ends[2];
static char bytes[4096] = "\") = 7 <unfinished ...>\n\xff, [";
static void ignore(int signal) {}
static void *work(void *lane) {
    for (long n = 0; n < 50; n++) {
        pwrite(shared, bytes, 100, (long)lane * 5000 + n * 100);
        if (n % 10 == 0) write(2, "12 done(", 8), write(2, "a line\n", 7);
    }
    write(ends[1], bytes, 1);
    return 0;
}
int main(void) {
    pthread_t threads[2];
    mkdir("sub", 0777), chdir("sub"), pipe(ends);
    signal(SIGUSR1, ignore), raise(SIGUSR1);
    shared = open("../sha>red, é", O_RDWR | O_CREAT | O_TRUNC, 0666);
    for (long n = 0; n < 2; n++) pthread_create(&threads[n], 0, work, (void *)n);
    for (int n = 0; n < 2; n++) read(ends[0], bytes + 99, 1), pthread_join(threads[n], 0);
    int copy = dup(shared);
    if (!fork()) {
        struct iovec parts[] = {{bytes, 3}, {bytes, 4}};
        close(shared), writev(copy, parts, 2), fdatasync(copy), _exit(0);
    }
    wait(0);
    while (read(shared, bytes, sizeof bytes) > 0) {}
    return fsync(copy);
}
"#;
pub const BUSY_FILE: &str = "sha>red, é";
pub const BUSY_COUNTS: [u64; 5] = [4, 9993, 101, 10_007, 2];
