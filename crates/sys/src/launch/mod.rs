//! Runs a user's command so that it behaves as it would without us.
//!
//! It gets the streams, terminal, process group, descriptors, signal dispositions and signal mask
//! that iocause was started with. Signals sent to iocause are passed on, and iocause stops when the
//! job is stopped. [`Launch::hold`] pauses it before exec, so that a tracer sees its first instruction.

mod error;
mod forward;

pub use error::{LaunchError, locate};

use crate::{helper_process, interrupt, signals};
use forward::Forwarding;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

/// A command, not yet started.
#[derive(Debug, Clone)]
pub struct Launch {
    words: Vec<OsString>,
    extra_environment: Vec<(OsString, OsString)>,
    directory: Option<PathBuf>,
}

impl Launch {
    /// `words` is the program, then its arguments.
    pub fn new(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let words = words.into_iter().map(|word| word.as_ref().to_owned()).collect();
        Self { words, extra_environment: Vec::new(), directory: None }
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.extra_environment.retain(|(known, _)| known != name.as_ref());
        self.extra_environment.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    pub fn current_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directory = Some(directory.into());
        self
    }

    pub fn program(&self) -> &OsStr {
        self.words.first().map_or(OsStr::new(""), OsString::as_os_str)
    }

    /// Runs the command to its end, and returns its exit status.
    pub fn run(&self) -> Result<u8, LaunchError> {
        Ok(self.spawn()?.wait()?)
    }

    pub fn spawn(&self) -> Result<Child, LaunchError> {
        self.hold()?.release()
    }

    /// Makes the command's process, which waits to be released before it execs.
    pub fn hold(&self) -> Result<Held, LaunchError> {
        self.hold_after(|| Ok(()))
    }

    /// As [`Self::hold`], with `prepare` run first in the new process.
    pub fn hold_after(
        &self,
        prepare: impl FnOnce() -> io::Result<()>,
    ) -> Result<Held, LaunchError> {
        let program = CString::new(self.program().as_bytes()).map_err(io::Error::from)?;
        let (words, environment) = (CList::new(&self.words)?, CList::new(&self.environment())?);
        let (ours, theirs) = UnixStream::pair()?;
        // An inherited SIG_IGN would make the kernel discard the exit status.
        signals::set_default(libc::SIGCHLD);
        let mut ours = Some(ours);
        let pid = helper_process::fork(|| {
            ours = None;
            let enter = self.directory.as_ref().map_or(Ok(()), std::env::set_current_dir);
            let prepared = enter.and_then(|()| prepare());
            send_errno(&theirs, prepared.as_ref().err());
            if prepared.is_ok() && matches!(receive_errno(&theirs), Some(Ok(()))) {
                signals::restore_inherited();
                // SAFETY: both lists end in a null pointer, and their strings outlive the call.
                unsafe { libc::execvpe(program.as_ptr(), words.as_ptr(), environment.as_ptr()) };
                send_errno(&theirs, Some(&io::Error::last_os_error()));
            }
        })?;
        drop(theirs);
        let socket = ours.expect("only the child gives up our end");
        let held = Held { pid, socket, program: self.program().to_owned(), is_released: false };
        receive_errno(&held.socket).unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))?;
        Ok(held)
    }

    fn environment(&self) -> Vec<OsString> {
        let extra = &self.extra_environment;
        std::env::vars_os()
            .filter(|(name, _)| extra.iter().all(|(replaced, _)| replaced != name))
            .chain(extra.iter().cloned())
            .map(|(name, value)| [name, value].join(OsStr::new("=")))
            .collect()
    }
}

/// Strings as exec takes them.
struct CList {
    _strings: Vec<CString>,
    pointers: Vec<*const libc::c_char>,
}

impl CList {
    fn new(words: &[OsString]) -> io::Result<Self> {
        let strings: Vec<CString> =
            words.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<_, _>>()?;
        let pointers = strings.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(Self { _strings: strings, pointers })
    }

    fn as_ptr(&self) -> *const *const libc::c_char {
        self.pointers.as_ptr()
    }
}

// The handshake uses send and recv because the ptrace tracer's filter fails read and write until
// the tracer has attached.
fn send_errno(socket: &UnixStream, error: Option<&io::Error>) {
    let errno = error.map_or(0, |error| error.raw_os_error().unwrap_or(libc::EINVAL));
    let _ = retry_on_intr(|| send(socket, &errno.to_ne_bytes(), SendFlags::NOSIGNAL));
}

