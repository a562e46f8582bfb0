//! The kernel pauses a writer that dirties the cache faster than the device cleans it.

use super::prelude::*;
use crate::STALL_NS;

#[derive(Serialize)]
pub struct DirtyThrottling {
    write_bytes: Bytes,
    paused_writes: Count,
    paused_seconds: Seconds,
}

impl Rule for DirtyThrottling {
    const DEFINITION: Definition = Definition {
        name: "dirty-throttling",
        summary: "it writes faster than the disk can take",
        scope: Scope::Files,
        needs: Needs::measured(Facts::THROTTLING, "pauses for write-back"),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan::new(Symptom::Sleep, &[Change::LittleDirty])),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::POSTGRES_WORK_MEM,
        Remedy::new(
            LongerRecovery,
            "For PostgreSQL: write less, with wal_compression = on and fewer checkpoints \
             (max_wal_size, checkpoint_timeout). In a bulk load, create the indexes afterwards",
        )
        .for_program(Program::Postgres),
        Remedy::MYSQL_TEMPORARY_TABLES,
        Remedy::new(
            Unchanged,
            "For MySQL and MariaDB: set innodb_flush_method = O_DIRECT, so that its tables \
             bypass the page cache",
        )
        .for_program(Program::MySql)
        .on(FileRole::Data),
        Remedy::new(
            Unchanged,
            "For Redis and Valkey: keep rdb-save-incremental-fsync and \
             aof-rewrite-incremental-fsync at yes, so that a snapshot builds up no backlog",
        )
        .for_program(Program::Redis)
        .on(FileRole::Snapshot),
        Remedy::REDIS_FEWER_SNAPSHOTS,
        Remedy::ROCKSDB_SMOOTH_WRITES,
        Remedy::new(
            Unchanged,
            "The device is the limit: write less (compress), or write to a faster one",
        )
        .for_anyone(),
        Remedy::new(
            LosesMoreUnflushed,
            "If the writes come in bursts, raise the dirty limit (vm.dirty_bytes, the device's \
             bdi/max_bytes, or the cgroup's memory limit)",
        )
        .for_anyone(),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.cost(&[Work::Throttled], |file| file.work(Work::Throttled).ns > 0);
        let pauses = cost.work(Work::Throttled);
        // One pause is at most a fifth of a second, but one write can have many.
        let has_stall = cost.ns >= STALL_NS && cost.files[0].longest_call_ns >= STALL_NS;
        if !account.takes(cost.ns, 2.0 * NOTICEABLE_SHARE) && !has_stall {
            return Judgement::too_few(pauses.count, "write", "paused for write-back");
        }
        let figures = Self {
            write_bytes: Bytes(cost.total(|file| account.written_bytes(file))),
            paused_writes: Count(pauses.count),
            paused_seconds: Seconds::from_ns(pauses.ns),
        };
        Judgement::found(figures, cost, Basis::Measured)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        vec![format!(
            "{} wrote {} faster than the device took it. The kernel paused {}, for {} in all.",
            subject.who,
            self.write_bytes,
            self.paused_writes.of("write"),
            self.paused_seconds,
        )]
    }
}
