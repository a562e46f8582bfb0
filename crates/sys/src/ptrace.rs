//! The ptrace and wait calls, as typed functions.

use crate::procfs::SystemCall;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const OPTIONS: i32 = libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEEXIT;
const GET_SYSCALL_INFO: u32 = 0x420e;

/// Whether [`Tracee::repeat_if_interrupted`] works. Other kernels decide before the tracer is asked.
pub const CAN_REPEAT_CALLS: bool = cfg!(target_arch = "x86_64");

/// A traced thread. Any request fails harmlessly if it has been killed meanwhile.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tracee(pub u32);

/// Why a tracee needs the tracer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    CallEntry,
    CallExit,
    Exec,
    /// It is new, was continued, or was asked to pause.
    Pause,
    Forked,
    /// This signal is about to be delivered.
    Signal(i32),
    /// It is stopped by job control.
    JobControl,
    Exiting,
    Gone,
}

pub enum Waited {
    Stopped(Tracee, Stop),
    /// Nothing yet, or a signal of our own came first.
    Nothing,
    NoTraceeLeft,
}

/// Whether the kernel is new enough for [`Tracee::call_info`].
pub fn has_call_info() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let mut parts = release.split(['.', '-']).map(|part| part.parse::<u32>().ok());
    (parts.next().flatten(), parts.next().flatten()) >= (Some(5), Some(3))
}

/// Whether tracing would keep `program` from the rights that it runs with untraced.
pub fn loses_privileges(program: &Path) -> bool {
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    !user.is_root()
        && program.metadata().is_ok_and(|file| {
            (file.mode() & libc::S_ISUID != 0 && file.uid() != user.as_raw())
                || (file.mode() & libc::S_ISGID != 0 && file.gid() != group.as_raw())
        })
}

pub fn wait(blocks: bool) -> Waited {
    let mut status = 0;
    let flags = libc::__WALL | if blocks { 0 } else { libc::WNOHANG };
    // SAFETY: `status` is valid for the call.
    match unsafe { libc::waitpid(-1, &mut status, flags) } {
        tid @ 1.. => Waited::Stopped(Tracee(tid.cast_unsigned()), Stop::of(status)),
        -1 if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted => {
            Waited::NoTraceeLeft
        }
        _ => Waited::Nothing,
    }
}

impl Stop {
    fn of(status: i32) -> Self {
        const IN_CALL: i32 = libc::SIGTRAP | 0x80;
        if !libc::WIFSTOPPED(status) {
            return Self::Gone;
        }
        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, IN_CALL) => Self::CallExit,
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_SECCOMP, _) => Self::CallEntry,
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            (libc::PTRACE_EVENT_EXIT, _) => Self::Exiting,
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Self::Pause,
            (libc::PTRACE_EVENT_STOP, _) => Self::JobControl,
            _ => Self::Forked,
        }
    }
}

/// The kernel's `ptrace_syscall_info`.
#[repr(C)]
#[derive(Debug, Default)]
pub struct CallInfo {
    _kind: u32,
    pub arch: u32,
    _instruction_and_stack: [u64; 2],
    number_or_result: u64,
    args: [u64; 6],
}

impl CallInfo {
    /// At [`Stop::CallEntry`].
    pub fn call(&self) -> SystemCall {
        SystemCall { number: self.number_or_result as libc::c_long, args: self.args }
    }

    /// At [`Stop::CallExit`]. `None` for a call that a signal broke off and that may start again.
    pub fn result(&self) -> Option<Result<u64, u16>> {
        match self.number_or_result.cast_signed() {
            -516..=-512 => None,
            error @ -4095..0 => Some(Err(error.unsigned_abs() as u16)),
            _ => Some(Ok(self.number_or_result)),
        }
    }
}

impl Tracee {
    pub fn seize(self) -> io::Result<()> {
        self.tell(libc::PTRACE_SEIZE as _, OPTIONS)
    }

