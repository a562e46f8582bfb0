//! Reads or writes so small that the call costs more than its data.

use super::prelude::*;

/// A small file is rightly read in one small call.
const MIN_CALLS_AN_OPEN: u64 = 32;
const MIN_CALLS: u64 = 2000;
const MIN_PREDICTED_CALLS: u64 = 20_000;
/// Entering and leaving the kernel is outside the measured time, and costs about as much as a tiny
/// cached read itself. So a smaller measured share than usual is enough.
const MIN_SHARE: f64 = NOTICEABLE_SHARE * 0.6;
/// Calls above this size, such as sectors, are common in sound programs, and must dominate to count.
const SMALLEST_BYTES: u64 = 128;
const MIN_SHARE_OF_LARGER_CALLS: f64 = 0.25;

#[derive(Serialize)]
pub struct TinyIo {
    tiny_reads: Count,
    tiny_read_bytes: Bytes,
    tiny_writes: Count,
    tiny_write_bytes: Bytes,
    /// The writes cost more than the reads.
    is_writing: bool,
    kernel_seconds: Option<Seconds>,
}

impl Rule for TinyIo {
    const DEFINITION: Definition = Definition {
        name: "tiny-io",
        summary: "its reads or writes are too small",
        scope: Scope::Files,
        needs: Needs::measured(Facts::empty(), "every system call").in_sums(Facts::EVERY_CALL),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan::new(Symptom::Calls, &[Change::LargerReads, Change::LargerWrites])),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::new(
            Unchanged,
            "For Redis and Valkey: have clients pipeline their commands, which then share a \
             write",
        )
        .for_program(Program::Redis)
        .on(FileRole::Log),
        Remedy::new(Unchanged, "For RocksDB: put many changes in one WriteBatch")
            .for_program(Program::RocksDb)
            .on(FileRole::Log),
        Remedy::<Self>::new(
            LosesBuffer,
            "For the JVM: wrap the stream in a BufferedOutputStream, and do not flush it after \
             each record",
        )
        .for_program(Program::Jvm)
        .when(|it| it.is_writing),
        Remedy::<Self>::new(
            Unchanged,
            "For the JVM: wrap the stream in a BufferedInputStream. RandomAccessFile has no \
             buffer",
        )
        .for_program(Program::Jvm)
        .when(|it| !it.is_writing),
        Remedy::DD_LARGE_BLOCKS,
        Remedy::new(Unchanged, "For tar: use --blocking-factor=128").for_program(Program::Tar),
        Remedy::<Self>::new(
            LosesBuffer,
            "For Python: write through open(path, 'wb') with its default buffering, not os.write, \
             buffering=0, flush() or python -u",
        )
        .for_program(Program::Python)
        .when(|it| it.is_writing),
        Remedy::<Self>::new(
            Unchanged,
            "For Python: read through open(path, 'rb') with its default buffering, not os.read or \
             buffering=0",
        )
        .for_program(Program::Python)
        .when(|it| !it.is_writing),
        Remedy::<Self>::new(LosesBuffer, "Gather the writes in a buffer of 64 KiB or more")
            .when(|it| it.is_writing),
        Remedy::<Self>::new(Unchanged, "Read through a buffer of 64 KiB or more")
            .when(|it| !it.is_writing),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.cost(&[Work::TinyRead, Work::TinyWrite], |file| {
            // Where each write is flushed, the flushes are the cause and the cure is theirs.
            tiny(file).count
                >= MIN_CALLS_AN_OPEN * file.opens.max(1).saturating_add(file.sync_calls / 4)
        });
        let calls = cost.sum(tiny);
        // Small headers between whole records, as in a journal, are judged with those records.
        let mean_bytes = cost.sum(calls_beside_tiny).mean_bytes();
        let min_share =
            if mean_bytes <= SMALLEST_BYTES { MIN_SHARE } else { MIN_SHARE_OF_LARGER_CALLS };
        let basis = account.basis_in_time(cost.ns, min_share, calls.count >= MIN_PREDICTED_CALLS);
        let Some(basis) = basis.filter(|_| calls.count >= MIN_CALLS) else {
            let count = account.data_files().map(tiny).sum::<Tally>().count;
            return Judgement::too_few(count, "call", "read or wrote only a few bytes")
                .costing(account, &cost);
        };
        let (reads, writes) = (cost.work(Work::TinyRead), cost.work(Work::TinyWrite));
        let figures = Self {
            tiny_reads: Count(reads.count),
            tiny_read_bytes: Bytes(reads.bytes),
            tiny_writes: Count(writes.count),
            tiny_write_bytes: Bytes(writes.bytes),
            is_writing: (writes.ns, writes.count) >= (reads.ns, reads.count),
            kernel_seconds: account.seconds(calls.ns),
        };
        Judgement::found(figures, cost, basis)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let calls = self.tiny_reads.0.saturating_add(self.tiny_writes.0);
        let kinds = [
            (self.tiny_reads, self.tiny_read_bytes, "read"),
            (self.tiny_writes, self.tiny_write_bytes, "write"),
        ];
        let made: Vec<String> = (kinds.into_iter().filter(|(count, ..)| count.0 > calls / 100))
            .map(|(count, bytes, noun)| format!("{} of {}", count.of(noun), bytes.per(count)))
            .collect();
        let mut lines = vec![format!("{} made {} on average.", subject.who, made.join(" and "))];
        lines.extend(self.kernel_seconds.map(|seconds| {
            format!(
                "They took {seconds} inside the kernel to move {}, and nearly all of that is the fixed cost of a system call.",
                Bytes(self.tiny_read_bytes.0.saturating_add(self.tiny_write_bytes.0)),
            )
        }));
        lines
    }
}

/// All calls in the direction that has more tiny ones.
fn calls_beside_tiny(file: &FileProfile) -> Tally {
    let is_read = file.work(Work::TinyRead).count > file.work(Work::TinyWrite).count;
    if is_read { file.reads } else { file.writes }
}

fn tiny(file: &FileProfile) -> Tally {
    file.work(Work::TinyRead) + file.work(Work::TinyWrite)
}