/// `None` once the other end is closed, as it is by a successful exec.
fn receive_errno(socket: &UnixStream) -> Option<io::Result<()>> {
    let mut bytes = [0; 4];
    let (len, _) = retry_on_intr(|| recv(socket, &mut bytes, RecvFlags::WAITALL)).ok()?;
    (len == bytes.len()).then(|| match i32::from_ne_bytes(bytes) {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    })
}

/// A command's process, waiting before exec. If this is dropped, the command never runs.
#[derive(Debug)]
pub struct Held {
    pid: Pid,
    socket: UnixStream,
    program: OsString,
    is_released: bool,
}

impl Held {
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid().cast_unsigned()
    }

    /// Lets the command run, and returns once it has begun. This also calls [`interrupt::install`].
    pub fn release(mut self) -> Result<Child, LaunchError> {
        interrupt::install();
        let forwarding = Forwarding::start(self.pid)?;
        let pidfd = rustix::process::pidfd_open(self.pid, PidfdFlags::empty()).ok();
        if let Err(interrupted) = interrupt::check()
            && let Some(signal) = Signal::from_named_raw(interrupted.signal)
        {
            // The signal came before there was a command to pass it to.
            let _ = kill_process(self.pid, signal);
        }
        send_errno(&self.socket, None);
        if let Some(Err(error)) = receive_errno(&self.socket) {
            return Err(LaunchError::from_exec(&self.program, &error));
        }
        self.is_released = true;
        Ok(Child { pid: self.pid, pidfd, forwarding, exit_status: None })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if !self.is_released {
            let _ = kill_process(self.pid, Signal::KILL);
            helper_process::reap(self.pid);
        }
    }
}

/// A running command. Once it has ended it stays a zombie, whose id and counters are still its own,
/// until this is dropped. Dropping this earlier leaves the command running.
pub struct Child {
    pid: Pid,
    pidfd: Option<OwnedFd>,
    forwarding: Option<Forwarding>,
    exit_status: Option<u8>,
}

impl Child {
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid().cast_unsigned()
    }

    /// Readable once the command has ended. Kernels before 5.3 have none.
    pub fn pidfd(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    /// Waits for the exit status: the command's own, or 128 + N for signal N.
    pub fn wait(&mut self) -> io::Result<u8> {
        loop {
            if let Some(status) = self.next_change(WaitIdOptions::empty())? {
                return Ok(status);
            }
        }
    }

    /// The exit status, if the command has ended. Call this often: it also keeps up job control.
    pub fn try_wait(&mut self) -> io::Result<Option<u8>> {
        self.next_change(WaitIdOptions::NOHANG)
    }

    /// As [`Self::try_wait`], after waiting up to `timeout` for the end.
    pub fn wait_timeout(&mut self, timeout: Duration) -> io::Result<Option<u8>> {
        await_readable(self.pidfd(), timeout);
        self.try_wait()
    }

    fn next_change(&mut self, options: WaitIdOptions) -> io::Result<Option<u8>> {
        if self.exit_status.is_some() {
            return Ok(self.exit_status);
        }
        let peek = options | WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT;
        let Some(change) = retry_on_intr(|| waitid(WaitId::Pid(self.pid), peek))? else {
            return Ok(None);
        };
        if let Some(signal) = change.stopping_signal() {
            let take = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
            let is_still_stopped = matches!(waitid(WaitId::Pid(self.pid), take), Ok(Some(_)));
            if is_still_stopped && let Some(forwarding) = &self.forwarding {
                forwarding.mirror_stop(signal);
            }
            return Ok(None);
        }
        let killed = change.terminating_signal().map(signals::exit_status);
        self.exit_status = killed.or(change.exit_status().map(|code| code as u8));
        Ok(self.exit_status)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.forwarding = None;
        if self.exit_status.is_some() {
            helper_process::reap(self.pid);
        }
    }
}

/// Sleeps until one of `descriptors` is readable, a signal is handled, or `timeout` has passed.
pub fn await_readable<'a>(
    descriptors: impl IntoIterator<Item = BorrowedFd<'a>>,
    timeout: Duration,
) {
    let mut polled: Vec<PollFd> =
        descriptors.into_iter().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    let _ = poll(&mut polled, Timespec::try_from(timeout).ok().as_ref());
}
