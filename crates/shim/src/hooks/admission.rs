//! Whether it is safe to begin holding bytes for a descriptor.

use super::process::Process;
use crate::sys::{self, Status};
use crate::{Reason, Record};
use core::ffi::{c_int, c_long};
use core::sync::atomic::Ordering::Relaxed;

const F_SETSIG: c_int = 10;
const FS_SYNC_FL: c_long = 8;

unsafe extern "C" {
    static stdin: *mut libc::FILE;
    static stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

pub fn check(process: Process, record: &Record, fd: c_int, file: &Status) -> Result<(), Reason> {
    let refuse_if = |is_unsafe: bool, reason| if is_unsafe { Err(reason) } else { Ok(()) };
    let flags = sys::control(fd, libc::F_GETFL, 0).map_err(|_| Reason::NotStorage)?;
    refuse_if(flags & libc::O_ACCMODE == libc::O_RDONLY, Reason::NotStorage)?;
    refuse_if(flags & libc::O_DIRECT != 0, Reason::Direct)?;
    refuse_if(flags & libc::O_APPEND != 0, Reason::Appending)?;
    refuse_if(flags & libc::O_DSYNC != 0, Reason::Synchronous)?;
    refuse_if(!file.has_one_name, Reason::OtherNames)?;
    refuse_if(is_used_by_stdio(fd), Reason::Stdio)?;

    let filesystem = sys::filesystem(fd).map_err(|_| Reason::NotStorage)?;
    refuse_if(filesystem.f_blocks == 0, Reason::NotStorage)?;
    refuse_if(filesystem.f_flags as u64 & libc::ST_SYNCHRONOUS != 0, Reason::Synchronous)?;
    refuse_if(sys::attributes(fd).is_ok_and(|set| set & FS_SYNC_FL != 0), Reason::Synchronous)?;
    let limit_bytes = sys::file_size_limit_bytes().unwrap_or(0);
    refuse_if(limit_bytes < file.size_bytes, Reason::SizeLimit)?;

    match is_open_elsewhere(fd) {
        Some(is_shared) => refuse_if(is_shared, Reason::Shared)?,
        None => refuse_if(record.was_opened_by_stdio.load(Relaxed), Reason::Stdio)?,
    }
    check_still(process, fd)
}

/// The checks that cost no system call, for a run that is under way.
pub fn check_still(process: Process, fd: c_int) -> Result<(), Reason> {
    if process.ledger.is_closed.load(Relaxed) {
        return Err(Reason::Ending);
    }
    if is_used_by_stdio(fd) {
        return Err(Reason::Stdio);
    }
    process.stop_reason().map_or(Ok(()), Err)
}

/// The standard streams exist without `fopen`. Each gets its buffer when it is first used.
fn is_used_by_stdio(fd: c_int) -> bool {
    // SAFETY: libc keeps both streams for the life of the process, and this only reads a length.
    unsafe {
        match fd {
            libc::STDIN_FILENO => __fbufsize(stdin) != 0,
            libc::STDOUT_FILENO => __fbufsize(stdout) != 0,
            _ => fd == libc::STDERR_FILENO,
        }
    }
}

/// The kernel grants a write lease only to a file's sole opener, so taking one for an instant finds
/// every other opener and mapping on the machine. `None` where we may not ask, as on another's file.
pub fn is_open_elsewhere(fd: c_int) -> Option<bool> {
    if sys::control(fd, libc::F_GETLEASE, 0).ok()? != libc::F_UNLCK {
        return Some(true);
    }
    // An open during that instant sends a signal. SIGIO would kill; SIGURG is ignored.
    sys::control(fd, F_SETSIG, libc::SIGURG).ok()?;
    let leased = sys::control(fd, libc::F_SETLEASE, libc::F_WRLCK);
    if leased.is_ok() {
        let _ = sys::control(fd, libc::F_SETLEASE, libc::F_UNLCK);
    }
    let _ = sys::control(fd, F_SETSIG, 0);
    match leased {
        Ok(_) => Some(false),
        Err(libc::EAGAIN) => Some(true),
        Err(_) => None,
    }
}
