//! `sync`, `psync`, `pvsync` and `pvsync2`: one blocking call for each request.

use super::{Buffers, Engine, Location, Queued, Request, calls};
use iocause_core::event::Direction;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_workload::Worker;
use rustix::io::{self, IoSlice, IoSliceMut, ReadWriteFlags, Result, retry_on_intr};
use std::io::{Read, Seek, SeekFrom, Write};

#[derive(Debug, Clone, Copy)]
pub enum Blocking {
    Cursor,
    Positional,
    PositionalVectored,
    Flagged(ReadWriteFlags),
}

pub fn cursor(_: &Worker, _: &Buffers) -> Result<Blocking> {
    Ok(Blocking::Cursor)
}

pub fn positional(_: &Worker, _: &Buffers) -> Result<Blocking> {
    Ok(Blocking::Positional)
}

pub fn vectored(_: &Worker, _: &Buffers) -> Result<Blocking> {
    Ok(Blocking::PositionalVectored)
}

pub fn flagged(worker: &Worker, _: &Buffers) -> Result<Blocking> {
    Ok(Blocking::Flagged(if worker.ring.polls_device {
        ReadWriteFlags::HIPRI
    } else {
        ReadWriteFlags::empty()
    }))
}

pub struct File {
    fd: std::fs::File,
    /// `None` after an append, which leaves the cursor wherever the file then ended.
    cursor: Option<u64>,
    appends: bool,
}

impl File {
    /// Through libc, as ordinary programs do, so that `fix --coalesce` can serve `iocause receive`.
    fn transfer_at_cursor(&mut self, request: Request, bytes: &mut [u8]) -> Result<usize> {
        let appends = self.appends && request.direction == Direction::Write;
        if self.cursor.take() != Some(request.offset) && !appends {
            self.fd.seek(SeekFrom::Start(request.offset)).map_err(calls::errno_of)?;
        }
        let moved_bytes = match request.direction {
            Direction::Read => self.fd.read(bytes),
            Direction::Write => self.fd.write(bytes),
        }
        .map_err(calls::errno_of)?;
        self.cursor = (!appends).then_some(request.offset + moved_bytes as u64);
        Ok(moved_bytes)
    }
}

impl Engine for Blocking {
    type File = File;

    fn open(&mut self, _: FileId, location: Location, flags: OpenFlags) -> Result<File> {
        let appends = flags.contains(OpenFlags::APPEND);
        Ok(File { fd: calls::open(location, flags)?.into(), cursor: Some(0), appends })
    }

    fn control(&mut self, file: &mut File, op: Op) -> Result<()> {
        calls::control(&file.fd, op)
    }

    #[inline]
    unsafe fn queue(&mut self, file: &mut File, request: Request) -> Queued {
        // SAFETY: the caller vouches for the buffer, and the request ends with this call.
        let bytes = unsafe { request.bytes() };
        let offset = request.offset;
        Queued::Done(retry_on_intr(|| match (*self, request.direction) {
            (Self::Cursor, _) => file.transfer_at_cursor(request, bytes),
            (Self::Positional, Direction::Read) => io::pread(&file.fd, &mut *bytes, offset),
            (Self::Positional, Direction::Write) => io::pwrite(&file.fd, bytes, offset),
            (Self::Flagged(flags), Direction::Read) => {
                io::preadv2(&file.fd, &mut [IoSliceMut::new(bytes)], offset, flags)
            }
            (Self::Flagged(flags), Direction::Write) => {
                io::pwritev2(&file.fd, &[IoSlice::new(bytes)], offset, flags)
            }
            (Self::PositionalVectored, Direction::Read) => {
                io::preadv(&file.fd, &mut [IoSliceMut::new(bytes)], offset)
            }
            (Self::PositionalVectored, Direction::Write) => {
                io::pwritev(&file.fd, &[IoSlice::new(bytes)], offset)
            }
        }))
    }
}
