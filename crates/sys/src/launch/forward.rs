//! Passes signals on to the command, once each.
//!
//! The command shares our process group, so a signal for the group (Ctrl-C, `kill %1`) reaches it by
//! itself, and one for us alone does not. Nothing in a signal says which it was. A witness process in
//! the same group therefore keeps every signal blocked, and says whether it has this one pending too.

use crate::{helper_process, interrupt, signals};
use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use libc::{SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU};
use rustix::process::{Pid, Signal, kill_process};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::time::Duration;

const FORWARDED: [i32; 12] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCONT, SIGTSTP,
    SIGTTIN, SIGTTOU,
];

static COMMAND: AtomicI32 = AtomicI32::new(0);
static WITNESS_SOCKET: AtomicI32 = AtomicI32::new(-1);
static WAS_ASKED_TO_STOP: AtomicBool = AtomicBool::new(false);

/// Forwards signals until it is dropped.
pub(super) struct Forwarding {
    replaced: [libc::sigaction; FORWARDED.len()],
    witness: Pid,
    _socket: UnixStream,
}

impl Forwarding {
    /// `None` if another command has the signals already.
    pub(super) fn start(command: Pid) -> io::Result<Option<Self>> {
        let (witness, socket) = helper_process::spawn(c"signal-witness", testify)?;
        if COMMAND.compare_exchange(0, command.as_raw_pid(), SeqCst, SeqCst).is_err() {
            dismiss(witness);
            return Ok(None);
        }
        // Someone may have stopped the witness; the handler must not hang on it.
        let _ = socket.set_read_timeout(Some(Duration::from_secs(2)));
        WITNESS_SOCKET.store(socket.as_raw_fd(), SeqCst);
        let replaced = FORWARDED.map(|signal| signals::catch(signal, forward));
        Ok(Some(Self { replaced, witness, _socket: socket }))
    }

    /// Stops this process because the command has stopped, so that the shell sees a stopped job.
    pub(super) fn mirror_stop(&self, signal: i32) {
        // Whoever stops the command alone, as a debugger does, will also continue it alone.
        let is_job_control = WAS_ASKED_TO_STOP.swap(false, SeqCst)
            || (signal != SIGSTOP && std::fs::File::open("/dev/tty").is_ok());
        if is_job_control {
            let signal = if signal == SIGSTOP { SIGTSTP } else { signal };
            let handler = signals::set_default(signal);
            // SAFETY: raise takes no pointer.
            unsafe { libc::raise(signal) };
            signals::put_back(signal, &handler);
        }
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        for (signal, action) in FORWARDED.into_iter().zip(&self.replaced) {
            signals::put_back(signal, action);
        }
        WITNESS_SOCKET.store(-1, SeqCst);
        COMMAND.store(0, SeqCst);
        dismiss(self.witness);
    }
}

fn dismiss(witness: Pid) {
    let _ = kill_process(witness, Signal::KILL);
    helper_process::reap(witness);
}

extern "C" fn forward(signal: i32) {
    interrupt::note(signal);
    match signal {
        SIGTSTP | SIGTTIN | SIGTTOU => WAS_ASKED_TO_STOP.store(true, SeqCst),
        SIGCONT => WAS_ASKED_TO_STOP.store(false, SeqCst),
        _ => {}
    }
    let command = COMMAND.load(SeqCst);
    if command == 0 {
        return;
    }
    // SAFETY: these calls are async-signal-safe, errno is this thread's, and the command's id is
    // not free for reuse, because it is reaped only after forwarding has ended.
    unsafe {
        let errno = *libc::__errno_location();
        let group = libc::getpgid(command);
        if !reached_the_group(signal) {
            libc::kill(command, signal);
        } else if group == command {
            // It made a group of its own, as `timeout` does. Unwatched, that would be the job's.
            libc::kill(-group, signal);
        }
        *libc::__errno_location() = errno;
    }
}

/// The kernel signals a group's newest members first, so the witness has it before we do.
fn reached_the_group(signal: i32) -> bool {
    let socket = WITNESS_SOCKET.load(SeqCst);
    let (question, mut answer) = (signal as u8, 0u8);
    // SAFETY: each buffer is one valid byte.
    unsafe {
        libc::send(socket, (&raw const question).cast(), 1, libc::MSG_NOSIGNAL) == 1
            && libc::recv(socket, (&raw mut answer).cast(), 1, 0) == 1
            && answer == 1
    }
}

fn testify(mut socket: UnixStream) {
    let mut question = [0];
    while socket.read_exact(&mut question).is_ok() {
        let asked = signals::set_of([question[0].into()]);
        let no_wait = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the set and the timeout are valid, and no siginfo is asked for.
        let was_pending = unsafe { libc::sigtimedwait(&asked, std::ptr::null_mut(), &no_wait) } > 0;
        let _ = socket.write_all(&[was_pending.into()]);
    }
}
