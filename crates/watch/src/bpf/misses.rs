//! The kernel skips a program that is already running on a CPU, and keeps a count of that.

use std::os::fd::{AsRawFd, BorrowedFd};

/// The `recursion_misses` of a program, which aya does not give. It is 0 if the kernel will not say.
pub fn of_program(program: BorrowedFd<'_>) -> u64 {
    const GET_INFO_BY_FD: libc::c_int = 15;
    /// Its place in `struct bpf_prog_info`.
    const WORD: usize = 26;
    #[repr(C)]
    struct Request {
        descriptor: i32,
        bytes: u32,
        address: u64,
    }
    let mut info = [0u64; WORD + 1];
    let mut request = Request {
        descriptor: program.as_raw_fd(),
        bytes: size_of_val(&info) as u32,
        address: info.as_mut_ptr().expose_provenance() as u64,
    };
    // SAFETY: the kernel writes at most `bytes` to `info`, whose pointers are null and so not followed.
    unsafe { libc::syscall(libc::SYS_bpf, GET_INFO_BY_FD, &raw mut request, size_of::<Request>()) };
    info[WORD]
}
