//! Seccomp filters that hand some calls to another process, and let all others through.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W};
use libc::{c_long, c_ulong, seccomp_data, sock_filter};
use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd};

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
    /// Stops a task for its tracer at these calls. It is set with [`Self::install`].
    pub fn tracing(arch: u32, calls: impl IntoIterator<Item = c_long>) -> Self {
        Self::new(arch, calls, libc::SECCOMP_RET_TRACE)
    }

    /// Makes a task wait for an answer at these calls. It is set with [`Self::listen`].
    pub fn notifying(arch: u32, calls: impl IntoIterator<Item = c_long>) -> Self {
        Self::new(arch, calls, libc::SECCOMP_RET_USER_NOTIF)
    }

    fn new(arch: u32, calls: impl IntoIterator<Item = c_long>, action: u32) -> Self {
        let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
        let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
        let allow = step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0);
        let stop = step(BPF_RET | BPF_K, action, 0, 0);
        let mut steps = vec![
            // A 32-bit program has other call numbers. It runs on, unseen.
            load(offset_of!(seccomp_data, arch)),
            step(BPF_JMP | BPF_JEQ | BPF_K, arch, 1, 0),
            allow,
            load(offset_of!(seccomp_data, nr)),
        ];
        for number in calls {
            let is_call =
                |steps_to_skip| step(BPF_JMP | BPF_JEQ | BPF_K, number as u32, 0, steps_to_skip);
            if number == libc::SYS_mmap {
                // Most mappings are of plain memory.
                let flags = load(offset_of!(seccomp_data, args) + 3 * size_of::<u64>());
                let is_plain = step(BPF_JMP | BPF_JSET | BPF_K, libc::MAP_ANONYMOUS as u32, 0, 1);
                steps.extend([is_call(4), flags, is_plain, allow, stop]);
            } else {
                steps.extend([is_call(1), stop]);
            }
        }
        steps.push(allow);
        Self(steps)
    }

    /// Puts this process under the filter for good. The calls fail until a tracer attaches.
    pub fn install(&self) -> io::Result<()> {
        self.set(0).map(drop)
    }

    /// As [`Self::install`], and returns the descriptor through which the calls are answered.
    pub fn listen(&self) -> io::Result<OwnedFd> {
        let listener = self.set(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)?;
        // SAFETY: with that flag, the result is a new descriptor.
        Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
    }

    fn set(&self, flags: c_ulong) -> io::Result<c_long> {
        let program =
            libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // Without the flag, some kernels slow a filtered program down with extra mitigations.
        let (mode, flags) =
            (libc::SECCOMP_SET_MODE_FILTER, flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
        // SAFETY: `program` points at the steps, which the kernel copies.
        let attempt = || match unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) } {
            result @ 0.. => Ok(result),
            _ => Err(io::Error::last_os_error()),
        };
        // Only those who must, give up setuid programs for it.
        attempt().or_else(|error| {
            if error.raw_os_error() != Some(libc::EACCES) {
                return Err(error);
            }
            rustix::thread::set_no_new_privs(true).map_err(io::Error::from).and_then(|()| attempt())
        })
    }
}
