//! `io_uring`.

use super::{Buffers, Completion, Engine, Location, Queued, Request, calls};
use io_uring::{EnterFlags, IoUring, opcode, squeue, types};
use iocause_core::event::Direction;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_workload::Worker;
use rustix::io::{Errno, Result};
use std::os::fd::{AsRawFd, OwnedFd};

/// Files that are open beyond this many go by their descriptors.
const REGISTERED_FILES: u32 = 256;
const POLLER_IDLE_MS: u32 = 1000;

pub struct Uring {
    ring: IoUring,
    has_fixed_buffers: bool,
    free_indices: Vec<u32>,
}

pub struct File {
    fd: OwnedFd,
    /// Its place among the ring's registered files.
    index: Option<u32>,
}

/// `buffers` must outlive every request.
pub fn start(worker: &Worker, buffers: &Buffers) -> Result<Uring> {
    let options = worker.ring;
    let depth = buffers.slots() as u32;
    let mut builder = IoUring::builder();
    if options.polls_device {
        builder.setup_iopoll();
    }
    if options.kernel_submits {
        builder.setup_sqpoll(POLLER_IDLE_MS);
    }
    // Since Linux 6.1 completions can wait until we ask, which saves interrupting this thread.
    let deferring = builder.clone().setup_single_issuer().setup_defer_taskrun().build(depth);
    let ring = deferring.or_else(|_| builder.build(depth)).map_err(calls::errno_of)?;

    if options.fixed_buffers {
        let vector = |slot| libc::iovec {
            iov_base: buffers.address(slot).cast(),
            iov_len: buffers.slot_bytes(),
        };
        let vectors: Vec<_> = (0..depth).map(vector).collect();
        // SAFETY: the kernel pins these pages, and touches them only on behalf of a request.
        unsafe { ring.submitter().register_buffers(&vectors) }.map_err(calls::errno_of)?;
    }
    let mut free_indices = Vec::new();
    if options.registered_files {
        ring.submitter()
            .register_files(&[-1; REGISTERED_FILES as usize])
            .map_err(calls::errno_of)?;
        free_indices.extend((0..REGISTERED_FILES).rev());
    }
    Ok(Uring { ring, has_fixed_buffers: options.fixed_buffers, free_indices })
}

impl Uring {
    #[inline]
    fn entry(&self, file: &File, request: Request) -> squeue::Entry {
        let Request { slot, direction, offset, buffer, len } = request;
        let (fd, flags) = match file.index {
            Some(index) => (types::Fd(index as i32), squeue::Flags::FIXED_FILE),
            None => (types::Fd(file.fd.as_raw_fd()), squeue::Flags::empty()),
        };
        let (len, index) = (len as u32, slot as u16);
        let entry = match (direction, self.has_fixed_buffers) {
            (Direction::Read, false) => opcode::Read::new(fd, buffer, len).offset(offset).build(),
            (Direction::Write, false) => opcode::Write::new(fd, buffer, len).offset(offset).build(),
            (Direction::Read, true) => {
                opcode::ReadFixed::new(fd, buffer, len, index).offset(offset).build()
            }
            (Direction::Write, true) => {
                opcode::WriteFixed::new(fd, buffer, len, index).offset(offset).build()
            }
        };
        entry.flags(flags).user_data(slot.into())
    }
}

/// A call that a signal or a passing shortage cut short is simply made again later.
fn unless_transient(result: std::io::Result<usize>) -> Result<()> {
    match result.map_err(calls::errno_of) {
        Ok(_) | Err(Errno::INTR | Errno::AGAIN) => Ok(()),
        Err(errno) => Err(errno),
    }
}

impl Engine for Uring {
    const QUEUES: bool = true;
    const START_REMEDY: Option<(Errno, &str)> =
        Some((Errno::NOMEM, "lower the depth, or raise `ulimit -l`"));

    type File = File;

    fn open(&mut self, _: FileId, location: Location, flags: OpenFlags) -> Result<File> {
        let fd = calls::open(location, flags)?;
        let index = self.free_indices.pop();
        if let Some(index) = index {
            self.ring
                .submitter()
                .register_files_update(index, &[fd.as_raw_fd()])
                .map_err(calls::errno_of)?;
        }
        Ok(File { fd, index })
    }

    fn close(&mut self, file: File) -> Result<()> {
        if let Some(index) = file.index {
            self.ring.submitter().register_files_update(index, &[-1]).map_err(calls::errno_of)?;
            self.free_indices.push(index);
        }
        Ok(())
    }

    fn control(&mut self, file: &mut File, op: Op) -> Result<()> {
        calls::control(&file.fd, op)
    }

    #[inline]
    unsafe fn queue(&mut self, file: &mut File, request: Request) -> Queued {
        let entry = self.entry(file, request);
        // SAFETY: the caller keeps the buffer valid, and the file open, until the completion.
        match unsafe { self.ring.submission().push(&entry) } {
            Ok(()) => Queued::Held,
            Err(_) => Queued::Busy,
        }
    }

    fn commit(&mut self) -> Result<()> {
        let has_poller = self.ring.params().is_setup_sqpoll();
        loop {
            unless_transient(self.ring.submit())?;
            if has_poller || self.ring.submission().is_empty() {
                return Ok(());
            }
        }
    }

    fn reap(&mut self, min: usize, max: usize, done: &mut Vec<Completion>) -> Result<()> {
        if self.ring.completion().len() < min.max(1) {
            let (submitter, flags) = (self.ring.submitter(), EnterFlags::GETEVENTS.bits());
            // SAFETY: no argument is passed.
            let entered = unsafe { submitter.enter::<libc::sigset_t>(0, min as u32, flags, None) };
            unless_transient(entered)?;
        }
        let entries = self.ring.completion().take(max);
        done.extend(
            entries.map(|entry| Completion::of_raw(entry.user_data(), entry.result().into())),
        );
        Ok(())
    }
}
