//! What can be done about a cause, and the choice among those things for one finding.

use crate::durability::Durability;
use crate::programs::{FileRole, Program, Relation};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// A finding gets only the first few remedies that fit, so a cause declares its best first.
const MAX_ADVICE: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advice {
    pub text: String,
    /// A command to paste, with which `text` ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    pub durability: Durability,
}

/// Something to do, perhaps by pasting a command.
#[derive(Debug)]
pub(crate) struct Step {
    pub words: String,
    /// Quoted for a shell.
    pub command: Option<String>,
}

impl Step {
    pub fn say(words: impl Into<String>) -> Self {
        Self { words: words.into(), command: None }
    }

    pub fn run(words: impl Into<String>, command: String) -> Self {
        Self { words: words.into(), command: Some(command) }
    }
}

/// Advice that applies to some findings of a cause, whose figures are `F`.
pub(crate) struct Remedy<F> {
    text: Text<F>,
    durability: Durability,
    audience: Audience,
    role: Option<FileRole>,
    condition: fn(&F) -> bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Audience {
    /// Whoever can change how the program works, where it has no remedy of its own.
    Author,
    UserOf(Program),
    Anyone,
}

enum Text<F> {
    Fixed(&'static str),
    FromFigures(fn(&F) -> String),
    Step(fn(&F) -> Option<Step>),
    /// A step that depends on the costliest file.
    ForFile(fn(&Path) -> Option<Step>),
    /// The command that repeats the run under `iocause fix`.
    RunUnderFix,
}

impl<F> Remedy<F> {
    /// Running the same thing under `iocause fix`.
    pub const FIX: Self = Self::with_text(Durability::Unchanged, Text::RunUnderFix).for_anyone();

    pub const fn new(durability: Durability, text: &'static str) -> Self {
        Self::with_text(durability, Text::Fixed(text))
    }

    pub const fn worded(durability: Durability, text: fn(&F) -> String) -> Self {
        Self::with_text(durability, Text::FromFigures(text))
    }

    pub const fn step(durability: Durability, step: fn(&F) -> Option<Step>) -> Self {
        Self::with_text(durability, Text::Step(step))
    }

    const fn with_text(durability: Durability, text: Text<F>) -> Self {
        Self { text, durability, audience: Audience::Author, role: None, condition: |_| true }
    }

    /// Only for this program, where it takes the place of the remedies for a program's author.
    pub const fn for_program(mut self, program: Program) -> Self {
        self.audience = Audience::UserOf(program);
        self
    }

    /// It needs no change to the program and is safe for a database, so it is given beside a
    /// program's own remedies.
    pub const fn for_anyone(mut self) -> Self {
        self.audience = Audience::Anyone;
        self
    }

    /// Only where the costliest file has this role in its program.
    pub const fn on(mut self, role: FileRole) -> Self {
        self.role = Some(role);
        self
    }

    pub const fn when(mut self, condition: fn(&F) -> bool) -> Self {
        self.condition = condition;
        self
    }
}

/// The remedies that cure more than one cause.
impl<F: 'static> Remedy<F> {
    pub const DD_LARGE_BLOCKS: Self = Self::new(
        Durability::Unchanged,
        "For dd: use bs=1M iflag=fullblock,count_bytes and give count= in bytes (for skip= and \
         seek=, add iflag=skip_bytes oflag=seek_bytes)",
    )
    .for_program(Program::Dd);

    pub const SQLITE_TRANSACTION: Self = Self::new(
        Durability::LosesTransaction,
        "For SQLite: put many statements between one BEGIN and COMMIT",
    )
    .for_program(Program::Sqlite);

    pub const SQLITE_WAL: Self = Self::new(
        Durability::LosesLastCommits,
        "Or: PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;",
    )
    .for_program(Program::Sqlite);

    pub const POSTGRES_TABLE_NAME: Self = Self::with_text(
        Durability::Unchanged,
        Text::ForFile(|path| {
            let words = "To name the table or index, run this as the server's user";
            Some(Step::run(words, Relation::at(path)?.naming_command()))
        }),
    )
    .for_program(Program::Postgres);

    pub const POSTGRES_WORK_MEM: Self = Self::new(
        Durability::Unchanged,
        "For PostgreSQL: sorts and hashes spill to these files. Raise work_mem (4MB by \
             default) for the queries that log_temp_files names; each sort of each session may \
             take that much",
    )
    .for_program(Program::Postgres)
    .on(FileRole::Temporary);

    pub const POSTGRES_FEWER_CHECKPOINTS: Self = Self::new(
        Durability::LongerRecovery,
        "For PostgreSQL: take fewer checkpoints, by raising max_wal_size (1GB by default) \
             and checkpoint_timeout (5min)",
    )
    .for_program(Program::Postgres);

