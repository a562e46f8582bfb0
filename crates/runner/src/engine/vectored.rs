//! `vsync`: joins adjacent requests into one `readv` or `writev`.

use super::{Buffers, Completion, Engine, Location, Queued, Request, calls};
use iocause_core::event::Direction;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_workload::Worker;
use rustix::fs::{SeekFrom, seek};
use rustix::io::{Result, retry_on_intr};
use std::collections::VecDeque;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};

/// The kernel's limits on one call.
const MAX_VECTORS: usize = libc::UIO_MAXIOV as usize;
const MAX_CALL_BYTES: u64 = 1 << 30;

pub struct Vectored {
    run: Option<Batch>,
    vectors: Vec<libc::iovec>,
    slots: Vec<u32>,
    finished: VecDeque<Completion>,
}

/// Where the held requests go.
#[derive(Clone, Copy)]
struct Batch {
    fd: RawFd,
    direction: Direction,
    start: u64,
    end: u64,
}

pub fn start(_: &Worker, buffers: &Buffers) -> Result<Vectored> {
    let depth = buffers.slots();
    Ok(Vectored {
        run: None,
        vectors: Vec::with_capacity(depth),
        slots: Vec::with_capacity(depth),
        finished: VecDeque::with_capacity(depth),
    })
}

impl Vectored {
    fn transfer(&self, run: Batch) -> Result<usize> {
        // SAFETY: a file is never closed while it has requests outstanding.
        seek(unsafe { BorrowedFd::borrow_raw(run.fd) }, SeekFrom::Start(run.start))?;
        let call = if run.direction == Direction::Read { libc::readv } else { libc::writev };
        // SAFETY: each vector is the buffer of a request that has not completed.
        let moved = unsafe { call(run.fd, self.vectors.as_ptr(), self.vectors.len() as i32) };
        usize::try_from(moved).map_err(|_| calls::last_errno())
    }
}

impl Engine for Vectored {
    const QUEUES: bool = true;

    type File = OwnedFd;

    fn open(&mut self, _: FileId, location: Location, flags: OpenFlags) -> Result<OwnedFd> {
        calls::open(location, flags)
    }

    fn control(&mut self, file: &mut OwnedFd, op: Op) -> Result<()> {
        calls::control(file, op)
    }

    unsafe fn queue(&mut self, file: &mut OwnedFd, request: Request) -> Queued {
        let Request { slot, direction, offset, buffer, len } = request;
        let fd = file.as_raw_fd();
        let run = self.run.get_or_insert(Batch { fd, direction, start: offset, end: offset });
        let is_full =
            self.vectors.len() == MAX_VECTORS || run.end - run.start + len as u64 > MAX_CALL_BYTES;
        if (run.fd, run.direction, run.end) != (fd, direction, offset) || is_full {
            return Queued::Busy;
        }
        run.end = run.end.saturating_add(len as u64);
        self.vectors.push(libc::iovec { iov_base: buffer.cast(), iov_len: len });
        self.slots.push(slot);
        Queued::Held
    }

    fn commit(&mut self) -> Result<()> {
        let Some(run) = self.run.take() else { return Ok(()) };
        let mut left = retry_on_intr(|| self.transfer(run));
        for (slot, vector) in self.slots.drain(..).zip(self.vectors.drain(..)) {
            let result = left.map(|left_bytes| left_bytes.min(vector.iov_len));
            left = left.map(|left_bytes| left_bytes.saturating_sub(vector.iov_len));
            self.finished.push_back(Completion { slot, result });
        }
        Ok(())
    }

    fn reap(&mut self, _min: usize, _max: usize, done: &mut Vec<Completion>) -> Result<()> {
        // They finished together, and holding some back would leave no room to join the next.
        done.extend(self.finished.drain(..));
        Ok(())
    }
}
