//! The classic cases on the real kernel, each beside a control.

use crate::{items, results};
use iocause_core::units::MIB;
use iocause_testkit::{assert_near, need_program, need_root};
use serde_json::{Value, json};

fn count(cell: &Value, name: &str) -> u64 {
    cell["trials"][0][name].as_u64().unwrap_or_else(|| panic!("no {name} in {cell}"))
}

#[test]
fn a_network_fed_overwrite_reads_only_when_three_factors_meet() {
    let (result, text) = results(
        "run net-receive --set size=2m --set clients=1 --set rate=8m --rounds 1 \
         --vary file=existing,truncated --vary cache=cold,warm --vary feed=tcp,pipe",
    );
    let reads: Vec<u64> =
        items(&result["cells"]).iter().map(|cell| count(cell, "device_read_bytes")).collect();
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
    let [small, large] = [0, 1].map(|cell| count(&result["cells"][cell], "device_read_bytes"));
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
    assert_near(count(partial, "device_read_bytes"), 16 * MIB, 0.01);
    assert_near(count(partial, "device_write_bytes"), 16 * MIB, 0.01);
    assert_eq!(count(whole, "device_read_bytes"), 0);
    assert_eq!(
        (&whole["storage"]["block_bytes"], &whole["emulated"]),
        (&json!(32768), &json!(false))
    );
}
