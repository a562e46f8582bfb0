//! The same blocks reach the device again and again.

use super::inquiry::{Charge, Inquiry, Judgement, NOTICEABLE_SHARE, UNCHANGED, advice};
use super::sync_storm::BATCHED;
use crate::Cause;
use crate::finding::Basis;
use crate::profile::{BlockUse, FileProfile, Tally, Work};
use iocause_core::evidence::Facts;
use iocause_core::units::{KIB, MIB, show_bytes, three_digits};

/// A log that is flushed at odd offsets writes each block about twice, and that is the least it can.
const MIN_WRITES_A_BLOCK: f64 = 3.0;
const WASTEFUL_BYTES: u64 = 256 * KIB;
const PLAINLY_WASTEFUL_BYTES: u64 = 16 * MIB;
const WORKS: [Work; 3] = [Work::Flush, Work::FlushBehind, Work::Direct];

pub fn judge(inquiry: &mut Inquiry<'_>) -> Judgement {
    if !inquiry.has_traffic(Facts::DEVICE_WRITE_BYTES) {
        return Judgement::Unknown("device writes");
    }
    let mut suspects =
        inquiry.suspects(&WORKS, |file| writes_a_block(file.block_use()) >= MIN_WRITES_A_BLOCK);
    let blocks = block_use(suspects.files.iter().copied());
    let wasted_bytes = blocks.written_back_bytes.saturating_sub(blocks.distinct_written_back_bytes);
    let writing_ns = WORKS.iter().map(|work| suspects.work(*work)).sum::<Tally>().ns;
    let has_cost = wasted_bytes >= PLAINLY_WASTEFUL_BYTES
        || !inquiry.has(Facts::CALL_TIMES)
        || inquiry.takes(writing_ns, NOTICEABLE_SHARE / 2.0);
    if wasted_bytes < WASTEFUL_BYTES || !has_cost {
        let all = block_use(inquiry.data_files());
        return Judgement::RuledOut(match all.written_back_bytes {
            0 => "no device write".to_owned(),
            _ => format!("{:.1} writes a block", writes_a_block(all).max(1.0)),
        });
    }
    let mut evidence = vec![
        format!(
            "{} wrote {} into {} of blocks.",
            suspects.who(),
            show_bytes(suspects.sum(|file| file.writes).bytes),
            show_bytes(blocks.distinct_written_back_bytes),
        ),
        format!(
            "{} {}{}: each block {} times.",
            inquiry.disk_did("wrote", "write"),
            show_bytes(suspects.sum(|file| file.device_writes).bytes),
            inquiry.in_requests(suspects.sum(|file| file.device_writes).count),
            three_digits(writes_a_block(blocks)),
        ),
    ];
    let basis = inquiry.basis_in_traffic();
    if suspects.ns < writing_ns / 2 && basis == Basis::Measured {
        evidence.push("The time that this took is counted under sync-storm.".to_owned());
    }
    let cure = if suspects.work(Work::Direct).count > suspects.work(Work::Flush).count {
        advice(
            "Keep hot blocks in memory, or drop O_DIRECT so that the cache absorbs the rewrites",
            BATCHED,
        )
    } else if suspects.work(Work::FlushBehind).count > suspects.work(Work::Flush).count {
        advice(
            "Start write-back (sync_file_range) only for blocks that will not change again",
            UNCHANGED,
        )
    } else {
        advice("Change a block many times in memory, and write and flush it once", BATCHED)
    };
    suspects.keep_share(wasted_bytes as f64 / blocks.written_back_bytes as f64);
    inquiry.convict(&suspects, Charge::new(Cause::RepeatedWriteback, basis, evidence, vec![cure]))
}

pub fn block_use<'a>(files: impl Iterator<Item = &'a FileProfile>) -> BlockUse {
    let mut sum = BlockUse::default();
    files.for_each(|file| sum += file.block_use());
    sum
}

fn writes_a_block(blocks: BlockUse) -> f64 {
    blocks.written_back_bytes as f64 / blocks.distinct_written_back_bytes.max(1) as f64
}
