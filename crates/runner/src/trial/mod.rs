//! Runs a workload once on the real kernel, and measures it.
//!
//! [`run`] checks that the run is safe, lays the files out, sets their cache state, and then runs
//! each phase with one thread for each worker while the calling thread watches the device.

mod causes;
mod clock;
mod counters;
mod driver;
mod exact;
mod feed;
mod lane;
mod layout;
mod ledger;
mod meter;
mod phase;
mod safety;
mod site;
mod starting_cache;
mod steadiness;
mod tap;
mod usage;

pub use feed::send;

use causes::Inquest;
use exact::Pass;
use iocause_core::Counts;
use iocause_core::text::{printable, show_name};
use iocause_sys::interrupt::Interrupted;
use iocause_sys::scratch::ScratchError;
use iocause_workload::trial::{CacheCheck, DeviceSource, Trial, WorkerResult};
use iocause_workload::{Worker, Workload};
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
    #[error("cannot prepare {}: {error}", show_name(.path))]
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

/// Call [`iocause_sys::interrupt::install`] first, so that Ctrl-C gives a partial result.
pub fn run(workload: &Workload, options: &TrialOptions) -> Result<Trial, TrialError> {
    let mut site = Site::prepare(workload, options)?;
    if options.observe != Observe::Causes || !workload.touches_files() {
        return measure_and_count(site, options).map(|(trial, _)| trial);
    }
    // What stays in the user's files must be the work of the whole run, so there that comes last.
    let early_inquest = site.leaves_data().then(|| Inquest::hold(&site, options)).transpose()?;
    if early_inquest.is_some() {
        site = site.renew(options)?;
    }
    let (mut trial, site) = measure_and_count(site, options)?;
    if let Some(site) = site.filter(|_| trial.stopped.is_none()) {
        let late_inquest = || Inquest::hold(&site.renew(options)?, options);
        match early_inquest.map_or_else(late_inquest, Ok) {
            Ok(inquest) => inquest.conclude(&mut trial),
            Err(error) => trial.remarks.push(format!("Causes were not looked for: {error}.")),
        }
    }
    Ok(trial)
}

/// The timed pass, and then an untimed one if exact counts gave way in it. The site is lost if it
/// could not be renewed.
fn measure_and_count<'a>(
    site: Site<'a>,
    options: &TrialOptions,
) -> Result<(Trial, Option<Site<'a>>), TrialError> {
    let (mut trial, gave_way) = measure(&site, options, Pass::Timed)?;
    if !gave_way || trial.stopped.is_some() {
        return Ok((trial, Some(site)));
    }
    let (mut counted, mut site) = (None, Some(site));
    if let Some(used) = site.take_if(|site| !was_ended_by_the_clock(site.workload, &trial)) {
        site = used.renew(options).ok();
        counted = site.as_ref().and_then(|site| measure(site, options, Pass::Untimed).ok());
    }
    let did_the_same = |other: &Trial| {
        let calls = |trial: &Trial| with_device_counts(trial.counts, Counts::default());
        other.device_source == Some(DeviceSource::Bpf) && calls(other) == calls(&trial)
    };
    let source = match counted.map(|(counted, _)| counted).filter(did_the_same) {
        Some(counted) => {
            for (phase, other) in trial.phases.iter_mut().zip(&counted.phases) {
                phase.counts = other.counts;
            }
            (trial.counts, trial.device_source) = (counted.counts, counted.device_source);
            "come from a second, untimed run"
        }
        None => "are the kernel's own",
    };
    trial.remarks.push(format!("BPF would have slowed this run, so the device counts {source}."));
    Ok((trial, site))
}

/// If so, another pass would not do the same work.
fn was_ended_by_the_clock(workload: &Workload, trial: &Trial) -> bool {
    workload.phases.iter().zip(&trial.phases).any(|(phase, result)| {
        let ran_out = |(worker, result): (&Worker, &WorkerResult)| {
            let runtime = worker.pacing.runtime.unwrap_or(Duration::MAX);
            result.seconds >= runtime.as_secs_f64() || !worker.pacing.ramp.is_zero()
        };
        !phase.steady_states.is_empty() || phase.workers.iter().zip(&result.workers).any(ran_out)
    })
}

/// Also says whether exact counts gave way.
fn measure(site: &Site, options: &TrialOptions, pass: Pass) -> Result<(Trial, bool), TrialError> {
    let mut remarks = Vec::new();
    let cache = reach_starting_state(site, options, &mut remarks)?;
    let mut observer = device_observer(site, options.observe, pass);
    let (mut phases, mut stopped) = (Vec::new(), None);
    for phase in &site.workload.phases {
        starting_cache::evict_before(phase, site, &mut remarks);
        let observer = observer.as_mut().map(|observer| &mut **observer as &mut dyn Observer);
        let outcome = phase::run(
            site,
            phase,
            Supervision { observer, ..Supervision::new(options.progress) },
        )?;
        phases.push(outcome.result);
        stopped = outcome.stop;
        if stopped.is_some() {
            break;
        }
    }
    let mut trial = Trial { cache, remarks, stopped, ..Trial::of_phases(phases) };
    observer.iter_mut().for_each(|observer| observer.conclude(&mut trial));
    Ok((trial, observer.is_some_and(|observer| observer.gave_way())))
}

fn reach_starting_state(
    site: &Site,
    options: &TrialOptions,
    remarks: &mut Vec<String>,
) -> Result<Option<CacheCheck>, TrialError> {
    for phase in &site.workload.setup {
        if let Some(stop) = phase::run(site, phase, Supervision::new(options.progress))?.stop {
            iocause_sys::interrupt::check()?;
            return Err(TrialError::Worker { name: phase.name.clone(), problem: stop.message });
        }
    }
    if options.observe != Observe::Nothing {
        site.settle();
    }
    starting_cache::establish(site, remarks)
}

/// The best source of device counts that there is.
fn device_observer<'a>(
    site: &'a Site,
    observe: Observe,
    pass: Pass,
) -> Option<Box<dyn Observer + 'a>> {
    if observe == Observe::Nothing || !site.workload.touches_files() {
        return None;
    }
    match exact::Exact::start(site, pass) {
        Some(exact) => Some(Box::new(exact)),
        None => Some(Box::new(counters::Counters::of(site)?)),
    }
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
