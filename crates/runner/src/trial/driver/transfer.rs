//! Reads and writes: queue, commit, reap.

use super::{Driver, EarlyExit, Flow, bad_data, io_failure};
use crate::engine::{Completion, Engine, Queued, Request};
use crate::trial::meter::Times;
use iocause_core::event::Direction;
use iocause_core::units::show_count;
use iocause_core::{FileId, Op};
use iocause_workload::trial::{Stop, StopReason};
use rustix::io::Errno;

/// A read or a write that has not been accounted for yet.
#[derive(Debug, Clone, Copy)]
struct Pending {
    direction: Direction,
    file: FileId,
    offset: u64,
    len: usize,
    times: Times,
}

impl Pending {
    fn op(self) -> Op {
        let (file, offset, len) = (self.file, self.offset, self.len as u64);
        self.direction.op(file, offset, len)
    }
}

/// Each slot is free, held by the engine, or in flight.
pub struct Slots {
    /// How many may be in use at once.
    pub limit: usize,
    pending: Vec<Option<Pending>>,
    free: Vec<u32>,
    held: Vec<u32>,
    completions: Vec<Completion>,
}

impl Slots {
    pub fn new(depth: usize) -> Self {
        Self {
            limit: depth,
            pending: vec![None; depth],
            free: (0..depth as u32).rev().collect(),
            held: Vec::with_capacity(depth),
            completions: Vec::with_capacity(depth),
        }
    }

    /// Between steps there is always one.
    #[inline]
    pub fn next_free(&self) -> u32 {
        self.free[self.free.len() - 1]
    }

    #[inline]
    pub fn in_use(&self) -> usize {
        self.pending.len() - self.free.len()
    }
}

