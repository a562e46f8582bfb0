//! Runs a workload once on the real kernel, and measures it.
//!
//! [`run`] checks that the run is safe, lays the files out, sets their cache state, and then runs
//! each phase with one thread for each worker while the calling thread watches the device.

mod bpf_counters;
mod call_log;
mod catch_up;
mod clock;
pub(crate) mod cohort;
mod device_totals;
mod driver;
mod error;
mod feed;
mod kernel_counters;
pub(crate) mod layout;
pub(crate) mod lockstep;
mod meter;
pub(crate) mod observer;
mod options;
mod overlay;
mod phase;
mod progress;
mod running_phase;
mod safety;
mod scheduling;
pub(crate) mod setup;
mod starting_cache;
mod steady_state;
pub(crate) mod threads;
mod traced_pass;
mod usage;
mod worker_state;
pub(crate) mod workspace;

pub use error::TrialError;
pub use feed::send;
pub use options::{Milestone, Observe, Overwrite, Progress, Speed, TrialOptions};

use bpf_counters::{BpfCounters, Pass};
use iocause_core::Counts;
use iocause_workload::trial::{DeviceSource, PhaseResult, Trial, WorkerResult};
use iocause_workload::{Worker, Workload};
use kernel_counters::KernelCounters;
use lockstep::Lockstep;
use observer::{Observer, with_device_counts};
use phase::PhaseOptions;
use std::time::Duration;
use traced_pass::TracedPass;
use workspace::Workspace;

/// Says whether [`run`] would refuse, for safety or for lack of space. It changes nothing.
pub fn check(workload: &Workload, options: &TrialOptions) -> Result<(), TrialError> {
    safety::check(workload, options).map(drop)
}

/// Call [`iocause_sys::interrupt::install`] first, so that Ctrl-C gives a partial result.
pub fn run(workload: &Workload, options: &TrialOptions) -> Result<Trial, TrialError> {
    let mut workspace = layout::prepare(workload, options)?;
    if options.observe != Observe::Causes || !workload.touches_files() {
        return measure_and_count(workspace, options).map(|(trial, _)| trial);
    }
    // What stays in the user's files must be the work of the whole run, so there that comes last.
    let early_pass =
        workspace.leaves_data().then(|| TracedPass::run(&workspace, options)).transpose()?;
    if early_pass.is_some() {
        workspace = layout::renew(workspace, options)?;
    }
    let (mut trial, workspace) = measure_and_count(workspace, options)?;
    if let Some(workspace) = workspace.filter(|_| trial.stopped.is_none()) {
        let late_pass = || TracedPass::run(&layout::renew(workspace, options)?, options);
        match early_pass.map_or_else(late_pass, Ok) {
            Ok(pass) => pass.conclude(&mut trial),
            Err(error) => trial.remarks.push(format!("Causes were not looked for: {error}.")),
        }
    }
    Ok(trial)
}

/// The timed pass, and then an untimed one if exact counts gave way in it. The workspace is lost
/// if it could not be renewed.
fn measure_and_count<'a>(
    workspace: Workspace<'a>,
    options: &TrialOptions,
) -> Result<(Trial, Option<Workspace<'a>>), TrialError> {
    let (mut trial, gave_way) = measure(&workspace, options, Pass::Timed)?;
    if !gave_way || trial.stopped.is_some() {
        return Ok((trial, Some(workspace)));
    }
    let (mut counted, mut workspace) = (None, Some(workspace));
    if let Some(used) =
        workspace.take_if(|workspace| !was_ended_by_the_clock(workspace.workload, &trial))
    {
        workspace = layout::renew(used, options).ok();
        counted = workspace
            .as_ref()
            .and_then(|workspace| measure(workspace, options, Pass::Untimed).ok());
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
        None => "come from /proc/diskstats",
    };
    trial.remarks.push(format!(
        "Counting with BPF would have slowed this run, so the device counts {source}."
    ));
    Ok((trial, workspace))
}