    pub const POSTGRES_SHARED_BUFFERS: Self = Self::new(
        Durability::Unchanged,
        "For PostgreSQL: raise shared_buffers (128MB by default; it needs a restart) to \
             about a quarter of the memory, and load the busy tables and indexes with pg_prewarm",
    )
    .for_program(Program::Postgres)
    .on(FileRole::Data);

    pub const MYSQL_BUFFER_POOL: Self = Self::new(
        Durability::Unchanged,
        "For MySQL and MariaDB: raise innodb_buffer_pool_size (128 MiB by default) until the \
             busy tables and indexes fit, within the memory that the server may use",
    )
    .for_program(Program::MySql)
    .on(FileRole::Data);

    pub const MYSQL_LARGER_REDO_LOG: Self = Self::new(
        Durability::LongerRecovery,
        "For MySQL and MariaDB: a larger redo log lets a page take more changes before it is \
             written. Raise innodb_redo_log_capacity (MySQL 8.0.30 and later) or \
             innodb_log_file_size",
    )
    .for_program(Program::MySql);

    pub const MYSQL_TEMPORARY_TABLES: Self = Self::new(
        Durability::Unchanged,
        "For MySQL and MariaDB: temporary tables and sorts spill to these files. Raise \
             tmp_table_size, max_heap_table_size and sort_buffer_size for those queries, or give \
             them an index",
    )
    .for_program(Program::MySql)
    .on(FileRole::Temporary);

    pub const REDIS_FEWER_SNAPSHOTS: Self = Self::new(
        Durability::LosesSinceSnapshot,
        "For Redis and Valkey: each snapshot writes all the data. Take fewer (such as CONFIG \
             SET save \"3600 1\"), or take them on a replica",
    )
    .for_program(Program::Redis)
    .on(FileRole::Snapshot);

    pub const ROCKSDB_BLOCK_CACHE: Self = Self::new(
        Durability::Unchanged,
        "For RocksDB: enlarge BlockBasedTableOptions::block_cache, and set a Bloom filter \
             (filter_policy), so that a lookup skips the files that lack its key",
    )
    .for_program(Program::RocksDb)
    .on(FileRole::Data);

    pub const ROCKSDB_SMOOTH_WRITES: Self = Self::new(
        Durability::Unchanged,
        "For RocksDB: spread flushes and compactions out, with bytes_per_sync = 1048576 and \
             a rate_limiter",
    )
    .for_program(Program::RocksDb);

    pub const ETCD_OWN_DEVICE: Self = Self::new(
        Durability::Unchanged,
        "For etcd: every change waits for a flush of the log, so give the log a fast device \
             of its own (--wal-dir). Stop the member, and move member/wal there first",
    )
    .for_program(Program::Etcd);

    pub const ETCD_SMALLER_DATABASE: Self = Self::new(
        Durability::Unchanged,
        "For etcd: its database must fit in memory. Drop old revisions \
             (--auto-compaction-retention), then run etcdctl defrag on one member at a time, \
             which blocks that member meanwhile",
    )
    .for_program(Program::Etcd)
    .on(FileRole::Data);

    pub const DPKG_UNSAFE_IO: Self = Self::new(
        Durability::LeavesBrokenFiles,
        "For dpkg and apt: in an image build, or wherever a crash means starting again, use \
             dpkg --force-unsafe-io, or apt-get -o Dpkg::Options::=--force-unsafe-io",
    )
    .for_program(Program::Dpkg);

