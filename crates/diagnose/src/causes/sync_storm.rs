//! Many flushes, each of which waits for the device to make a little data durable.

use super::inquiry::{Charge, Inquiry, Judgement, NOTICEABLE_SHARE, advice};
use crate::Cause;
use crate::profile::{FileProfile, Work};
use iocause_core::evidence::Facts;
use iocause_core::units::{KIB, show_bytes, show_nanos, show_plural};

/// With more data than this, a flush spends its time on the data and not on the wait.
const MAX_BYTES_A_FLUSH: u64 = 128 * KIB;
const MIN_FLUSHES: u64 = 40;
/// On a slow device, fewer flushes are a storm if they take this long and much of the run.
const MIN_SLOW_FLUSHES: u64 = 16;
const SLOW_FLUSHES_NS: u64 = 200_000_000;
const GLARING_FLUSHES: u64 = 100;

pub const BATCHED: &str = "a crash can lose the records since the last flush";

pub fn judge(inquiry: &mut Inquiry<'_>) -> Judgement {
    let suspects = inquiry.suspects(&[Work::Flush], |file| {
        let flushes = file.work(Work::Flush).count;
        flushes > 0 && flushed_bytes(file) / flushes <= MAX_BYTES_A_FLUSH
    });
    let flushes = suspects.work(Work::Flush);
    let is_storm = flushes.count >= MIN_FLUSHES
        || (flushes.count >= MIN_SLOW_FLUSHES
            && flushes.ns >= SLOW_FLUSHES_NS
            && inquiry.takes(flushes.ns, 0.3));
    // A flush is slow enough for even a log's times to show whether it cost anything.
    let is_glaring = inquiry.takes(suspects.ns, NOTICEABLE_SHARE)
        || (flushes.count >= GLARING_FLUSHES
            && (!inquiry.has(Facts::CALL_TIMES) || inquiry.takes(suspects.ns, 0.0)));
    let basis = inquiry.basis_in_time(suspects.ns, NOTICEABLE_SHARE, is_glaring);
    let Some(basis) = basis.filter(|_| is_storm) else {
        return inquiry.acquit(show_plural(inquiry.total(Work::Flush).count, "flush"), &suspects);
    };
    let is_by_writes = suspects.total(|file| file.sync_calls) < flushes.count / 2;
    let bytes = suspects.total(flushed_bytes);
    let mut evidence = vec![format!(
        "{} made {} for {} of data: {} each.",
        suspects.who(),
        show_plural(flushes.count, if is_by_writes { "synchronous write" } else { "flush" }),
        show_bytes(bytes),
        show_bytes(bytes / flushes.count),
    )];
    if inquiry.has(Facts::CALL_TIMES) {
        let (each, all) = (show_nanos(flushes.mean_ns()), show_nanos(flushes.ns));
        evidence.push(format!("Each waited for the device: {each} on average, {all} in all."));
    }
    let cure = if is_by_writes {
        "Drop O_SYNC or O_DSYNC (or the sync mount option), and call fdatasync once for each batch"
    } else if suspects.total(|file| file.lives) > flushes.count / 2 {
        "Write all the files first, then flush once with syncfs"
    } else {
        "Flush once for each batch of records, or on a timer, not after every write"
    };
    inquiry.convict(
        &suspects,
        Charge::new(Cause::SyncStorm, basis, evidence, vec![advice(cure, BATCHED)]),
    )
}

/// Stores through a mapping are in no call, so for them only the device knows.
fn flushed_bytes(file: &FileProfile) -> u64 {
    if file.writes.count == 0 { file.device_writes.bytes } else { file.writes.bytes }
}
