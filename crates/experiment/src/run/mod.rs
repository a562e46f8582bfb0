//! Runs a grid of workloads in rounds, on real storage and in labs.

mod storage;
#[cfg(test)]
mod tests;

pub use storage::storage_of;

use crate::executor::Executor;
use crate::figures::PhaseSamples;
use crate::grid::{Point, Target};
use crate::method::Stop;
use crate::rounds::{Length, Rounds};
use crate::run_result::{Basis, Cell, Factor, RunResult, Summary};
use crate::slow_ranks;
use crate::summary::summarise;
use crate::warnings::warnings;
use iocause_core::text::show_name;
use iocause_core::{Estimate, stats};
use iocause_runner::lab::spec::LabSpec;
use iocause_runner::lab::{Lab, LabError};
use iocause_runner::trial::{self, Observe, Overwrite, Progress, TrialError, TrialOptions};

use iocause_sys::interrupt::Interrupted;
use iocause_workload::{ParamError, Place, Workload};
use std::path::Path;

/// Every lab of a grid stays mounted until its end.
const MAX_LABS: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("the grid needs more than {MAX_LABS} different labs; split it")]
    TooManyLabs,
    #[error(
        "the workload names {0}, which a lab would not hold; use --on native, or a relative name"
    )]
    OutsideLab(String),
    #[error(
        "the workload names {0}, which is not under {1}, so that target would not be measured; leave out its directory, and give it a new, relative name"
    )]
    OutsideTarget(String, String),
    #[error(transparent)]
    Lab(#[from] LabError),
    #[error(transparent)]
    Trial(#[from] TrialError),
    #[error(transparent)]
    Stopped(#[from] iocause_workload::trial::Stop),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
    #[error(transparent)]
    Params(#[from] ParamError),
}

impl RunError {
    /// Whether the user asked for something that cannot be done.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::TooManyLabs | Self::OutsideLab(_) | Self::OutsideTarget(..) | Self::Params(_) => {
                true
            }
            Self::Lab(error) => matches!(error, LabError::MountOption { .. }),
            Self::Trial(error) => error.is_bad_input(),
            Self::Stopped(_) | Self::Interrupted(_) => false,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub executor: &'a dyn Executor,
    pub dir: &'a Path,
    pub length: Length,
    pub overwrite: Overwrite,
    /// Causes are looked for only once for each cell.
    pub observe: Observe,
}

impl<'a> Options<'a> {
    /// For a trial of a cell that is not in a lab.
    pub fn of_trial(&self, point: &'a Point) -> TrialOptions<'a> {
        TrialOptions { overwrite: self.overwrite, ..TrialOptions::new(point.directory(self.dir)) }
    }
}

/// Hears how an experiment is going.
pub trait Listener {
    fn trial_starts(&self, _result: &RunResult, _cell: usize) {}
    fn trial_advances(&self, _progress: &Progress) {}
    /// Asked after each round. It overrules the least number of rounds.
    fn is_out_of_time(&self) -> bool {
        false
    }
    /// `result` lacks its estimates until [`analyse`] has had it.
    fn trial_ended(&self, _result: &mut RunResult) {}
}

pub struct Experiment {
    pub name: String,
    pub factors: Vec<Factor>,
    pub cells: Vec<(Point, Workload)>,
}

impl Experiment {
    /// Whether a cell would be refused. It does no I/O.
    pub fn check_cell(
        point: &Point,
        workload: &Workload,
        options: &Options,
    ) -> Result<(), RunError> {
        let mut named =
            workload.files.iter().filter(|file| matches!(file.place, Place::Named { .. }));
        let check = || Ok(trial::check(workload, &options.of_trial(point))?);
        match &point.target {
            Target::Native => check(),
            Target::Dir(dir) => {
                let inside = storage::holder(dir);
                match named.find(|file| !storage::holder(file.place.path()).starts_with(&inside)) {
                    Some(file) => {
                        Err(RunError::OutsideTarget(show_name(file.place.path()), show_name(dir)))
                    }
                    None => check(),
                }
            }
            Target::Model(_) => Ok(()),
            Target::Lab(spec) => {
                if let Some(file) = named.next() {
                    return Err(RunError::OutsideLab(show_name(file.place.path())));
                }
                Ok(Lab::check(spec)?)
            }
        }
    }

    /// Returns all that was measured, and what ended it early, if anything did.
    pub fn run(
        &self,
        options: &Options,
        listener: &dyn Listener,
    ) -> (RunResult, Result<(), RunError>) {
        let is_exact = matches!(options.length, Length::UntilTight { .. })
            && self.cells.iter().all(|(point, _)| matches!(point.target, Target::Model(_)));
        let length = if is_exact { Length::Rounds(1) } else { options.length };
        let mut rounds = Rounds::new(self.cells.len(), length);
        let mut result = RunResult {
            workload: self.name.clone(),
            method: rounds.method(),
            basis: self.basis(),
            factors: self.factors.clone(),
            summary: Summary::default(),
            warnings: Vec::new(),
            requirements: Vec::new(),
            cells: self.cells.iter().map(|(point, workload)| empty_cell(point, workload)).collect(),
        };
        let outcome = self.run_rounds(&mut rounds, &mut result, options, listener);
        // A signal also reaches mkfs and senders, whose failure is then only a symptom.
        let outcome = outcome.or_else(|error| {
            options.executor.check_interrupt().map_err(RunError::from).and(Err(error))
        });
        match outcome {
            Ok(()) if is_exact => result.method.stop = Stop::Exact,
            Ok(()) => {}
            Err(RunError::Interrupted(_)) => result.method.stop = Stop::Interrupted,
            Err(_) => result.method.stop = Stop::Failed,
        }
        analyse(&mut result);
        (result, outcome)
    }

    fn run_rounds(
        &self,
        rounds: &mut Rounds,
        result: &mut RunResult,
        options: &Options,
        listener: &dyn Listener,
    ) -> Result<(), RunError> {
        let start = options.executor.now();
        self.cells
            .iter()
            .try_for_each(|(point, workload)| Self::check_cell(point, workload, options))?;
        let labs = self.make_labs(options.dir)?;
        let lab_of = |point: &Point| {
            labs.iter().find(|(target, _)| **target == point.target).map(|(_, lab)| lab)
        };

        for (cell, (point, workload)) in
            result.cells.iter_mut().zip(&self.cells).filter(|(cell, _)| !cell.modelled)
        {
            let mut all = match lab_of(point) {
                Some(lab) => vec![lab.storage()],
                None => storage_of(workload, point.directory(options.dir)),
            };
            cell.emulated = all.iter().any(|storage| storage.emulated_disk.is_some());
            cell.other_storage = all.split_off(1);
            cell.storage = all.pop();
        }

        while let Some(index) = rounds.next_cell() {
            options.executor.check_interrupt()?;
            listener.trial_starts(result, index);
            let (point, workload) = &self.cells[index];
            let trial = match (&point.target, result.cells[index].trials.first()) {
                (Target::Model(_), Some(first)) => first.clone(),
                (Target::Model(spec), None) => options.executor.simulate(spec, workload),
                (_, first) => {
                    let dir = lab_of(point).map_or(point.directory(options.dir), Lab::path);
                    let observe = if first.is_none() {
                        options.observe
                    } else {
                        options.observe.min(Observe::Device)
                    };
                    let progress = |progress: &Progress| listener.trial_advances(progress);
                    let progress = Some(&progress as _);
                    options.executor.run(
                        workload,
                        &TrialOptions { dir, overwrite: options.overwrite, observe, progress },
                    )?
                }
            };
            let (headlines, stopped) = (result.basis.headlines(&trial), trial.stopped.clone());
            result.cells[index].trials.push(trial);
            stopped.map_or(Ok(()), Err)?;
            rounds.record_each(&headlines, options.executor.now() - start);
            if listener.is_out_of_time() {
                rounds.run_out_of_time();
            }
            result.method = rounds.method();
            listener.trial_ended(result);
        }
        Ok(())
    }

    /// One lab for each different spec, large enough for every workload that runs in it.
    fn make_labs(&self, dir: &Path) -> Result<Vec<(&Target, Lab)>, RunError> {
        let mut wanted: Vec<(&Target, LabSpec)> = Vec::new();
        for (point, _) in &self.cells {
            let Target::Lab(spec) = &point.target else { continue };
            if wanted.iter().all(|(target, _)| **target != point.target) {
                let guests = self.cells.iter().filter(|(other, _)| other.target == point.target);
                let most_bytes =
                    guests.map(|(_, workload)| workload.space_bytes()).max().unwrap_or(0);
                // Twice as much, because btrfs puts an overwrite in a new place.
                let roomy_bytes =
                    most_bytes.saturating_mul(2).saturating_add(LabSpec::DEFAULT_SIZE_BYTES);
                let size_bytes = spec.size_bytes.or(Some(roomy_bytes));
                wanted.push((&point.target, LabSpec { size_bytes, ..spec.clone() }));
            }
        }
        if wanted.len() > MAX_LABS {
            return Err(RunError::TooManyLabs);
        }
        wanted.into_iter().map(|(target, spec)| Ok((target, Lab::create(&spec, dir)?))).collect()
    }

    fn basis(&self) -> Basis {
        let phases = self.cells.iter().flat_map(|(_, workload)| &workload.phases);
        let is_timed =
            phases.flat_map(|phase| &phase.workers).any(|worker| worker.pacing.runtime.is_some());
        if is_timed { Basis::TimePerByte } else { Basis::Time }
    }
}

fn empty_cell(point: &Point, workload: &Workload) -> Cell {
    let settings =
        workload.params.iter().chain(&point.workload_settings).chain(&point.target_settings);
    Cell {
        target: point.target_name.clone(),
        params: settings.cloned().collect(),
        levels: point.levels.clone(),
        modelled: matches!(point.target, Target::Model(_)),
        ..Cell::default()
    }
}

/// Works out the estimates, the summary and the warnings from the trials so far.
pub fn analyse(result: &mut RunResult) {
    let Some(first) = result.cells.first() else { return };
    let (baseline, is_baseline_modelled) = (first.costs(result.basis), first.modelled);
    let settle = |estimate: Estimate, is_exact| {
        if is_exact { Estimate::exact(estimate.mean) } else { estimate }
    };
    for (index, cell) in result.cells.iter_mut().enumerate() {
        cell.seconds = cell.estimate(&cell.costs(Basis::Time));
        [cell.iops, cell.bytes_per_second] = cell.rates();
        cell.phases = PhaseSamples::each(cell).map(|phase| phase.figures()).collect();
        cell.slow_ranks = slow_ranks::find(cell);
        cell.ratio = stats::paired_ratio(&cell.costs(result.basis), &baseline)
            .map(|ratio| settle(ratio, index == 0 || (cell.modelled && is_baseline_modelled)));
    }
    result.summary = summarise(result);
    result.warnings = warnings(result);
}
