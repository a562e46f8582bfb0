//! The seccomp filter that stops a task for the tracer at file calls, and at no others.

use crate::inspect::requests::Request;
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W};
use libc::{seccomp_data, sock_filter};
use std::io;
use std::mem::offset_of;

/// The `AUDIT_ARCH_*` value of our own system calls, on the machines whose calls we can decode.
pub const NATIVE_ARCH: Option<u32> = if cfg!(target_pointer_width = "32") {
    None
} else if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some(0xc000_00b7)
} else {
    None
};

pub struct Filter(Vec<sock_filter>);

impl Filter {
    pub fn new(arch: u32) -> Self {
        let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
        let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
        let allow = step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0);
        let stop = step(BPF_RET | BPF_K, libc::SECCOMP_RET_TRACE, 0, 0);
        let mut steps = vec![
            // A 32-bit program has other call numbers. It runs on, unseen.
            load(offset_of!(seccomp_data, arch)),
            step(BPF_JMP | BPF_JEQ | BPF_K, arch, 1, 0),
            allow,
            load(offset_of!(seccomp_data, nr)),
            // Most mappings are of plain memory.
            step(BPF_JMP | BPF_JEQ | BPF_K, libc::SYS_mmap as u32, 0, 4),
            load(offset_of!(seccomp_data, args) + 3 * size_of::<u64>()),
            step(BPF_JMP | BPF_JSET | BPF_K, libc::MAP_ANONYMOUS as u32, 0, 1),
            allow,
            stop,
        ];
        for number in Request::call_numbers() {
            steps.extend([step(BPF_JMP | BPF_JEQ | BPF_K, number as u32, 0, 1), stop]);
        }
        steps.push(allow);
        Self(steps)
    }

    /// Puts this process under the filter for good. Its file calls fail until a tracer attaches.
    pub fn install(&self) -> io::Result<()> {
        let program =
            libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // Without the flag, some kernels slow a filtered program down with extra mitigations.
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
        // SAFETY: `program` points at the steps, which the kernel copies.
        let attempt = || match unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        };
        // Only those who must, give up setuid programs for it.
        attempt().or_else(|_| {
            rustix::thread::set_no_new_privs(true).map_err(io::Error::from).and_then(|()| attempt())
        })
    }
}
