//! Divides the time of each call on a file among the kinds of [`Work`].
//!
//! A write first gives up the time that it was throttled, and then the time that it waited for old
//! data. What remains of it, and the whole of any other call, goes to one kind, which is chosen from
//! the call's flags and the device traffic that it caused. So each nanosecond is counted once.

use super::call_traffic::CallTraffic;
use super::coverage::Mark;
use super::file::FileProfile;
use super::scan::Scan;
use super::waits::CallWaits;
use super::work::{MAX_MISSED_READ_BYTES, MAX_SCATTERED_READ_BYTES, Work};
use crate::wait_table::Mechanism;
use iocause_cache::policy::BlockSize;
use iocause_core::event::Process;
use iocause_core::event::{Call, Via};
use iocause_core::op::{AccessHint, Op, OpenFlags};
use iocause_core::units::KIB;
use iocause_core::wait::WaitReason;
use std::sync::Arc;

/// A read or a write of at most this size costs mostly the call itself.
const TINY_BYTES: u64 = 512;
/// Up to this size, copying the data is a negligible part of a write that waits for a read.
const QUICK_COPY_BYTES: u64 = 32 * KIB;
const FALLOC_FL_PUNCH_HOLE: u8 = 2;
const EINVAL: u16 = 22;

/// Where a call's time went.
pub(super) struct CallTimeSplit {
    /// The time that it slept, measured or else inferred from what it did.
    pub blocked_ns: u64,
    work: Work,
    was_throttled: bool,
    /// It read old data, and whether that took all of its time.
    hidden_read: Option<bool>,
}

impl CallTimeSplit {
    /// The kind of work that holds the call's waits for `reason`.
    pub fn work_of(&self, reason: WaitReason) -> Work {
        match (reason, self.hidden_read) {
            (WaitReason::DirtyLimit, _) if self.was_throttled => Work::Throttled,
            (WaitReason::DataRead, Some(_)) | (_, Some(true)) => Work::HiddenRead,
            _ => self.work,
        }
    }
}

impl FileProfile {
    pub(super) fn record_call(
        &mut self,
        call: &Call,
        caused: &CallTraffic,
        waits: &CallWaits,
        process: Option<&Arc<Process>>,
    ) -> CallTimeSplit {
        let timing = call.timing.unwrap_or_default();
        let blocked_ns = timing.blocked_ns.unwrap_or_else(|| {
            let sleeps = !caused.is_empty()
                || matches!(call.op, Op::Sync { .. })
                || call.flags.is_synchronous()
                || call.flags.contains(OpenFlags::DIRECT);
            if sleeps { timing.elapsed_ns } else { waits.ns(|_| true) }
        });
        let blocked_ns = blocked_ns.min(timing.elapsed_ns);
        if let Some(process) = process {
            self.processes.add(process, timing.elapsed_ns.max(1));
        }
        if call.count == 1 {
            self.longest_call_ns = self.longest_call_ns.max(timing.elapsed_ns);
        }
        self.is_asynchronous |= matches!(call.via, Via::Aio | Via::IoUring);
        let is_new = !self.is_alive && (self.is_deleted || self.info.size_bytes.unwrap_or(0) == 0);
        if call.result.is_ok() && !self.is_alive && !matches!(call.op, Op::Close { .. }) {
            // A deleted file may be used on through its descriptor; only its name starts a new life.
            if !self.is_deleted || matches!(call.op, Op::Open { .. } | Op::MakeDirectory { .. }) {
                self.note_created();
            }
        }
        let mut time = CallTime { call, waits, remaining_ns: timing.elapsed_ns, blocked_ns };
        let (work, bytes) = match call.op {
            Op::Read { offset, len, .. } => (self.record_read(&time, caused, offset, len), None),
            Op::Write { offset, .. } => (self.record_write(&mut time, caused, offset), None),
            _ => {
                let asked = self.record_other(call, is_new);
                self.unasked_work(&time, caused, asked).unwrap_or((asked, None))
            }
        };
        let bytes = bytes.unwrap_or(call.result.unwrap_or(0));
        self.work[work as usize].record(call.count.into(), bytes, time.remaining_ns);
        let has_hidden_read =
            matches!(call.op, Op::Write { .. }) && caused.reads_of(self.info.id).is_some();
        CallTimeSplit {
            blocked_ns,
            work,
            was_throttled: timing.throttled_ns > 0,
            hidden_read: has_hidden_read.then_some(time.remaining_ns == 0),
        }
    }

