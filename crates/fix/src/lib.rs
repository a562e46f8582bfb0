//! Removes the waste from a running program's file I/O.
//!
//! By default it only gives the kernel advice, through descriptors of its own, so nothing that
//! happens to iocause can harm the program. The `sampler`, or `calls` with root, finds the program's
//! scans; the [`policy`] decides, with no system call; and `kernel` acts. `files` joins the three for
//! each file, and sums up the [`result`]. `coalesce` adds the preloaded shim.
//!
//! This crate is internal to iocause: its items may change in any release.

mod calls;
mod coalesce;
mod descriptor;
mod family;
mod files;
mod flushes;
mod kernel;
mod pace;
pub mod policy;
pub mod result;
mod sampler;

pub use calls::CallSource;
pub use coalesce::{Pattern, PatternError};

use crate::result::FixResult;
use calls::CallFollower;
use coalesce::Coalescing;
use family::ProcessTree;
use files::AdvisedFiles;
use iocause_core::evidence::Tracer;
use iocause_sys::interrupt;
use iocause_sys::launch::{Child, Launch, LaunchError, await_readable};
use iocause_sys::process_tree::Attached;
use iocause_sys::procfs::{ProcDir, raise_descriptor_limit};
use sampler::Sampler;
use std::io;
use std::time::{Duration, Instant};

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
}

/// Runs a command to its end, coalescing its writes to the files that `patterns` select.
pub fn fix_command(
    launch: Launch,
    patterns: &[Pattern],
    following: CallSource,
) -> Result<FixResult, FixError> {
    let proc = ProcDir::root().map_err(FixError::Follow)?;
    let mut coalescing = Coalescing::prepare(patterns, launch.program());
    let family = ProcessTree::adopt_orphans(&proc);
    let held = coalescing.preloaded_in(launch).hold()?;
    let mut session = Session::start(proc, family, held.pid(), following)?;
    let mut child = held.release()?;
    let exit_status =
        session.run_until_exit(&mut child, &mut coalescing).map_err(LaunchError::from)?;
    drop(child);

    let has_orphans = session.family.has_adopted(&session.proc);
    let mut result = FixResult { exit_status: Some(exit_status), ..FixResult::default() };
    coalescing.finish(&session.proc, has_orphans, &mut result);
    Ok(session.finish(result))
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
    let mut session = Session::start(proc, ProcessTree::default(), process.pid, following)?;
    let end = duration.and_then(|duration| session.start.checked_add(duration));
    let left = || end.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
    while process.is_alive() && !interrupt::is_requested() && !left().is_zero() {
        let pause = session.step();
        await_readable([], pause.min(left()));
    }
    Ok(session.finish(FixResult::default()))
}

struct Session {
    proc: ProcDir,
    family: ProcessTree,
    files: AdvisedFiles,
    sampler: Sampler,
    calls: CallFollower,
    start: Instant,
}

impl Session {
    fn start(
        proc: ProcDir,
        mut family: ProcessTree,
        pid: u32,
        following: CallSource,
    ) -> Result<Self, FixError> {
        raise_descriptor_limit();
        family.begin_with(&proc, pid);
        let calls = CallFollower::new(following, &family).map_err(FixError::Bpf)?;
        let (files, sampler) = (AdvisedFiles::default(), Sampler::default());
        Ok(Self { proc, family, files, sampler, calls, start: Instant::now() })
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
        if let Some(pause) = self.calls.drain(&self.proc, &mut self.files) {
            return pause;
        }
        let look = self.sampler.look(&mut self.family, &mut self.files);
        self.calls.consider(look.has_met_a_wait, &self.family, &self.files);
        look.pause
    }

    fn finish(mut self, mut result: FixResult) -> FixResult {
        result.seconds = self.start.elapsed().as_secs_f64();
        result.tracers.extend(self.sampler.has_looked().then_some(Tracer::Proc));
        result.tracers.extend(self.calls.was_used().then_some(Tracer::Bpf));
        self.sampler.report(&mut self.files, &mut result);
        self.files.report(&mut result);
        result.actions.sort_by_key(|action| std::cmp::Reverse(action.bytes));
        result
    }
}
