//! Scattered reads or faults miss the cache, and wait for the device one at a time.

use super::prelude::*;
use crate::loading::is_program_file;

const MIN_READS: u64 = 100;
/// These reads are needed, so fewer than this are a finding only if a person would notice their time.
const MANY_READS: u64 = 500;
const NOTICEABLE_NS: u64 = 100_000_000;
/// A file with fewer is read too little for its order to matter.
const MIN_READS_OF_A_FILE: u64 = 8;
const MIN_SHARE: f64 = 0.15;
const WORKS: [Work; 2] = [Work::ColdRead, Work::Direct];

#[derive(Serialize)]
pub struct RandomReads {
    /// Reads or faults that waited for the device.
    reads: Count,
    mean_read_bytes: Bytes,
    mean_read_seconds: Seconds,
    /// How many tasks waited at once, on average.
    concurrency: Ratio,
    is_mapped: bool,
    is_direct: bool,
    file_bytes: Option<Bytes>,
}

impl Rule for RandomReads {
    const DEFINITION: Definition = Definition {
        name: "random-reads",
        summary: "random reads wait for the disk one at a time",
        scope: Scope::Files,
        needs: Needs::measured(Facts::EVERY_CALL, "the device reads of each call")
            .and(Facts::DEVICE_READ_BYTES)
            .and(Facts::CALL_TIMES)
            .in_sums(Facts::DEVICE_REQUESTS),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan::new(Symptom::Sleep, &[Change::Resident, Change::Announced])),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::POSTGRES_SHARED_BUFFERS,
        Remedy::new(
            Unchanged,
            "Or raise effective_io_concurrency, so that bitmap scans keep many reads in flight. \
             For range queries, CLUSTER puts a table in the order of an index, and locks it \
             meanwhile",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Data),
        Remedy::POSTGRES_TABLE_NAME,
        Remedy::POSTGRES_WORK_MEM,
        Remedy::MYSQL_BUFFER_POOL,
        Remedy::new(
            Unchanged,
            "Or, if it is slow only after a restart, raise innodb_buffer_pool_dump_pct (25 by \
             default), so that more of the pool is loaded again",
        )
        .for_program(Program::MySql)
        .on(FileRole::Data),
        Remedy::MYSQL_TEMPORARY_TABLES,
        Remedy::ROCKSDB_BLOCK_CACHE,
        Remedy::new(Unchanged, "Or look many keys up in one MultiGet, or from several threads")
            .for_program(Program::RocksDb)
            .on(FileRole::Data),
        Remedy::ETCD_SMALLER_DATABASE,
        Remedy::new(
            Unchanged,
            "For SQLite: add an index that covers the query, or run VACUUM, which stores each \
             table in order",
        )
        .for_program(Program::Sqlite)
        .on(FileRole::Data),
        Remedy::<Self>::new(
            Unchanged,
            "If the file fits in memory, read it once from start to end beforehand (cat FILE \
             >/dev/null)",
        )
        .for_anyone()
        .when(|it| !it.is_direct),
        Remedy::<Self>::new(
            Unchanged,
            "Direct reads skip the page cache, so give the program's own cache more memory",
        )
        .when(|it| it.is_direct),
        Remedy::new(
            Unchanged,
            "Or sort the reads by offset, or keep several in flight with threads, \
             posix_fadvise(POSIX_FADV_WILLNEED) or io_uring",
        ),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.part_of(&WORKS, |file| {
            let all_ns = (file.work(Work::ColdRead) + file.work(Work::Direct)).ns;
            (file.scattered_reads.count >= MIN_READS_OF_A_FILE * file.lives.max(1)
                && !is_program_file(file))
            .then(|| Share::of(file.scattered_reads.ns, all_ns).0)
        });
        let reads = cost.sum(|file| file.scattered_reads);
        let is_many =
            reads.count >= MANY_READS || (reads.count >= MIN_READS && reads.ns >= NOTICEABLE_NS);
        if !is_many || !account.trusts_times() || !account.takes(cost.ns, MIN_SHARE) {
            return Judgement::too_few(
                reads.count,
                "random read",
                "waited for the disk in a file that has many such reads",
            )
            .costing(account, &cost);
        }
        let (worst, file_bytes) =
            (cost.files[0], cost.total(|file| file.info.size_bytes.unwrap_or(0)));
        let figures = Self {
            reads: Count(reads.count),
            mean_read_bytes: Bytes(reads.mean_bytes()),
            mean_read_seconds: Seconds::from_ns(reads.mean_ns()),
            concurrency: Ratio(account.concurrency()),
            is_mapped: worst.read_faults > worst.reads.count,
            is_direct: worst.work(Work::Direct).ns > worst.work(Work::ColdRead).ns,
            file_bytes: (file_bytes > 0).then_some(Bytes(file_bytes)),
        };
        Judgement::found(figures, cost, Basis::Measured).with_stack(worst.scattered_stack.leader())
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let reads = match self.is_mapped {
            true => self.reads.of("page fault"),
            false => format!("{} of {}", self.reads.of("read"), self.mean_read_bytes),
        };
        let size = self.file_bytes.map_or(String::new(), |bytes| format!(" ({bytes})"));
        let why = if self.is_direct { "They were direct" } else { "They missed the page cache" };
        let alone = if self.concurrency.0 < 1.5 { " before the next began" } else { "" };
        vec![
            format!("{} made {reads}, scattered over {}{size}.", subject.who, subject.what),
            format!("{why}, so each waited {} for the device{alone}.", self.mean_read_seconds),
        ]
    }
}
