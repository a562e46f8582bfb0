//! One file is opened and closed over and over.

use super::prelude::*;
use iocause_core::event::FileKind;

const MIN_OPENS_OF_A_FILE: u64 = 50;
const MIN_OPENS: u64 = 200;
const MIN_PREDICTED_OPENS: u64 = 2000;

const WORKS: &[Work] = &[Work::Open, Work::Create, Work::Lookup, Work::Housekeeping];

#[derive(Serialize)]
pub struct ReopenChurn {
    opens: Count,
    moved_bytes: Bytes,
    is_written: bool,
    /// Opening and closing.
    open_seconds: Option<Seconds>,
    /// Reading and writing.
    transfer_seconds: Option<Seconds>,
}

const IN_PYTHON: &str = "For Python: move the 'with open(...)' out of the loop";

impl Rule for ReopenChurn {
    const DEFINITION: Definition = Definition {
        name: "reopen-churn",
        summary: "it opens the same file over and over",
        scope: Scope::Files,
        needs: Needs::measured(Facts::EVERY_CALL, "opens"),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan::new(Symptom::Calls, &[Change::KeptOpen])),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::new(
            Unchanged,
            "For SQLite: keep one connection open, in place of one for each query",
        )
        .for_program(Program::Sqlite),
        Remedy::new(
            Unchanged,
            "For PostgreSQL: each new session opens its files again, so use a connection pool. \
             If sessions are long, raise max_files_per_process (1000 by default)",
        )
        .for_program(Program::Postgres),
        Remedy::new(
            Unchanged,
            "For MySQL and MariaDB: raise table_open_cache and innodb_open_files",
        )
        .for_program(Program::MySql),
        Remedy::new(
            Unchanged,
            "For RocksDB: set max_open_files = -1, which keeps every table file open",
        )
        .for_program(Program::RocksDb)
        .on(FileRole::Data),
        Remedy::<Self>::new(LosesBuffer, IN_PYTHON)
            .for_program(Program::Python)
            .when(|it| it.is_written),
        Remedy::<Self>::new(Unchanged, IN_PYTHON)
            .for_program(Program::Python)
            .when(|it| !it.is_written),
        Remedy::new(Unchanged, "Open the file once and keep it open"),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.cost(WORKS, |file| opens_a_life(file) >= MIN_OPENS_OF_A_FILE);
        let opens = cost.total(|file| file.opens);
        let basis = account.basis_in_time(cost.ns, NOTICEABLE_SHARE, opens >= MIN_PREDICTED_OPENS);
        let Some(basis) = basis.filter(|_| opens >= MIN_OPENS) else {
            let most = Count(account.data_files().map(opens_a_life).max().unwrap_or(0));
            let words = match most.0 {
                0 | 1 => "no file was opened twice".to_owned(),
                _ => format!("no file was opened more than {}", most.of("time")),
            };
            return Judgement::ruled_out(most.0, words).costing(account, &cost);
        };
        let moved = cost.sum(|file| file.reads + file.writes);
        let figures = Self {
            opens: Count(opens),
            moved_bytes: Bytes(moved.bytes),
            is_written: cost.files[0].is_written(),
            open_seconds: account.seconds(cost.ns),
            transfer_seconds: account.seconds(moved.ns),
        };
        Judgement::found(figures, cost, basis)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let mut lines = vec![format!(
            "{} opened {} {}, to read or write {} each time.",
            subject.who,
            subject.what,
            self.opens.of("time"),
            self.moved_bytes.per(self.opens),
        )];
        lines.extend(self.open_seconds.zip(self.transfer_seconds).map(|(opening, moving)| {
            format!("Opening and closing took {opening}; reading and writing took {moving}.")
        }));
        lines
    }
}

/// A file that is deleted and made again is a new file each time.
fn opens_a_life(file: &FileProfile) -> u64 {
    if file.info.kind == FileKind::Directory { 0 } else { file.opens / file.lives.max(1) }
}