/// Whether a time limit ended it, so that another pass would not do the same work.
fn was_ended_by_the_clock(workload: &Workload, trial: &Trial) -> bool {
    workload.phases.iter().zip(&trial.phases).any(|(phase, result)| {
        let ran_out = |(worker, result): (&Worker, &WorkerResult)| {
            let runtime = worker.pacing.runtime.unwrap_or(Duration::MAX);
            result.seconds >= runtime.as_secs_f64()
                || !worker.pacing.ramp.is_zero()
                || worker.latency_target.is_some()
        };
        !phase.steady_states.is_empty() || phase.workers.iter().zip(&result.workers).any(ran_out)
    })
}

/// Also says whether exact counts gave way.
fn measure(
    workspace: &Workspace,
    options: &TrialOptions,
    pass: Pass,
) -> Result<(Trial, bool), TrialError> {
    let mut remarks = Vec::new();
    let cache = setup::reach_starting_state(workspace, options, &mut remarks)?;
    let mut observer = device_observer(workspace, options.observe, pass);
    let trial = Trial { cache, remarks, ..Trial::default() };
    let trial = run_phases(workspace, options, trial, &mut observer, None)?;
    Ok((trial, observer.is_some_and(|observer| observer.gave_way())))
}

/// One rank's part of a trial. It takes no BPF, since each rank's probes would slow all the others'
/// requests. `prepared` has the state of the cache, and the remarks so far.
pub(crate) fn measure_in_step(
    workspace: &Workspace,
    options: &TrialOptions,
    prepared: Trial,
    lockstep: &mut Lockstep,
) -> Result<Trial, TrialError> {
    let counters = KernelCounters::of(workspace)
        .filter(|counters| counters.counts_own_reads && workspace.workload.touches_files());
    let mut observer = counters.map(|counters| Box::new(counters) as _);
    run_phases(workspace, options, prepared, &mut observer, Some(lockstep))
}

fn run_phases(
    workspace: &Workspace,
    options: &TrialOptions,
    prepared: Trial,
    observer: &mut Option<Box<dyn Observer + '_>>,
    mut lockstep: Option<&mut Lockstep>,
) -> Result<Trial, TrialError> {
    let Trial { cache, mut remarks, .. } = prepared;
    let (mut phases, mut stopped) = (Vec::<PhaseResult>::new(), None);
    let show = |progress: &Progress| options.progress.iter().for_each(|show| show(progress));
    show(&Progress {
        activity: "starting",
        milestone: Some(Milestone::ClockStarts),
        ..Progress::default()
    });
    for phase in &workspace.workload.phases {
        starting_cache::evict_before(phase, workspace, &mut remarks);
        let observer = observer.as_mut().map(|observer| &mut **observer as &mut dyn Observer);
        let with_earlier_phases = |progress: &Progress| match progress.milestone {
            Some(Milestone::Snapshot(current)) => show(&Progress {
                milestone: Some(Milestone::Snapshot(&[&phases, current].concat())),
                ..*progress
            }),
            _ => show(progress),
        };
        let progress = options.progress.map(|_| &with_earlier_phases as _);
        let phase_options = PhaseOptions { observer, ..PhaseOptions::new(progress) };
        let outcome = phase::run_in_step(workspace, phase, phase_options, lockstep.as_deref_mut())?;
        remarks.extend(outcome.result.workers.iter().filter_map(|worker| {
            Some(format!(
                "The search of {} for its latency target ended at a depth of {}.",
                worker.name, worker.target_depth?
            ))
        }));
        phases.push(outcome.result);
        stopped = outcome.stop;
        if stopped.is_some() || lockstep.as_ref().is_some_and(|lockstep| lockstep.has_stopped) {
            break;
        }
    }
    remarks.extend(workspace.writeback.remarks());
    let mut trial = Trial { cache, remarks, stopped, ..Trial::of_phases(phases) };
    observer.iter_mut().for_each(|observer| observer.conclude(&mut trial));
    Ok(trial)
}

/// The best source of device counts that there is.
fn device_observer<'a>(
    workspace: &'a Workspace,
    observe: Observe,
    pass: Pass,
) -> Option<Box<dyn Observer + 'a>> {
    if observe == Observe::Nothing || !workspace.workload.touches_files() {
        return None;
    }
    match BpfCounters::start(workspace, pass) {
        Some(bpf) => Some(Box::new(bpf)),
        None => Some(Box::new(KernelCounters::of(workspace)?)),
    }
}
