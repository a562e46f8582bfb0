//! What one file was asked for, what its device did, and the sums of its time.

use super::coverage::{BlockUse, Coverage, Mark};
use super::processes::Processes;
use super::rewrites::Rewrites;
use super::scan::{Scan, Scans};
use super::tally::{Majority, Tally};
use super::waits::{FileWait, WaitTally};
use super::work::Work;
use iocause_core::Counts;
use iocause_core::event::{Direction, FileInfo, FileKind, StackId, Traffic, Via};
use iocause_core::evidence::{Evidence, Facts};
use iocause_core::op::FileId;
use iocause_core::units::KIB;
use iocause_core::wait::{CallKind, WaitReason};
use strum::EnumCount;

const NO_FILE: FileId = FileId(u32::MAX - 1);

#[derive(Debug, Clone)]
pub struct FileProfile {
    pub info: FileInfo,
    /// Read calls, without faults.
    pub reads: Tally,
    /// Reads that continued a forward scan.
    pub sequential_reads: u64,
    pub writes: Tally,
    pub sync_calls: u64,
    /// The written bytes that a flush has since covered, and so must have left memory.
    pub flushed_bytes: u64,
    pub(super) unflushed_bytes: u64,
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
    /// Reads and faults in no order, for which the task waited on the device.
    pub scattered_reads: Tally,
    pub scattered_stack: Majority<StackId>,
    /// Device reads that began in no call or fault that was seen.
    pub uncalled_read_bytes: u64,
    /// It was read or written through libaio or io_uring, whose device reads have no caller.
    pub is_asynchronous: bool,
    pub failed_lookups: u64,
    pub rewrites: Rewrites,
    /// How many times another file was renamed to this name.
    pub replacements: u64,
    /// The calls that wrote data out unasked.
    pub flushing_call: Majority<CallKind>,
    pub longest_call_ns: u64,
    pub waits: Vec<FileWait>,
    pub processes: Processes,
    /// Who held the file locks that were waited for.
    pub lock_holders: Processes,
    pub(super) work: [Tally; Work::COUNT],
    pub(super) is_alive: bool,
    pub(super) read_scans: Scans,
    pub(super) write_scans: Scans,
    pub(super) coverage: Coverage,
    /// The block use of this name's earlier lives.
    pub(super) past_use: BlockUse,
}

impl FileProfile {
    pub(super) fn new(info: FileInfo) -> Self {
        Self {
            info,
            reads: Tally::default(),
            sequential_reads: 0,
            writes: Tally::default(),
            sync_calls: 0,
            flushed_bytes: 0,
            unflushed_bytes: 0,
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
            scattered_reads: Tally::default(),
            scattered_stack: Majority::default(),
            uncalled_read_bytes: 0,
            is_asynchronous: false,
            failed_lookups: 0,
            rewrites: Rewrites::default(),
            replacements: 0,
            flushing_call: Majority::default(),
            longest_call_ns: 0,
            waits: Vec::new(),
            processes: Processes::default(),
            lock_holders: Processes::default(),
            work: [Tally::default(); Work::COUNT],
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

    /// Stands for no file at all.
    pub(super) fn none() -> Self {
        Self::new(FileInfo::named(NO_FILE, "".into()))
    }

    /// Its path as text, unless it stands for no file.
    pub fn name(&self) -> Option<String> {
        (self.info.id != NO_FILE).then(|| iocause_core::text::from_os(&self.info.path))
    }

    /// Whether it is one path, and not a sum of others.
    pub fn is_single(&self) -> bool {
        self.info.id < NO_FILE
    }

    /// Its `st_dev`, which is not known for a file that was only named.
    pub fn filesystem(&self) -> Option<u64> {
        self.info.inode.map(|inode| inode.device)
    }

    pub fn waited(&self, is_wanted: impl Fn(&FileWait) -> bool) -> WaitTally {
        self.waits.iter().filter(|line| is_wanted(line)).map(|line| line.tally).sum()
    }

    pub fn waited_for(&self, reason: WaitReason) -> WaitTally {
        self.waited(|line| line.reason == reason)
    }

    pub fn calls(&self) -> u64 {
        // These two are parts of writes that another kind of work counts too.
        let parts = self.work(Work::HiddenRead) + self.work(Work::Throttled);
        self.work.iter().copied().sum::<Tally>().count.saturating_sub(parts.count)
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
        let locked_ns = self.waited(|line| line.work.is_none()).ns;
        self.spent_ns().saturating_add(untimed_ns).saturating_add(locked_ns)
    }

    /// Whether data was flushed and yet no request was tied to the file, as when a filesystem writes
    /// from pages of its own. A smaller file may be stored within its inode.
    pub fn has_unseen_write_back(&self) -> bool {
        self.flushed_bytes >= 64 * KIB && self.device_writes.bytes == 0
    }

    pub(super) fn record_flush(&mut self) {
        let bytes = std::mem::take(&mut self.unflushed_bytes);
        if !matches!(self.info.kind, FileKind::Memory | FileKind::Remote) {
            self.flushed_bytes = self.flushed_bytes.saturating_add(bytes);
        }
    }

    pub fn counts(&self, evidence: Evidence) -> Counts {
        let is_measured =
            !evidence.has(Facts::PREDICTED_TRAFFIC) && self.info.kind != FileKind::Remote;
        let sees_reads = is_measured && evidence.has(Facts::DEVICE_READ_BYTES);
        let sees_writes = is_measured
            && evidence.has(Facts::DEVICE_WRITE_BYTES)
            && self.info.kind != FileKind::Compressed
            && !self.has_unseen_write_back();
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
            Direction::Read => {
                self.device_reads.record(requests, traffic.bytes, 0);
                let uncalled_bytes = if traffic.caller.is_none() { traffic.bytes } else { 0 };
                self.uncalled_read_bytes = self.uncalled_read_bytes.saturating_add(uncalled_bytes);
            }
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
        self.flushed_bytes = self.flushed_bytes.saturating_add(other.flushed_bytes);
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
        self.scattered_reads += other.scattered_reads;
        self.scattered_stack.merge(&other.scattered_stack);
        self.uncalled_read_bytes =
            self.uncalled_read_bytes.saturating_add(other.uncalled_read_bytes);
        self.is_asynchronous |= other.is_asynchronous;
        self.failed_lookups += other.failed_lookups;
        self.rewrites.absorb(other.rewrites);
        self.flushing_call.merge(&other.flushing_call);
        self.longest_call_ns = self.longest_call_ns.max(other.longest_call_ns);
        other.waits.iter().for_each(|line| line.merge_into(&mut self.waits));
        self.processes.merge(&other.processes);
        self.lock_holders.merge(&other.lock_holders);
    }

    /// `renamed` now has this file's name.
    pub(super) fn take_over(&mut self, mut renamed: Self) {
        let replaced = std::mem::replace(&mut self.coverage, std::mem::take(&mut renamed.coverage));
        self.past_use += replaced.block_use();
        self.rewrites.end_pass();
        self.replacements += 1;
        self.unflushed_bytes = renamed.unflushed_bytes;
        self.absorb(&renamed);
        self.info.learn(&renamed.info);
        (self.is_alive, self.is_deleted) = (true, false);
    }
}
