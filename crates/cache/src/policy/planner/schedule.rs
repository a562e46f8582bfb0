//! The work that nobody has asked for yet: read-ahead and flush-behind, in one queue.
//!
//! One queued job runs at a time, so the two directions take turns and never compete for the disk.

use super::{Backing, Block, JobKind, Limits, Memory, Planner, Push, Stall};
use crate::policy::{BlockSize, FlushBehind, Pattern, ReadAhead, Window};
use std::collections::VecDeque;
use std::ops::Range;

/// Beyond this, a guess is dropped: the queue is too far behind for it to help.
const MAX_TASKS: usize = 1024;
/// Less than this is done sooner by the thread that needs it than by waking another.
const WORTH_A_THREAD_BYTES: u64 = 256 << 10;

/// A stream this many windows ahead of its write-back gains nothing by going on into fresh memory,
/// which is slower to fill than the frames that are about to come free.
const MAX_WINDOWS_AHEAD: usize = 3;

/// A scan often writes back what it has just read.
const DROP_LAG_BYTES: u64 = 64 << 10;
/// How much reading is remembered when judging the device's speed.
const RECENT_BYTES: u64 = 32 << 20;
/// 250 MB/s, which no spinning disk sustains. Anything faster gains more by overlap than by turns.
const SLOW_NANOS_PER_BYTE: u64 = 4;

/// Ranges count blocks.
#[derive(Debug)]
enum Task {
    Fetch(Range<u64>),
    WriteBack(Range<u64>, Push),
}

#[derive(Debug)]
pub(super) struct Schedule {
    read_ahead: ReadAhead,
    flush_behind: FlushBehind,
    tasks: VecDeque<Task>,
    running: Option<JobKind>,
    /// The running job cuts no block, so the kernel need read nothing for it.
    is_running_whole_blocks: bool,
    /// What streams have finished with, held back until it makes a whole turn.
    held_back: Vec<Range<u64>>,
    /// How many more blocks may be written before a scan counts as over.
    scan_credit: u64,
    /// Their bytes, and their nanoseconds.
    recent_reads: (u64, u64),
    /// The span of all that has been flushed behind.
    flushed: Range<u64>,
}

impl Schedule {
    pub fn new(block: BlockSize, limits: Limits) -> Self {
        Self {
            read_ahead: ReadAhead::new(block, block.offset(limits.turn)),
            flush_behind: FlushBehind::new(block, block.offset(limits.write_window), 0),
            tasks: VecDeque::new(),
            running: None,
            is_running_whole_blocks: false,
            held_back: Vec::new(),
            scan_credit: 0,
            recent_reads: (0, 0),
            flushed: 0..0,
        }
    }

    pub fn forward_run(&self) -> Option<Range<u64>> {
        self.read_ahead.forward_run()
    }

    /// Whether a scan must leave this block to the queue: it is in there, or it is the writes' turn.
    pub fn holds_up(&self, index: u64) -> bool {
        let is_scan = self.forward_run().is_some();
        let is_in_the_way = |task: &Task| match task {
            Task::Fetch(indexes) => indexes.contains(&index),
            Task::WriteBack(_, push) => is_scan && *push == Push::Finish,
        };
        (is_scan && self.running == Some(JobKind::WriteBack(Push::Finish)))
            || self.tasks.iter().any(is_in_the_way)
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Whether a writer has outrun the flushing of its stream, and only that is in its way.
    pub fn is_outrun(&self) -> bool {
        self.tasks.len() >= MAX_WINDOWS_AHEAD
            && self.running == Some(JobKind::WriteBack(Push::Start))
            && self.is_running_whole_blocks
    }

    fn is_scanning_a_slow_device(&self) -> bool {
        let (bytes, nanos) = self.recent_reads;
        self.scan_credit > 0 && nanos > bytes * SLOW_NANOS_PER_BYTE
    }

    /// After a failure the guesses are dropped, so that whoever needs the data meets the error.
    pub fn finish(&mut self, succeeded: bool) {
        self.running = None;
        if !succeeded {
            self.tasks.clear();
        }
    }

    fn push(&mut self, task: Task) {
        if self.tasks.len() < MAX_TASKS {
            self.tasks.push_back(task);
        }
    }

    /// Whether a stream has come back to blocks that were already flushed behind.
    fn repeats(&mut self, indexes: &Range<u64>) -> bool {
        let seen = if self.flushed.is_empty() {
            indexes.start..indexes.start
        } else {
            self.flushed.clone()
        };
        let adjoins = indexes.start == seen.end || indexes.end == seen.start;
        let repeats = seen.start <= indexes.start && indexes.end <= seen.end;
        if adjoins {
            self.flushed = seen.start.min(indexes.start)..seen.end.max(indexes.end);
        }
        repeats
    }
}

impl<M: Memory> Planner<M> {
    /// Notes a read before it is made. Returns whether to start [`Self::next_queued`] in the background.
    pub fn note_read(&mut self, read: Range<u64>) -> bool {
        let window = self.schedule.read_ahead.observe(read.clone(), self.stored_bytes);
        self.drop_behind(&read);
        let Some(window) = window else { return false };
        self.schedule.scan_credit = 3 * self.limits.turn;
        // The kernel follows a forward scan by itself, and with less copying.
        if self.backing == Backing::Buffered && window.pattern == Pattern::Forward {
            return false;
        }
        let is_large =
            window.bytes() >= WORTH_A_THREAD_BYTES.min(self.block.offset(self.limits.turn));
        self.queue_fetches(&window) && is_large
    }