    /// Lets the tracee go on from `stop` as it would untraced.
    pub fn resume(self, stop: Stop) {
        let _ = match stop {
            Stop::Gone => Ok(()),
            Stop::JobControl => self.tell(libc::PTRACE_LISTEN as _, 0),
            Stop::Signal(signal) => self.tell(libc::PTRACE_CONT as _, signal),
            _ => self.tell(libc::PTRACE_CONT as _, 0),
        };
    }

    pub fn resume_until_call_exit(self) {
        let _ = self.tell(libc::PTRACE_SYSCALL as _, 0);
    }

    /// Makes a stopped tracee pause again as soon as it is resumed.
    pub fn pause_again(self) {
        let _ = self.tell(libc::PTRACE_INTERRUPT as _, 0);
    }

    /// This also waits until the tracee is off its CPU, so that its counters are exact.
    pub fn call_info(self) -> Option<CallInfo> {
        let mut info = CallInfo::default();
        let len = size_of::<CallInfo>();
        // SAFETY: the kernel writes at most `len` bytes, and any bytes are a valid `CallInfo`.
        (unsafe { libc::ptrace(GET_SYSCALL_INFO as _, self.0, len, &raw mut info) } > 0)
            .then_some(info)
    }

    /// At [`Stop::Exec`], the id that the thread had before.
    pub fn former(self) -> Option<Tracee> {
        let mut tid: libc::c_ulong = 0;
        // SAFETY: the kernel writes one unsigned long.
        (unsafe { libc::ptrace(libc::PTRACE_GETEVENTMSG, self.0, 0usize, &raw mut tid) } == 0)
            .then_some(Tracee(tid as u32))
    }

    /// At [`Stop::CallEntry`], makes the call return 0 without being made.
    pub fn skip_call(self) {
        #[cfg(target_arch = "x86_64")]
        if self.set_register(libc::ORIG_RAX, -1) {
            self.set_register(libc::RAX, 0);
        }
        #[cfg(target_arch = "aarch64")]
        {
            const NT_ARM_SYSTEM_CALL: libc::c_int = 0x404;
            // A short register set leaves the registers after it as they are.
            if self.set_register_set(NT_ARM_SYSTEM_CALL, -1i32) {
                self.set_register_set(libc::NT_PRSTATUS, 0u64);
            }
        }
    }

    /// At [`Stop::Signal`]: if the signal broke off one of these calls, has that made again after the
    /// handler, as `SA_RESTART` would.
    pub fn repeat_if_interrupted(self, _calls: &[libc::c_long]) {
        #[cfg(target_arch = "x86_64")]
        {
            const ERESTARTSYS: libc::c_long = 512;
            const ERESTARTNOINTR: libc::c_long = 513;
            if self.register(libc::RAX) == -ERESTARTSYS
                && _calls.contains(&self.register(libc::ORIG_RAX))
            {
                self.set_register(libc::RAX, -ERESTARTNOINTR);
            }
        }
    }

    #[cfg(target_arch = "x86_64")]
    fn register(self, index: libc::c_int) -> libc::c_long {
        // SAFETY: the C library returns the value, and the address is only an offset.
        unsafe {
            libc::ptrace(libc::PTRACE_PEEKUSER, self.0, index as usize * size_of::<u64>(), 0usize)
        }
    }

    #[cfg(target_arch = "x86_64")]
    fn set_register(self, index: libc::c_int, value: libc::c_long) -> bool {
        // SAFETY: the address is only an offset, and the value is no pointer.
        unsafe {
            libc::ptrace(libc::PTRACE_POKEUSER, self.0, index as usize * size_of::<u64>(), value)
                == 0
        }
    }

    #[cfg(target_arch = "aarch64")]
    fn set_register_set<T>(self, set: libc::c_int, mut value: T) -> bool {
        let mut vector = libc::iovec { iov_base: (&raw mut value).cast(), iov_len: size_of::<T>() };
        // SAFETY: the vector covers `value`, which outlives the call.
        unsafe { libc::ptrace(libc::PTRACE_SETREGSET, self.0, set as usize, &raw mut vector) == 0 }
    }

    fn tell(self, request: u32, value: i32) -> io::Result<()> {
        // SAFETY: none of the requests made here takes a pointer.
        match unsafe { libc::ptrace(request as _, self.0, 0usize, value as usize) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
