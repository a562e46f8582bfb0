//! Writes held bytes to their file, from any process.

use crate::ledger::{HeldRange, Ledger, PATH_BYTES, Record};
use crate::lock::Guard;
use crate::reason::Reason;
use crate::run::Run;
use crate::selection::Selection;
use crate::sys::{self, DescriptorLink, Errno, Handle, Status};
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, Release};

/// An attempt that gathers fewer bytes than this saves no read.
const USEFUL_BYTES: u64 = 8 << 10;
const FUTILE_ATTEMPTS_BEFORE_REST: u32 = 8;
const LONGEST_REST_WRITES: u32 = 1024;

/// A process that may have to write out another's bytes.
#[derive(Clone, Copy)]
pub struct Flusher<'a> {
    pub ledger: &'a Ledger,
    pub selection: Selection<'a>,
    /// Closing any descriptor of a file would drop this process's record locks on it.
    pub has_record_locks: bool,
}

/// A record, locked, with its run closed.
pub struct Locked<'a> {
    flusher: Flusher<'a>,
    pub record: &'a Record,
    pub pid: u32,
    _guard: Guard<'a>,
}

impl Ledger {
    /// Writes out a file's held bytes on behalf of their process, unless that is busy with them.
    /// If it `has_ended`, bytes that cannot be written count as lost.
    pub fn rescue(&self, held: &HeldRange, selection: Selection, has_ended: bool) {
        let record = held.record;
        let flusher = Flusher { ledger: self, selection, has_record_locks: false };
        let Some(guard) = record.lock.try_acquire() else { return };
        let locked = flusher.locked_by(guard, record);
        if let Err(errno) = locked.try_flush()
            && has_ended
            && locked.run().is_some_and(|run| run.pid.load(Relaxed) == held.pid)
        {
            locked.fail(errno);
        }
    }
}

impl<'a> Flusher<'a> {
    pub fn lock(self, record: &'a Record) -> Locked<'a> {
        self.locked_by(record.lock.acquire(), record)
    }

    fn locked_by(self, guard: Guard<'a>, record: &'a Record) -> Locked<'a> {
        if let Some(run) = self.ledger.run_of(record) {
            run.close();
        }
        Locked { flusher: self, record, pid: sys::process_id(), _guard: guard }
    }
}

