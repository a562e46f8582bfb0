//! A write into part of an uncached block, or any write fault, makes the kernel read old data first.

use super::prelude::*;
use iocause_core::event::{FileKind, Via};

const MIN_READING_WRITES: u64 = 16;
/// Every append to a cold file reads one block, which is a fault only where it dominates the run.
const MIN_SHARE_OF_APPENDS: f64 = 0.25;
/// Traffic alone is enough when the reads are this share of the writes, and either are large or
/// took some time.
const WASTEFUL_SHARE_OF_WRITES: f64 = 0.1;
const WASTEFUL_BYTES: u64 = 256 * KIB;
const PLAINLY_WASTEFUL_BYTES: u64 = 8 * MIB;

#[derive(Serialize)]
pub struct ReadBeforeWrite {
    write_kind: WriteKind,
    /// The family of calls inside which the device read.
    call: &'static str,
    /// Calls, or faults for stores through a mapping.
    writes: Count,
    mean_write_bytes: Bytes,
    /// The size that most of the writes had, if there is one.
    common_write_bytes: Option<Bytes>,
    block_bytes: Bytes,
    /// What the program asked to read.
    read_bytes: Option<Bytes>,
    hidden_read_bytes: Bytes,
    hidden_read_requests: Option<Count>,
    /// The writes come in an order that reading ahead can follow.
    is_ordered: bool,
    /// Nothing of the files' old contents is read, or is left at the end.
    is_replaced_whole: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum WriteKind {
    Overwrite,
    Append,
    Mapped,
}

impl Rule for ReadBeforeWrite {
    const DEFINITION: Definition = Definition {
        name: "read-before-write",
        summary: "its writes make the disk read old data first",
        scope: Scope::Files,
        needs: Needs::traffic(Facts::DEVICE_READ_BYTES, "device reads")
            .in_sums(Facts::DEVICE_REQUESTS),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan::new(
            Symptom::DeviceReads,
            &[
                Change::WarmCache,
                Change::Truncated,
                Change::AlignedWrites,
                Change::LargeAlignedWrites,
                Change::Unmapped,
                Change::Fix,
                Change::Coalesced,
            ],
        )),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::<Self>::new(
            Unchanged,
            "For PostgreSQL: its 8 KiB pages are smaller than this filesystem's blocks. Use a \
             filesystem with smaller ones (on ZFS, recordsize=8K)",
        )
        .for_program(Program::Postgres)
        .when(|it| it.block_bytes.0 > 8 * KIB),
        Remedy::new(
            Unchanged,
            "For MySQL and MariaDB: set innodb_log_write_ahead_size to the block size, so that \
             the redo log is written in whole blocks",
        )
        .for_program(Program::MySql)
        .on(FileRole::Log),
        Remedy::<Self>::new(
            Unchanged,
            "For RocksDB: set recycle_log_file_num = 0, since a log that is used again is \
             overwritten in small pieces",
        )
        .for_program(Program::RocksDb)
        .on(FileRole::Log)
        .when(|it| it.write_kind == WriteKind::Overwrite),
        Remedy::<Self>::new(Unchanged, "For RocksDB: leave allow_mmap_writes false")
            .for_program(Program::RocksDb)
            .when(|it| it.write_kind == WriteKind::Mapped),
        Remedy::DD_LARGE_BLOCKS,
        Remedy::<Self>::worded(Unchanged, |it| {
            format!(
                "Write whole blocks. For SQLite: PRAGMA page_size={}; VACUUM; (outside WAL mode)",
                it.block_bytes.0
            )
        })
        .for_program(Program::Sqlite)
        .on(FileRole::Data),
        Remedy::<Self>::worded(Unchanged, |it| {
            format!(
                "Write whole blocks. For Berkeley DB: DB->set_pagesize({0}), or reload with \
                 db_load -c db_pagesize={0}",
                it.block_bytes.0
            )
        })
        .for_program(Program::BerkeleyDb)
        .on(FileRole::Data),
        Remedy::<Self>::new(
            Unchanged,
            "Append to fewer files, or more at a time, or start new ones",
        )
        .when(|it| it.write_kind == WriteKind::Append),
        Remedy::<Self>::worded(Unchanged, |it| {
            format!("Replace whole {} blocks with pwrite, not through the mapping", it.block_bytes)
        })
        .when(|it| it.write_kind == WriteKind::Mapped),
        Remedy::<Self>::worded(Unchanged, |it| {
            format!("Write whole {0} blocks, at offsets that are multiples of {0}", it.block_bytes)
        })
        .when(|it| it.write_kind == WriteKind::Overwrite),
        Remedy::<Self>::new(
            LosesOldContents,
            "Or, since one pass replaces all of it, truncate the file first, if nothing else reads \
             it meanwhile",
        )
        .when(|it| it.write_kind == WriteKind::Overwrite && it.is_replaced_whole),
        Remedy::<Self>::FIX.when(|it| it.write_kind == WriteKind::Overwrite && it.is_ordered),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let in_place = account.cost(&[Work::HiddenRead], |file| {
            file.work(Work::HiddenRead).count > file.hidden_appends
        });
        if is_costly(account, &in_place) {
            let is_mapped = in_place.files[0].hidden_via.leader() == Some(&Via::Fault);
            let kind = if is_mapped { WriteKind::Mapped } else { WriteKind::Overwrite };
            // The read is made under the file's lock, so other writers wait for it too.
            return found(account, account.with_lock_queue(&in_place), kind);
        }
        let appended = account.cost(&[Work::HiddenRead], |file| file.hidden_appends > 0);
        if appended.total(|file| file.hidden_appends) >= MIN_READING_WRITES
            && account.trusts_times()
            && account.takes(appended.ns, MIN_SHARE_OF_APPENDS)
        {
            return found(account, appended, WriteKind::Append);
        }
        match account.total(Work::HiddenRead).bytes {
            0 => Judgement::ruled_out(0, "no write made the disk read"),
            bytes => {
                Judgement::ruled_out(bytes, format!("writes made the disk read {}", Bytes(bytes)))
            }
        }
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let Subject { who, what, .. } = subject;
        let written = match self.write_kind {
            WriteKind::Append => {
                format!("{who} appended to {what} whose last block was partly full and not cached.")
            }
            WriteKind::Mapped => {
                let faults = self.writes.of("write fault");
                format!("{who} stored into uncached pages of a shared mapping: {faults}.")
            }
            WriteKind::Overwrite => {
                let size = match self.common_write_bytes {
                    Some(bytes) => format!("mostly {bytes}"),
                    None => format!("{} on average", self.mean_write_bytes),
                };
                let (writes, block) = (self.writes.of("write"), self.block_bytes);
                format!(
                    "{who} made {writes}, {size}, that covered only part of a {block} block that was not in the page cache."
                )
            }
        };
        let asked = match self.read_bytes {
            None => String::new(),
            Some(Bytes(0)) => "It asked to read nothing. ".to_owned(),
            Some(bytes) => format!("It asked to read {bytes}. "),
        };
        let read = format!(
            "{asked}{} {} of old data{}, inside {}.",
            subject.disk_did("read", "read"),
            self.hidden_read_bytes,
            in_requests(self.hidden_read_requests),
            self.call,
        );
        vec![written, read]
    }
}

