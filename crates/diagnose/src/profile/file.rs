//! What one file was asked for, what its device did, and where its time went.

use super::caused::Caused;
use super::coverage::{BlockUse, Coverage, Mark};
use super::scan::{Scan, Scans};
use super::tally::{Majority, Tally};
use crate::finding::Process;
use iocause_core::Counts;
use iocause_core::event::{Call, Direction, FileInfo, FileKind, StackId, Traffic, Via};
use iocause_core::evidence::{Evidence, Facts};
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_core::units::KIB;
use std::sync::Arc;

/// A read or a write of at most this size costs mostly the call itself.
const TINY_BYTES: u64 = 512;
/// A read this large is worth its own wait.
const MAX_MISSED_READ_BYTES: u64 = 128 * KIB;
/// Up to this size, copying the data is a negligible part of a write that waits for a read.
const QUICK_COPY_BYTES: u64 = 32 * KIB;
const EINVAL: u16 = 22;

/// The kinds of work that a file's time is divided into. Each nanosecond is in exactly one, which
/// is what lets findings claim time without counting any twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Work {
    /// Writes and write faults waiting for old data. Its bytes are those that the device read.
    HiddenRead,
    Throttled,
    /// Flushes and synchronous writes.
    Flush,
    /// `sync_file_range`.
    FlushBehind,
    Direct,
    /// Direct I/O that was refused with `EINVAL`.
    Refused,
    /// I/O through the cache that was meant to be direct.
    Fallback,
    /// Reads of a predictable scan, each waiting for just its own data.
    MissedRead,
    /// Other reads and faults that went to the device or waited for it.
    ColdRead,
    TinyRead,
    TinyWrite,
    /// Other reads and writes: copies to and from the cache.
    Copy,
    Open,
    /// Close, stat, unlink, rename, listing and the like.
    Housekeeping,
    /// Truncation, allocation and advice.
    Layout,
}

const WORK_KINDS: usize = Work::Layout as usize + 1;

#[derive(Debug, Clone)]
pub struct FileProfile {
    pub info: FileInfo,
    /// Read calls, without faults.
    pub reads: Tally,
    /// Reads that began where the last one ended.
    pub sequential_reads: u64,
    pub writes: Tally,
    pub sync_calls: u64,
    pub read_faults: u64,
    pub write_faults: u64,
    /// Their count is of requests.
    pub device_reads: Tally,
    pub device_writes: Tally,
    pub hidden_read_requests: u64,
    /// The writes that read old data although they only added to the file's end.
    pub hidden_appends: u64,
    /// Opens that succeeded.
    pub opens: u64,
    /// How many files have had this name, or are summed up here.
    pub lives: u64,
    pub is_deleted: bool,
    pub write_size: Majority<u64>,
    pub hidden_via: Majority<Via>,
    /// `None` for writes in no order.
    pub hidden_scan: Majority<Option<Scan>>,
    pub hidden_stack: Majority<StackId>,
    pub missed_scan: Majority<Scan>,
    pub missed_stack: Majority<StackId>,
    /// The process that spent most time on the file.
    pub process: Majority<Arc<Process>>,
    work: [Tally; WORK_KINDS],
    is_alive: bool,
    read_scans: Scans,
    write_scans: Scans,
    coverage: Coverage,
    /// The block use of this name's earlier lives.
    past_use: BlockUse,
}

impl FileProfile {
    pub(super) fn new(info: FileInfo) -> Self {
        Self {
            info,
            reads: Tally::default(),
            sequential_reads: 0,
            writes: Tally::default(),
            sync_calls: 0,
            read_faults: 0,
            write_faults: 0,
            device_reads: Tally::default(),
            device_writes: Tally::default(),
            hidden_read_requests: 0,
            hidden_appends: 0,
            opens: 0,
            lives: 0,
            is_deleted: false,
            write_size: Majority::default(),
            hidden_via: Majority::default(),
            hidden_scan: Majority::default(),
            hidden_stack: Majority::default(),
            missed_scan: Majority::default(),
            missed_stack: Majority::default(),
            process: Majority::default(),
            work: [Tally::default(); WORK_KINDS],
            is_alive: false,
            read_scans: Scans::default(),
            write_scans: Scans::default(),
            coverage: Coverage::default(),
            past_use: BlockUse::default(),
        }
    }

    /// An empty sum of files.
    pub(super) fn sum() -> Self {
        Self::new(FileInfo::named(FileId(u32::MAX), "(other files)".into()))
    }

    pub fn work(&self, work: Work) -> Tally {
        self.work[work as usize]
    }

    pub fn spent_ns(&self) -> u64 {
        self.work.iter().copied().sum::<Tally>().ns
    }

