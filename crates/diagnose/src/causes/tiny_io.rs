//! Reads or writes so small that the call costs more than its data.

use super::inquiry::{Charge, Inquiry, Judgement, NOTICEABLE_SHARE, UNCHANGED, advice};
use crate::Cause;
use crate::profile::{FileProfile, Tally, Work};
use iocause_core::units::{show_bytes, show_nanos, show_plural};

/// A small file is rightly read in one small call.
const MIN_CALLS_AN_OPEN: u64 = 32;
const MIN_CALLS: u64 = 2000;
const GLARING_CALLS: u64 = 20_000;
/// Entering and leaving the kernel is outside the measured time, and costs about as much as a tiny
/// cached read itself. So a smaller measured share than usual is enough.
const MIN_SHARE: f64 = NOTICEABLE_SHARE * 0.6;
/// Calls above this size, such as sectors, are common in sound programs, and must dominate to count.
const SMALLEST_BYTES: u64 = 128;
const MIN_SHARE_OF_LARGER_CALLS: f64 = 0.25;

pub const BUFFERED: &str = "buffered bytes are lost if the process is killed";

pub fn judge(inquiry: &mut Inquiry<'_>) -> Judgement {
    let suspects = inquiry.suspects(&[Work::TinyRead, Work::TinyWrite], |file| {
        // Where each write is flushed, the flushes are the cause and the cure is theirs.
        tiny(file).count
            >= MIN_CALLS_AN_OPEN * file.opens.max(1).saturating_add(file.sync_calls / 4)
    });
    let calls = suspects.sum(tiny);
    // Small headers between whole records, as in a journal, are judged with those records.
    let mean_bytes = suspects.sum(calls_beside_tiny).mean_bytes();
    let min_share =
        if mean_bytes <= SMALLEST_BYTES { MIN_SHARE } else { MIN_SHARE_OF_LARGER_CALLS };
    let basis = inquiry.basis_in_time(suspects.ns, min_share, calls.count >= GLARING_CALLS);
    let Some(basis) = basis.filter(|_| calls.count >= MIN_CALLS) else {
        let count = inquiry.data_files().map(tiny).sum::<Tally>().count;
        return inquiry.acquit(show_plural(count, "tiny call"), &suspects);
    };
    let (reads, writes) = (suspects.work(Work::TinyRead), suspects.work(Work::TinyWrite));
    let made: Vec<String> = [(reads, "read"), (writes, "write")]
        .into_iter()
        .filter(|(tally, _)| tally.count > calls.count / 100)
        .map(|(tally, noun)| {
            format!("{} of {}", show_plural(tally.count, noun), show_bytes(tally.mean_bytes()))
        })
        .collect();
    let mut evidence = vec![format!("{} made {} on average.", suspects.who(), made.join(" and "))];
    if inquiry.trusts_times() {
        evidence.push(format!(
            "They took {} inside the kernel to move {}, nearly all of it the cost of the calls.",
            show_nanos(calls.ns),
            show_bytes(calls.bytes),
        ));
    }
    let cure = if writes.ns >= reads.ns && writes.count > 0 {
        advice("Gather the writes in a buffer of 64 KiB or more", BUFFERED)
    } else {
        advice("Read through a buffer of 64 KiB or more", UNCHANGED)
    };
    inquiry.convict(&suspects, Charge::new(Cause::TinyIo, basis, evidence, vec![cure]))
}

/// All calls in the direction that has more tiny ones.
fn calls_beside_tiny(file: &FileProfile) -> Tally {
    let is_read = file.work(Work::TinyRead).count > file.work(Work::TinyWrite).count;
    if is_read { file.reads } else { file.writes }
}

fn tiny(file: &FileProfile) -> Tally {
    file.work(Work::TinyRead) + file.work(Work::TinyWrite)
}