impl<'a> Locked<'a> {
    pub fn run(&self) -> Option<&'a Run> {
        self.flusher.ledger.run_of(self.record)
    }

    pub fn is_held_by_another(&self) -> bool {
        self.run().is_some_and(|run| run.pid.load(Relaxed) != self.pid)
    }

    /// Writes out all that is held. Another process's bytes that we cannot write stay with it.
    pub fn flush(&self) {
        if self.is_held_by_another() {
            self.record.stop(Reason::Shared);
        }
        if let Err(errno) = self.try_flush()
            && !self.is_held_by_another()
        {
            self.fail(errno);
        }
    }

    pub fn try_flush(&self) -> sys::Result<()> {
        let Some(run) = self.run() else { return Ok(()) };
        let held = run.held();
        if let Some((fd, file)) = self.own_descriptor(run) {
            self.write_front(run, fd, &file, held.end)?;
        } else if !held.is_empty() {
            self.write_by_path(run)?;
        }
        self.flusher.ledger.release_run(self.record);
        Ok(())
    }

    /// The descriptor that the bytes came through, if it still leads to the same file in the same way.
    pub fn own_descriptor(&self, run: &Run) -> Option<(c_int, Status)> {
        let fd = (run.pid.load(Relaxed) == self.pid).then(|| run.fd.load(Relaxed))?;
        let file = sys::status(fd).ok().filter(|file| file.identity == self.record.identity())?;
        let flags = sys::control(fd, libc::F_GETFL, 0).ok()?;
        let is_plain = flags & (libc::O_APPEND | libc::O_DIRECT) == 0;
        (is_plain && flags & libc::O_ACCMODE != libc::O_RDONLY).then_some((fd, file))
    }

    fn write_by_path(&self, run: &Run) -> sys::Result<()> {
        let mut path = [0; PATH_BYTES];
        let handle = Handle::named(self.record.path(&mut path))?;
        let (file, link) = (sys::status(handle.0)?, DescriptorLink::new(handle.0));
        // Any of the command's processes can write the ledger, so its word for the path is not enough.
        let is_selected =
            link.read(&mut path).is_some_and(|at| self.flusher.selection.contains(at));
        // If the file has changed since, these bytes could replace newer ones.
        if !is_selected || file.identity != self.record.identity() || !run.is_stamp_of(&file) {
            return Err(libc::ESTALE);
        }
        let fd = link.open(libc::O_WRONLY | libc::O_NONBLOCK)?;
        let written = self.write_front(run, fd, &file, run.held().end);
        if self.flusher.has_record_locks { written } else { written.and(sys::close(fd)) }
    }

    /// Writes the held bytes before `end`.
    pub fn write_front(&self, run: &Run, fd: c_int, file: &Status, end: u64) -> sys::Result<()> {
        if !run.is_stamp_of(file) {
            self.record.stop(Reason::Changed);
        }
        let held = run.held();
        // Bytes are held only inside the file, so any beyond its end have been truncated away.
        let len = end.min(held.end).min(file.size_bytes).saturating_sub(held.start) as usize;
        let mut done = 0;
        while done < len {
            let (bytes, offset) = (run.bytes().wrapping_add(done), held.start + done as u64);
            match sys::write_at(fd, bytes, len - done, offset) {
                Ok(0) => return Err(libc::EIO),
                Ok(written) => done += written,
                Err(libc::EINTR) => {}
                Err(errno) => return Err(errno),
            }
        }
        self.count(run.writes.swap(0, Relaxed), len as u64);
        Ok(())
    }

    fn count(&self, writes: u32, bytes: u64) {
        let record = self.record;
        record.gathered_bytes.fetch_add(bytes, Relaxed);
        record.writes_taken.fetch_add(writes.into(), Relaxed);
        record.writes_made.fetch_add(1, Relaxed);
        if writes > 1 && bytes >= USEFUL_BYTES {
            record.futile_attempts.store(0, Relaxed);
        } else {
            self.note_futile(Reason::Scattered);
        }
    }

    /// Attempts cost a dozen system calls, so they become rare while they gain nothing.
    pub fn note_futile(&self, reason: Reason) {
        let record = self.record;
        let attempts = record.futile_attempts.fetch_add(1, Relaxed).saturating_add(1);
        let is_resting = attempts >= FUTILE_ATTEMPTS_BEFORE_REST;
        if is_resting {
            let writes = 2u32.saturating_pow(attempts - FUTILE_ATTEMPTS_BEFORE_REST);
            record.resting_writes.store(writes.min(LONGEST_REST_WRITES), Relaxed);
        }
        // A few odd writes among many that were gathered are not worth a word.
        let is_telling = match reason {
            Reason::Scattered => false,
            Reason::Appending | Reason::WholeBlocks => record.writes_made.load(Relaxed) == 0,
            _ => true,
        };
        if is_resting || is_telling {
            record.note_passed(reason);
        }
    }

    /// Gives up the held bytes, and keeps the error for the program and for iocause.
    pub fn fail(&self, errno: Errno) {
        let record = self.record;
        let held = self.run().map_or(0..0, Run::held);
        record.lost_bytes.fetch_add(held.end - held.start, Relaxed);
        record.errno.store(errno, Relaxed);
        record.owes_error_to_write.store(true, Release);
        record.owes_error_to_sync.store(true, Release);
        record.owes_error_to_close.store(true, Release);
        self.flusher.ledger.has_failure.store(true, Release);
        record.stop(Reason::WriteFailed);
        self.flusher.ledger.release_run(record);
    }
}
