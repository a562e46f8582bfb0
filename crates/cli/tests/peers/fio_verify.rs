//! Verification, and what writes contain.

use super::failures;
use super::fio_differential::need_fio_3_33;
use iocause_testkit::{command, ends_with, run, scratch};
use std::collections::HashSet;
use std::fs;
use std::path::Path;

const OURS: &str = "iocause compat fio";
const JOB: &str = "--name=v --filename=data --size=64k --bs=8k";
const METHODS: [&str; 14] = [
    "--verify=crc32c",
    "--verify=crc32c-intel",
    "--verify=crc7",
    "--verify=crc16",
    "--verify=crc32",
    "--verify=crc64",
    "--verify=md5",
    "--verify=sha1",
    "--verify=sha256",
    "--verify=sha512",
    "--verify=xxhash",
    "--verify=pattern --verify_pattern=\"ab\"%o7",
    "--verify_pattern=0x0102ff",
    "--verify=meta --verify_pattern=0xaa555aa5 --verify_interval=512",
];

fn change(dir: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut data = fs::read(dir.join("data")).unwrap();
    edit(&mut data);
    fs::write(dir.join("data"), data).unwrap();
}

#[test]
fn every_method_catches_one_flipped_bit() {
    for method in METHODS {
        let scratch = scratch();
        let dir = scratch.path();
        run(dir, &format!("{OURS} {JOB} {method} --rw=randwrite"));
        run(dir, &format!("{OURS} {JOB} {method} --rw=read"));
        change(dir, |data| data[3 * 8192 + 300] ^= 4);
        for check in ["--rw=read", "--rw=randwrite --verify_only", "--ioengine=libaio --iodepth=4"]
        {
            let said = ends_with(&mut command(dir, &format!("{OURS} {JOB} {method} {check}")), 1);
            assert!(said.contains("verify failed") && said.contains("24576"), "{method}: {said}");
        }
    }
}

#[test]
fn misplaced_missing_and_damaged_blocks_are_told_apart() {
    type Damage = fn(&mut Vec<u8>);
    let damages: [(Damage, &str); 3] = [
        (|data| data.copy_within(..8192, 8192), "written to offset 0"),
        (|data| data[8192..16_384].fill(0), "no header"),
        (|data| data[8192 + 9] ^= 1, "header is damaged"),
    ];
    for (damage, expected) in damages {
        let scratch = scratch();
        let dir = scratch.path();
        run(dir, &format!("{OURS} {JOB} --verify=crc32c --rw=write"));
        change(dir, damage);
        fs::write(dir.join("check.fio"), "[v]\nfilename=data\nbs=8k\nverify=crc32c").unwrap();
        let said = ends_with(&mut command(dir, "iocause run check.fio --rounds 1"), 1);
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn a_write_that_never_lands_fails_its_own_read_back() {
    let scratch = scratch();
    let said = ends_with(
        &mut command(
            scratch.path(),
            &format!("{OURS} {JOB} --filename=/dev/zero --rw=write --verify=md5"),
        ),
        1,
    );
    assert!(said.contains("no header"), "{said}");
}

#[test]
fn fio_and_iocause_check_each_others_data() {
    if !need_fio_3_33() {
        return;
    }
    let wrong = failures(&METHODS, |method| {
        [("fio", OURS), (OURS, "fio")].into_iter().find_map(|(writer, reader)| {
            let scratch = scratch();
            run(scratch.path(), &format!("{writer} {JOB} {method} --rw=write --do_verify=0"));
            let read =
                command(scratch.path(), &format!("{reader} {JOB} {method}")).output().unwrap();
            let said = String::from_utf8_lossy(&read.stderr);
            let is_as_expected = match method.contains("sha256") || method.contains("sha512") {
                true => reader == "fio" || said.contains("fio wrote it"),
                false => read.status.success(),
            };
            (!is_as_expected).then(|| format!("{reader} {method}: {said:.150}"))
        })
    });
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn writes_hold_what_the_buffer_options_ask() {
    let written = |options: &str| {
        let scratch = scratch();
        run(scratch.path(), &format!("{OURS} {JOB} --rw=write {options}"));
        fs::read(scratch.path().join("data")).unwrap()
    };
    let different = |data: Vec<u8>, len| data.chunks(len).collect::<HashSet<_>>().len();
    assert_eq!(written("--zero_buffers"), [0; 65_536]);
    assert_eq!(written("--buffer_pattern=0xdeadbeef"), [0xde, 0xad, 0xbe, 0xef].repeat(16_384));
    assert_eq!(different(written(""), 512), 128);
    assert_eq!(different(written("--scramble_buffers=0"), 512), 16);
    assert_eq!(different(written("--refill_buffers"), 16), 4096);
    let compressible = written("--buffer_compress_percentage=75 --buffer_compress_chunk=1k");
    assert!(
        compressible.chunks(1024).all(|chunk| chunk[256..] == [0; 768] && chunk[..8] != [0; 8])
    );
}
