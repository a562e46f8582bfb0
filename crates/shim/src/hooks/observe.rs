//! What must happen before each kind of call that could notice held bytes.

use super::Answer;
use super::descriptors::{self, Target};
use super::process::Process;
use crate::sys::{self, Handle};
use crate::{Reason, Record};
use core::ffi::{CStr, c_int};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// The record of what `fd` leads to now, for the calls that must not rely on memory.
fn record_at(process: Process, fd: c_int) -> Option<&'static Record> {
    process.ledger.find(sys::status(fd).ok()?.identity)
}

/// A call that reads a file, or reads or changes its attributes.
pub fn file(process: Process, fd: c_int) {
    if process.ledger.holds_anything()
        && let Some(record) = descriptors::recall(process, fd).record()
    {
        process.flush(record);
    }
}

pub fn path(process: Process, directory: c_int, path: usize) {
    if process.ledger.holds_anything()
        && let Ok(file) = sys::status_at(directory, path)
        && let Some(record) = process.ledger.find(file.identity)
    {
        process.flush(record);
    }
}

/// A change of names, which may also be a signal to another process.
pub fn name(process: Process, directory: c_int, name: usize) {
    process.flush_own();
    path(process, directory, name);
}

pub fn rename(process: Process, names: [(c_int, usize); 2]) {
    names.into_iter().for_each(|(directory, path)| name(process, directory, path));
    descriptors::forget_all();
}

pub fn open(process: Process, directory: c_int, name: usize, flags: c_int) {
    if flags & libc::O_CREAT != 0 {
        process.flush_own();
    }
    path(process, directory, name);
}

pub fn open_stream(process: Process, path: usize) {
    process.flush_own();
    let Ok(handle) = Handle::new(path) else { return };
    if let Some(record) = descriptors::examine(process, handle.0).and_then(Target::record) {
        record.was_opened_by_stdio.store(true, Relaxed);
        if record.writes_made.load(Relaxed) == 0 {
            record.note_passed(Reason::Stdio);
        }
        if process.ledger.run_of(record).is_some() {
            process.stop_file(record, Reason::Stdio);
        }
    }
}

/// `fileno` hands out a descriptor that stdio goes on using. The standard streams are checked apart.
pub fn stream_descriptor(process: Process, fd: c_int) {
    if fd > libc::STDERR_FILENO
        && let Some(record) = descriptors::recall(process, fd).record()
    {
        process.stop_file(record, Reason::Stdio);
    }
}

pub fn flush_stream(process: Process, stream: usize, descriptor_of: fn(usize) -> c_int) {
    if stream == 0 {
        process.flush_own();
    } else if process.ledger.holds_anything() {
        output(process, descriptor_of(stream));
    }
}

/// A sign that the file is about to be used where no hook sees it.
pub fn hidden_use(process: Process, fd: c_int, reason: Reason) {
    if let Some(record) = descriptors::examine(process, fd).and_then(Target::record) {
        process.stop_file(record, reason);
    }
}

pub fn map(process: Process, flags: c_int, fd: c_int) {
    if flags & libc::MAP_ANONYMOUS == 0 {
        hidden_use(process, fd, Reason::Mapped);
    }
}

pub fn lock_file(process: Process, fd: c_int) {
    process.flush_own();
    hidden_use(process, fd, Reason::Locked);
}

pub fn lock_range(process: Process, fd: c_int) {
    if let Some(record) = descriptors::recall(process, fd).record() {
        process.stop_file(record, Reason::Locked);
    }
    process.note_record_lock();
}

pub fn control(process: Process, fd: c_int, command: c_int) {
    match command {
        libc::F_GETFD | libc::F_SETFD | libc::F_GETFL => {}
        libc::F_SETLK | libc::F_SETLKW | libc::F_OFD_SETLK | libc::F_OFD_SETLKW => {
            lock_range(process, fd);
        }
        libc::F_SETLEASE => lock_file(process, fd),
        _ => file(process, fd),
    }
}

/// Cloning reads a second file, and freezing flushes them all. Terminals and sockets do neither.
pub fn device_control(process: Process, fd: c_int, request: usize) {
    let [_, family, ..] = request.to_le_bytes();
    if family == b'T' { file(process, fd) } else { process.flush_all() }
}

/// Moving the cursor shows nothing, but looking for holes does, and stdio may write where it lands.
pub fn seek(process: Process, fd: c_int, whence: c_int) {
    if whence > libc::SEEK_END || fd <= libc::STDERR_FILENO {
        file(process, fd);
    }
}

