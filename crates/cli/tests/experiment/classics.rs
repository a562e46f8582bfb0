//! The classic cases on the real kernel, each beside a control.

use super::results;
use crate::IOCAUSE;
use iocause_core::units::MIB;
use iocause_testkit::{
    assert_near, causes, iocause, items, need_program, need_root, read_json, scratch, succeed,
    trial_count,
};
use serde_json::{Value, json};

#[test]
fn a_network_fed_overwrite_reads_only_when_three_factors_meet() {
    let (result, text) = results(
        "run net-receive --set size=2m --set clients=1 --set rate=8m --rounds 1 \
         --vary file=existing,truncated --vary cache=cold,warm --vary feed=tcp,pipe",
    );
    let reads: Vec<u64> =
        items(&result["cells"]).iter().map(|cell| trial_count(cell, "device_read_bytes")).collect();
    assert!(
        reads[0] > MIB / 4 && reads[1..].iter().all(|bytes| *bytes < reads[0] / 4),
        "{reads:?}"
    );
    let needs = json!([
        {"key": "file", "values": ["existing"]},
        {"key": "cache", "values": ["cold"]},
        {"key": "feed", "values": ["tcp"]},
    ]);
    assert_eq!(result["effects"][0]["needs"], needs);
    assert!(text.contains("needs all 3 of these: file=existing; cache=cold; feed=tcp"), "{text}");
}

#[test]
fn a_larger_buffer_lessens_the_reads_of_a_network_fed_overwrite() {
    // A disk this slow keeps the receiver behind its sender, as it was in the report.
    if !need_root() {
        return;
    }
    let (result, _) = results(
        "run net-receive --on lab:disk=ssd,latency=2ms --set size=2m --set clients=1 --vary buffer=8k,256k --rounds 1",
    );
    let [small, large] =
        [0, 1].map(|cell| trial_count(&result["cells"][cell], "device_read_bytes"));
    assert!(large < small / 2, "{small} and {large}");
}

#[test]
fn xfs_with_32k_blocks_reads_all_that_4k_writes_replace() {
    if !need_root() || !need_program("mkfs.xfs") {
        return;
    }
    let (result, _) = results(
        "run overwrite --on lab:fs=xfs,block=32k --set size=16m --vary write_size=4k,32k --rounds 1",
    );
    let [partial, whole] = items(&result["cells"]) else { panic!("{result}") };
    assert_near(trial_count(partial, "device_read_bytes"), 16 * MIB, 0.01);
    assert_near(trial_count(partial, "device_write_bytes"), 16 * MIB, 0.01);
    assert_eq!(trial_count(whole, "device_read_bytes"), 0);
    assert_eq!(
        (&whole["storage"]["block_bytes"], &whole["emulated"]),
        (&json!(32768), &json!(false))
    );
}

/// For each cell of a run, whether it was diagnosed with `cause`.
fn diagnosed(arguments: &str, cause: &str) -> Vec<bool> {
    let (result, _) = results(&format!("run {arguments} --rounds 1"));
    let has_cause = |cell: &Value| causes(&cell["trials"][0]).contains(&cause);
    items(&result["cells"]).iter().map(has_cause).collect()
}

/// The explanation of `command`, run in a lab beside a cold file of 8 MiB, `data`.
fn explained(spec: &str, command: &str) -> Value {
    let dir = scratch();
    let script = format!(
        r#"dd if=/dev/zero of=data bs=1M count=8 oflag=direct conv=fsync
           "$0" explain --json "$OLDPWD/result.json" -- {command}"#
    );
    succeed(
        iocause(dir.path(), &format!("lab size=128m,{spec} -- sh -ec")).args([&script, IOCAUSE]),
    );
    read_json(&dir.path().join("result.json"))
}

#[test]
fn small_windows_on_a_spinning_disk_interfere_and_large_ones_do_not() {
    if !need_root() {
        return;
    }
    let rewrite = "bonnie --set phases=rewrite --set size=8m --on lab:disk=hdd,readahead=64k --vary flush_behind=64k,4m";
    assert_eq!(diagnosed(rewrite, "read-write-interference"), [true, false]);
}

#[test]
fn a_direct_copy_interferes_only_where_the_wait_is_more_than_its_transfer() {
    if !need_root() {
        return;
    }
    let copy = |block| format!("dd if=data of=copy bs={block} iflag=direct oflag=direct");
    assert_eq!(causes(&explained("disk=hdd", &copy("64k"))), ["read-write-interference"]);
    let transfer_only = explained("disk=ssd,transfer=60m", &copy("256k"));
    assert!(causes(&transfer_only).iter().all(|it| *it == "slow-device"), "{transfer_only}");
}

#[test]
fn scattered_reads_between_writes_are_not_interference() {
    if !need_root() {
        return;
    }
    let dir = scratch();
    let job = dir.path().join("job.fio");
    std::fs::write(&job, "[job]\nrw=randrw\ndirect=1\nsize=8m\nnumber_ios=200\n").unwrap();
    let scattered = format!("{} --on lab:disk=hdd", job.display());
    assert_eq!(diagnosed(&scattered, "read-write-interference"), [false]);
}

#[test]
fn a_scan_that_outruns_its_read_ahead_has_not_missed_it() {
    if !need_root() {
        return;
    }
    assert_eq!(
        explained("disk=hdd,readahead=64k", "dd if=data of=/dev/null bs=64k")["findings"],
        json!([])
    );
}

#[test]
fn a_writer_is_throttled_under_a_dirty_limit_and_not_without() {
    if !need_root() {
        return;
    }
    let writer = "dd if=/dev/zero of=new bs=1M count=24";
    assert_eq!(causes(&explained("disk=hdd,dirty_limit=4m", writer)), ["dirty-throttling"]);
    assert_eq!(explained("disk=hdd", writer)["findings"], json!([]));
}

#[test]
fn updates_on_a_sync_mount_are_written_again_and_again() {
    if !need_root() {
        return;
    }
    let updates = "seek-update --set updates=400 --set size=32m --on lab --vary mount=sync,async";
    assert_eq!(diagnosed(updates, "repeated-writeback"), [true, false]);
}
