//! What `--coalesce` gains, when it declines, and how its library is kept.

use super::SCAN;
use iocause_core::units::MIB;
use iocause_testkit::{
    NOBODY, Place, cold_file, compile_c, eventually, need_program, need_root, succeed, warm_file,
};
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;

const DD: &str = "dd if=/dev/zero of=data bs=1448 count=1000 conv=notrunc status=none";

#[test]
fn a_cold_overwrite_reads_at_most_two_blocks() {
    let place = Place::with_cold_data(16 * MIB).with_program("scan", SCAN);
    let fixed = place.fix("--coalesce data -- ./scan data write 1448 1448 fsync");
    let written_bytes = 16 * MIB / 1448 * 1448;
    assert_eq!(fixed.bytes("coalesce"), written_bytes, "{}", fixed.report());
    let read_bytes = fixed.printed().trim().parse::<u64>().unwrap() + fixed.bytes("read-ahead");
    assert!(read_bytes <= 2 * rustix::param::page_size() as u64, "{read_bytes}");
    let data = fs::read(place.path("data")).unwrap();
    assert_eq!(data.iter().position(|byte| *byte != b'n'), Some(written_bytes as usize));
}

#[test]
fn only_the_files_named_are_coalesced() {
    let place = Place::new();
    fs::create_dir_all(place.path("tree/deep")).unwrap();
    let names = ["a.db", "b.log", "tree/deep/c"];
    names.iter().for_each(|name| warm_file(&place.path(name), 2 * MIB));
    let script = names.map(|name| DD.replace("data", name)).join(";");
    let fixed = place.fix_script("--coalesce *.db --coalesce tree --coalesce absent", &script);
    let actions = fixed.json["actions"].as_array().unwrap().iter();
    let mut found: Vec<_> =
        actions.map(|it| Path::new(it["path"].as_str().unwrap()).file_name().unwrap()).collect();
    found.sort();
    assert_eq!(found, ["a.db", "c"]);
    fixed.assert_skipped("no write to it passed through the shim");
}

#[test]
fn one_writer_after_another_is_coalesced_and_in_order() {
    let place = Place::with_cold_data(2 * MIB);
    let script = format!("{DD}; printf abc | dd of=data conv=notrunc status=none; head -c 4 data");
    let fixed = place.fix_script("--coalesce data", &script);
    assert_eq!((fixed.bytes("coalesce"), &*fixed.printed()), (1_448_003, "abc\0"));
}

#[test]
fn a_file_that_an_outsider_has_open_is_written_through() {
    let place = Place::with_cold_data(2 * MIB);
    let _reader = File::open(place.path("data")).unwrap();
    let fixed = place.fix(&format!("--coalesce data -- {DD}"));
    assert_eq!(fixed.bytes("coalesce"), 0);
    fixed.assert_skipped("shared with another process");
}

#[test]
fn python_and_an_ordinary_user_are_served() {
    if !(need_root() && need_program("python3")) {
        return;
    }
    let place = Place::with_cold_data(2 * MIB);
    let code = "f = open('data', 'r+b', buffering=0)\nfor _ in range(1000): f.write(b'x' * 1448)";
    let fixed = place.finish(place.fix_command("--coalesce data -- python3 -c").arg(code));
    fixed.succeeded().assert_did("coalesce", 1_448_000);
    let mut as_nobody = place.fix_command_as_nobody(&format!("--coalesce data -- {DD}"));
    place.finish(&mut as_nobody).succeeded().assert_did("coalesce", 1_448_000);
}

#[test]
fn it_says_why_it_cannot_engage_and_falls_back() {
    if !(need_program("busybox") && need_program("cc")) {
        return;
    }
    let place = Place::with_cold_data(16 * MIB);
    let fixed = place
        .fix("--coalesce data -- busybox dd if=/dev/zero of=data bs=1448 count=11000 conv=notrunc");
    fixed.assert_skipped("static binary");
    fixed.assert_did("read-ahead", 8 * MIB);

    let source = r#"#include <stdio.h>
        int main() { FILE *f = fopen("data", "r+"); for (int i = 0; i < 9999; i++) fputs("line\n", f); }"#;
    compile_c(place.dir(), "streams", source, &[]);
    place.fix("--coalesce data -- ./streams").assert_skipped("used through stdio");
    place
        .fix(&format!("--coalesce data -- {DD} oflag=dsync count=20"))
        .assert_skipped("synchronous");
    place.fix(&format!("--coalesce data -- {DD} oflag=append")).assert_skipped("add to its end");
    place.fix(&format!("--coalesce data -- {DD} bs=64k count=20")).assert_skipped("whole blocks");
}

#[test]
fn a_setuid_program_is_named_as_such() {
    if !need_root() {
        return;
    }
    let place = Place::with_cold_data(MIB);
    place.shell(&format!("install -o {NOBODY} -m 4700 /bin/true privileged"));
    place.fix("--coalesce data -- ./privileged").assert_skipped("is setuid");
}

#[test]
fn a_sanitized_program_still_starts() {
    let place = Place::with_cold_data(MIB);
    compile_c(place.dir(), "scan", SCAN, &["-fsanitize=address"]);
    place.fix("--coalesce data -- ./scan data write 1448 1448").assert_did("coalesce", MIB - 1448);
}