    pub const FEWER_FLUSHES: &[Self] = &[
        Self::SQLITE_TRANSACTION,
        Self::SQLITE_WAL,
        Self::new(
            Durability::SafeOnlyAtEnd,
            "For dd: replace oflag=dsync or oflag=sync with conv=fsync, and use bs=1M",
        )
        .for_program(Program::Dd),
        Self::new(
            Durability::LosesLastCommits,
            "For Berkeley DB: put many changes in one transaction, or add 'set_flags \
             DB_TXN_WRITE_NOSYNC' to DB_CONFIG",
        )
        .for_program(Program::BerkeleyDb)
        .on(FileRole::Log),
        Self::new(
            Durability::LosesBatch,
            "For Berkeley DB: call DB->sync once for each batch, not after every put",
        )
        .for_program(Program::BerkeleyDb)
        .on(FileRole::Data),
        Self::new(
            Durability::LosesTransaction,
            "For PostgreSQL: put many statements in one transaction",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Log),
        Self::new(
            Durability::LosesLastCommits,
            "Or set synchronous_commit = off, which leaves the last 0.6 s of commits unflushed",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Log),
        Self::new(
            Durability::Unchanged,
            "Or, if many sessions commit at once, let one flush serve more of them: set \
             commit_delay, in microseconds, to half the time of a flush",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Log),
        Self::POSTGRES_FEWER_CHECKPOINTS.on(FileRole::Data),
        Self::POSTGRES_TABLE_NAME,
        Self::new(
            Durability::LosesTransaction,
            "For MySQL and MariaDB: put many statements in one transaction",
        )
        .for_program(Program::MySql)
        .on(FileRole::Log),
        Self::new(
            Durability::LosesLastCommits,
            "Or set innodb_flush_log_at_trx_commit = 2, which flushes the redo log once a second",
        )
        .for_program(Program::MySql)
        .on(FileRole::Log),
        Self::new(
            Durability::ReplicasDiverge,
            "Or, if sync_binlog is 1, set it to 1000, which flushes the binary log once in that \
             many groups of commits",
        )
        .for_program(Program::MySql)
        .on(FileRole::Log),
        Self::MYSQL_LARGER_REDO_LOG.on(FileRole::Data),
        Self::new(
            Durability::LosesLastCommits,
            "For Redis and Valkey: appendfsync always flushes before every reply. To flush once \
             a second, run CONFIG SET appendfsync everysec, and CONFIG REWRITE to keep it",
        )
        .for_program(Program::Redis)
        .on(FileRole::Log),
        Self::new(
            Durability::Unchanged,
            "Or have clients pipeline their commands, which then share a flush",
        )
        .for_program(Program::Redis)
        .on(FileRole::Log),
        Self::new(
            Durability::Unchanged,
            "For RocksDB or LevelDB: put many changes in one WriteBatch, or write from several \
             threads, which then share a flush",
        )
        .for_program(Program::RocksDb)
        .on(FileRole::Log),
        Self::new(
            Durability::LosesLastCommits,
            "Or leave WriteOptions::sync false, and in RocksDB call DB::SyncWAL on a timer",
        )
        .for_program(Program::RocksDb)
        .on(FileRole::Log),
        Self::new(
            Durability::LongerRecovery,
            "For RocksDB: raise write_buffer_size (64 MiB by default), and call DB::Flush less \
             often",
        )
        .for_program(Program::RocksDb)
        .on(FileRole::Data),
        Self::new(
            Durability::Unchanged,
            "For etcd: put many changes in one transaction, or send them at the same time, so \
             that they share a flush",
        )
        .for_program(Program::Etcd)
        .on(FileRole::Log),
        Self::ETCD_OWN_DEVICE.on(FileRole::Log),
        Self::new(
            Durability::LongerRecovery,
            "For etcd: commit to the database less often, by raising --backend-batch-interval \
             (100ms by default). The log still holds every change",
        )
        .for_program(Program::Etcd)
        .on(FileRole::Data),
        Self::DPKG_UNSAFE_IO,
        Self::new(
            Durability::LosesTransaction,
            "Send the database many changes in each transaction or request",
        )
        .for_program(Program::OtherDatabase),
    ];
}

/// The remedies that fit a finding, in words. `path` is its costliest file, which `owner` owns.
/// `fix_arguments` would follow `iocause fix`.
pub(crate) fn advice<'a, F: 'a>(
    remedies: impl Iterator<Item = &'a Remedy<F>>,
    figures: &F,
    path: Option<&Path>,
    owner: Option<(Program, FileRole)>,
    fix_arguments: Option<&str>,
) -> Vec<Advice> {
    let (program, role) = owner.unzip();
    let fits = |remedy: &&Remedy<F>| {
        !matches!(remedy.audience, Audience::UserOf(other) if Some(other) != program)
            && (remedy.role.is_none() || remedy.role == role)
            && (remedy.condition)(figures)
    };
    let word = |remedy: &'a Remedy<F>| {
        let step = match remedy.text {
            Text::Fixed(text) => Step::say(text),
            Text::FromFigures(text) => Step::say(text(figures)),
            Text::Step(step) => step(figures)?,
            Text::ForFile(step) => step(path?)?,
            Text::RunUnderFix => {
                Step::run("Or change nothing", format!("iocause fix {}", fix_arguments?))
            }
        };
        Some((remedy.audience, step, remedy.durability.clone()))
    };
    let mut steps: Vec<_> = remedies.filter(fits).filter_map(word).collect();
    let has_own = steps.iter().any(|(audience, ..)| matches!(audience, Audience::UserOf(_)));
    let guards_its_files = program.is_some_and(Program::guards_its_files);
    if has_own || guards_its_files {
        steps.retain(|(audience, ..)| *audience != Audience::Author);
    }
    if steps.is_empty() && guards_its_files {
        let words = "This program manages its own files, so change nothing in them by hand. Look \
                     for a setting in its manual, or show this finding to its maintainers";
        steps.push((Audience::Anyone, Step::say(words), Durability::Unchanged));
    }
    let advice = |(_, Step { words, command }, durability)| Advice {
        text: command.as_ref().map_or(words.clone(), |command| format!("{words}: {command}")),
        command,
        durability,
    };
    steps.into_iter().take(MAX_ADVICE).map(advice).collect()
}

#[cfg(test)]
mod tests;