pub fn output(process: Process, fd: c_int) {
    if process.ledger.holds_anything() {
        match descriptors::recall(process, fd) {
            Target::Unrelated => {}
            Target::Channel => process.flush_own(),
            Target::Selected(record) | Target::Alias(record) => process.flush(record),
        }
    }
}

/// A write that goes to the kernel. It fails instead if an earlier one, which was held, has failed.
pub fn unheld_write(process: Process, fd: c_int) -> Answer {
    output(process, fd);
    take_error(failed_record(process, fd)?, |record| &record.owes_error_to_write)
}

pub fn copy(process: Process, from: c_int, to: c_int) -> Answer {
    file(process, from);
    unheld_write(process, to)
}

/// The program's other files go first too, since a flush often marks a point in all of them.
pub fn flush(process: Process, fd: c_int) {
    if process.ledger.holds_anything() {
        process.flush_own();
        record_at(process, fd).into_iter().for_each(|record| process.flush(record));
    }
}

pub fn sync(process: Process, fd: c_int) -> Answer {
    flush(process, fd);
    // Another process's bytes stay held if we may not open the file to write them.
    let is_stuck = |record: &Record| record.is_stopped() && process.ledger.run_of(record).is_some();
    let failure =
        match process.ledger.holds_anything() && record_at(process, fd).is_some_and(is_stuck) {
            true => Err(libc::EIO),
            false => take_error(failed_record(process, fd)?, |record| &record.owes_error_to_sync)?,
        };
    // What did reach the file must still become durable.
    let _ = sys::sync(fd);
    Some(failure)
}

pub fn sync_filesystem(process: Process, fd: c_int) -> Answer {
    process.flush_all();
    let device =
        sys::status(fd).ok().filter(|_| process.ledger.has_failure.load(Acquire))?.identity.device;
    let mut here = process.ledger.records().iter().filter(|file| file.identity().device == device);
    let failure =
        here.find_map(|record| take_error(record, |record| &record.owes_error_to_sync))?;
    let _ = sys::sync_filesystem(fd);
    Some(failure)
}

/// Before `fd` stops leading to its file. Returns the record if this process was its writer.
pub fn release(process: Process, fd: c_int) -> Option<&'static Record> {
    let was_channel = process.ledger.holds_anything()
        && matches!(descriptors::examine(process, fd), Some(Target::Channel));
    descriptors::forget(fd);
    if was_channel {
        process.flush_own();
    }
    if process.ledger.records().is_empty() {
        return None;
    }
    let record = record_at(process, fd)?;
    // Another process that closes its inherited copy has seen nothing.
    (record.writer_pid.load(Relaxed) == sys::process_id()).then(|| {
        process.flush(record);
        record.writer_pid.store(0, Relaxed);
        record
    })
}

pub fn close(process: Process, fd: c_int) -> Answer {
    let failure = take_error(release(process, fd)?, |record| &record.owes_error_to_close)?;
    let _ = sys::close(fd);
    Some(failure)
}

pub fn close_stream(process: Process, fd: c_int) {
    release(process, fd);
}

pub fn release_many(process: Process) {
    process.flush_own();
    descriptors::forget_all();
}

pub fn duplicate_over(process: Process, from: c_int, to: c_int) {
    file(process, from);
    release(process, to);
}

/// The child gets our descriptors, and may be a program that no hook sees into.
pub fn spawn(process: Process) {
    let pid = sys::process_id();
    for record in process.ledger.records() {
        if record.writer_pid.load(Relaxed) == pid {
            process.stop_file(record, Reason::Forked);
        }
    }
    process.flush_own();
}

/// A library that is bound straight to libc, or libc's own handle, leads past every hook.
pub fn load_library(process: Process, name: usize, flags: c_int) {
    let is_libc = name != 0 && {
        // SAFETY: libc is about to read the same string.
        let path = unsafe { CStr::from_ptr(name as *const _) }.to_bytes();
        path.rsplit(|byte| *byte == b'/').next().is_some_and(|file| file.starts_with(b"libc.so"))
    };
    if is_libc || flags & libc::RTLD_DEEPBIND != 0 {
        process.stop(Reason::DirectBinding);
    }
}

fn failed_record(process: Process, fd: c_int) -> Option<&'static Record> {
    process.ledger.has_failure.load(Acquire).then(|| record_at(process, fd))?
}

fn take_error(record: &Record, debt: impl Fn(&Record) -> &AtomicBool) -> Answer {
    debt(record).swap(false, AcqRel).then(|| Err(record.errno.load(Relaxed)))
}
