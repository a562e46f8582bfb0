//! The same blocks reach the device again and again.

use super::prelude::*;
use crate::profile::BlockUse;

/// A log that is flushed at odd offsets writes each block about twice, and that is the least it can.
const MIN_WRITES_A_BLOCK: f64 = 3.0;
const WASTEFUL_BYTES: u64 = 256 * KIB;
const PLAINLY_WASTEFUL_BYTES: u64 = 16 * MIB;
const WORKS: [Work; 3] = [Work::Flush, Work::FlushBehind, Work::Direct];

#[derive(Serialize)]
pub struct RepeatedWriteback {
    write_bytes: Option<Bytes>,
    /// The size of the blocks that reached the device, each counted once. Without `write_bytes`, at most that.
    distinct_bytes: Bytes,
    device_write_bytes: Bytes,
    device_write_requests: Option<Count>,
    writes_per_block: Ratio,
    forced_by: Trigger,
}

/// What sends the blocks to the device.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Trigger {
    Flush,
    FlushBehind,
    DirectIo,
}

impl Rule for RepeatedWriteback {
    const DEFINITION: Definition = Definition {
        name: "repeated-writeback",
        summary: "the same blocks reach the disk again and again",
        scope: Scope::Files,
        needs: Needs::traffic(Facts::DEVICE_WRITE_BYTES, "device writes")
            .partly_in_sums(Facts::DEVICE_REQUESTS),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan::new(
            Symptom::DeviceWrites,
            &[Change::BatchedFlushes, Change::Cached, Change::WideFlushBehind],
        )),
    };

    const SHARED_REMEDIES: &[Remedy<Self>] = Remedy::FEWER_FLUSHES;
    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::<Self>::new(
            LosesBatch,
            "Keep hot blocks in memory, or drop O_DIRECT so that the cache absorbs the rewrites",
        )
        .when(|it| it.forced_by == Trigger::DirectIo),
        Remedy::<Self>::new(
            Unchanged,
            "Start write-back (sync_file_range) only for blocks that will not change again",
        )
        .when(|it| it.forced_by == Trigger::FlushBehind),
        Remedy::<Self>::new(
            LosesBatch,
            "Change a block many times in memory, and write and flush it once",
        )
        .when(|it| it.forced_by == Trigger::Flush),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let mut cost =
            account.cost(&WORKS, |file| writes_a_block(file.block_use()) >= MIN_WRITES_A_BLOCK);
        let blocks = cost.block_use();
        let wasted_bytes =
            blocks.written_back_bytes.saturating_sub(blocks.distinct_written_back_bytes);
        let writing_ns = WORKS.iter().map(|work| cost.work(*work)).sum::<Tally>().ns;
        let has_cost = wasted_bytes >= PLAINLY_WASTEFUL_BYTES
            || !account.has(Facts::CALL_TIMES)
            || account.takes(writing_ns, NOTICEABLE_SHARE / 2.0);
        if wasted_bytes < WASTEFUL_BYTES || !has_cost {
            let all = account.cost(&[], |_| true).block_use();
            let words = match all.written_back_bytes {
                0 => "nothing was written to the disk".to_owned(),
                _ => format!(
                    "the disk wrote each block {:.1} times on average",
                    writes_a_block(all).max(1.0)
                ),
            };
            return Judgement::ruled_out(all.written_back_bytes, words);
        }
        let (basis, written) = (account.basis_in_traffic(), cost.sum(|file| file.device_writes));
        let outnumbers_flushes = |work| cost.work(work).count > cost.work(Work::Flush).count;
        let figures = Self {
            write_bytes: account.asked(cost.sum(|file| file.writes).bytes),
            distinct_bytes: Bytes(blocks.distinct_written_back_bytes),
            device_write_bytes: Bytes(written.bytes),
            device_write_requests: account.requests(written.count),
            writes_per_block: Ratio(writes_a_block(blocks)),
            forced_by: if outnumbers_flushes(Work::Direct) {
                Trigger::DirectIo
            } else if outnumbers_flushes(Work::FlushBehind) {
                Trigger::FlushBehind
            } else {
                Trigger::Flush
            },
        };
        cost.keep_share(wasted_bytes as f64 / blocks.written_back_bytes as f64);
        Judgement::found(figures, cost, basis)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let (written, at_least) = match self.write_bytes {
            Some(bytes) => (format!("{bytes} into"), ""),
            None => ("into at most".to_owned(), "at least "),
        };
        vec![
            format!("{} wrote {written} {} of blocks.", subject.who, self.distinct_bytes),
            format!(
                "{} {}{}, so it wrote each block {at_least}{} times.",
                subject.disk_did("wrote", "write"),
                self.device_write_bytes,
                in_requests(self.device_write_requests),
                self.writes_per_block,
            ),
        ]
    }
}

fn writes_a_block(blocks: BlockUse) -> f64 {
    blocks.written_back_bytes as f64 / blocks.distinct_written_back_bytes.max(1) as f64
}