#[test]
fn a_full_disk_fails_the_program_and_the_command() {
    if !(need_root() && need_program("mkfs.ext4")) {
        return;
    }
    let place = Place::new();
    let lab = iocause_runner::lab::Lab::create(&"size=64m".parse().unwrap(), place.dir()).unwrap();
    let data = lab.path().join("data");
    File::create(&data).unwrap().set_len(200 * MIB).unwrap();
    let dd = format!("dd if=/dev/zero of={} bs=1448 count=100000 conv=notrunc", data.display());
    let fixed =
        place.finish(&mut place.fix_command(&format!("--coalesce {} -- {dd}", data.display())));
    assert_eq!(fixed.output.status.code(), Some(1));
    assert!(fixed.report().contains("dd: error writing"), "{}", fixed.report());
    assert!(fixed.json["lost_writes"][0]["error"].as_str().unwrap().contains("No space left"));
}

#[test]
fn another_user_cannot_replace_the_library() {
    if !need_root() {
        return;
    }
    let place = Place::new();
    let attempts = r#"d=${LD_PRELOAD%/*}; test -r "$LD_PRELOAD" && echo "$d" || exit 1
        for attempt in "cp /bin/true $LD_PRELOAD" "rm -f $LD_PRELOAD" "touch $d/x" "mv $d $d.moved" "chmod 777 $d"
        do if $attempt 2>/dev/null; then exit 1; fi; done"#;
    let as_nobody = format!(
        "--coalesce data -- setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups sh -c"
    );
    // In this directory anyone may rename anything, so it must be passed over.
    let fixed =
        place.finish(place.fix_command(&as_nobody).arg(attempts).env("TMPDIR", place.dir()));
    let fixed = fixed.succeeded();
    let directory = fixed.printed();
    assert!(!Path::new(directory.trim()).starts_with(place.dir()));
    assert!(!Path::new(directory.trim()).exists());
    assert!(!fixed.report().contains("ld.so"), "{}", fixed.report());
}

/// A private directory for the library.
fn temporary_directory(place: &Place) -> std::path::PathBuf {
    fs::set_permissions(place.dir(), Permissions::from_mode(0o700)).unwrap();
    fs::create_dir(place.path("tmp")).unwrap();
    fs::set_permissions(place.path("tmp"), Permissions::from_mode(0o700)).unwrap();
    place.path("tmp")
}

#[test]
fn the_library_stays_while_a_process_can_still_load_it() {
    let place = Place::new();
    let temporary = temporary_directory(&place);
    cold_file(&place.path("data"), 2 * MIB);
    place.shell("mkfifo go");
    let script = format!("(read _ <go; {DD}; touch done) >errors 2>&1 &");
    let mut command = place.fix_command("--coalesce data -- sh -c");
    let fixed = place.finish(command.arg(script).env("TMPDIR", &temporary)).succeeded();
    fs::write(place.path("go"), "\n").unwrap();
    eventually("the process has finished", || place.path("done").exists());
    assert!(fixed.report().contains("left processes running"), "{}", fixed.report());
    assert_eq!(fs::read_dir(temporary).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(place.path("errors")).unwrap(), "");
    assert!(fs::read(place.path("data")).unwrap().starts_with(&vec![0; 1_448_000]));
}

#[test]
fn the_command_finishes_its_work_if_iocause_is_killed() {
    let place = Place::new();
    let temporary = temporary_directory(&place);
    cold_file(&place.path("data"), 2 * MIB);
    let script = format!("kill -KILL $PPID; {DD}; echo finished");
    let mut command = place.fix_command("--coalesce data -- sh -c");
    let output = command.arg(script).env("TMPDIR", temporary).process_group(0).output().unwrap();
    assert_eq!((&*output.stdout, &*output.stderr), (&b"finished\n"[..], &b""[..]));
    succeed(place.command("cmp").args(["-n", "1448000", "data", "/dev/zero"]));
}

#[test]
fn an_outsider_who_opens_the_file_in_mid_stream_is_noticed() {
    let place = Place::with_cold_data(32 * MIB);
    let dd = "--coalesce data -- dd of=data bs=1448 conv=notrunc iflag=fullblock status=none";
    let mut fix = place.fix_command(dd);
    let mut fix = fix.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut feed = fix.stdin.take().unwrap();
    feed.write_all(&vec![1; 8 * MIB as usize]).unwrap();
    let _outsider = File::open(place.path("data")).unwrap();
    feed.write_all(&vec![1; 16 * MIB as usize]).unwrap();
    drop(feed);
    let fixed = place.result_of(fix.wait_with_output().unwrap()).succeeded();
    fixed.assert_skipped("shared with another process");
    assert!((4 * MIB..14 * MIB).contains(&fixed.bytes("coalesce")), "{}", fixed.report());
}

#[test]
fn a_flush_that_cannot_write_another_processs_bytes_fails() {
    if !need_root() {
        return;
    }
    let place = Place::with_cold_data(MIB);
    std::os::unix::fs::chown(place.path("data"), Some(NOBODY), None).unwrap();
    // Any other way to wait would make the shim write the bytes out first.
    let writer = "import os, time; f = os.open('data', os.O_WRONLY); os.fchmod(f, 0o444); \
                  os.write(f, b'new'); end = time.time() + 3\nwhile time.time() < end: pass";
    let script = r#"/usr/bin/python3 -c "$0" & while [ -w data ]; do :; done; sleep 1; sync data || echo refused; wait"#;
    let mut fix = place.fix_command_as_nobody("--coalesce data -- sh -c");
    let fixed = place.finish(fix.args([script, writer])).succeeded();
    assert_eq!(fixed.printed(), "refused\n", "{}", fixed.report());
    assert!(fs::read(place.path("data")).unwrap().starts_with(b"new"));
}
