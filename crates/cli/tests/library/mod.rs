//! The library and the model against the real kernel, through `iocause run`.

use iocause_core::units::MIB;
use iocause_testkit::{assert_near, items, need_program, need_root, result, scratch, trial_count};
use serde_json::Value;

/// The cells of one round.
fn cells(arguments: &str) -> Vec<Value> {
    items(&result(scratch().path(), "run", &format!("{arguments} --rounds 1"))["cells"]).to_vec()
}

/// An overwrite that begins and ends inside a block, and the kernel's reads beside the library's.
fn assert_reads_two_blocks(target: &str, write_size: u64, block_bytes: u64) {
    let cells = cells(&format!(
        "overwrite --on {target} --set size=8001k --set offset=4096 --set write_size={write_size} \
         --vary layer=none,cached,cached-direct"
    ));
    assert_near(trial_count(&cells[0], "device_read_bytes"), 8001 << 10, 0.02);
    for cell in &cells[1..] {
        let read_bytes = trial_count(cell, "device_read_bytes");
        assert!(read_bytes <= 2 * block_bytes, "{}: {read_bytes}", cell["params"]);
    }
}

#[test]
fn a_cold_overwrite_in_packets_reads_at_most_two_blocks() {
    if need_root() {
        assert_reads_two_blocks("lab:fs=ext4", 1448, rustix::param::page_size() as u64);
    }
}

#[test]
fn so_does_one_in_pages_on_larger_blocks() {
    if need_root() && need_program("mkfs.xfs") {
        assert_reads_two_blocks("lab:fs=xfs,block=32k", 4096, 32 << 10);
    }
}

#[test]
fn direct_updates_write_each_block_once() {
    if need_root() {
        let cells = cells("seek-update --on lab:fs=ext4 --set layer=cached-direct");
        assert_eq!(trial_count(&cells[0], "write_bytes"), 10_000 * 8192);
        assert_eq!(trial_count(&cells[0], "device_write_bytes"), 8 * 8192);
    }
}

#[test]
fn the_linux_model_predicts_what_the_kernel_reads() {
    if !need_root() {
        return;
    }
    let block = rustix::param::page_size();
    let cells = cells(&format!(
        "overwrite --on lab:fs=ext4 --on model:linux,block={block} --set size=4m \
         --vary write_size=1448,4096,8191,65535,100000 --vary offset=0,512 --vary cache=cold,warm"
    ));
    let is_modelled = |cell: &&Value| cell["target"].as_str().unwrap().starts_with("model:");
    let (modelled, measured): (Vec<_>, Vec<_>) = cells.iter().partition(is_modelled);
    assert_eq!((modelled.len(), measured.len()), (20, 20));
    assert!(measured.iter().any(|cell| trial_count(cell, "device_read_bytes") == 4 * MIB));
    for (model, kernel) in modelled.into_iter().zip(measured) {
        let [predicted, real] = [model, kernel].map(|cell| trial_count(cell, "device_read_bytes"));
        assert!(predicted.abs_diff(real) <= real / 20, "{}: {predicted}, {real}", model["params"]);
    }
}

#[test]
fn every_built_in_runs_on_the_model_and_says_so() {
    for workload in [
        "seek-update --set sync=fsync",
        "net-receive --set size=1m",
        "bonnie --set size=2m --set files=50",
    ] {
        for cell in cells(&format!("{workload} --on model:bsd-cluster --on model:deferred-fill")) {
            assert_eq!(cell["modelled"], true);
            assert!(
                trial_count(&cell, "write_calls") > 0
                    && trial_count(&cell, "device_write_bytes") > 0
            );
        }
    }
}