impl<E: Engine> Driver<'_, E> {
    #[inline(always)]
    pub(super) fn transfer(
        &mut self,
        direction: Direction,
        file: FileId,
        offset: u64,
        len: usize,
    ) -> Flow {
        if self.pace.is_governed {
            self.before_request(direction, direction.op(file, offset, len as u64), len)?;
        }
        self.issue(Pending { direction, file, offset, len, times: Times::default() })?;
        if self.pace.is_governed { self.after_request(direction) } else { Ok(()) }
    }

    #[inline(always)]
    fn issue(&mut self, mut pending: Pending) -> Flow {
        let Pending { direction, file, offset, len, .. } = pending;
        let Some(handle) = self.open_files.get_mut(&file) else {
            return self.open_and_issue(pending);
        };
        let slot = self.slots.next_free();
        // SAFETY: the slot is free.
        let bytes = unsafe { self.buffers.bytes(slot, len) };
        if direction == Direction::Write {
            self.stream.fill(file, offset, bytes);
        }
        let request = Request { slot, direction, offset, buffer: bytes.as_mut_ptr(), len };
        if self.worker.measuring.latency {
            pending.times.queued_ns = self.running.clock.now_ns();
        }
        // SAFETY: the buffer is the slot's, and the slot is not free again until it completes.
        match unsafe { self.engine.queue(handle, request) } {
            Queued::Done(result) => {
                pending.times.submitted_ns = pending.times.queued_ns;
                self.note_completion_time();
                self.meter.count_depth(1);
                self.complete(slot, pending, result)
            }
            Queued::Held => {
                self.slots.free.pop();
                self.hold(slot, pending)
            }
            Queued::Busy => self.drain_and_queue(request, pending),
        }
    }

    #[cold]
    fn open_and_issue(&mut self, pending: Pending) -> Flow {
        self.drain()?;
        match self.open_implicitly(pending.file) {
            Ok(()) => self.issue(pending),
            Err(errno) => self.fail(pending.op(), errno),
        }
    }

    #[inline(never)]
    fn drain_and_queue(&mut self, request: Request, mut pending: Pending) -> Flow {
        // The buffer is filled already, so the request keeps its slot through the drain.
        self.drain()?;
        if self.worker.measuring.latency {
            pending.times.queued_ns = self.running.clock.now_ns();
        }
        // SAFETY: as in `issue`; no other request has taken the slot since.
        let queue = |handle| unsafe { self.engine.queue(handle, request) };
        match self.open_files.get_mut(&pending.file).map(queue) {
            Some(Queued::Held) => {
                self.slots.free.retain(|slot| *slot != request.slot);
                self.hold(request.slot, pending)
            }
            _ => self.fail(pending.op(), Errno::BUSY),
        }
    }

    #[inline]
    fn hold(&mut self, slot: u32, pending: Pending) -> Flow {
        self.slots.pending[slot as usize] = Some(pending);
        self.slots.held.push(slot);
        self.meter.count_depth(self.slots.in_use());
        let queue = &self.worker.queue;
        let is_full = self.slots.in_use() >= self.slots.limit;
        if is_full || self.slots.held.len() >= queue.submit_batch as usize {
            self.commit()?;
        }
        if is_full {
            let low_water = (queue.low_water as usize).min(self.slots.limit - 1);
            let wanted = (queue.complete_min as usize).min(self.slots.in_use());
            let target = low_water.min(self.slots.in_use() - wanted);
            while self.slots.in_use() > target {
                let min = if wanted == 0 { 0 } else { self.slots.in_use() - target };
                self.reap(min, min.max(queue.complete_max as usize).max(1))?;
            }
        }
        Ok(())
    }

    fn commit(&mut self) -> Flow {
        self.engine.commit().map_err(|errno| self.lose_engine(errno))?;
        let now_ns = if self.worker.measuring.latency { self.running.clock.now_ns() } else { 0 };
        for slot in self.slots.held.drain(..) {
            if let Some(pending) = &mut self.slots.pending[slot as usize] {
                pending.times.submitted_ns = now_ns;
            }
        }
        Ok(())
    }

    fn reap(&mut self, min: usize, max: usize) -> Flow {
        self.slots.completions.clear();
        let reaped = self.engine.reap(min, max, &mut self.slots.completions);
        reaped.map_err(|errno| self.lose_engine(errno))?;
        self.note_completion_time();
        // Every completion is accounted for, even after one that ends the run.
        let mut outcome = Ok(());
        for index in 0..self.slots.completions.len() {
            let Completion { slot, result } = self.slots.completions[index];
            if let Some(pending) = self.slots.pending[slot as usize].take() {
                self.slots.free.push(slot);
                outcome = outcome.and(self.complete(slot, pending, result));
            }
        }
        outcome
    }

    /// Waits for every request.
    #[inline]
    pub(super) fn drain(&mut self) -> Flow {
        if !E::QUEUES {
            return Ok(());
        }
        if !self.slots.held.is_empty() {
            self.commit()?;
        }
        while self.slots.in_use() > 0 {
            self.reap(1, self.slots.in_use())?;
        }
        Ok(())
    }

    pub(super) fn drain_whatever_fails(&mut self) -> Flow {
        let outcome = self.drain();
        while self.drain().is_err() {}
        outcome
    }

    /// The engine itself failed, so nothing more can be learnt of its requests.
    #[cold]
    fn lose_engine(&mut self, errno: Errno) -> EarlyExit {
        self.buffers.abandon();
        self.slots = Slots::new(self.slots.pending.len());
        io_failure(errno, format!("the {} engine failed: {errno}", self.worker.engine.name()))
    }

    #[inline]
    fn note_completion_time(&mut self) {
        if self.pace.times_completions {
            self.pace.latest_ns = self.running.clock.now_ns();
        }
    }

    #[inline(always)]
    fn complete(&mut self, slot: u32, pending: Pending, result: Result<usize, Errno>) -> Flow {
        let Pending { direction, file, offset, len, mut times } = pending;
        if let Some(call_log) = &mut self.call_log {
            call_log.record(pending.op(), times.queued_ns..self.pace.latest_ns, result);
        }
        let moved = match result {
            Ok(moved) => moved,
            Err(errno) => return self.fail(pending.op(), errno),
        };
        times.completed_ns = self.pace.latest_ns;
        if !self.worker.measuring.latency {
            (times.queued_ns, times.submitted_ns) = (times.completed_ns, times.completed_ns);
        }
        self.meter.transfer(direction, offset, moved, times);
        if let Some(search) = &mut self.search {
            search.record(times.completed_ns.saturating_sub(times.queued_ns));
        }
        self.state.count_transfer(moved as u64);
        if direction == Direction::Write {
            return if moved < len { Err(self.short_write(pending, moved)) } else { Ok(()) };
        }
        if moved < len {
            self.meter.count_short_read();
        }
        // SAFETY: the slot's request has completed.
        let data = unsafe { self.buffers.bytes(slot, moved) };
        match self.stream.check(file, offset, data) {
            Ok(()) => Ok(()),
            Err(problem) => Err(bad_data(format!("{}: {problem}", self.display_name(file)))),
        }
    }

    #[cold]
    fn short_write(&mut self, pending: Pending, moved: usize) -> EarlyExit {
        let message = format!(
            "a short write to {}: only {} of {} bytes at offset {} were taken; there is no space \
             left, or a quota or a file size limit was reached",
            self.display_name(pending.file),
            show_count(moved as u64),
            show_count(pending.len as u64),
            show_count(pending.offset),
        );
        EarlyExit::Failed(Box::new(Stop { reason: StopReason::IoError, errno: None, message }))
    }
}
