//! libc's `syscall`, by which programs reach what libc has no function for, or choose not to use it.

use super::process::Process;
use super::{Answer, Arguments, descriptors, observe};
use crate::Reason;
use core::ffi::c_long;

/// The call's number comes first, so each of its arguments is one place later than usual.
pub fn call(process: Process, arguments: &Arguments) -> Answer {
    let int = |place: usize| arguments.int(place + 1);
    let number = arguments.word(0) as c_long;
    match number {
        libc::SYS_futex
        | libc::SYS_gettid
        | libc::SYS_getpid
        | libc::SYS_getcpu
        | libc::SYS_getrandom
        | libc::SYS_clock_gettime
        | libc::SYS_membarrier
        | libc::SYS_sched_yield => return None,
        libc::SYS_io_setup | libc::SYS_io_uring_setup => process.stop(Reason::AsyncIo),
        libc::SYS_fcntl | libc::SYS_flock => observe::lock_range(process, int(0)),
        libc::SYS_clone | libc::SYS_clone3 => observe::spawn(process),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_fork | libc::SYS_vfork => observe::spawn(process),
        libc::SYS_mmap => {
            process.stop(Reason::Mapped);
            observe::map(process, int(3), int(4));
        }
        _ => {}
    }
    // Any call at all may look at a file, or give a descriptor a new meaning.
    process.flush_all();
    descriptors::forget_all();
    // These also return the error of a held write, as their functions do.
    match number {
        libc::SYS_fsync | libc::SYS_fdatasync => observe::sync(process, int(0)),
        libc::SYS_syncfs => observe::sync_filesystem(process, int(0)),
        libc::SYS_close => observe::close(process, int(0)),
        libc::SYS_write
        | libc::SYS_pwrite64
        | libc::SYS_writev
        | libc::SYS_pwritev
        | libc::SYS_pwritev2 => observe::unheld_write(process, int(0)),
        libc::SYS_splice | libc::SYS_copy_file_range => observe::copy(process, int(0), int(2)),
        _ => None,
    }
}
