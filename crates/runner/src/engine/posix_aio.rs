//! `posixaio`: the C library's asynchronous I/O, which its own threads carry out.

use super::{Buffers, Completion, Engine, Location, Queued, Request, calls};
use iocause_core::event::Direction;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_workload::Worker;
use rustix::io::{Errno, Result};
use std::cell::UnsafeCell;
use std::os::fd::{AsRawFd, OwnedFd};

pub struct PosixAio {
    /// One for each slot. The library writes to those in flight.
    blocks: Box<[UnsafeCell<libc::aiocb>]>,
    in_flight: Vec<u32>,
    /// Room for the list that `aio_suspend` takes.
    awaited: Vec<*const libc::aiocb>,
}

pub fn start(_: &Worker, buffers: &Buffers) -> Result<PosixAio> {
    let depth = buffers.slots();
    // SAFETY: all zeros is a valid `aiocb`.
    let blocks = (0..depth).map(|_| UnsafeCell::new(unsafe { std::mem::zeroed() })).collect();
    Ok(PosixAio {
        blocks,
        in_flight: Vec::with_capacity(depth),
        awaited: Vec::with_capacity(depth),
    })
}

impl PosixAio {
    /// Takes up to `max` finished requests out of flight, and gives each to `take`.
    fn collect(&mut self, max: usize, take: impl FnMut(Completion)) {
        let block = |slot: u32| self.blocks[slot as usize].get();
        // SAFETY: the block is that of a request whose result has not been taken.
        let errno = |slot: u32| unsafe { libc::aio_error(block(slot)) };
        let finished = self.in_flight.extract_if(.., |slot| errno(*slot) != libc::EINPROGRESS);
        let completion = |slot| {
            let failure = errno(slot);
            // SAFETY: the request has finished, and its result is taken once.
            let moved = unsafe { libc::aio_return(block(slot)) };
            Completion {
                slot,
                result: usize::try_from(moved).map_err(|_| Errno::from_raw_os_error(failure)),
            }
        };
        finished.take(max).map(completion).for_each(take);
    }

    /// Until a request finishes, or a signal comes.
    fn wait(&mut self) {
        self.awaited.clear();
        self.awaited.extend(
            self.in_flight.iter().map(|slot| self.blocks[*slot as usize].get().cast_const()),
        );
        // SAFETY: the list has that many blocks, each of a request in flight.
        unsafe {
            libc::aio_suspend(self.awaited.as_ptr(), self.awaited.len() as i32, std::ptr::null())
        };
    }
}

impl Engine for PosixAio {
    const QUEUES: bool = true;
    type File = OwnedFd;

    fn open(&mut self, _: FileId, location: Location, flags: OpenFlags) -> Result<OwnedFd> {
        calls::open(location, flags)
    }

    fn control(&mut self, file: &mut OwnedFd, op: Op) -> Result<()> {
        calls::control(file, op)
    }

    unsafe fn queue(&mut self, file: &mut OwnedFd, request: Request) -> Queued {
        let block = self.blocks[request.slot as usize].get();
        let submit =
            if request.direction == Direction::Read { libc::aio_read } else { libc::aio_write };
        // SAFETY: the slot is free, so its block is ours, and the caller vouches for the buffer.
        let status = unsafe {
            (*block).aio_fildes = file.as_raw_fd();
            (*block).aio_buf = request.buffer.cast();
            (*block).aio_nbytes = request.len;
            (*block).aio_offset = request.offset as _;
            (*block).aio_sigevent.sigev_notify = libc::SIGEV_NONE;
            submit(block)
        };
        if status == 0 {
            self.in_flight.push(request.slot);
            return Queued::Held;
        }
        match calls::last_errno() {
            Errno::AGAIN => Queued::Busy,
            errno => Queued::Done(Err(errno)),
        }
    }

    fn reap(&mut self, min: usize, max: usize, done: &mut Vec<Completion>) -> Result<()> {
        let before = done.len();
        loop {
            self.collect(max - (done.len() - before), |completion| done.push(completion));
            if done.len() - before >= min.min(max) || self.in_flight.is_empty() {
                return Ok(());
            }
            self.wait();
        }
    }
}

impl Drop for PosixAio {
    fn drop(&mut self) {
        while !self.in_flight.is_empty() {
            self.wait();
            self.collect(usize::MAX, drop);
        }
    }
}
