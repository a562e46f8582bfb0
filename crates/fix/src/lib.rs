//! Removes the waste from a running program's file I/O.
//!
//! By default it only gives the kernel advice, through descriptors of its own, so nothing that
//! happens to iocause can harm the program. The `sampler`, or `calls` with root, finds the program's
//! scans; the [`policy`] decides, with no system call; and `kernel` acts. `files` joins the three for
//! each file, and sums up the [`result`]. `prefetch` runs ahead of a tree walk, or of a learned list.
//! `coalesce` adds the preloaded shim, and `defer` puts flushes off. [`measure`] times any of them.
//!
//! This crate is internal to iocause: its items may change in any release.

mod access_time;
mod calls;
mod coalesce;
mod defer;
mod descriptor;
mod family;
mod files;
mod flushes;
mod kernel;
pub mod measure;
mod pace;
mod pattern;
pub mod policy;
mod prefetch;
pub mod result;
mod sampler;

pub use calls::CallSource;
pub use pattern::{Pattern, PatternError};
pub use prefetch::{ListError, PrefetchList};

use crate::result::FixResult;
use calls::CallFollower;
use coalesce::Coalescing;
use defer::{Deferring, UnreachableRoot};
use family::ProcessTree;
use files::AdvisedFiles;
use iocause_core::evidence::Tracer;
use iocause_sys::interrupt;
use iocause_sys::launch::{Child, Launch, LaunchError, await_readable};
use iocause_sys::process_tree::Attached;
use iocause_sys::procfs::{ProcDir, raise_descriptor_limit};
use prefetch::Prefetcher;
use rustix::process::{Resource, WaitOptions, getrlimit, setrlimit, waitpid};
use sampler::Sampler;
use std::io;
use std::time::{Duration, Instant};

/// Each look for scans makes the prefetcher miss a wait.
const ADVICE_PAUSE_IN_A_BURST: Duration = Duration::from_millis(2);

#[derive(Debug, thiserror::Error)]
pub enum FixError {
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error("no running process has the id {0}; list them with `ps -e`")]
    NoSuchProcess(u32),
    #[error("process {0} belongs to another user, or hides itself; run this as root")]
    NotPermitted(u32),
    #[error("cannot use the bpf tracer: {0}\nWithout --tracer, iocause picks one that works.")]
    Bpf(io::Error),
    #[error("cannot follow the program: {0}")]
    Follow(io::Error),
    #[error(transparent)]
    Defer(#[from] UnreachableRoot),
}

/// What to do for a command, besides giving advice.
pub struct Modes<'a> {
    pub coalesced: &'a [Pattern],
    pub deferred: &'a [Pattern],
    /// The list to follow and improve, which is empty at first.
    pub list: Option<PrefetchList>,
    pub following: CallSource,
}

pub struct Fixed {
    pub result: FixResult,
    /// The list to save in place of the one that was given.
    pub next_list: Option<PrefetchList>,
}

/// Runs a command to its end.
pub fn fix_command(launch: Launch, modes: Modes<'_>) -> Result<Fixed, FixError> {
    let proc = ProcDir::root().map_err(FixError::Follow)?;
    let descriptor_limit = getrlimit(Resource::Nofile);
    let mut deferring = Deferring::prepare(modes.deferred, &launch)?;
    let mut coalescing = Coalescing::prepare(modes.coalesced, launch.program());
    let lease_reader =
        modes.list.as_ref().filter(|list| !list.is_empty()).and_then(|_| prefetch::prime_leases());
    let family = ProcessTree::adopt_orphans(&proc);
    let held = deferring.hold(&coalescing.preloaded_in(launch))?;
    let following = match modes.following {
        // Loading BPF would take the CPU that learning needs, and the list covers scans as well.
        CallSource::Auto if modes.list.is_some() => CallSource::Proc,
        following => following,
    };
    let mut session = Session::start(proc, family, held.pid(), following, modes.list)?;
    let mut child = held.release()?;
    let exit_status = session.run_until_exit(&mut child, &mut coalescing);
    drop(child);

    let has_orphans = session.family.has_adopted(&session.proc);
    let mut result = FixResult::default();
    coalescing.finish(&session.proc, has_orphans, &mut result);
    deferring.finish(has_orphans, &mut result);
    result.exit_status = Some(exit_status.map_err(LaunchError::from)?);
    let fixed = session.finish(result);
    let _ = lease_reader.map(|pid| waitpid(Some(pid), WaitOptions::NOHANG));
    // A later command must not inherit the limit that the session raised.
    let _ = setrlimit(Resource::Nofile, descriptor_limit);
    Ok(fixed)
}