    pub fn block_use(&self) -> BlockUse {
        let mut sum = self.past_use;
        sum += self.coverage.block_use();
        sum
    }

    pub fn is_written(&self) -> bool {
        self.writes.count > 0 || self.write_faults > 0
    }

    /// Whether this is a part of a program that is being loaded, and so no part of its data.
    pub fn is_loaded_code(&self) -> bool {
        self.info.kind == FileKind::Code && !self.is_written()
    }

    /// Roughly the nanoseconds that the file cost, also where calls were not timed.
    pub fn weight(&self) -> u64 {
        let moved = self.reads + self.writes + self.device_reads + self.device_writes;
        let untimed_ns = moved.count.saturating_mul(100).saturating_add(moved.bytes / 16);
        self.spent_ns().saturating_add(untimed_ns)
    }

    pub fn counts(&self, evidence: Evidence) -> Counts {
        let is_measured =
            !evidence.has(Facts::PREDICTED_TRAFFIC) && self.info.kind != FileKind::Remote;
        let sees_reads = is_measured && evidence.has(Facts::DEVICE_READ_BYTES);
        let sees_writes = is_measured
            && evidence.has(Facts::DEVICE_WRITE_BYTES)
            && self.info.kind != FileKind::Compressed;
        let sees_requests = evidence.has(Facts::DEVICE_REQUESTS);
        Counts {
            read_calls: Some(self.reads.count),
            read_bytes: Some(self.reads.bytes),
            write_calls: Some(self.writes.count),
            write_bytes: Some(self.writes.bytes),
            sync_calls: Some(self.sync_calls),
            device_read_requests: (sees_reads && sees_requests).then_some(self.device_reads.count),
            device_read_bytes: sees_reads.then_some(self.device_reads.bytes),
            device_write_requests: (sees_writes && sees_requests)
                .then_some(self.device_writes.count),
            device_write_bytes: sees_writes.then_some(self.device_writes.bytes),
        }
    }

    pub(super) fn record_traffic(&mut self, traffic: &Traffic) {
        let requests = traffic.requests.unwrap_or(0).into();
        match traffic.direction {
            Direction::Read => self.device_reads.record(requests, traffic.bytes, 0),
            Direction::Write => {
                self.device_writes.record(requests, traffic.bytes, 0);
                if let Some(offset) = traffic.offset {
                    self.coverage.mark(Mark::WrittenBack, offset, traffic.bytes);
                }
            }
        }
    }

    pub(super) fn record_mapped(&mut self, offset: u64, len: u64) {
        self.coverage.mark(Mark::Read, offset, len);
    }

    /// Returns the time that the call slept, measured or else inferred from what it did.
    pub(super) fn record_call(
        &mut self,
        call: &Call,
        caused: &Caused,
        process: Option<&Arc<Process>>,
    ) -> u64 {
        let timing = call.timing.unwrap_or_default();
        let blocked_ns = timing.blocked_ns.unwrap_or_else(|| {
            let waits = !caused.is_empty()
                || matches!(call.op, Op::Sync { .. })
                || call.flags.is_synchronous()
                || call.flags.contains(OpenFlags::DIRECT);
            if waits { timing.elapsed_ns } else { 0 }
        });
        let blocked_ns = blocked_ns.min(timing.elapsed_ns);
        if let Some(process) = process {
            self.process.vote(process, timing.elapsed_ns.max(1));
        }
        if call.result.is_ok() && !self.is_alive && !matches!(call.op, Op::Close { .. }) {
            // A deleted file may be used on through its descriptor; only its name starts a new life.
            if !self.is_deleted || matches!(call.op, Op::Open { .. } | Op::MakeDirectory { .. }) {
                self.begin_life();
            }
        }
        let mut spent = Spent { call, remaining_ns: timing.elapsed_ns, blocked_ns };
        let work = match call.op {
            Op::Read { offset, len, .. } => self.record_read(&spent, caused, offset, len),
            Op::Write { offset, .. } => self.record_write(&mut spent, caused, offset),
            _ => self.record_other(call),
        };
        self.work[work as usize].record(
            call.count.into(),
            call.result.unwrap_or(0),
            spent.remaining_ns,
        );
        blocked_ns
    }

    fn begin_life(&mut self) {
        if self.is_deleted {
            self.past_use += std::mem::take(&mut self.coverage).block_use();
        }
        self.lives += 1;
        (self.is_alive, self.is_deleted) = (true, false);
    }

