//! Reads and write-back take short turns on one device, which then spends its time seeking.

use super::inquiry::{Charge, Inquiry, Judgement, UNCHANGED, advice};
use crate::evidence::Facts;
use crate::finding::{Basis, Cause};
use crate::profile::Work;
use crate::units::{KIB, show_bytes, show_nanos, show_plural};

const MIN_TURNS: u64 = 32;
const MAX_RUN_BYTES: u64 = 512 * KIB;
/// A turn costs nothing on a device that does not seek, so the wait for each must be that of a seek.
const MIN_WAIT_A_TURN_NS: u64 = 3_000_000;
const MIN_SHARE: f64 = 0.3;

pub fn judge(inquiry: &mut Inquiry<'_>) -> Judgement {
    if !inquiry.has(
        Facts::DEVICE_READ_BYTES
            | Facts::DEVICE_WRITE_BYTES
            | Facts::DEVICE_REQUESTS
            | Facts::CALL_TIMES,
    ) {
        return Judgement::Unknown("the order of device requests");
    }
    let Some(device) = inquiry.profile.turns().busiest().filter(|device| device.turns > 0) else {
        return Judgement::RuledOut("no turns".to_owned());
    };
    let suspects = inquiry.suspects(&[Work::ColdRead, Work::FlushBehind], |file| {
        file.info.inode.map(|inode| inode.device) == device.device
            && (file.device_reads.bytes > 0 || file.device_writes.bytes > 0)
    });
    let (read_run_bytes, write_run_bytes) =
        (device.read_bytes / device.turns, device.write_bytes / device.turns);
    let wait_ns = suspects.ns / device.turns;
    if device.turns < MIN_TURNS
        || read_run_bytes.max(write_run_bytes) > MAX_RUN_BYTES
        || wait_ns < MIN_WAIT_A_TURN_NS
        || !inquiry.takes(suspects.ns, MIN_SHARE)
    {
        return Judgement::RuledOut(show_plural(device.turns, "turn"));
    }
    let evidence = vec![
        format!(
            "The device turned from writing to reading {}, after {} read and {} written on average.",
            show_plural(device.turns, "time"),
            show_bytes(read_run_bytes),
            show_bytes(write_run_bytes),
        ),
        format!("{} waited {} for each turn.", suspects.who(), show_nanos(wait_ns)),
    ];
    let cures = vec![
        advice(
            "Flush behind and read ahead in windows of 4 MiB or more",
            "unchanged for flushed data",
        ),
        advice("Or keep what is read and what is written on different devices", UNCHANGED),
    ];
    inquiry.convict(
        &suspects,
        Charge::new(Cause::ReadWriteInterference, Basis::Measured, evidence, cures),
    )
}