/// Helps a running process and its descendants until it ends, `duration` has passed, or Ctrl-C.
pub fn fix_process(
    pid: u32,
    duration: Option<Duration>,
    following: CallSource,
) -> Result<FixResult, FixError> {
    interrupt::install();
    let proc = ProcDir::root().map_err(FixError::Follow)?;
    let process = Attached::find(&proc, pid).ok_or(FixError::NoSuchProcess(pid))?;
    if proc.process(process.pid).ok().and_then(|directory| directory.read("io")).is_none() {
        return Err(FixError::NotPermitted(pid));
    }
    let mut session = Session::start(proc, ProcessTree::default(), process.pid, following, None)?;
    let end = duration.and_then(|duration| session.start.checked_add(duration));
    let left = || end.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
    while process.is_alive() && !interrupt::is_requested() && !left().is_zero() {
        let pause = session.step();
        await_readable([], pause.min(left()));
    }
    Ok(session.finish(FixResult::default()).result)
}

struct Session {
    proc: ProcDir,
    family: ProcessTree,
    files: AdvisedFiles,
    sampler: Sampler,
    calls: CallFollower,
    prefetcher: Prefetcher,
    next_advice: Instant,
    start: Instant,
}

impl Session {
    fn start(
        proc: ProcDir,
        mut family: ProcessTree,
        pid: u32,
        following: CallSource,
        list: Option<PrefetchList>,
    ) -> Result<Self, FixError> {
        raise_descriptor_limit();
        family.begin_with(&proc, pid);
        let calls = CallFollower::new(following, &family).map_err(FixError::Bpf)?;
        let (files, sampler) = (AdvisedFiles::default(), Sampler::default());
        let (prefetcher, start) = (Prefetcher::new(list, pid), Instant::now());
        Ok(Self { proc, family, files, sampler, calls, prefetcher, next_advice: start, start })
    }

    fn run_until_exit(&mut self, child: &mut Child, coalescing: &mut Coalescing) -> io::Result<u8> {
        loop {
            let pause = self.step();
            coalescing.tend(&self.proc);
            if let Some(exit_status) = child.wait_timeout(pause)? {
                return Ok(exit_status);
            }
        }
    }

    /// Looks at the program once and acts. Returns how long to wait before the next look.
    fn step(&mut self) -> Duration {
        self.family.refresh_when_due(&self.proc);
        let pause = self.prefetcher.look(&self.proc, &mut self.family);
        if self.next_advice <= Instant::now() {
            let least_pause = if self.prefetcher.is_attentive() {
                ADVICE_PAUSE_IN_A_BURST
            } else {
                Duration::ZERO
            };
            let advice_pause = self.advise().max(least_pause);
            self.next_advice = Instant::now() + advice_pause;
        }
        pause.min(self.next_advice.saturating_duration_since(Instant::now()))
    }

    fn advise(&mut self) -> Duration {
        if let Some(pause) = self.calls.drain(&self.proc, &mut self.files) {
            return pause;
        }
        let look = self.sampler.look(&mut self.family, &mut self.files);
        let is_left_waiting = look.has_met_a_wait && !self.prefetcher.is_helping();
        self.calls.consider(is_left_waiting, &self.family, &self.files);
        look.pause
    }

    fn finish(mut self, mut result: FixResult) -> Fixed {
        result.seconds = self.start.elapsed().as_secs_f64();
        result.tracers.extend(self.sampler.has_looked().then_some(Tracer::Proc));
        result.tracers.extend(self.calls.was_used().then_some(Tracer::Bpf));
        self.sampler.report(&mut self.files, &mut result);
        self.files.report(&mut result);
        let next_list = self.prefetcher.finish(&mut result);
        result.actions.sort_by_key(|action| std::cmp::Reverse(action.bytes));
        Fixed { result, next_list }
    }
}
