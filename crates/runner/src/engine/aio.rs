//! `libaio`: Linux's native asynchronous I/O, through the calls that the library wraps.

use super::{Buffers, Completion, Engine, Location, Queued, Request, calls};
use iocause_core::event::Direction;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_workload::Worker;
use libc::{c_long, c_ulong, syscall};
use rustix::io::{Errno, Result};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};

/// The kernel's `struct iocb`. `key` and `rw_flags` swap places with byte order, and both stay 0.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
struct ControlBlock {
    data: u64,
    key: u32,
    rw_flags: u32,
    opcode: u16,
    priority: i16,
    fd: u32,
    buffer: u64,
    len: u64,
    offset: u64,
    reserved: u64,
    flags: u32,
    event_fd: u32,
}

/// The kernel's `struct io_event`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
struct IoEvent {
    data: u64,
    control_block: u64,
    result: i64,
    second_result: i64,
}

const READ: u16 = 0;
const WRITE: u16 = 1;

pub struct Aio {
    context: c_ulong,
    held: Vec<ControlBlock>,
    pointers: Vec<*const ControlBlock>,
    /// Requests that the kernel refused outright.
    refused: Vec<Completion>,
    events: Vec<IoEvent>,
    /// One call fetches all that has finished, and later reaps are served from here.
    unclaimed: Range<usize>,
}

pub fn start(_: &Worker, buffers: &Buffers) -> Result<Aio> {
    let depth = buffers.slots();
    let mut context: c_ulong = 0;
    // SAFETY: the kernel writes one `aio_context_t` through the pointer.
    checked(unsafe { syscall(libc::SYS_io_setup, depth as c_long, &raw mut context) })?;
    Ok(Aio {
        context,
        held: Vec::with_capacity(depth),
        pointers: Vec::with_capacity(depth),
        refused: Vec::with_capacity(depth),
        events: vec![IoEvent::default(); depth],
        unclaimed: 0..0,
    })
}

impl Aio {
    fn fetch(&mut self, min: usize) -> Result<usize> {
        let (min, room) = (min as c_long, self.events.len() as c_long);
        let (events, forever) = (self.events.as_mut_ptr(), std::ptr::null::<libc::timespec>());
        // SAFETY: the kernel writes at most `room` events, which is the vector's length.
        let count =
            unsafe { syscall(libc::SYS_io_getevents, self.context, min, room, events, forever) };
        checked(count).or_else(|errno| if errno == Errno::INTR { Ok(0) } else { Err(errno) })
    }
}

fn checked(returned: c_long) -> Result<usize> {
    usize::try_from(returned).map_err(|_| calls::last_errno())
}

impl Engine for Aio {
    const QUEUES: bool = true;
    const START_REMEDY: Option<(Errno, &str)> =
        Some((Errno::AGAIN, "lower the depth, or raise fs.aio-max-nr"));

    type File = OwnedFd;

    fn open(&mut self, _: FileId, location: Location, flags: OpenFlags) -> Result<OwnedFd> {
        calls::open(location, flags)
    }

    fn control(&mut self, file: &mut OwnedFd, op: Op) -> Result<()> {
        calls::control(file, op)
    }

    #[inline]
    unsafe fn queue(&mut self, file: &mut OwnedFd, request: Request) -> Queued {
        self.held.push(ControlBlock {
            data: request.slot.into(),
            opcode: if request.direction == Direction::Read { READ } else { WRITE },
            fd: file.as_raw_fd() as u32,
            buffer: request.buffer as u64,
            len: request.len as u64,
            offset: request.offset,
            ..ControlBlock::default()
        });
        Queued::Held
    }

    fn commit(&mut self) -> Result<()> {
        self.pointers.clear();
        self.pointers.extend(self.held.iter().map(std::ptr::from_ref));
        let mut sent = 0;
        while sent < self.held.len() {
            let (rest, count) =
                (self.pointers[sent..].as_ptr(), (self.held.len() - sent) as c_long);
            // SAFETY: the kernel copies each control block during the call, and `queue`'s caller
            // vouches for the buffers.
            match checked(unsafe { syscall(libc::SYS_io_submit, self.context, count, rest) }) {
                Ok(taken) => sent += taken,
                Err(Errno::INTR) => {}
                // An error is about the first request alone.
                Err(errno) => {
                    let slot = self.held[sent].data as u32;
                    self.refused.push(Completion { slot, result: Err(errno) });
                    sent += 1;
                }
            }
        }
        self.held.clear();
        Ok(())
    }

    fn reap(&mut self, min: usize, max: usize, done: &mut Vec<Completion>) -> Result<()> {
        if !self.refused.is_empty() {
            done.append(&mut self.refused);
            return Ok(());
        }
        if self.unclaimed.is_empty() {
            self.unclaimed = 0..self.fetch(min)?;
        }
        let events = self.unclaimed.by_ref().take(max).map(|index| self.events[index]);
        done.extend(events.map(|event| Completion::of_raw(event.data, event.result)));
        Ok(())
    }
}

impl Drop for Aio {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and the call waits for whatever is still in flight.
        unsafe { syscall(libc::SYS_io_destroy, self.context) };
    }
}
