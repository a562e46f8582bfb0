//! `write` and `pwrite`.

use super::descriptors::{self, Target};
use super::process::Process;
use super::{Answer, admission, observe};
use crate::flush::Locked;
use crate::policy::Gathered;
use crate::run::{CAPACITY_BYTES, Run, Write, empty_gather};
use crate::sys::{self, SignalsBlocked, Status};
use crate::{Reason, Record};
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};

/// A look for other openers can make an open wait for an instant, so a steady stream looks seldom.
const SPILLS_BETWEEN_LOOKS: u64 = 16;

/// The id that this process had when it last asked. After a fork it is the parent's until then.
static KNOWN_PID: AtomicU32 = AtomicU32::new(0);
/// The clock tick in which a file was last checked for changes by others.
static CHECKED_TICK: AtomicU64 = AtomicU64::new(0);
static MAY_JUMP_OUT_OF_HANDLERS: AtomicBool = AtomicBool::new(false);

/// A handler that never returns could leave the cursor moved and the bytes not taken.
pub fn note_signal_jump_target() {
    MAY_JUMP_OUT_OF_HANDLERS.store(true, Relaxed);
}

/// `offset` is `None` for a write at the cursor.
pub fn write(process: Process, fd: c_int, bytes: usize, len: usize, offset: Option<u64>) -> Answer {
    let Target::Selected(record) = descriptors::recall(process, fd) else {
        return observe::unheld_write(process, fd);
    };
    if record.is_stopped() {
        return observe::unheld_write(process, fd);
    }
    let pass = || {
        passing(record, || {
            observe::unheld_write(process, fd).or_else(|| {
                Some(match offset {
                    Some(offset) => sys::write_at(fd, bytes as *const u8, len, offset),
                    None => sys::write(fd, bytes as *const u8, len),
                })
            })
        })
    };
    let is_small = (1..=CAPACITY_BYTES / 2).contains(&len);
    // A standard stream's first use can come at any moment, and is safe only after held bytes.
    let may_meet_stdio = offset.is_some() && fd <= libc::STDERR_FILENO;
    if !is_small || may_meet_stdio {
        if record.writes_made.load(Relaxed) == 0 {
            record.note_passed(if is_small { Reason::Stdio } else { Reason::WholeBlocks });
        }
        return pass();
    }
    if is_resting(record, len) || !sys::is_readable(bytes, len) {
        return pass();
    }

    let _signals = MAY_JUMP_OUT_OF_HANDLERS.load(Relaxed).then(SignalsBlocked::new);
    let at_cursor = offset.is_none();
    // Moving the kernel's cursor reserves the range in one step, whoever else shares that cursor.
    let reserve = || sys::move_cursor(fd, len as isize).ok()?.checked_sub(len as u64);
    let Some(offset) = offset.or_else(reserve) else {
        descriptors::forget(fd);
        return observe::unheld_write(process, fd);
    };
    let write = Write { fd, bytes: bytes as *const u8, len, offset };
    if append(process, record, write, at_cursor) || hold(process, record, write) {
        return Some(Ok(len));
    }
    match at_cursor {
        true => passing(record, || write_reserved(write, observe::unheld_write(process, fd))),
        false => pass(),
    }
}

/// Keeps other threads from beginning a run until `write` has returned.
fn passing(record: &Record, write: impl FnOnce() -> Answer) -> Answer {
    record.passing_writes.fetch_add(1, SeqCst);
    // Either `write` sees a new run and flushes it, or `begin_run` sees the count.
    fence(SeqCst);
    let answer = write();
    record.passing_writes.fetch_sub(1, SeqCst);
    answer
}

fn is_resting(record: &Record, len: usize) -> bool {
    let writes_left = record.resting_writes.load(Relaxed);
    if writes_left == 0 {
        return false;
    }
    // One short write shifts all that follow it off the block boundaries.
    let is_shifted = record.pass_reason() == Some(Reason::WholeBlocks)
        && !(len as u64).is_multiple_of(page_bytes());
    record.resting_writes.store(if is_shifted { 0 } else { writes_left - 1 }, Relaxed);
    !is_shifted
}

/// The common case, in one system call.
fn append(process: Process, record: &Record, write: Write, at_cursor: bool) -> bool {
    let Some(run) = process.ledger.run_of(record) else { return false };
    // A cursor just where the run ends vouches for the descriptor. Without one, ask.
    let is_same_file = if at_cursor {
        CHECKED_TICK.load(Relaxed) == clock_tick()
            && admission::check_still(process, write.fd).is_ok()
    } else {
        sys::status(write.fd)
            .is_ok_and(|file| file.identity == record.identity() && run.is_stamp_of(&file))
    };
    let is_ours = || {
        run.record.load(Relaxed) == record.number()
            && run.pid.load(Relaxed) == KNOWN_PID.load(Relaxed)
            && run.fd.load(Relaxed) == write.fd
    };
    // SAFETY: the program gave these bytes to write.
    is_same_file && unsafe { run.append(write, is_ours) }
}

