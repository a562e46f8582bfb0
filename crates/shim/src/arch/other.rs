//! Processors for which no shim is built. iocause still links the ledger.

/// # Safety
/// The arguments must be valid for the call.
pub unsafe fn system_call(number: libc::c_long, [a, b, c, d]: [usize; 4]) -> isize {
    // SAFETY: the caller vouches for the arguments, and errno is always readable.
    unsafe {
        match libc::syscall(number, a, b, c, d) {
            -1 => -(*libc::__errno_location() as isize),
            result => result as isize,
        }
    }
}
