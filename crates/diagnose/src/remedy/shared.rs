//! The remedies that cure more than one cause.

use super::{Remedy, Step, Text};
use crate::durability::Durability;
use crate::programs::{FileRole, Program, Relation};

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
