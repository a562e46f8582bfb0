//! Deleting or truncating waits for blocks to be freed or discarded.

use super::prelude::*;
use crate::profile::FileWait;

const MIN_SHARE: f64 = 0.2;
const MIN_COST_NS: u64 = 50_000_000;
/// A deletion that takes less than this, and does not sleep, costs no more than any other call.
const SLOW_CALL_NS: u64 = 5_000_000;

#[derive(Serialize)]
pub struct SlowDelete {
    calls: Count,
    delete_seconds: Seconds,
    discard_seconds: Seconds,
    journal_seconds: Seconds,
}

impl Rule for SlowDelete {
    const DEFINITION: Definition = Definition {
        name: "slow-delete",
        summary: "deleting waits for blocks to be freed",
        scope: Scope::Files,
        needs: Needs::measured(Facts::WAITS, "the reasons for waits").partly_in_sums(Facts::WAITS),
        claim: Claim::Exclusive,
        proof: None,
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::<Self>::new(
            Unchanged,
            "Mount the filesystem without the option discard (on btrfs, with discard=async), and \
             run fstrim on a timer",
        )
        .for_anyone()
        .when(|it| it.discard_seconds.0 > it.delete_seconds.0 / 4.0),
        Remedy::new(
            Unchanged,
            "For PostgreSQL: keep wal_recycle on, and raise min_wal_size (80MB by default), so \
             that old segments are used again and not deleted",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Log),
        Remedy::POSTGRES_WORK_MEM,
        Remedy::new(
            Unchanged,
            "For PostgreSQL: drop and truncate large tables at a quiet time. Where VACUUM does \
             the truncating, set the table's vacuum_truncate to false",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Data),
        Remedy::new(
            Unchanged,
            "For MySQL and MariaDB: lower max_binlog_size (1 GiB by default), so that each purge \
             frees less at once",
        )
        .for_program(Program::MySql)
        .on(FileRole::Log),
        Remedy::new(
            Unchanged,
            "For MySQL and MariaDB: drop and truncate large tables at a quiet time",
        )
        .for_program(Program::MySql)
        .on(FileRole::Data),
        Remedy::MYSQL_TEMPORARY_TABLES,
        Remedy::REDIS_FEWER_SNAPSHOTS,
        Remedy::new(
            Unchanged,
            "For RocksDB: set avoid_unnecessary_blocking_io, which leaves deletions to a \
             background thread, and pace them with SstFileManager::SetDeleteRateBytesPerSecond",
        )
        .for_program(Program::RocksDb),
        Remedy::new(
            Unchanged,
            "For SQLite: PRAGMA journal_mode=PERSIST keeps the journal, where the default \
             deletes it at each commit",
        )
        .for_program(Program::Sqlite)
        .on(FileRole::Log),
        Remedy::new(
            Unchanged,
            "Delete or truncate from a background thread or process, so that nothing else waits \
             for it",
        ),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.cells(|cell| {
            // A cold inode, a server or a lock is the price of any call, and not of freeing blocks.
            let is_other = |wait: &FileWait| {
                matches!(
                    wait.reason,
                    WaitReason::MetadataRead | WaitReason::Remote | WaitReason::InodeLock
                )
            };
            let other_ns = cell.file.waited(|it| it.work == Some(Work::Delete) && is_other(it)).ns;
            let own_ns = cell.file.work(Work::Delete).ns.saturating_sub(other_ns);
            let is_slow_call =
                own_ns >= SLOW_CALL_NS * cell.file.lives.max(1) && !cell.wait.is_some_and(is_other);
            let is_freeing = cell.wait.is_some_and(|wait| {
                matches!(
                    wait.reason,
                    WaitReason::Discard | WaitReason::Journal | WaitReason::RequestQueue
                )
            });
            (cell.work == Work::Delete && (is_slow_call || is_freeing)).into()
        });
        let deletions = cost.work(Work::Delete);
        if cost.ns < MIN_COST_NS
            || !(account.is_felt(&cost, MIN_SHARE) || deletions.mean_ns() >= crate::STALL_NS)
        {
            return Judgement::too_few(
                deletions.count,
                "deletion",
                "took long to free a file's blocks",
            )
            .costing(account, &cost);
        }
        let seconds = |reason| {
            Seconds::from_ns(cost.total(|file| {
                file.waited(|it| it.work == Some(Work::Delete) && it.reason == reason).ns
            }))
        };
        let figures = Self {
            calls: Count(deletions.count.max(1)),
            delete_seconds: Seconds::from_ns(deletions.ns),
            discard_seconds: seconds(WaitReason::Discard),
            journal_seconds: seconds(WaitReason::Journal),
        };
        Judgement::found(figures, cost, Basis::Measured)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let mut lines = vec![format!(
            "{} spent {} deleting or truncating {}, in {}.",
            subject.who,
            self.delete_seconds,
            subject.what,
            self.calls.of("call"),
        )];
        let waits = [
            (self.discard_seconds, "the device to discard the freed blocks"),
            (self.journal_seconds, "the journal"),
        ];
        let telling =
            waits.into_iter().filter(|(seconds, _)| seconds.0 > self.delete_seconds.0 / 10.0);
        lines.extend(
            telling.map(|(seconds, what)| format!("Of that, it waited {seconds} for {what}.")),
        );
        lines
    }
}
