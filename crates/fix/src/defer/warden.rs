//! The process that answers the command's flushes, for as long as any of its processes lives.
//!
//! A seccomp filter cannot be removed, and the calls that it picks fail with `ENOSYS` when nobody
//! answers them. So this is a process of its own, which outlives iocause. Once the command has ended
//! or iocause has gone, it makes good what was deferred, and only then lets the next flush through:
//! that flush may be a commit which counts on the earlier ones.
//!
//! It is also the ptrace tracer of all those processes. Where the filter asks a tracer, that is how it
//! answers. Where the filter has a listener, which is quicker, a signal can break off the wait for an
//! answer, and `fsync` would fail with `EINTR` as it never does otherwise. The tracer sees that signal
//! before its handler runs, and has the call made again.

use super::listener;
use super::scope::{FLUSH_CALLS, Root, Scope};
use iocause_sys::procfs::{ProcDir, SystemCall};
use iocause_sys::ptrace::{self, Stop, Tracee, Waited};
use iocause_sys::seccomp::{Filter, NATIVE_ARCH};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::{PTracer, Pid};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};
use std::thread::Builder;

/// Runs in the command's process before it execs: puts it under the filter, and tells the warden.
pub fn enlist(warden: Pid, socket: &UnixStream) -> io::Result<()> {
    // Under Yama, only an ancestor may trace a process that has not named its tracer.
    let _ = rustix::process::set_ptracer(PTracer::ProcessID(warden));
    let arch = NATIVE_ARCH.ok_or(io::ErrorKind::Unsupported)?;
    // A process can have only one listener, and a container's manager may have taken that place.
    let listener = ptrace::CAN_REPEAT_CALLS
        .then(|| Filter::notifying(arch, FLUSH_CALLS).listen().ok())
        .flatten();
    if listener.is_none() {
        Filter::tracing(arch, FLUSH_CALLS).install()?;
    }
    let descriptors: Vec<_> = listener.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if listener.is_some() {
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
    }
    let pid = std::process::id().to_ne_bytes();
    sendmsg(socket, &[IoSlice::new(&pid)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

fn receive_command(socket: &UnixStream) -> Option<(Tracee, Option<OwnedFd>)> {
    let (mut pid, mut space) = ([0; 4], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received =
        recvmsg(socket, &mut [IoSliceMut::new(&mut pid)], &mut control, RecvFlags::WAITALL).ok()?;
    let listener = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    (received.bytes == pid.len()).then_some((Tracee(u32::from_ne_bytes(pid)), listener))
}

/// The warden's whole life. It sends an errno once it traces the command, and its tally in JSON once
/// iocause has shut its side of the socket.
pub fn serve(socket: UnixStream, roots: Vec<Root>) {
    // Signals for the job, SIGSTOP and SIGKILL among them, must not leave a daemon without an answer.
    let _ = rustix::process::setsid();
    let Some((command, listener)) = receive_command(&socket) else { return };
    let Ok(proc) = ProcDir::root() else { return };
    let scope = Mutex::new(Some(Scope::new(roots, proc)));
    let lock = || scope.lock().unwrap_or_else(PoisonError::into_inner);
    let defers = |tid: u32, call: &SystemCall| {
        // Even a bug of ours must not fail the program's calls.
        let decide = || lock().as_mut().is_some_and(|scope| scope.defers(tid, call));
        catch_unwind(AssertUnwindSafe(decide)).unwrap_or(false)
    };
    let settle = || {
        let _ = (&socket).read(&mut [0]);
        let mut scope = lock();
        let tally = scope.take().map(Scope::settle);
        drop(scope);
        let _ = (&socket).write_all(&serde_json::to_vec(&tally).unwrap_or_default());
        let _ = socket.shutdown(std::net::Shutdown::Both);
    };
    let answer = || listener.iter().for_each(|listener| listener::serve(listener, defers));
    std::thread::scope(|threads| {
        let started = Builder::new().spawn_scoped(threads, settle).and_then(|settler| {
            Builder::new().spawn_scoped(threads, answer)?;
            command.seize().map(|()| settler)
        });
        let errno =
            started.as_ref().err().map_or(0, |it| it.raw_os_error().unwrap_or(libc::EINVAL));
        let _ = (&socket).write_all(&errno.to_ne_bytes());
        if let Ok(settler) = started {
            trace(&defers);
            let _ = settler.join();
            // A process can ask not to be traced, and is under the filter all the same.
            listener.iter().for_each(|listener| _ = listener::is_deserted(listener, None));
        }
        // SAFETY: nothing is left to do, and the answering thread may never return.
        unsafe { libc::_exit(0) }
    });
}

fn trace(defers: &dyn Fn(u32, &SystemCall) -> bool) {
    loop {
        let (tracee, stop) = match ptrace::wait(true) {
            Waited::Stopped(tracee, stop) => (tracee, stop),
            Waited::Nothing => continue,
            Waited::NoTraceeLeft => return,
        };
        let native_call = || tracee.call_info().filter(|info| Some(info.arch) == NATIVE_ARCH);
        match stop {
            Stop::CallEntry if native_call().is_some_and(|info| defers(tracee.0, &info.call())) => {
                tracee.skip_call()
            }
            Stop::Signal(_) if native_call().is_some() => {
                tracee.repeat_if_interrupted(&FLUSH_CALLS)
            }
            _ => {}
        }
        tracee.resume(stop);
    }
}
