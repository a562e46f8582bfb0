//! One path is written whole again and again, in place or through a temporary file.

use super::prelude::*;

const MIN_REWRITES: u64 = 8;
/// A smaller file costs its flush or its open, and not its size.
const MIN_FILE_BYTES: u64 = 64 * KIB;
/// With more flushes in a pass, the file is a circular log and its records are what is written.
const MAX_FLUSHES_A_PASS: u64 = 4;
const MIN_SHARE: f64 = 0.1;
const MIN_PREDICTED_BYTES: u64 = 64 * MIB;
const WORKS: &[Work] = &[
    Work::Copy,
    Work::TinyWrite,
    Work::Direct,
    Work::Flush,
    Work::HiddenFlush,
    Work::Create,
    Work::Open,
    Work::Delete,
    Work::Housekeeping,
];

#[derive(Serialize)]
pub struct WholeFileRewrite {
    rewrites: Count,
    write_bytes: Bytes,
    mean_file_bytes: Bytes,
    /// Each version was written under another name, and then renamed.
    is_renamed: bool,
    device_write_bytes: Option<Bytes>,
}

impl Rule for WholeFileRewrite {
    const DEFINITION: Definition = Definition {
        name: "whole-file-rewrite",
        summary: "it writes a whole file again and again",
        scope: Scope::Files,
        needs: Needs::measured(Facts::EVERY_CALL, "every write"),
        claim: Claim::Shared,
        proof: Some(ProofPlan::new(Symptom::Calls, &[Change::FewerRewrites])),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::REDIS_FEWER_SNAPSHOTS,
        Remedy::new(
            LongerRecovery,
            "Or, if these are rewrites of the append-only file, raise \
             auto-aof-rewrite-percentage (100 by default) and auto-aof-rewrite-min-size (64mb)",
        )
        .for_program(Program::Redis)
        .on(FileRole::Snapshot),
        Remedy::POSTGRES_WORK_MEM,
        Remedy::MYSQL_TEMPORARY_TABLES,
        Remedy::SQLITE_TRANSACTION,
        Remedy::new(
            Unchanged,
            "For dpkg and apt: each run writes the whole list of packages again, so name all the \
             packages in one command",
        )
        .for_program(Program::Dpkg),
        Remedy::new(
            Unchanged,
            "Append each change to a log and rewrite the file only now and then, or keep the data in a database such as SQLite",
        ),
        Remedy::new(LosesBatch, "Or save once for many changes, or on a timer"),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.cost(WORKS, is_rewritten);
        let write_bytes = cost.total(|file| file.rewrites.bytes());
        let basis = account.basis_in_time(cost.ns, MIN_SHARE, write_bytes >= MIN_PREDICTED_BYTES);
        let rewrites = Count(cost.total(|file| file.rewrites.passes()));
        let Some(basis) = basis else {
            return Judgement::too_few(
                rewrites.0,
                "rewrite",
                "went to a file that is rewritten very often",
            )
            .costing(account, &cost);
        };
        let sees_writes = account.has(Facts::DEVICE_WRITE_BYTES) && basis == Basis::Measured;
        let figures = Self {
            rewrites,
            write_bytes: Bytes(write_bytes),
            mean_file_bytes: Bytes(write_bytes).per(rewrites),
            is_renamed: cost.total(|file| file.replacements) > rewrites.0 / 2,
            device_write_bytes: sees_writes
                .then(|| Bytes(cost.sum(|file| file.device_writes).bytes)),
        };
        Judgement::found(figures, cost, basis)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let how = if self.is_renamed { "through a temporary file" } else { "in place" };
        let mut lines = vec![format!(
            "{} wrote a whole file of {} again {}, {how}: {} in all.",
            subject.who,
            self.mean_file_bytes,
            self.rewrites.of("time"),
            self.write_bytes,
        )];
        lines.extend(
            self.device_write_bytes
                .filter(|it| it.0 > 0)
                .map(|bytes| format!("The device wrote {bytes}.")),
        );
        lines
    }
}

fn is_rewritten(file: &FileProfile) -> bool {
    let (passes, bytes) = (file.rewrites.passes(), file.rewrites.bytes());
    let flushes = file.work(Work::Flush).count;
    // A name that is deleted after each use, such as a journal's, holds new data each time.
    let is_scratch = file.is_deleted && file.lives.saturating_sub(file.replacements) > passes / 2;
    let is_log = [&b"-journal"[..], b"-wal"]
        .iter()
        .any(|it| file.info.path.as_os_str().as_encoded_bytes().ends_with(it));
    let is_whole = file.lives > 1 || bytes / passes.max(1) >= file.info.size_bytes.unwrap_or(0) / 2;
    file.is_single()
        && !is_scratch
        && !is_log
        && is_whole
        && passes >= MIN_REWRITES
        && bytes / passes >= MIN_FILE_BYTES
        && bytes >= file.writes.bytes / 5 * 4
        && flushes / passes <= MAX_FLUSHES_A_PASS
}
