//! A write into part of an uncached block, or any write fault, makes the kernel read old data first.

use super::inquiry::{Charge, Inquiry, Judgement, NOTICEABLE_SHARE, Suspects, UNCHANGED, advice};
use crate::Cause;
use crate::profile::Work;
use iocause_core::event::Via;
use iocause_core::evidence::Facts;
use iocause_core::units::{KIB, MIB, show_bytes, show_plural};

const MIN_READING_WRITES: u64 = 16;
/// Every append to a cold file reads one block, which is a fault only where it dominates the run.
const MIN_SHARE_OF_APPENDS: f64 = 0.25;
/// Traffic alone convicts when the reads are this share of the writes, and either are large or
/// took some time.
const WASTEFUL_SHARE_OF_WRITES: f64 = 0.1;
const WASTEFUL_BYTES: u64 = 256 * KIB;
const PLAINLY_WASTEFUL_BYTES: u64 = 8 * MIB;

pub fn judge(inquiry: &mut Inquiry<'_>) -> Judgement {
    if !inquiry.has_traffic(Facts::DEVICE_READ_BYTES) {
        return Judgement::Unknown("device reads");
    }
    let in_place = inquiry.suspects(&[Work::HiddenRead], |file| {
        file.work(Work::HiddenRead).count > file.hidden_appends
    });
    if is_costly(inquiry, &in_place) {
        let charge = charge_overwrites(inquiry, &in_place);
        return inquiry.convict(&in_place, charge);
    }
    let appended = inquiry.suspects(&[Work::HiddenRead], |file| file.hidden_appends > 0);
    if appended.total(|file| file.hidden_appends) >= MIN_READING_WRITES
        && inquiry.trusts_times()
        && inquiry.takes(appended.ns, MIN_SHARE_OF_APPENDS)
    {
        let charge = charge_appends(inquiry, &appended);
        return inquiry.convict(&appended, charge);
    }
    Judgement::RuledOut(match inquiry.total(Work::HiddenRead).bytes {
        0 => "no write read".to_owned(),
        bytes => format!("writes read {}", show_bytes(bytes)),
    })
}

fn is_costly(inquiry: &Inquiry<'_>, suspects: &Suspects<'_>) -> bool {
    let hidden = suspects.work(Work::HiddenRead);
    let written_bytes = suspects.sum(|file| file.writes).bytes;
    let is_wasteful = hidden.bytes >= WASTEFUL_BYTES
        && hidden.bytes as f64 >= written_bytes as f64 * WASTEFUL_SHARE_OF_WRITES
        && (hidden.bytes >= PLAINLY_WASTEFUL_BYTES
            || !inquiry.trusts_times()
            || inquiry.takes(suspects.ns, NOTICEABLE_SHARE / 5.0));
    hidden.count >= MIN_READING_WRITES
        && (is_wasteful || inquiry.takes(suspects.ns, NOTICEABLE_SHARE))
}

fn charge_appends(inquiry: &Inquiry<'_>, suspects: &Suspects<'_>) -> Charge {
    let evidence = vec![
        format!(
            "{} appended to {} whose last block was partly full and not cached.",
            suspects.who(),
            suspects.what()
        ),
        what_was_read(inquiry, suspects),
    ];
    let cure = advice("Append to fewer files, or more at a time, or start new ones", UNCHANGED);
    Charge {
        stack: suspects.files[0].hidden_stack.leader().copied(),
        ..Charge::new(Cause::ReadBeforeWrite, inquiry.basis_in_traffic(), evidence, vec![cure])
    }
}

fn charge_overwrites(inquiry: &Inquiry<'_>, suspects: &Suspects<'_>) -> Charge {
    let worst = suspects.files[0];
    let is_mapped = worst.hidden_via.leader() == Some(&Via::Fault);
    let block = show_bytes(worst.block_bytes());
    let evidence =
        vec![what_was_written(suspects, is_mapped, &block), what_was_read(inquiry, suspects)];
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
    Charge {
        fix: inquiry.fix_advice().filter(|_| is_foreseeable),
        stack: worst.hidden_stack.leader().copied(),
        ..Charge::new(Cause::ReadBeforeWrite, inquiry.basis_in_traffic(), evidence, cures)
    }
}

fn what_was_read(inquiry: &Inquiry<'_>, suspects: &Suspects<'_>) -> String {
    let asked = match suspects.sum(|file| file.reads).bytes {
        0 => "nothing".to_owned(),
        bytes => show_bytes(bytes),
    };
    format!(
        "It asked to read {asked}. {} {} of old data{}, inside {}.",
        inquiry.disk_did("read", "read"),
        show_bytes(suspects.work(Work::HiddenRead).bytes),
        inquiry.in_requests(suspects.total(|file| file.hidden_read_requests)),
        suspects.files[0].hidden_via.leader().map_or("write", |via| write_name(*via)),
    )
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
