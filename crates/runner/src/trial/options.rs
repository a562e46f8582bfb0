//! How a trial is to be run, and what it tells its caller on the way.

use iocause_core::units::{show_bytes, show_count, show_share};
use iocause_workload::trial::PhaseResult;
use std::fmt;
use std::path::Path;
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct TrialOptions<'a> {
    /// Where the scratch directory is made.
    pub dir: &'a Path,
    pub overwrite: Overwrite,
    pub observe: Observe,
    /// Called about ten times a second, on the calling thread.
    pub progress: Option<&'a dyn Fn(&Progress)>,
}

impl<'a> TrialOptions<'a> {
    /// Overwrites nothing, and counts device traffic.
    pub fn new(dir: &'a Path) -> Self {
        Self { dir, overwrite: Overwrite::Never, observe: Observe::Device, progress: None }
    }
}

/// Which of the user's existing files a run may write to. A device in use is never written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Overwrite {
    Never,
    RegularFiles,
    /// Devices too.
    Allowed,
}

/// What is measured besides the workers' own calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Observe {
    /// Starts fastest: no tracer is loaded, and earlier write-back is not waited for.
    Nothing,
    Device,
    /// The device, and then findings, from a second, traced pass of bounded length.
    Causes,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Progress<'a> {
    /// A phase's name, or what is being prepared.
    pub activity: &'a str,
    pub elapsed: Duration,
    pub bytes: u64,
    /// Of this activity, where its end can be foreseen.
    pub share_done: Option<f64>,
    /// Over the last second or so. `None` while files are prepared.
    pub speed: Option<Speed>,
    pub milestone: Option<Milestone<'a>>,
}

#[derive(Debug, Clone, Copy)]
pub enum Milestone<'a> {
    /// The files are ready, and the first phase begins.
    ClockStarts,
    /// The results so far, for workers with a `snapshot_interval`.
    Snapshot(&'a [PhaseResult]),
}

#[derive(Debug, Clone, Copy)]
pub struct Speed {
    pub iops: f64,
    pub bytes_per_second: f64,
}

impl fmt::Display for Progress<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.activity)?;
        if let Some(share) = self.share_done {
            write!(out, " {}", show_share(share))?;
        }
        write!(out, " ({} s)", self.elapsed.as_secs())?;
        let Some(Speed { iops, bytes_per_second }) = self.speed else { return Ok(()) };
        write!(
            out,
            ", {} IOPS, {}/s",
            show_count(iops.round() as u64),
            show_bytes(bytes_per_second as u64)
        )
    }
}
