//! The functions that stand in front of libc's.
//!
//! [`table`] names them. Each looks at its arguments, and then libc's function runs unchanged; only
//! [`write`] ever does a call's work itself. [`observe`] empties the buffers before any other call
//! can notice that they were in use.

mod admission;
mod descriptors;
mod observe;
mod process;
mod raw;
mod table;
mod write;

use crate::sys;
use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;
use process::Process;

/// The integer arguments of a call, as they were in the registers.
#[repr(transparent)]
pub struct Arguments([usize; 6]);

impl Arguments {
    fn int(&self, place: usize) -> c_int {
        self.0[place] as c_int
    }

    fn word(&self, place: usize) -> usize {
        self.0[place]
    }
}

/// The call's result, or `None` to run libc's function.
type Answer = Option<sys::Result<usize>>;

#[repr(C)]
pub struct Hook {
    /// The trampoline reads this first byte. A held write must still be a point of cancellation.
    tests_for_cancellation: bool,
    name: &'static CStr,
    before: fn(Process, &Arguments) -> Answer,
    next: AtomicPtr<c_void>,
}

impl Hook {
    /// The function that the program would have called. Null if this libc has none.
    fn next(&self) -> *mut c_void {
        if self.next.load(Relaxed).is_null() {
            // SAFETY: the name is a C string.
            self.next.store(unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) }, Relaxed);
        }
        self.next.load(Relaxed)
    }
}

/// Returns the function for the trampoline to jump to.
pub extern "C" fn dispatch(hook: &Hook, arguments: &mut Arguments) -> *const c_void {
    extern "C" fn return_first(value: usize) -> usize {
        value
    }
    let result = match Process::current().and_then(|process| (hook.before)(process, arguments)) {
        Some(result) => result,
        None => match hook.next() {
            next if next.is_null() => Err(libc::ENOSYS),
            next => return next,
        },
    };
    arguments.0[0] = result.unwrap_or_else(|errno| {
        // SAFETY: errno is this thread's own.
        unsafe { *libc::__errno_location() = errno };
        usize::MAX
    });
    return_first as *const c_void
}

/// Runs libc functions without letting them change what the program finds in `errno`.
fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: errno is this thread's own.
    unsafe {
        let errno = *libc::__errno_location();
        let result = work();
        *libc::__errno_location() = errno;
        result
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

#[used]
#[unsafe(link_section = ".fini_array")]
static FINISH: extern "C" fn() = finish;

extern "C" fn start() {
    keeping_errno(|| {
        // Looked up now, because dlsym is not safe in a signal handler.
        for hook in table::ALL {
            hook.next();
        }
        Process::start();
        // SAFETY: this only clears the message that a failed dlsym leaves for the program to find.
        unsafe { libc::dlerror() };
    });
}

extern "C" fn finish() {
    if let Some(process) = Process::current() {
        // Other libraries' destructors, and other threads, may still write.
        process.stop(crate::Reason::Ending);
    }
}
