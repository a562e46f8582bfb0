//! A write into part of an uncached block, or any write fault, makes the kernel read old data first.

use super::inquiry::{Charge, Inquiry, Judgement, NOTICEABLE_SHARE, Suspects, UNCHANGED, advice};
use crate::event::Via;
use crate::evidence::Facts;
use crate::finding::Cause;
use crate::profile::Work;
use crate::units::{KIB, MIB, show_bytes, show_plural};

/// Every append to a cold file reads one block, which nothing can avoid.
const MIN_READING_WRITES: u64 = 16;
const MIN_READING_WRITES_OF_A_FILE: u64 = 2;
/// Traffic alone convicts when the reads are this share of the writes, and either are large or
/// took some time.
const WASTEFUL_SHARE_OF_WRITES: f64 = 0.1;
const WASTEFUL_BYTES: u64 = 256 * KIB;
const PLAINLY_WASTEFUL_BYTES: u64 = 8 * MIB;

pub fn judge(inquiry: &mut Inquiry<'_>) -> Judgement {
    if !inquiry.has_traffic(Facts::DEVICE_READ_BYTES) {
        return Judgement::Unknown("device reads");
    }
    let suspects = inquiry.suspects(&[Work::HiddenRead], |file| {
        let hidden = file.work(Work::HiddenRead);
        // One write of a few bytes into each of many cold files is the same waste, but an append is not.
        let is_in_place =
            file.info.size_bytes.is_some_and(|size| size >= MIB) && file.writes.count == 1;
        hidden.count >= MIN_READING_WRITES_OF_A_FILE || (hidden.count > 0 && is_in_place)
    });
    let hidden = suspects.work(Work::HiddenRead);
    let written_bytes = suspects.sum(|file| file.writes).bytes;
    let is_wasteful = hidden.bytes >= WASTEFUL_BYTES
        && hidden.bytes as f64 >= written_bytes as f64 * WASTEFUL_SHARE_OF_WRITES
        && (hidden.bytes >= PLAINLY_WASTEFUL_BYTES
            || !inquiry.has(Facts::CALL_TIMES)
            || inquiry.has(Facts::PREDICTED_TRAFFIC)
            || inquiry.takes(suspects.ns, NOTICEABLE_SHARE / 5.0));
    if hidden.count < MIN_READING_WRITES
        || !(is_wasteful || inquiry.takes(suspects.ns, NOTICEABLE_SHARE))
    {
        return Judgement::RuledOut(match inquiry.total(Work::HiddenRead).bytes {
            0 => "no write read".to_owned(),
            bytes => format!("writes read {}", show_bytes(bytes)),
        });
    }
    let worst = suspects.files[0];
    let is_mapped = worst.hidden_via.leader() == Some(&Via::Fault);
    let block = show_bytes(worst.block_bytes());
    let evidence = vec![
        what_was_written(&suspects, is_mapped, &block),
        format!(
            "It asked to read {}. {} {} of old data{}, inside {}.",
            show_bytes(suspects.sum(|file| file.reads).bytes),
            inquiry.disk_did("read", "read"),
            show_bytes(hidden.bytes),
            inquiry.in_requests(suspects.total(|file| file.hidden_read_requests)),
            worst.hidden_via.leader().map_or("write", |via| write_name(*via)),
        ),
    ];
    let cures = if is_mapped {
        vec![advice(
            format!("Replace whole {block} blocks with pwrite, not through the mapping"),
            UNCHANGED,
        )]
    } else {
        vec![
            advice(
                format!("Write whole {block} blocks, at offsets that are multiples of {block}"),
                UNCHANGED,
            ),
            advice(
                "If the old contents are not needed, truncate the file first or fallocate a new one",
                "the old contents are gone before the new ones are safe",
            ),
        ]
    };
    // Reading ahead needs writes that can be foreseen.
    let is_foreseeable = !is_mapped && worst.hidden_scan.leader().is_some_and(Option::is_some);
    let charge = Charge {
        fix: inquiry.fix_advice().filter(|_| is_foreseeable),
        stack: worst.hidden_stack.leader().copied(),
        ..Charge::new(Cause::ReadBeforeWrite, inquiry.basis_in_traffic(), evidence, cures)
    };
    inquiry.convict(&suspects, charge)
}

fn what_was_written(suspects: &Suspects<'_>, is_mapped: bool, block: &str) -> String {
    let who = suspects.who();
    if is_mapped {
        let faults = show_plural(suspects.work(Work::HiddenRead).count, "write fault");
        return format!("{who} stored into uncached pages of a shared mapping: {faults}.");
    }
    let (worst, writes) = (suspects.files[0], suspects.sum(|file| file.writes));
    let size = match worst.write_size.certain(writes.count) {
        Some(bytes) => format!("mostly {}", show_bytes(*bytes)),
        None => format!("{} on average", show_bytes(writes.mean_bytes())),
    };
    let writes = show_plural(writes.count, "write");
    format!("{who} made {writes}, {size}, that cut into uncached {block} blocks.")
}

fn write_name(via: Via) -> &'static str {
    match via {
        Via::Cursor => "write",
        Via::Positional => "pwrite",
        Via::CursorVectored => "writev",
        Via::PositionalVectored => "pwritev",
        Via::CopyFileRange => "copy_file_range",
        Via::Sendfile => "sendfile",
        Via::Splice => "splice",
        Via::Aio => "io_submit",
        Via::IoUring => "io_uring writes",
        Via::Fault => "page faults",
    }
}
