//! Watches a command, a running process or a cgroup with the best tracer that works, and streams its events.
//!
//! [`Watch::start`] picks and attaches a tracer, so its [`Evidence`] is known before the first event.
//! [`Watch::run`] then lets the program go and feeds a sink until the end. [`machine`] watches
//! everything at once, in windows.

pub mod bpf;
mod cgroup_members;
mod choice;
pub mod inspect;
pub mod machine;
mod ptrace;
mod sampler;
mod story;
mod subtree;
mod sums;
mod surroundings;
mod waits_tracer;
mod window;

pub use choice::{Refusal, TracerChoice};

use crate::subtree::Subtree;
use cgroup_members::Members;
use iocause_core::{Event, EventSink, Evidence};
use iocause_sys::interrupt;
use iocause_sys::launch::{Child, Held, Launch, LaunchError, await_readable};
use iocause_sys::process_tree::Attached;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};
use surroundings::Monitor;

const TICK: Duration = Duration::from_millis(250);

/// A tracer, as the watch loop drives it. Its clock starts at the first [`Source::follow`].
pub trait Source {
    fn evidence(&self) -> Evidence;

    /// Traces every thread of `pid`, and all that they start from now on. A process may be named twice.
    fn follow(&mut self, pid: u32) -> io::Result<()>;

    /// Follows each task that is born or starts a program in a cgroup's subtree, if this tracer can.
    /// The subtree's processes are named one by one as well, but only some milliseconds after they join.
    fn follow_cgroup(&mut self, _subtree: &Subtree) -> io::Result<()> {
        Ok(())
    }

    /// All that there is to follow at first has been named, and the watch is about to begin.
    fn begin(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// A command that was held is about to begin. Its wait until now was ours.
    fn command_begins(&mut self) {}

    /// Hands over what has happened since the last call, without blocking.
    fn drain(&mut self, sink: &mut dyn EventSink) -> io::Result<()>;

    /// The loop spent this CPU time on work that has a budget of its own, and is not the tracer's.
    fn excuse(&mut self, _cpu_time: Duration) {}

    /// The longest that the loop may sleep before the next [`Source::drain`].
    fn interval(&self) -> Duration;

    /// Ends that sleep early by becoming readable.
    fn wakeup(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Stops tracing and hands over the rest. The loop then sends [`Event::End`].
    fn finish(&mut self, sink: &mut dyn EventSink) -> io::Result<()>;

    /// How long the program would have taken unwatched, given that it took `watched`.
    fn untraced_time(&self, watched: Duration) -> Duration {
        watched
    }
}

#[derive(Debug, Clone)]
pub enum Target {
    /// Watched to its end. Ctrl-C goes to the command, which decides whether to end.
    Command(Launch),
    /// Watched with its descendants until it ends, `duration` has passed, or Ctrl-C.
    Process { pid: u32, duration: Option<Duration> },
    /// Watched, with the processes that come and go, until it is removed, `duration` has passed, or Ctrl-C.
    Cgroup { subtree: Subtree, duration: Option<Duration> },
}

#[derive(Debug, thiserror::Error)]
pub enum WatchError {
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error("no running process has the id {0}; list them with `ps -e`")]
    NoSuchProcess(u32),
    #[error("{}", choice::explain_refusals(.0))]
    NoTracer(Vec<Refusal>),
    #[error("the tracer failed: {0}")]
    Tracer(io::Error),
}

impl WatchError {
    /// The exit status that this gives while watching `target`.
    pub fn exit_status(&self, target: &Target) -> u8 {
        match (self, target) {
            (Self::Launch(error), _) => error.exit_status(),
            (_, Target::Command(_)) => 125,
            (Self::NoSuchProcess(_), _) => 2,
            _ => 1,
        }
    }
}

/// A tracer attached to its target. A command has not begun yet.
pub struct Watch {
    source: Box<dyn Source>,
    /// `None` without a `/proc`.
    monitor: Option<Monitor>,
    subject: Subject<Held>,
    /// For a cgroup, unless the tracer knows its members itself.
    members: Option<Members>,
    passed_over: Vec<Refusal>,
    start: Instant,
}

enum Subject<C> {
    Command(C),
    Process(Attached, Option<Duration>),
    Cgroup(Subtree, Option<Duration>),
}

impl Watch {
    fn new(source: Box<dyn Source>, subject: Subject<Held>) -> Self {
        let root = match &subject {
            Subject::Command(held) => held.pid(),
            Subject::Process(process, _) => process.pid,
            Subject::Cgroup(subtree, _) => subtree.pids().first().copied().unwrap_or(0),
        };
        let monitor = Monitor::new(source.evidence(), root, matches!(subject, Subject::Command(_)));
        Self {
            source,
            monitor,
            subject,
            members: None,
            passed_over: Vec::new(),
            start: Instant::now(),
        }
    }

