//! Each limit refuses its input under a cap on memory and CPU time, and large input below them fits.

use super::strace_log;
use crate::IOCAUSE;
use iocause_testkit::{assert_fails, clean_command, entries, scratch, succeed};
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

/// CPU seconds do not grow with the machine's load. Work that is quadratic in these inputs, or that
/// is done before a refusal, takes many times the cap.
fn capped(dir: &Path, arguments: &str) -> Command {
    let mut command = clean_command("prlimit");
    command.args(["--data=268435456", "--cpu=15", IOCAUSE]).args(arguments.split(' '));
    command.current_dir(dir).stdin(File::open("/dev/zero").unwrap());
    command
}

fn list(count: usize) -> String {
    (1..=count).map(|number| number.to_string()).collect::<Vec<_>>().join(",")
}

#[test]
fn endless_input_is_refused() {
    let dir = scratch();
    File::create(dir.path().join("huge")).unwrap().set_len(1 << 40).unwrap();
    for (arguments, reason) in [
        ("run /dev/zero", "it is not a fio job file"),
        ("run huge", "it is not a fio job file"),
        ("explain --trace -", "it is not a recording"),
        ("compare huge huge", "larger than 512 MiB"),
        ("compat fio -", "the limit is 16 MiB"),
        ("compat fio --name=a --read_iolog=/dev/zero", "line 1 is longer than 256 MiB"),
        ("compat postmark huge", "the limit is 16 MiB"),
        ("compat postmark", "65536 bytes at most"),
    ] {
        assert_fails(&mut capped(dir.path(), arguments), 2, reason);
    }
}

#[test]
fn a_script_over_a_limit_is_refused_with_its_line() {
    let dir = scratch();
    fs::write(dir.path().join("loop"), "include loop").unwrap();
    for level in 0..10 {
        let text = format!("include fan{}\n", level + 1).repeat(10);
        fs::write(dir.path().join(format!("fan{level}")), text).unwrap();
    }
    fs::write(dir.path().join("fan10"), format!("#{}", "x".repeat(4000))).unwrap();
    let nested = format!("[a]\nsize={}1{}", "(".repeat(30_000), ")".repeat(30_000));
    for (text, reason) in [
        ("[a]\ninclude loop", "loop:1: includes nest over 16 deep"),
        ("[a]\ninclude fan0", "the limit is 16 MiB, with includes"),
        (&format!("[a]\nname={}", "x".repeat(70_000)), "job:2: a line may hold 65536 bytes"),
        (&nested, "job:2: size"),
        (&"[a]\nsize=4k\n".repeat(5000), "job:8193: the most jobs is 4096"),
        ("[a]\nnumjobs=1000000000", "job:2: numjobs"),
        ("[a]\nnrfiles=1000000000", "job:2: nrfiles"),
        ("[a]\niodepth=1000000000", "job:2: iodepth"),
        ("[a]\nsize=1t\nnrfiles=1000000\nnumjobs=4000", "job:1: the limit is 1,048,576 files"),
        ("[a]\nsize=1p\nbs=1\nrw=randread", "too many blocks to map"),
        ("[a]\nsize=1g\nbs=1g\nioengine=libaio\niodepth=32768", "the I/O buffers would take"),
        ("load job", "job:1: loads nest over 16 deep"),
        ("set number 2000000000", "job:1: give a whole number from 1 to 20,000,000"),
        (&"run\n".repeat(2000), "job:1001: the most runs is 1000"),
    ] {
        fs::write(dir.path().join("job"), text).unwrap();
        assert_fails(&mut capped(dir.path(), "run job"), 2, reason);
    }
}

#[test]
fn too_large_an_experiment_is_refused_before_any_file_is_made() {
    let dir = scratch();
    for (keys, reason) in [
        ("--set files=1000000000", "the most is 1,048,576"),
        ("--set writers=1000000000", "the most is 4,096"),
        (&format!("--vary seed={0} --vary size={0} --vary files={0}", list(1000)), "1024 cells"),
        (&format!("--set files=10000 --vary seed={}", list(1000)), "split the grid"),
    ] {
        assert_fails(&mut capped(dir.path(), &format!("run overwrite {keys}")), 2, reason);
    }
    assert_fails(
        &mut capped(dir.path(), "run overwrite --set size=1000t"),
        1,
        "this needs 1,000 TiB",
    );
    assert_eq!(entries(dir.path()), [""; 0]);
}

#[test]
fn large_input_below_the_limits_fits_the_same_caps() {
    let dir = scratch();
    let jobs: String = (0..4000).map(|job| format!("[j{job}]\nsize=1m\nnrfiles=10\n")).collect();
    let files: String =
        (0..20_000).map(|file| format!("/f{file} add\n/f{file} write 0 9\n")).collect();
    let iolog = format!("fio version 2 iolog\n{files}");
    for (text, arguments) in [
        (&jobs, "run input --plan"),
        (&format!("[global]\n{}[a]\nsize=1m", "bs=4k\n".repeat(100_000)), "run input --plan"),
        (&"set number 10\n".repeat(100_000), "run input --plan"),
        (&strace_log(1, 200_000), "explain --trace input"),
        (&strace_log(20_000, 20_000), "explain --trace input"),
        (&strace_log(20_000, 20_000), "run input --plan"),
        (&iolog, "explain --trace input"),
        (&iolog, "compat fio --parse-only --name=a --read_iolog=input"),
        (&String::new(), &format!("run overwrite --plan --vary seed={}", list(1024))),
    ] {
        fs::write(dir.path().join("input"), text).unwrap();
        succeed(&mut capped(dir.path(), arguments));
    }
}
