//! The kernel reads ahead, or around a fault, and the program never uses what was read.

use super::prelude::*;

/// A scan that stops early leaves one window unused, which is no fault.
const MIN_FETCHES_OF_A_FILE: u64 = 8;
const MIN_UNUSED_SHARE: f64 = 0.5;
const WASTEFUL_BYTES: u64 = 4 * MIB;
const PLAINLY_WASTEFUL_BYTES: u64 = 16 * MIB;

#[derive(Serialize)]
pub struct WastedReadahead {
    /// Reads or page faults that needed the device.
    cache_misses: Count,
    is_mapped: bool,
    fetched_bytes: Bytes,
    unused_bytes: Bytes,
}

impl Rule for WastedReadahead {
    const DEFINITION: Definition = Definition {
        name: "wasted-readahead",
        summary: "the kernel reads far more than it uses",
        scope: Scope::Files,
        // A count of bytes does not say which blocks were read.
        needs: Needs::traffic(Facts::DEVICE_REQUESTS, "the blocks that the device read")
            .and(Facts::EVERY_CALL),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan::new(
            Symptom::DeviceReads,
            &[Change::WarmCache, Change::NoReadAhead],
        )),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::new(
            Unchanged,
            "For RocksDB: keep advise_random_on_open true and allow_mmap_reads false, as by \
             default, or set use_direct_reads with a large block cache",
        )
        .for_program(Program::RocksDb)
        .on(FileRole::Data),
        Remedy::new(
            Unchanged,
            "For MySQL and MariaDB: set innodb_flush_method = O_DIRECT, which the kernel does \
             not read ahead for",
        )
        .for_program(Program::MySql)
        .on(FileRole::Data),
        Remedy::<Self>::new(Unchanged, "For SQLite: turn the mapping off with PRAGMA mmap_size=0")
            .for_program(Program::Sqlite)
            .when(|it| it.is_mapped),
        Remedy::POSTGRES_SHARED_BUFFERS,
        Remedy::ETCD_SMALLER_DATABASE,
        Remedy::<Self>::new(
            Unchanged,
            "For the JVM: a MappedByteBuffer reads around every fault, so use FileChannel.read \
             at a position for scattered reads (in Lucene, NIOFSDirectory)",
        )
        .for_program(Program::Jvm)
        .when(|it| it.is_mapped),
        Remedy::<Self>::new(
            Unchanged,
            "For Python: call madvise(mmap.MADV_RANDOM) on the mmap object",
        )
        .for_program(Program::Python)
        .when(|it| it.is_mapped),
        Remedy::<Self>::new(Unchanged, "Turn read-ahead off for the mapping: madvise(MADV_RANDOM)")
            .when(|it| it.is_mapped),
        Remedy::<Self>::new(
            Unchanged,
            "Turn read-ahead off for the file: posix_fadvise(POSIX_FADV_RANDOM)",
        )
        .when(|it| !it.is_mapped),
        Remedy::new(
            Unchanged,
            "Lowering the device's queue/read_ahead_kb needs no change to the program, but slows \
             every scan on that device",
        )
        .for_anyone(),
        Remedy::POSTGRES_TABLE_NAME,
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let sees_mappings = account.has(Facts::FAULTS);
        let mut cost = account.cost(&[Work::ColdRead], |file| {
            let blocks = file.block_use();
            (sees_mappings || file.read_faults == 0)
                && file.work(Work::ColdRead).count >= MIN_FETCHES_OF_A_FILE * file.lives.max(1)
                && blocks.unused_bytes as f64 > blocks.fetched_bytes as f64 * MIN_UNUSED_SHARE
                && !is_part_of_a_runtime(file)
        });
        let blocks = cost.block_use();
        cost.keep_share(blocks.unused_bytes as f64 / blocks.fetched_bytes.max(1) as f64);
        let has_cost = blocks.unused_bytes >= PLAINLY_WASTEFUL_BYTES
            || account.takes(cost.ns, NOTICEABLE_SHARE);
        if blocks.unused_bytes < WASTEFUL_BYTES || !has_cost {
            let unused = Bytes(account.cost(&[], |_| true).block_use().unused_bytes);
            return Judgement::ruled_out(
                unused.0,
                format!("{unused} was read ahead and never used"),
            );
        }
        let figures = Self {
            cache_misses: Count(cost.work(Work::ColdRead).count),
            is_mapped: cost.total(|file| file.read_faults) > cost.sum(|file| file.reads).count,
            fetched_bytes: Bytes(blocks.fetched_bytes),
            unused_bytes: Bytes(blocks.unused_bytes),
        };
        Judgement::found(figures, cost, account.basis_in_traffic())
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let Subject { who, what, .. } = subject;
        let misses = self.cache_misses.of(if self.is_mapped { "page fault" } else { "read" });
        vec![
            format!("{who} read scattered parts of {what}, in {misses} that needed the device."),
            format!(
                "{} {} around them. At least {} of that was never used.",
                subject.disk_did("read", "read"),
                self.fetched_bytes,
                self.unused_bytes,
            ),
        ]
    }
}

/// Runtimes map class archives, locales and the like, and use a little of each. That is loading.
fn is_part_of_a_runtime(file: &FileProfile) -> bool {
    let path = &file.info.path;
    !file.is_written()
        && (["/usr", "/lib", "/lib64"].iter().any(|root| path.starts_with(root))
            || path.ends_with("lib/modules"))
}