fn is_costly(account: &Account<'_>, cost: &Cost<'_>) -> bool {
    let hidden = cost.work(Work::HiddenRead);
    let written_bytes = cost.total(|file| match account.has(Facts::SUMS) {
        true => account.written_bytes(file),
        false => file.writes.bytes,
    });
    let is_wasteful = hidden.bytes >= WASTEFUL_BYTES
        && hidden.bytes as f64 >= written_bytes as f64 * WASTEFUL_SHARE_OF_WRITES
        && (hidden.bytes >= PLAINLY_WASTEFUL_BYTES
            || !account.trusts_times()
            || account.takes(cost.ns, NOTICEABLE_SHARE / 5.0));
    hidden.count >= MIN_READING_WRITES && (is_wasteful || account.takes(cost.ns, NOTICEABLE_SHARE))
}

fn found<'a>(
    account: &Account<'a>,
    cost: Cost<'a>,
    write_kind: WriteKind,
) -> Judgement<'a, ReadBeforeWrite> {
    let worst = cost.files[0];
    let (writes, hidden) = (cost.sum(|file| file.writes), cost.work(Work::HiddenRead));
    let figures = ReadBeforeWrite {
        write_kind,
        call: match worst.hidden_via.leader() {
            // Sums do not tell one family of writes from another.
            Some(Via::Cursor) if account.has(Facts::SUMS) => "its writes",
            via => via.map_or("write", |via| write_name(*via)),
        },
        writes: Count(if write_kind == WriteKind::Mapped { hidden.count } else { writes.count }),
        mean_write_bytes: Bytes(writes.mean_bytes()),
        common_write_bytes: worst.write_size.certain(writes.count).copied().map(Bytes),
        block_bytes: Bytes(worst.block_bytes()),
        read_bytes: account.asked(cost.sum(|file| file.reads).bytes),
        hidden_read_bytes: Bytes(hidden.bytes),
        hidden_read_requests: account.requests(cost.total(|file| file.hidden_read_requests)),
        is_ordered: worst.hidden_scan.leader().is_some_and(Option::is_some),
        is_replaced_whole: cost.files.iter().all(|file| is_replaced_whole(file)),
    };
    Judgement::found(figures, cost, account.basis_in_traffic())
        .with_stack(worst.hidden_stack.leader())
}

/// A file that is flushed along the way is a circular log, whose old records count until their turn.
fn is_replaced_whole(file: &FileProfile) -> bool {
    let written_bytes = file.rewrites.bytes();
    file.is_single()
        && file.info.kind == FileKind::Data
        && file.rewrites.passes() == 1
        && written_bytes == file.writes.bytes
        && file.info.size_bytes.is_some_and(|size| written_bytes >= size)
        && file.reads.count == 0
        && file.read_faults == 0
        && file.write_faults == 0
        && file.work(Work::Flush).count <= 1
}

fn write_name(via: Via) -> &'static str {
    match via {
        Via::Cursor => "write",
        Via::Positional => "pwrite",
        Via::CursorVectored => "writev",
        Via::PositionalVectored => "pwritev",
        Via::CopyFileRange => "copy_file_range",
        Via::Sendfile => "sendfile",
        Via::Splice => "splice",
        Via::Aio => "io_submit",
        Via::IoUring => "io_uring writes",
        Via::Fault => "page faults",
    }
}