    fn record_read(&mut self, spent: &Spent<'_>, caused: &Caused, offset: u64, len: u64) -> Work {
        let call = spent.call;
        let moved_bytes = call.result.unwrap_or(0);
        if call.via == Via::Fault {
            self.read_faults += u64::from(call.count);
        } else {
            self.reads.record(call.count.into(), moved_bytes, spent.remaining_ns);
        }
        let is_placed = call.count == 1 && !call.offset_guessed;
        self.coverage.mark(Mark::Read, offset, moved_bytes);
        let scan =
            self.read_scans.follow(call.task, offset, moved_bytes).filter(|_| call.count == 1);
        self.sequential_reads += u64::from(scan == Some(Scan::Forward));
        if let Some(work) = self.direct_work(call, caused) {
            return work;
        }
        let Some(fetched) = caused.reads_of(self.info.id) else {
            let is_waiting = spent.blocked_ns > spent.remaining_ns / 2;
            return if is_waiting { Work::ColdRead } else { spent.copy_or(Work::TinyRead) };
        };
        for (offset, bytes) in caused.read_ranges.iter().filter(|_| is_placed) {
            self.coverage.mark(Mark::Fetched, *offset, *bytes);
        }
        // A read as large as the read-ahead window fetches only its own length, but further on.
        let is_ahead = |(start, _): &(u64, u64)| is_placed && *start >= offset.saturating_add(len);
        let had_no_read_ahead = fetched.bytes <= len.saturating_add(2 * self.block_bytes())
            && !caused.read_ranges.iter().any(is_ahead);
        match scan {
            Some(scan) if had_no_read_ahead && len <= MAX_MISSED_READ_BYTES => {
                self.missed_scan.vote(&scan, 1);
                caused.read_stack.inspect(|stack| self.missed_stack.vote(stack, 1));
                Work::MissedRead
            }
            _ => Work::ColdRead,
        }
    }

    fn record_write(&mut self, spent: &mut Spent<'_>, caused: &Caused, offset: u64) -> Work {
        let call = spent.call;
        let (count, moved_bytes) = (u64::from(call.count), call.result.unwrap_or(0));
        if call.via == Via::Fault {
            self.write_faults += count;
        } else {
            self.writes.record(count, moved_bytes, spent.remaining_ns);
            self.write_size.vote(&(moved_bytes / count.max(1)), count);
        }
        self.coverage.mark(Mark::Written, offset, moved_bytes);
        let scan = match count {
            1 => self.write_scans.follow(call.task, offset, moved_bytes),
            // A sampler sees writes only through a cursor that moves on.
            _ => Some(Scan::Forward),
        };
        let throttled_ns = spent.take(call.timing.map_or(0, |timing| timing.throttled_ns));
        if throttled_ns > 0 {
            self.work[Work::Throttled as usize].record(count, moved_bytes, throttled_ns);
        }
        if let Some(hidden) = caused.reads_of(self.info.id) {
            let read_ns = spent.take(self.hidden_read_ns(spent, caused, throttled_ns));
            // A sampler knows the bytes that many writes read, but not which of them did.
            let writes = count.min(hidden.bytes.div_ceil(self.block_bytes()));
            self.work[Work::HiddenRead as usize].record(writes, hidden.bytes, read_ns);
            self.hidden_read_requests += hidden.count;
            let is_append = call.flags.contains(OpenFlags::APPEND)
                || self.info.size_bytes.is_some_and(|size_bytes| offset == size_bytes);
            self.hidden_appends += if is_append { writes } else { 0 };
            self.hidden_via.vote(&call.via, 1);
            self.hidden_scan.vote(&scan, 1);
            caused.read_stack.inspect(|stack| self.hidden_stack.vote(stack, 1));
        }
        match self.direct_work(call, caused) {
            Some(Work::Refused) => Work::Refused,
            _ if call.flags.is_synchronous() && call.result.is_ok() => Work::Flush,
            Some(work) => work,
            None => spent.copy_or(Work::TinyWrite),
        }
    }

    /// The part of a write that went to reading old data.
    fn hidden_read_ns(&self, spent: &Spent<'_>, caused: &Caused, throttled_ns: u64) -> u64 {
        let call = spent.call;
        if call.flags.is_synchronous() {
            return match (caused.first_read_ns, caused.first_write_ns) {
                (Some(read_ns), Some(write_ns)) if write_ns > read_ns => write_ns - read_ns,
                _ => {
                    let usual_ns =
                        self.work(Work::Flush).mean_ns().saturating_mul(call.count.into());
                    spent.remaining_ns.saturating_sub(usual_ns.max(spent.remaining_ns / 2))
                }
            };
        }
        if call.count == 1 && call.result.unwrap_or(0) <= QUICK_COPY_BYTES {
            return spent.remaining_ns;
        }
        spent.blocked_ns.saturating_sub(throttled_ns)
    }