    /// What the kernel did in a call on a file's name or attributes, if that dwarfs what was `asked`.
    fn unasked_work(
        &mut self,
        time: &CallTime<'_>,
        caused: &CallTraffic,
        asked: Work,
    ) -> Option<(Work, Option<u64>)> {
        let CallTime { call, waits, remaining_ns, .. } = *time;
        if waits.copied_up_bytes.is_some() || waits.shows(Mechanism::CopyUp) {
            return Some((Work::CopyUp, waits.copied_up_bytes.or(self.info.size_bytes)));
        }
        if matches!(asked, Work::Flush | Work::FlushBehind) || matches!(call.op, Op::Advise { .. })
        {
            return None;
        }
        if caused.cached_write_bytes > 0
            || waits.shows(Mechanism::ImplicitFlush)
            || waits.ns(|reason| reason == WaitReason::DataWrite) > remaining_ns / 2
        {
            self.flushing_call.vote(&call.op.into(), remaining_ns.max(1));
            return Some((Work::HiddenFlush, Some(caused.cached_write_bytes)));
        }
        // The last close of a deleted file is what frees its blocks.
        let is_last_close = self.is_deleted && matches!(call.op, Op::Close { .. });
        (is_last_close || waits.shows(Mechanism::Freeing)).then_some((Work::Delete, None))
    }

    fn note_created(&mut self) {
        if self.is_deleted {
            self.rewrites.end_pass();
            self.unflushed_bytes = 0;
            self.past_use += std::mem::take(&mut self.coverage).block_use();
        }
        self.lives += 1;
        (self.is_alive, self.is_deleted) = (true, false);
    }