    /// Notes how long the backing file took over a read.
    pub fn note_read_time(&mut self, bytes: u64, nanos: u64) {
        let (total_bytes, total_nanos) = &mut self.schedule.recent_reads;
        (*total_bytes, *total_nanos) = (*total_bytes + bytes, *total_nanos + nanos);
        if *total_bytes > RECENT_BYTES {
            (*total_bytes, *total_nanos) = (*total_bytes / 2, *total_nanos / 2);
        }
    }

    fn queue_fetches(&mut self, window: &Window) -> bool {
        // Data fetched into too little room would push itself out before its use.
        let mut room = (self.limits.frames - self.dirty.len()) as u64 / 2;
        let mut tasks = Vec::new();
        for range in window.ranges() {
            let indexes = self.block.indexes(&range);
            let Some(rest) = room.checked_sub(indexes.end - indexes.start) else { break };
            room = rest;
            let starts = indexes.clone().step_by(self.limits.read_job as usize);
            let jobs = starts.map(|start| start..indexes.end.min(start + self.limits.read_job));
            tasks.extend(jobs.filter(|job| job.clone().any(|index| self.needs_fetch(index))));
        }
        if window.pattern == Pattern::Backward {
            tasks.reverse();
        }
        let has_work = !tasks.is_empty();
        tasks.into_iter().for_each(|indexes| self.schedule.push(Task::Fetch(indexes)));
        has_work
    }

    /// A scan of a file that cannot fit would only push out blocks that may be used again.
    fn drop_behind(&mut self, read: &Range<u64>) {
        let Some(run) = self.schedule.forward_run().filter(|_| !self.file_fits()) else { return };
        let lag_bytes = DROP_LAG_BYTES.max(read.end.saturating_sub(read.start));
        let behind =
            |offset: u64| self.block.index(offset.saturating_sub(lag_bytes).max(run.start));
        for index in behind(read.start)..behind(read.end) {
            if self.blocks.peek(index).is_some_and(Block::is_evictable) {
                self.forget(index);
            }
        }
    }

    /// Notes a write after it is made. Returns as [`Self::note_read`] does.
    pub fn note_write(&mut self, write: Range<u64>) -> bool {
        let Some(range) = self.schedule.flush_behind.observe(write) else { return false };
        let indexes = self.block.indexes(&range);
        // A loop over a file that fits would otherwise write each block once a lap.
        if self.schedule.repeats(&indexes) && self.file_fits() {
            return false;
        }
        let schedule = &mut self.schedule;
        let takes_turns = schedule.is_scanning_a_slow_device();
        schedule.scan_credit = schedule.scan_credit.saturating_sub(indexes.end - indexes.start);
        schedule.held_back.push(indexes);
        let held: u64 = schedule.held_back.iter().map(|range| range.end - range.start).sum();
        if takes_turns && held < self.limits.turn {
            return false;
        }
        let push = if takes_turns { Push::Finish } else { Push::Start };
        let mut turn = std::mem::take(&mut schedule.held_back);
        turn.sort_unstable_by_key(|range| range.start);
        turn.dedup_by(|next, run| (run.end == next.start).then(|| run.end = next.end).is_some());
        turn.into_iter().for_each(|indexes| schedule.push(Task::WriteBack(indexes, push)));
        true
    }

    /// Queues all dirty data, because some of it has grown old.
    pub fn note_age(&mut self) -> bool {
        let Some(last) = self.dirty.last() else { return false };
        self.schedule.tasks.push_back(Task::WriteBack(0..last + 1, Push::Start));
        true
    }

    /// The next step of the queued work, or `None` if there is none.
    pub fn next_queued(&mut self) -> Option<Stall> {
        if self.schedule.running.is_some() && !self.schedule.tasks.is_empty() {
            return Some(Stall::Wait);
        }
        loop {
            let stall = match self.schedule.tasks.pop_front()? {
                Task::Fetch(indexes) => {
                    let mut batch: Vec<u64> = indexes.collect();
                    while let Some(Task::Fetch(more)) = self.schedule.tasks.front()
                        && batch.len() as u64 + (more.end - more.start) <= self.limits.read_job
                    {
                        batch.extend(more.clone());
                        self.schedule.tasks.pop_front();
                    }
                    self.fetch(batch.into_iter()).map(Stall::Run)
                }
                Task::WriteBack(mut indexes, push) => {
                    // A device takes one long write faster than several short ones.
                    while let Some(Task::WriteBack(more, same)) = self.schedule.tasks.front()
                        && self.backing == Backing::Direct
                        && (more.start, *same) == (indexes.end, push)
                    {
                        indexes.end = more.end;
                        self.schedule.tasks.pop_front();
                    }
                    let stall = self.write_back(&mut indexes, push);
                    if stall.is_some() && !indexes.is_empty() {
                        self.schedule.tasks.push_front(Task::WriteBack(indexes, push));
                    }
                    stall
                }
            };
            match stall {
                Some(Stall::Run(mut job)) => {
                    (job.is_queued_work, self.schedule.running) = (true, Some(job.kind));
                    self.schedule.is_running_whole_blocks =
                        job.bytes() == self.block.offset(job.pieces.len() as u64);
                    return Some(Stall::Run(job));
                }
                Some(Stall::Wait) => return stall,
                None => {}
            }
        }
    }
}
