//! The tracer for a command without root: ptrace, with a seccomp filter that picks the file calls.
//!
//! A filter cannot be removed, and the calls that it picks fail with `ENOSYS` once there is no
//! tracer. So the tracing is done by a process of its own, which streams a recording to us. If we
//! are killed, or the command leaves a daemon behind, that process stays to let the calls through
//! until the last tracee has ended.

mod call_waits;
mod calls;
mod clock;
mod exit_skipper;
mod meter;
mod session;
mod stops;
mod task;
mod wait_samples;

use super::{Source, WatchError};
use crate::inspect::requests::Request;
use iocause_core::evidence::{Facts, Tracer};
use iocause_core::{Event, EventSink, Evidence};
use iocause_sys::launch::{Held, Launch, LaunchError, locate};
use iocause_sys::procfs::ProcDir;
use iocause_sys::ptrace::{self as tracee, Tracee, loses_privileges};
use iocause_sys::seccomp::{Filter, NATIVE_ARCH};
use iocause_sys::{helper_process, signals};
use iocause_traces::recording::{Ending, RecordingReader};
use rustix::process::{PTracer, Pid, WaitOptions};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

const QUEUED_EVENTS: usize = 1 << 13;

pub struct PtraceTracer {
    evidence: Evidence,
    helper: Pid,
    events: Receiver<Event>,
    reader: Option<JoinHandle<io::Result<()>>>,
    elapsed: Option<Duration>,
}

impl PtraceTracer {
    /// Holds the command, already under the filter and traced.
    pub fn launch(launch: &Launch) -> Result<(Self, Held), WatchError> {
        let refuse = |reason: String| WatchError::Tracer(io::Error::other(reason));
        let arch = NATIVE_ARCH.ok_or_else(|| refuse("it knows only x86-64 and arm64".into()))?;
        if locate(launch.program()).is_some_and(|program| loses_privileges(&program)) {
            return Err(refuse(
                "the program is setuid or setgid, and would lose its rights".into(),
            ));
        }
        if !tracee::has_call_info() {
            return Err(refuse("it needs Linux 5.3 or later".into()));
        }
        let evidence = probe_evidence().map_err(WatchError::Tracer)?;
        let (helper, mut socket) =
            helper_process::spawn(c"io-tracer", |socket| serve(socket, evidence))
                .map_err(WatchError::Tracer)?;
        let filter = Filter::tracing(arch, Request::call_numbers());
        let held = launch.hold_after(|| {
            // Under Yama, only an ancestor may trace a process that has not named its tracer.
            let _ = rustix::process::set_ptracer(PTracer::ProcessID(helper));
            filter.install()
        });
        let attached = match held {
            Ok(held) => attach(&mut socket, held.pid()).map(|()| held).map_err(|error| {
                refuse(format!(
                    "{error}. A debugger may be attached already, or kernel.yama.ptrace_scope or \
                     the container forbids it (add the SYS_PTRACE capability)"
                ))
            }),
            Err(LaunchError::Setup(error)) => Err(refuse(format!("no seccomp filter: {error}"))),
            Err(error) => Err(error.into()),
        };
        let (events, reader) = read_in_background(socket);
        Ok((Self { evidence, helper, events, reader: Some(reader), elapsed: None }, attached?))
    }

    fn pass_on(&mut self, event: &Event, sink: &mut dyn EventSink) {
        match event {
            Event::End { elapsed_ns } => self.elapsed = Some(Duration::from_nanos(*elapsed_ns)),
            _ => sink.record(event),
        }
    }
}

impl Source for PtraceTracer {
    fn evidence(&self) -> Evidence {
        self.evidence
    }

    fn follow(&mut self, _pid: u32) -> io::Result<()> {
        Ok(())
    }

    fn drain(&mut self, sink: &mut dyn EventSink) -> io::Result<()> {
        for _ in 0..QUEUED_EVENTS {
            let Ok(event) = self.events.try_recv() else { break };
            self.pass_on(&event, sink);
        }
        Ok(())
    }

    fn interval(&self) -> Duration {
        Duration::from_millis(15)
    }

    /// The helper ends its recording by itself when the command ends.
    fn finish(&mut self, sink: &mut dyn EventSink) -> io::Result<()> {
        while let Ok(event) = self.events.recv() {
            self.pass_on(&event, sink);
        }
        let read = self.reader.take().map_or(Ok(Ok(())), JoinHandle::join);
        read.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn untraced_time(&self, watched: Duration) -> Duration {
        self.elapsed.unwrap_or(watched)
    }
}

impl Drop for PtraceTracer {
    /// Reaps the helper, unless it stays on for a daemon.
    fn drop(&mut self) {
        for _ in 0..20 {
            if !matches!(rustix::process::waitpid(Some(self.helper), WaitOptions::NOHANG), Ok(None))
            {
                return;
            }
            std::thread::sleep(Duration::from_micros(250));
        }
    }
}

fn probe_evidence() -> io::Result<Evidence> {
    let own = ProcDir::root()?.task(std::process::id())?;
    let mut facts = Facts::EVERY_CALL;
    facts.set(Facts::CALL_TIMES | Facts::SPANS, own.has_scheduler_counters());
    let has_waits = own.has_scheduler_counters() && own.open("wchan").is_ok();
    facts.set(Facts::THROTTLING | Facts::WAITS, has_waits);
    facts.set(Facts::DEVICE_READ_BYTES, own.open("io").is_ok());
    Ok(Evidence { tracer: Tracer::Ptrace, facts })
}

fn attach(socket: &mut UnixStream, pid: u32) -> io::Result<()> {
    socket.write_all(&pid.to_ne_bytes())?;
    let mut errno = [0; 4];
    socket.read_exact(&mut errno)?;
    match i32::from_ne_bytes(errno) {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

/// The helper's whole life.
fn serve(mut socket: UnixStream, evidence: Evidence) {
    // Signals for the job, SIGSTOP and SIGKILL among them, must not leave a daemon without its tracer.
    let _ = rustix::process::setpgid(None, None);
    let mut pid = [0; 4];
    if socket.read_exact(&mut pid).is_err() {
        return;
    }
    let command = Tracee(u32::from_ne_bytes(pid));
    let errno = command.seize().map_or_else(|error| error.raw_os_error().unwrap_or(-1), |()| 0);
    if socket.write_all(&errno.to_ne_bytes()).is_ok() && errno == 0 {
        // Even a bug of ours must not fail the program's calls.
        let _ = std::panic::catch_unwind(move || session::record(command, socket, evidence));
    }
    stops::let_all_through();
}

fn read_in_background(socket: UnixStream) -> (Receiver<Event>, JoinHandle<io::Result<()>>) {
    let (sender, events) = sync_channel(QUEUED_EVENTS);
    let read = move || {
        let mut queue = |event: &Event| drop(sender.send(event.clone()));
        match RecordingReader::new(BufReader::new(socket)).and_then(|it| it.read(&mut queue)) {
            Ok(Ending::Whole) => Ok(()),
            _ => Err(io::Error::other("the tracing process ended early; try --tracer proc")),
        }
    };
    // Signals must interrupt the watch loop, not this thread.
    (events, signals::while_blocked(|| std::thread::spawn(read)))
}