    fn record_read(
        &mut self,
        time: &CallTime<'_>,
        caused: &CallTraffic,
        offset: u64,
        len: u64,
    ) -> Work {
        let call = time.call;
        let moved_bytes = call.result.unwrap_or(0);
        if call.via == Via::Fault {
            self.read_faults += u64::from(call.count);
        } else {
            self.reads.record(call.count.into(), moved_bytes, time.remaining_ns);
        }
        let is_placed = call.count == 1 && !call.offset_guessed;
        self.coverage.mark(Mark::Read, offset, moved_bytes);
        let block = BlockSize::new(self.block_bytes());
        let scan =
            self.read_scans.follow_read(offset, moved_bytes, block).filter(|_| call.count == 1);
        self.sequential_reads += u64::from(scan == Some(Scan::Forward));
        let is_scattered = is_placed
            && scan != Some(Scan::Forward)
            && offset > 0
            && len <= MAX_SCATTERED_READ_BYTES
            && !matches!(call.via, Via::Aio | Via::IoUring);
        if let Some(work) = self.direct_work(call, caused) {
            if is_scattered && work == Work::Direct {
                self.scattered_reads.record(1, moved_bytes, time.remaining_ns);
            }
            return work;
        }
        let fetched = caused.reads_of(self.info.id);
        if let Some(fetched) = fetched.filter(|_| is_placed && caused.read_ranges.is_empty()) {
            self.coverage.record_unplaced_fetch(offset, moved_bytes, fetched.bytes);
        }
        for (offset, bytes) in caused.read_ranges.iter().filter(|_| is_placed && fetched.is_some())
        {
            self.coverage.mark(Mark::Fetched, *offset, *bytes);
        }
        if is_placed {
            self.coverage.mark(Mark::Cached, offset, moved_bytes);
        }
        let Some(fetched) = fetched else {
            let is_waiting = time.blocked_ns > time.remaining_ns / 2;
            return if is_waiting { Work::ColdRead } else { time.copy_or(Work::TinyRead) };
        };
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
            _ => {
                if is_scattered && scan.is_none() && !caused.read_ranges.iter().any(is_ahead) {
                    self.scattered_reads.record(1, moved_bytes, time.remaining_ns);
                    caused.read_stack.inspect(|stack| self.scattered_stack.vote(stack, 1));
                }
                Work::ColdRead
            }
        }
    }

    fn record_write(&mut self, time: &mut CallTime<'_>, caused: &CallTraffic, offset: u64) -> Work {
        let call = time.call;
        let (count, moved_bytes) = (u64::from(call.count), call.result.unwrap_or(0));
        if call.via == Via::Fault {
            self.write_faults += count;
        } else {
            self.writes.record(count, moved_bytes, time.remaining_ns);
            self.write_size.vote(&(moved_bytes / count.max(1)), count);
        }
        self.coverage.mark(Mark::Written, offset, moved_bytes);
        // A copy may share its source's blocks, and then has nothing to flush.
        if !matches!(call.via, Via::Fault | Via::CopyFileRange) {
            self.unflushed_bytes = self.unflushed_bytes.saturating_add(moved_bytes);
            if call.flags.is_synchronous() {
                self.record_flush();
            }
        }
        if count == 1 && !call.offset_guessed && call.via != Via::Fault {
            if !call.flags.contains(OpenFlags::APPEND) {
                self.rewrites.record_write(offset, moved_bytes);
            }
            if !call.flags.contains(OpenFlags::DIRECT) {
                self.coverage.mark(Mark::Cached, offset, moved_bytes);
            }
        }
        let scan = match count {
            1 => self.write_scans.follow_write(
                offset,
                moved_bytes,
                BlockSize::new(self.block_bytes()),
            ),
            // A sampler sees writes only through a cursor that moves on.
            _ => Some(Scan::Forward),
        };
        let throttled_ns = time.take(call.timing.map_or(0, |timing| timing.throttled_ns));
        if throttled_ns > 0 {
            self.work[Work::Throttled as usize].record(count, moved_bytes, throttled_ns);
        }
        if let Some(hidden) = caused.reads_of(self.info.id) {
            let read_ns = time.take(self.hidden_read_ns(time, caused, throttled_ns));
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
            None => time.copy_or(Work::TinyWrite),
        }
    }

    /// The part of a write that went to reading old data.
    fn hidden_read_ns(&self, time: &CallTime<'_>, caused: &CallTraffic, throttled_ns: u64) -> u64 {
        let call = time.call;
        let waited_ns = time.waits.ns(|reason| reason == WaitReason::DataRead);
        if waited_ns > 0 && (call.flags.is_synchronous() || time.waits.waits.len() > 1) {
            return waited_ns;
        }
        if call.flags.is_synchronous() {
            return match (caused.first_read_ns, caused.first_write_ns) {
                (Some(read_ns), Some(write_ns)) if write_ns > read_ns => write_ns - read_ns,
                _ => {
                    let usual_ns =
                        self.work(Work::Flush).mean_ns().saturating_mul(call.count.into());
                    time.remaining_ns.saturating_sub(usual_ns.max(time.remaining_ns / 2))
                }
            };
        }
        if call.count == 1 && call.result.unwrap_or(0) <= QUICK_COPY_BYTES {
            return time.remaining_ns;
        }
        time.blocked_ns.saturating_sub(throttled_ns)
    }

    fn direct_work(&self, call: &Call, caused: &CallTraffic) -> Option<Work> {
        if !call.flags.contains(OpenFlags::DIRECT) {
            let follows_refusal = self.work(Work::Refused).count > 0 && call.via != Via::Fault;
            return follows_refusal.then_some(Work::Fallback);
        }
        // A direct call first writes back what is dirty in its range, and then has traffic of both kinds.
        let used_cache = caused.cached_write_bytes > 0 || caused.cached_reads.bytes > 0;
        Some(match call.result {
            Err(EINVAL) => Work::Refused,
            _ if used_cache && !caused.has_direct => Work::Fallback,
            _ => Work::Direct,
        })
    }

    fn record_other(&mut self, call: &Call, is_new: bool) -> Work {
        match (call.op, call.result) {
            (Op::Open { flags, .. }, Err(EINVAL)) if flags.contains(OpenFlags::DIRECT) => {
                Work::Refused
            }
            (Op::Open { flags, .. }, Ok(_)) => {
                self.opens += u64::from(call.count);
                if flags.contains(OpenFlags::TRUNCATE) {
                    self.coverage.forget_cached(0, 0);
                }
                if is_new && flags.contains(OpenFlags::CREATE) { Work::Create } else { Work::Open }
            }
            (Op::MakeDirectory { .. }, Ok(_)) => Work::Create,
            (Op::Open { .. } | Op::Stat { .. }, result) => {
                self.failed_lookups += u64::from(result.is_err()) * u64::from(call.count);
                Work::Lookup
            }
            (Op::ListDirectory { .. }, _) => Work::List,
            (Op::Sync { .. }, result) => {
                if result.is_ok() {
                    self.record_flush();
                }
                self.sync_calls += u64::from(call.count);
                Work::Flush
            }
            (Op::Writeback { .. }, _) => Work::FlushBehind,
            (Op::Advise { offset, len, hint: AccessHint::DontNeed, .. }, _) => {
                self.coverage.forget_cached(offset, len);
                Work::Layout
            }
            (Op::Truncate { len, .. }, _) => {
                self.coverage.forget_cached(len, 0);
                Work::Delete
            }
            (Op::Allocate { mode, .. }, _) if mode & FALLOC_FL_PUNCH_HOLE != 0 => Work::Delete,
            (Op::Advise { .. } | Op::Allocate { .. }, _) => Work::Layout,
            (Op::Unlink { .. } | Op::RemoveDirectory { .. }, Ok(_)) => {
                (self.is_alive, self.is_deleted) = (false, true);
                Work::Delete
            }
            _ => Work::Housekeeping,
        }
    }
}

/// A call whose time is being divided among kinds of work.
struct CallTime<'a> {
    call: &'a Call,
    waits: &'a CallWaits,
    remaining_ns: u64,
    blocked_ns: u64,
}

impl CallTime<'_> {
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
