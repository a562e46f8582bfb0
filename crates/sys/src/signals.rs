//! Signal dispositions, and the state that this process inherited. All of it is async-signal-safe.

use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

const LAST_SIGNAL: i32 = 64;

static IGNORED_AT_START: AtomicU64 = AtomicU64::new(0);
static BLOCKED_AT_START: AtomicU64 = AtomicU64::new(0);
static CLOSED_AT_START: AtomicU8 = AtomicU8::new(0);

// Before `main`, Rust ignores SIGPIPE and opens /dev/null on any closed standard stream. Only a
// constructor runs early enough to see what a command would have inherited without us.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_INHERITED: extern "C" fn() = note_inherited;

extern "C" fn note_inherited() {
    let mask = set_mask(libc::SIG_BLOCK, &set_of([]));
    for signal in 1..=LAST_SIGNAL {
        // SAFETY: `mask` is a valid set.
        let is_blocked = unsafe { libc::sigismember(&mask, signal) } == 1;
        let is_ignored = exchange_disposition(signal, None) == libc::SIG_IGN;
        IGNORED_AT_START.fetch_or(u64::from(is_ignored) << (signal - 1), Relaxed);
        BLOCKED_AT_START.fetch_or(u64::from(is_blocked) << (signal - 1), Relaxed);
    }
    for stream in 0..3 {
        // SAFETY: F_GETFD takes no pointer and changes nothing.
        let is_closed = unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0;
        CLOSED_AT_START.fetch_or(u8::from(is_closed) << stream, Relaxed);
    }
}

pub(crate) fn was_ignored(signal: i32) -> bool {
    IGNORED_AT_START.load(Relaxed) >> (signal - 1) & 1 == 1
}

/// Puts back the dispositions, mask and closed streams of the start, in a child about to exec.
pub(crate) fn restore_inherited() {
    for signal in 1..=LAST_SIGNAL {
        let disposition = if was_ignored(signal) { libc::SIG_IGN } else { libc::SIG_DFL };
        exchange_disposition(signal, Some(disposition));
    }
    for stream in (0..3).filter(|stream| CLOSED_AT_START.load(Relaxed) >> stream & 1 == 1) {
        // SAFETY: this is the runtime's /dev/null, which nothing uses between here and exec.
        unsafe { libc::close(stream) };
    }
    let blocked = BLOCKED_AT_START.load(Relaxed);
    let signals = (1..=LAST_SIGNAL).filter(|signal| blocked >> (signal - 1) & 1 == 1);
    set_mask(libc::SIG_SETMASK, &set_of(signals));
}

/// Goes to the kernel, because the C library hides the signals that it uses itself.
fn exchange_disposition(signal: i32, new: Option<libc::sighandler_t>) -> libc::sighandler_t {
    // The kernel's sigaction starts with the handler, and the rest may be zero.
    let (new, mut old) = (new.map(|handler| [handler, 0, 0, 0, 0]), [0; 5]);
    let new = new.as_ref().map_or(null(), |action| action.as_ptr());
    // SAFETY: both arrays are large enough, and the only handlers given are SIG_IGN and SIG_DFL.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, new, &mut old, size_of::<u64>()) };
    old[0]
}

/// Installs a handler, which must be async-signal-safe, and returns the action that it replaced.
pub(crate) fn catch(signal: i32, handler: extern "C" fn(i32)) -> libc::sigaction {
    replace(signal, handler as libc::sighandler_t, libc::SA_RESTART)
}

/// As [`catch`], but the signal is unblocked and makes a blocking call fail with `EINTR`.
pub fn interrupt_calls_with(signal: i32, handler: extern "C" fn(i32)) {
    replace(signal, handler as libc::sighandler_t, 0);
    set_mask(libc::SIG_UNBLOCK, &set_of([signal]));
}

pub(crate) fn set_default(signal: i32) -> libc::sigaction {
    replace(signal, libc::SIG_DFL, 0)
}

fn replace(signal: i32, handler: libc::sighandler_t, flags: i32) -> libc::sigaction {
    // SAFETY: zeroed sigactions are valid, and `handler` is a handler function or a SIG_ constant.
    unsafe {
        let (mut action, mut old): (libc::sigaction, libc::sigaction) = (zeroed(), zeroed());
        action.sa_sigaction = handler;
        action.sa_flags = flags;
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, &mut old);
        old
    }
}

pub(crate) fn put_back(signal: i32, action: &libc::sigaction) {
    // SAFETY: `action` is one that the kernel gave us.
    unsafe { libc::sigaction(signal, action, null_mut()) };
}

pub(crate) fn set_of(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    // SAFETY: a zeroed set is empty, and sigaddset checks its signal.
    unsafe {
        let mut set = zeroed();
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

fn set_mask(how: i32, set: &libc::sigset_t) -> libc::sigset_t {
    let mut old = set_of([]);
    // SAFETY: both sets are valid for the call.
    unsafe { libc::pthread_sigmask(how, set, &mut old) };
    old
}

/// Runs `work` with every signal blocked in this thread. A child forked there starts with them blocked.
pub fn while_blocked<T>(work: impl FnOnce() -> T) -> T {
    let old = set_mask(libc::SIG_SETMASK, &set_of(1..=LAST_SIGNAL));
    let result = work();
    set_mask(libc::SIG_SETMASK, &old);
    result
}

/// As a shell reports a process that `signal` ended.
pub(crate) fn exit_status(signal: i32) -> u8 {
    128 | signal as u8
}
