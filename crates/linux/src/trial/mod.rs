//! Runs a workload once on the real kernel, and measures it.
//!
//! [`run`] checks that the run is safe, lays the files out, sets their cache state, and then runs
//! each phase with one thread for each worker while the calling thread watches the device.

mod clock;
mod counters;
mod driver;
mod feed;
mod lane;
mod layout;
mod ledger;
mod meter;
mod phase;
mod safety;
mod site;
mod starting_cache;
mod usage;

pub use feed::send;

use crate::interrupt::Interrupted;
use crate::scratch::ScratchError;
use iocause_core::Counts;
use iocause_core::text::{from_os, printable};
use iocause_core::trial::{PhaseResult, Trial};
use iocause_core::workload::{CacheState, Workload};
use phase::{Observer, Supervision};
use site::Site;
use std::io;
use std::path::{Path, PathBuf};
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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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

#[derive(Debug, Clone, Copy)]
pub struct Progress<'a> {
    /// A phase's name, or what is being prepared.
    pub activity: &'a str,
    pub elapsed: Duration,
    pub bytes: u64,
    /// Of this activity, where its end can be foreseen.
    pub share_done: Option<f64>,
}

/// Why a trial could not start. One that starts and then fails is a [`Trial`] that is `stopped`.
#[derive(Debug, thiserror::Error)]
pub enum TrialError {
    /// The run would be unsafe, or the workload is beyond a limit.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Scratch(#[from] ScratchError),
    #[error("cannot prepare {}: {error}", from_os(.path))]
    Prepare { path: PathBuf, error: io::Error },
    /// The files could not be put in the state that the `cache` key asks for.
    #[error("{0}")]
    CacheState(String),
    #[error("{}: {problem}", printable(.name))]
    Worker { name: String, problem: String },
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

impl TrialError {
    /// Whether the user asked for something that cannot be done, and nothing was tried.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Refused(_))
    }

    fn preparing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Prepare { path: path.to_owned(), error }
    }
}

/// Says whether [`run`] would refuse, for safety or for lack of space. It changes nothing.
pub fn check(workload: &Workload, options: &TrialOptions) -> Result<(), TrialError> {
    safety::check(workload, options).map(drop)
}

/// Call [`crate::interrupt::install`] first, so that Ctrl-C gives a partial result.
pub fn run(workload: &Workload, options: &TrialOptions) -> Result<Trial, TrialError> {
    let site = Site::prepare(workload, options)?;
    run_prepared(&site, options, &mut *device_observer(&site, options.observe), None)
}

fn device_observer(site: &Site, observe: Observe) -> Box<dyn Observer> {
    if observe == Observe::Nothing || !site.workload.touches_files() {
        return Box::new(());
    }
    match counters::Counters::of(site) {
        Some(counters) => Box::new(counters),
        None => Box::new(()),
    }
}

/// `phase_limit` cuts each phase short.
fn run_prepared(
    site: &Site,
    options: &TrialOptions,
    observer: &mut dyn Observer,
    phase_limit: Option<Duration>,
) -> Result<Trial, TrialError> {
    let workload = site.workload;
    for phase in &workload.setup {
        let unwatched = Supervision { observer: &mut (), progress: options.progress, limit: None };
        if let (_, Some(stop)) = phase::run(site, phase, unwatched)? {
            crate::interrupt::check()?;
            return Err(TrialError::Worker { name: phase.name.clone(), problem: stop.message });
        }
    }
    if options.observe != Observe::Nothing {
        site.settle();
    }
    let mut remarks = Vec::new();
    let cache = starting_cache::establish(site, &mut remarks)?;

    let (mut phases, mut stopped) = (Vec::<PhaseResult>::new(), None);
    for phase in &workload.phases {
        if workload.settings.cache != Some(CacheState::Warm) {
            starting_cache::evict_between_phases(site, &phase.evicts, &mut remarks);
        }
        let supervision = Supervision { observer, progress: options.progress, limit: phase_limit };
        let result;
        (result, stopped) = phase::run(site, phase, supervision)?;
        phases.push(result);
        if stopped.is_some() {
            break;
        }
    }
    let mut trial = Trial { cache, remarks, stopped, ..Trial::of_phases(phases) };
    observer.conclude(&mut trial);
    Ok(trial)
}

/// `calls` with the device's side taken from `device`.
fn with_device_counts(calls: Counts, device: Counts) -> Counts {
    Counts {
        device_read_requests: device.device_read_requests,
        device_read_bytes: device.device_read_bytes,
        device_write_requests: device.device_write_requests,
        device_write_bytes: device.device_write_bytes,
        ..calls
    }
}
