//! Memory is too small for the data in use, so the same data is dropped and read again.

use super::prelude::*;
use crate::manager::CgroupManager;

const MIN_REREAD_BYTES: u64 = 4 * MIB;
/// Of all that the device read for the program.
const MIN_REREAD_SHARE: f64 = 0.2;
const MIN_SHARE: f64 = 0.1;
const WORKS: [Work; 4] = [Work::ColdRead, Work::MissedRead, Work::HiddenRead, Work::Other];

#[derive(Serialize)]
pub struct CacheThrash {
    /// `None` where the whole machine was short of memory.
    cgroup: Option<String>,
    limit_file: Option<String>,
    manager: CgroupManager,
    limit_bytes: Bytes,
    device_read_bytes: Bytes,
    /// The part of that which had been in the page cache before.
    reread_bytes: Bytes,
    /// The size of the files that were read again, where it is known.
    file_bytes: Option<Bytes>,
}

impl Rule for CacheThrash {
    const DEFINITION: Definition = Definition {
        name: "cache-thrash",
        summary: "memory is too small, so data is read again and again",
        scope: Scope::Surroundings,
        needs: Needs::measured(Facts::LIMITS, "its memory limit").and(Facts::DEVICE_READ_BYTES),
        claim: Claim::Exclusive,
        proof: None,
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::<Self>::step(Unchanged, |it| {
            it.manager.raise_memory_limit(it.limit_file.as_ref()?, it.enough_bytes().div_ceil(MIB))
        })
        .for_anyone()
        .when(|it| it.cgroup.is_some()),
        Remedy::<Self>::new(
            Unchanged,
            "Add memory, or free some: what programs hold is not there for the page cache",
        )
        .for_anyone()
        .when(|it| it.cgroup.is_none()),
        Remedy::new(
            Unchanged,
            "For PostgreSQL: shared_buffers and each session's work_mem come out of the same \
             memory as the page cache. Keep shared_buffers near a quarter of it, and add indexes \
             that spare whole scans",
        )
        .for_program(Program::Postgres),
        Remedy::POSTGRES_TABLE_NAME,
        Remedy::new(
            Unchanged,
            "For MySQL and MariaDB: set innodb_flush_method = O_DIRECT, so that no page is \
             cached twice, and give innodb_buffer_pool_size up to three quarters of the memory",
        )
        .for_program(Program::MySql),
        Remedy::new(
            Unchanged,
            "For Redis and Valkey: keep the data well below the memory, since a snapshot needs \
             room too. maxmemory with the policy noeviction refuses writes beyond a size, and \
             drops no key",
        )
        .for_program(Program::Redis),
        Remedy::new(
            Unchanged,
            "For RocksDB: the block cache and the memtables come out of the same memory as the \
             page cache. Bound them together with a WriteBufferManager, and set a Bloom filter \
             (filter_policy) so that lookups read less",
        )
        .for_program(Program::RocksDb),
        Remedy::ETCD_SMALLER_DATABASE,
        Remedy::new(
            Unchanged,
            "For the JVM: the heap comes out of the same memory as the page cache. If it has \
             room to spare, lower -Xmx or -XX:MaxRAMPercentage",
        )
        .for_program(Program::Jvm),
        Remedy::new(Unchanged, "Or read less data, or finish with each part of it before the next"),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let memories = account.profile.host().memory.iter().filter(|memory| memory.was_short);
        let Some(memory) = memories.min_by_key(|memory| memory.limit_bytes) else {
            return Judgement::ruled_out(0, "memory was never short");
        };
        let cached_read_bytes = |file: &FileProfile| {
            if file.work(Work::Direct).count > 0 { 0 } else { file.device_reads.bytes }
        };
        let all_files = || account.profile.all_files();
        let read_bytes = all_files().map(cached_read_bytes).fold(0, u64::saturating_add);
        let seen_bytes =
            all_files().map(|file| file.block_use().refetched_bytes).fold(0, u64::saturating_add);
        // A short watch sees few blocks twice, but the kernel remembers what it dropped before. Its
        // count covers the whole cgroup, so for the whole machine it says too little about us.
        let refault_bytes = if memory.cgroup.is_some() { memory.refault_bytes } else { 0 };
        let reread_bytes = seen_bytes.max(refault_bytes).min(read_bytes);
        let overall = Share::of(reread_bytes, read_bytes).0;
        // The kernel does not say in which files the rest lay, so each has its part of it.
        let unseen = Share::of(
            reread_bytes.saturating_sub(seen_bytes),
            read_bytes.saturating_sub(seen_bytes),
        )
        .0;
        let cost = account.cells(|cell| match cached_read_bytes(cell.file) {
            _ if cell.wait.is_some_and(|wait| wait.reason == WaitReason::MemoryReclaim) => 1.0,
            bytes if bytes == 0 || !WORKS.contains(&cell.work) => 0.0,
            bytes => {
                let seen = Share::of(cell.file.block_use().refetched_bytes, bytes).0;
                seen + (1.0 - seen) * unseen
            }
        });
        if reread_bytes < MIN_REREAD_BYTES
            || overall < MIN_REREAD_SHARE
            || !account.takes(cost.ns, MIN_SHARE)
        {
            return Judgement::ruled_out(
                1,
                format!("memory was short, but only {} was read again", Bytes(reread_bytes)),
            );
        }
        let file_bytes = cost.total(|file| file.info.size_bytes.unwrap_or(0));
        let figures = Self {
            cgroup: memory.cgroup.clone(),
            limit_file: memory.file.clone(),
            manager: CgroupManager::of(memory.cgroup.as_deref()),
            limit_bytes: Bytes(memory.limit_bytes),
            device_read_bytes: Bytes(read_bytes),
            reread_bytes: Bytes(reread_bytes),
            file_bytes: (file_bytes > 0).then_some(Bytes(file_bytes)),
        };
        Judgement::found(figures, cost, Basis::Measured)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let memory = match &self.cgroup {
            Some(cgroup) => {
                format!("The cgroup {cgroup} was at its memory limit of {}", self.limit_bytes)
            }
            None => format!("The machine's {} of memory was full", self.limit_bytes),
        };
        let files =
            self.file_bytes.map_or(String::new(), |bytes| format!(", from {bytes} of files"));
        vec![
            format!(
                "{} made the device read {}{files}. Of that, {} had been in the page cache before.",
                subject.who, self.device_read_bytes, self.reread_bytes
            ),
            format!("{memory}, and that includes the page cache."),
        ]
    }
}

impl CacheThrash {
    /// All of the present limit may be the program's own memory, so the data comes on top of it.
    fn enough_bytes(&self) -> u64 {
        let data = self.file_bytes.unwrap_or_default().min(self.device_read_bytes);
        self.limit_bytes.0.saturating_add(data.max(self.limit_bytes).0)
    }
}
