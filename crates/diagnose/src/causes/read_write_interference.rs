//! A scan's reads and write-back take short turns on one device, which then spends its time seeking.

use super::inquiry::{Charge, Inquiry, Judgement, UNCHANGED, advice};
use crate::Cause;
use crate::finding::Basis;
use crate::profile::{FileProfile, Work};
use iocause_core::disk::DiskCosts;
use iocause_core::evidence::Facts;
use iocause_core::units::{MIB, show_bytes, show_nanos, show_plural};

const MIN_TURNS: u64 = 32;
/// A wait is put down to seeking only where it is more than even this disk takes to transfer the
/// data. Otherwise any slow or throttled device would seem to seek. The kernel's `rotational` flag
/// cannot decide, since virtual disks often set it.
const SLOW_DISK: DiskCosts = DiskCosts { bytes_per_second: 30 * MIB, ..DiskCosts::HDD };
/// A turn is two seeks, there and back.
const MIN_SEEKING_A_TURN_NS: u64 = 3_000_000;
const MIN_SHARE: f64 = 0.2;
const WORKS: [Work; 3] = [Work::ColdRead, Work::FlushBehind, Work::Direct];

pub fn judge(inquiry: &mut Inquiry<'_>) -> Judgement {
    let traffic = Facts::DEVICE_READ_BYTES | Facts::DEVICE_WRITE_BYTES | Facts::DEVICE_REQUESTS;
    if !inquiry.has(traffic | Facts::CALL_TIMES) {
        return Judgement::Unknown("the order of device requests");
    }
    let Some(device) = inquiry.profile.turns().busiest().filter(|device| device.turns > 0) else {
        return Judgement::RuledOut("no turns".to_owned());
    };
    let mut suspects = inquiry.suspects(&WORKS, |file| {
        file.info.inode.map(|inode| inode.device) == device.device
            && if file.device_reads.bytes > 0 {
                is_scanned(file)
            } else {
                file.device_writes.bytes > 0
            }
    });
    let turns = show_plural(device.turns, "turn");
    if device.turns < MIN_TURNS {
        return Judgement::RuledOut(turns);
    }
    if suspects.sum(|file| file.device_reads).bytes < device.read_bytes / 2 {
        return Judgement::RuledOut(format!("{turns}, but the reads are scattered anyway"));
    }
    let wait_ns = suspects.ns;
    let transfer_ns = SLOW_DISK.transfer_ns(device.read_bytes.saturating_add(device.write_bytes));
    let seeking_ns = wait_ns.saturating_sub(transfer_ns);
    if seeking_ns / device.turns < MIN_SEEKING_A_TURN_NS || !inquiry.takes(seeking_ns, MIN_SHARE) {
        return Judgement::RuledOut(format!("{turns}, too quick for seeks"));
    }
    let evidence = vec![
        format!(
            "The device turned from writing to reading {}, after {} read and {} written on average.",
            show_plural(device.turns, "time"),
            show_bytes(device.read_bytes / device.turns),
            show_bytes(device.write_bytes / device.turns),
        ),
        format!(
            "{} waited {} for each turn. Even a slow disk transfers that much in {}.",
            suspects.who(),
            show_nanos(wait_ns / device.turns),
            show_nanos(transfer_ns / device.turns),
        ),
    ];
    let larger_turns = if suspects.work(Work::Direct).ns > wait_ns / 2 {
        advice("Read and write 4 MiB or more at a time", UNCHANGED)
    } else {
        advice(
            "Flush behind and read ahead (the device's read_ahead_kb) in windows of 4 MiB or more",
            "unchanged for flushed data",
        )
    };
    let cures = vec![
        larger_turns,
        advice("Or keep what is read and what is written on different devices", UNCHANGED),
    ];
    suspects.keep_share(seeking_ns as f64 / wait_ns as f64);
    inquiry.convict(
        &suspects,
        Charge::new(Cause::ReadWriteInterference, Basis::Measured, evidence, cures),
    )
}

/// Scattered reads would seek even with no write between them.
fn is_scanned(file: &FileProfile) -> bool {
    // A mapping faults only now and then, so its order is not known.
    file.sequential_reads >= file.reads.count / 2 && file.reads.count > file.read_faults
}
