//! The work that nobody has asked for yet: read-ahead and flush-behind, in one queue.
//!
//! One queued job runs at a time, so the two directions take turns and never compete for the disk.

use super::{Limits, Memory, Planner, Push, Stall};
use crate::policy::{BlockSize, FlushBehind, Pattern, ReadAhead};
use std::collections::VecDeque;
use std::ops::Range;

/// Beyond this, a guess is dropped: the queue is too far behind for it to help.
const MAX_TASKS: usize = 1024;
/// Less than this is done sooner by the thread that needs it than by waking another.
const WORTH_A_THREAD_BYTES: u64 = 256 << 10;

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
    is_running: bool,
    /// What streams have finished with, held back until it makes a whole turn.
    held_back: Vec<Range<u64>>,
    /// How many more blocks may be written before a scan counts as over.
    scan_credit: u64,
    /// The span of all that has been flushed behind.
    flushed: Range<u64>,
}

impl Schedule {
    pub fn new(block: BlockSize, limits: Limits) -> Self {
        Self {
            read_ahead: ReadAhead::new(block, block.offset(limits.turn)),
            flush_behind: FlushBehind::new(block, block.offset(limits.chunk), 0),
            tasks: VecDeque::new(),
            is_running: false,
            held_back: Vec::new(),
            scan_credit: 0,
            flushed: 0..0,
        }
    }

    pub fn will_fetch(&self, index: u64) -> bool {
        self.tasks.iter().any(|task| matches!(task, Task::Fetch(range) if range.contains(&index)))
    }

    /// After a failure the guesses are dropped, so that whoever needs the data meets the error.
    pub fn finish(&mut self, succeeded: bool) {
        self.is_running = false;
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
        let Some(window) = self.schedule.read_ahead.observe(read, self.stored_bytes) else {
            return false;
        };
        // A disk cannot read backward, so there each job costs a seek and must be large.
        let job_blocks = match window.pattern {
            Pattern::Backward => (self.limits.fetching as u64 / 2).max(1),
            _ => self.limits.chunk,
        };
        // Data fetched into too little room would push itself out before its use.
        let mut room = (self.limits.frames - self.dirty.len()) as u64 / 2;
        let mut tasks = Vec::new();
        for range in window.ranges() {
            let indexes = self.block.indexes(&range);
            let Some(rest) = room.checked_sub(indexes.end - indexes.start) else { break };
            room = rest;
            let chunks = indexes.clone().step_by(job_blocks as usize);
            let chunks = chunks.map(|start| start..indexes.end.min(start + job_blocks));
            tasks.extend(chunks.filter(|chunk| chunk.clone().any(|index| self.needs_fetch(index))));
        }
        if window.pattern == Pattern::Backward {
            tasks.reverse();
        }
        if tasks.is_empty() {
            return false;
        }
        self.schedule.scan_credit = 3 * self.limits.turn;
        tasks.into_iter().for_each(|indexes| self.schedule.push(Task::Fetch(indexes)));
        window.bytes() >= WORTH_A_THREAD_BYTES.min(self.block.offset(self.limits.turn))
    }

    /// Notes a write after it is made. Returns as [`Self::note_read`] does.
    pub fn note_write(&mut self, write: Range<u64>) -> bool {
        let schedule = &mut self.schedule;
        let Some(range) = schedule.flush_behind.observe(write) else { return false };
        let indexes = self.block.indexes(&range);
        // A loop over a file that fits would otherwise write each block once a lap.
        let fits = self.block.index(self.file_bytes) < self.limits.dirty() as u64;
        if schedule.repeats(&indexes) && fits {
            return false;
        }
        let is_scanning = schedule.scan_credit > 0;
        schedule.scan_credit = schedule.scan_credit.saturating_sub(indexes.end - indexes.start);
        schedule.held_back.push(indexes);
        let held: u64 = schedule.held_back.iter().map(|range| range.end - range.start).sum();
        if is_scanning && held < self.limits.turn {
            return false;
        }
        let push = if is_scanning { Push::Finish } else { Push::Start };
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
        if self.schedule.is_running && !self.schedule.tasks.is_empty() {
            return Some(Stall::Wait);
        }
        loop {
            let stall = match self.schedule.tasks.pop_front()? {
                Task::Fetch(indexes) => {
                    let mut batch: Vec<u64> = indexes.collect();
                    while let Some(Task::Fetch(more)) = self.schedule.tasks.front()
                        && batch.len() as u64 + (more.end - more.start) <= self.limits.chunk
                    {
                        batch.extend(more.clone());
                        self.schedule.tasks.pop_front();
                    }
                    self.fetch(batch.into_iter()).map(Stall::Run)
                }
                Task::WriteBack(mut indexes, push) => {
                    let stall = self.write_back(&mut indexes, push);
                    if stall.is_some() && !indexes.is_empty() {
                        self.schedule.tasks.push_front(Task::WriteBack(indexes, push));
                    }
                    stall
                }
            };
            match stall {
                Some(Stall::Run(mut job)) => {
                    (job.is_queued_work, self.schedule.is_running) = (true, true);
                    return Some(Stall::Run(job));
                }
                Some(Stall::Wait) => return stall,
                None => {}
            }
        }
    }
}