    fn direct_work(&self, call: &Call, caused: &Caused) -> Option<Work> {
        if !call.flags.contains(OpenFlags::DIRECT) {
            let follows_refusal = self.work(Work::Refused).count > 0 && call.via != Via::Fault;
            return follows_refusal.then_some(Work::Fallback);
        }
        // A direct call first writes back what is dirty in its range, and then has traffic of both kinds.
        let used_cache = caused.has_cached_write || caused.cached_reads.bytes > 0;
        Some(match call.result {
            Err(EINVAL) => Work::Refused,
            _ if used_cache && !caused.has_direct => Work::Fallback,
            _ => Work::Direct,
        })
    }

    fn record_other(&mut self, call: &Call) -> Work {
        match (call.op, call.result) {
            (Op::Open { flags, .. }, Err(EINVAL)) if flags.contains(OpenFlags::DIRECT) => {
                Work::Refused
            }
            (Op::Open { .. }, Ok(_)) => {
                self.opens += u64::from(call.count);
                Work::Open
            }
            (Op::Sync { .. }, _) => {
                self.sync_calls += u64::from(call.count);
                Work::Flush
            }
            (Op::Writeback { .. }, _) => Work::FlushBehind,
            (Op::Advise { .. } | Op::Truncate { .. } | Op::Allocate { .. }, _) => Work::Layout,
            (Op::Unlink { .. } | Op::RemoveDirectory { .. }, Ok(_)) => {
                (self.is_alive, self.is_deleted) = (false, true);
                Work::Housekeeping
            }
            _ => Work::Housekeeping,
        }
    }

    pub fn block_bytes(&self) -> u64 {
        self.info.block_bytes.filter(|bytes| *bytes > 0).map_or(4 * KIB, u64::from)
    }

    pub(super) fn chunks(&self) -> usize {
        self.coverage.chunks()
    }

    pub(super) fn thin_above(&mut self, max_chunks: usize) {
        if self.coverage.chunks() > max_chunks {
            self.coverage.thin();
        }
    }

    pub(super) fn summary(&self) -> Self {
        let mut sum = Self::sum();
        sum.add_totals(self);
        sum
    }

    pub(super) fn add_totals(&mut self, other: &Self) {
        self.reads += other.reads;
        self.writes += other.writes;
        self.device_reads += other.device_reads;
        self.device_writes += other.device_writes;
        self.sync_calls += other.sync_calls;
    }

    /// Adds all of `other`'s figures to this file's.
    pub(super) fn absorb(&mut self, other: &Self) {
        self.add_totals(other);
        self.sequential_reads += other.sequential_reads;
        self.read_faults += other.read_faults;
        self.write_faults += other.write_faults;
        self.hidden_read_requests += other.hidden_read_requests;
        self.hidden_appends += other.hidden_appends;
        self.opens += other.opens;
        self.lives += other.lives;
        self.past_use += other.block_use();
        self.work.iter_mut().zip(other.work).for_each(|(sum, tally)| *sum += tally);
        self.write_size.merge(&other.write_size);
        self.hidden_via.merge(&other.hidden_via);
        self.hidden_scan.merge(&other.hidden_scan);
        self.hidden_stack.merge(&other.hidden_stack);
        self.missed_scan.merge(&other.missed_scan);
        self.missed_stack.merge(&other.missed_stack);
        self.process.merge(&other.process);
    }

    /// `renamed` now has this file's name.
    pub(super) fn take_over(&mut self, mut renamed: Self) {
        let replaced = std::mem::replace(&mut self.coverage, std::mem::take(&mut renamed.coverage));
        self.past_use += replaced.block_use();
        self.absorb(&renamed);
        self.info.learn(&renamed.info);
        (self.is_alive, self.is_deleted) = (true, false);
    }
}

/// A call whose time is being divided among kinds of work.
struct Spent<'a> {
    call: &'a Call,
    remaining_ns: u64,
    blocked_ns: u64,
}

impl Spent<'_> {
    fn take(&mut self, ns: u64) -> u64 {
        let taken_ns = ns.min(self.remaining_ns);
        self.remaining_ns -= taken_ns;
        taken_ns
    }

    /// `tiny` if the call moved very little and its time was its own overhead.
    fn copy_or(&self, tiny: Work) -> Work {
        let call = self.call;
        let mean_bytes = call.result.unwrap_or(0).div_ceil(call.count.max(1).into());
        let has_slept = self.remaining_ns > 0 && self.blocked_ns > self.remaining_ns / 2;
        let is_tiny = (1..=TINY_BYTES).contains(&mean_bytes) && (call.count > 1 || !has_slept);
        if is_tiny { tiny } else { Work::Copy }
    }
}