/// Says whether the write is now held.
fn hold(process: Process, record: &'static Record, write: Write) -> bool {
    let locked = process.flusher().lock(record);
    KNOWN_PID.store(locked.pid, Relaxed);
    CHECKED_TICK.store(clock_tick(), Relaxed);
    if continue_run(process, &locked, write) {
        return true;
    }
    locked.flush();
    let Some(file) = sys::status(write.fd).ok().filter(|file| file.identity == record.identity())
    else {
        descriptors::forget(write.fd);
        return false;
    };
    !record.is_stopped()
        && begin_run(process, &locked, write, &file).map_err(|why| locked.note_futile(why)).is_ok()
}

fn continue_run(process: Process, locked: &Locked, write: Write) -> bool {
    let Some(run) = locked.run().filter(|run| !run.has_appender()) else { return false };
    let Some((fd, file)) = locked.own_descriptor(run) else { return false };
    let is_sound = fd == write.fd
        && run.is_stamp_of(&file)
        && write.range().end <= file.size_bytes
        && admission::check_still(process, fd).is_ok();
    if !is_sound {
        return false;
    }
    if let Gathered::Spill(front) = run.gather().offer(write.range()) {
        if front == run.held() && write.offset != front.end {
            return false;
        }
        let is_time_to_look = locked.record.writes_made.load(Relaxed) % SPILLS_BETWEEN_LOOKS == 1;
        if is_time_to_look && admission::is_open_elsewhere(fd) == Some(true) {
            return false;
        }
        if let Err(errno) = locked.write_front(run, fd, &file, front.end) {
            locked.fail(errno);
            return false;
        }
        run.drop_front((front.end - front.start) as usize);
        run.stamp(&sys::status(fd).unwrap_or(file));
    }
    offer(run, write)
}

fn begin_run(process: Process, locked: &Locked, write: Write, file: &Status) -> Result<(), Reason> {
    let block_bytes = file.block_bytes.max(page_bytes());
    if write.range().end > file.size_bytes {
        return Err(Reason::Appending);
    }
    if empty_gather(block_bytes).offer(write.range()) == Gathered::Pass {
        return Err(Reason::WholeBlocks);
    }
    admission::check(process, locked.record, write.fd, file)?;
    let run = process.ledger.claim_run(locked.record, locked.pid).ok_or(Reason::TooManyAtOnce)?;
    fence(SeqCst);
    if locked.record.passing_writes.load(SeqCst) > 0 {
        process.ledger.release_run(locked.record);
        return Err(Reason::Scattered);
    }
    // A passing write may have ended since the file was last looked at.
    let now = sys::status(write.fd).ok().filter(|now| now.identity == file.identity);
    run.prepare(&now.unwrap_or(*file), block_bytes);
    // Asked again now that the run can be seen, in case another thread has just stopped the process.
    if process.stop_reason().is_some() || !offer(run, write) {
        process.ledger.release_run(locked.record);
        return Err(process.stop_reason().unwrap_or(Reason::WholeBlocks));
    }
    Ok(())
}

fn offer(run: &Run, write: Write) -> bool {
    let mut gather = run.gather();
    let Gathered::Hold { at } = gather.offer(write.range()) else { return false };
    // SAFETY: the program gave these bytes to write, and the policy gave their place.
    unsafe { run.hold(write, at, gather.held()) };
    true
}

/// Finishes a write for which the cursor has already been moved.
fn write_reserved(write: Write, failure: Answer) -> Answer {
    let is_appending =
        sys::control(write.fd, libc::F_GETFL, 0).is_ok_and(|flags| flags & libc::O_APPEND != 0);
    let answer = failure.or_else(|| {
        (!is_appending).then(|| sys::write_at(write.fd, write.bytes, write.len, write.offset))
    });
    let unused_bytes = write.len - answer.and_then(Result::ok).unwrap_or(0);
    if unused_bytes > 0 {
        let _ = sys::move_cursor(write.fd, -(unused_bytes as isize));
    }
    answer
}

/// Changes every few milliseconds, and costs no system call.
fn clock_tick() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is there to be filled in.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    (time.tv_sec as u64) << 32 | time.tv_nsec as u64
}

fn page_bytes() -> u64 {
    // SAFETY: this only reads a value that the kernel passed at exec.
    unsafe { libc::getauxval(libc::AT_PAGESZ) }
}