    pub fn start(target: &Target, choice: TracerChoice) -> Result<Self, WatchError> {
        interrupt::install();
        choice::attach_best(target, choice)
    }

    pub fn evidence(&self) -> Evidence {
        let mut evidence = self.source.evidence();
        evidence.facts.extend(self.monitor.as_ref().map(Monitor::facts));
        evidence
    }

    /// The better tracers that `auto` could not use, and why.
    pub fn passed_over(&self) -> &[Refusal] {
        &self.passed_over
    }

    /// Feeds `sink` until the end, and returns the command's exit status if there is a command.
    /// `tick` is called a few times a second with the time so far. Neither hears of a command that
    /// could not be started.
    pub fn run<S: EventSink>(
        self,
        sink: &mut S,
        mut tick: impl FnMut(&mut S, Duration),
    ) -> Result<Option<u8>, WatchError> {
        let Self { mut source, mut monitor, subject, mut members, start, .. } = self;
        if let Some(monitor) = &mut monitor {
            monitor.take_baseline();
        }
        source.begin().map_err(WatchError::Tracer)?;
        let mut subject = match subject {
            Subject::Command(held) => {
                source.command_begins();
                Subject::Command(held.release()?)
            }
            Subject::Process(process, duration) => Subject::Process(process, duration),
            Subject::Cgroup(subtree, duration) => Subject::Cgroup(subtree, duration),
        };
        if let Some(monitor) = &mut monitor {
            monitor.begin(source.untraced_time(start.elapsed()), sink);
        }
        let mut drain = |source: &mut dyn Source, sink: &mut S| match &mut monitor {
            Some(monitor) => {
                source.drain(&mut monitor.tap(sink))?;
                source.excuse(monitor.poll(sink));
                Ok(())
            }
            None => source.drain(sink),
        };
        let mut last_tick = Duration::ZERO;
        let mut traced = drain(&mut *source, sink);
        while traced.is_ok() && !subject.await_end(&*source, start)? {
            members.iter_mut().for_each(|members| members.follow_newcomers(&mut *source));
            traced = drain(&mut *source, sink);
            if start.elapsed() >= last_tick + TICK {
                last_tick = start.elapsed();
                tick(sink, last_tick);
            }
        }
        let watched = start.elapsed();
        let traced = traced.and_then(|()| match &mut monitor {
            Some(monitor) => {
                monitor.take_last_sample();
                source.finish(&mut monitor.tap(sink))?;
                monitor.finish(source.untraced_time(watched), sink);
                Ok(())
            }
            None => source.finish(sink),
        });
        let elapsed = source.untraced_time(watched);
        drop(source);
        members.inspect(|members| members.finish(sink));
        // Our failure is no reason to cut the user's command short.
        let exit_status = match &mut subject {
            Subject::Command(child) => Some(child.wait().map_err(LaunchError::from)?),
            Subject::Process(..) | Subject::Cgroup(..) => None,
        };
        traced.map_err(WatchError::Tracer)?;
        sink.record(&Event::End { elapsed_ns: elapsed.as_nanos() as u64 });
        Ok(exit_status)
    }
}

impl Subject<Child> {
    /// Sleeps until `source` needs draining, and says whether the watch is over.
    fn await_end(&mut self, source: &dyn Source, start: Instant) -> Result<bool, LaunchError> {
        let await_time = |duration: Option<Duration>| {
            let left = || duration.unwrap_or(Duration::MAX).saturating_sub(start.elapsed());
            await_readable(source.wakeup(), source.interval().min(left()));
            left().is_zero() || interrupt::is_requested()
        };
        match self {
            Subject::Command(child) => {
                await_readable(source.wakeup().into_iter().chain(child.pidfd()), source.interval());
                Ok(child.try_wait()?.is_some())
            }
            Subject::Process(process, duration) => Ok(await_time(*duration) || !process.is_alive()),
            Subject::Cgroup(subtree, duration) => Ok(await_time(*duration) || !subtree.exists()),
        }
    }
}
