//! Turns Ctrl-C, `SIGTERM` and `SIGHUP` into a flag, so that a command can clean up and report.

use crate::signals;
use std::sync::Once;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

const SIGNALS: [i32; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

/// The first signal received, or 0.
static RECEIVED: AtomicI32 = AtomicI32::new(0);

/// The user asked iocause to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("interrupted by signal {signal}")]
pub struct Interrupted {
    pub signal: i32,
}

impl Interrupted {
    /// As a shell reports a process that the signal ended.
    pub fn exit_status(self) -> u8 {
        signals::exit_status(self.signal)
    }
}

/// From now on the three signals only set the flag. `Ctrl-\` still ends the process at once, and a
/// signal that was ignored at the start, as under `nohup`, stays ignored.
pub fn install() {
    static INSTALL: Once = Once::new();
    extern "C" fn handle(signal: i32) {
        note(signal);
    }
    INSTALL.call_once(|| {
        for signal in SIGNALS.into_iter().filter(|signal| !signals::was_ignored(*signal)) {
            signals::catch(signal, handle);
        }
    });
}

pub(crate) fn note(signal: i32) {
    if SIGNALS.contains(&signal) && !signals::was_ignored(signal) {
        let _ = RECEIVED.compare_exchange(0, signal, Ordering::Relaxed, Ordering::Relaxed);
    }
}

/// For work that goes on after a Ctrl-C has ended its first stage. The other signals still stand.
pub fn forget_ctrl_c() {
    let _ = RECEIVED.compare_exchange(libc::SIGINT, 0, Ordering::Relaxed, Ordering::Relaxed);
}

/// One atomic load, cheap enough for an inner loop.
#[inline]
pub fn is_requested() -> bool {
    check().is_err()
}

#[inline]
pub fn check() -> Result<(), Interrupted> {
    match RECEIVED.load(Ordering::Relaxed) {
        0 => Ok(()),
        signal => Err(Interrupted { signal }),
    }
}

/// Runs a short piece of work that a signal to this thread must not cut in two.
pub fn deferred<T>(work: impl FnOnce() -> T) -> T {
    signals::while_blocked(work)
}

/// Makes a limit on file size fail the write, as a full disk does, and not end the process.
pub fn survive_file_size_limit() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// Sleeps, unless interrupted.
pub fn sleep(duration: Duration) -> Result<(), Interrupted> {
    const SLICE: Duration = Duration::from_millis(50);
    let start = Instant::now();
    while let Some(left) = duration.checked_sub(start.elapsed()) {
        check()?;
        std::thread::sleep(left.min(SLICE));
    }
    check()
}
