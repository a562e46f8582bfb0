//! IOPS, bandwidth and latency, for each phase and kind of operation.
//!
//! The trial is the sample. Each gives one value of each figure, a percentile included, and the
//! estimate is the mean of those. So an interval says how well the figure repeats.

use crate::run_result::Cell;
use iocause_core::latency::Latency;
use iocause_core::{Estimate, stats};
use iocause_workload::trial::{Depth, Flow, Latencies, PhaseResult, Trial, Work};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    Read,
    Write,
    Sync,
    Trim,
    /// What the engines `filecreate`, `filestat` and `filedelete` do.
    File,
}

impl Operation {
    pub const ALL: [Self; 5] = [Self::Read, Self::Write, Self::Sync, Self::Trim, Self::File];

    pub fn name(self) -> &'static str {
        self.into()
    }

    fn flow(self, work: &Work) -> &Flow {
        match self {
            Self::Read => &work.read,
            Self::Write => &work.write,
            Self::Sync => &work.sync,
            Self::Trim => &work.trim,
            Self::File => &work.file,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PhaseFigures {
    pub name: String,
    pub seconds: Option<Estimate>,
    /// Each is `None` where the phase made no such call.
    pub read: Option<Figures>,
    pub write: Option<Figures>,
    pub sync: Option<Figures>,
    pub trim: Option<Figures>,
    pub file: Option<Figures>,
    /// Of the worker that fell furthest short. `None` unless one was to queue requests.
    pub depth: Option<Depth>,
    /// `None` unless the workload says what a steady state is.
    pub steady_state: Option<SteadyTrials>,
    /// Under MPI, until the first rank was through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_done: Option<Pace>,
    /// Under MPI, until the last was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_done: Option<Pace>,
}

/// Of all ranks together.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    pub seconds: Estimate,
    pub iops: Estimate,
    pub bytes_per_second: Option<Estimate>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub iops: Estimate,
    /// `None` for calls that move no data.
    pub bytes_per_second: Option<Estimate>,
    pub latency: Option<LatencyFigures>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct LatencyFigures {
    pub mean_ns: Estimate,
    pub p50_ns: Estimate,
    pub p90_ns: Estimate,
    pub p99_ns: Estimate,
    pub p999_ns: Estimate,
    pub max_ns: Estimate,
}

/// How many trials came to a steady state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SteadyTrials {
    pub reached: usize,
    pub trials: usize,
}

impl PhaseFigures {
    pub fn of(&self, operation: Operation) -> Option<Figures> {
        match operation {
            Operation::Read => self.read,
            Operation::Write => self.write,
            Operation::Sync => self.sync,
            Operation::Trim => self.trim,
            Operation::File => self.file,
        }
    }

    /// The operations that the phase made.
    pub fn operations(&self) -> impl Iterator<Item = (Operation, Figures)> {
        Operation::ALL.into_iter().filter_map(|operation| Some((operation, self.of(operation)?)))
    }
}

/// One phase of a cell, in each trial that ran to its end.
pub(crate) struct PhaseSamples<'a> {
    cell: &'a Cell,
    results: Vec<(&'a Trial, &'a PhaseResult)>,
}

impl<'a> PhaseSamples<'a> {
    pub fn each(cell: &'a Cell) -> impl Iterator<Item = Self> {
        let count = cell.whole_trials().next().map_or(0, |trial| trial.phases.len());
        (0..count).map(move |index| {
            let results =
                cell.whole_trials().filter_map(|trial| Some((trial, trial.phases.get(index)?)));
            Self { cell, results: results.collect() }
        })
    }

    pub fn name(&self) -> &'a str {
        &self.results[0].1.name
    }

    pub fn values(&self, figure: impl Fn(&PhaseResult) -> Option<f64>) -> Vec<f64> {
        self.results.iter().filter_map(|(_, phase)| figure(phase)).collect()
    }

    pub fn seconds(&self) -> Option<Estimate> {
        self.cell.estimate(&self.values(|phase| Some(phase.seconds)))
    }

    /// `None` if the amount is always 0.
    pub fn rate(&self, amount: impl Fn(&PhaseResult) -> f64) -> Option<Estimate> {
        let rates =
            self.values(|phase| (phase.seconds > 0.0).then(|| amount(phase) / phase.seconds));
        self.cell.estimate(&rates).filter(|rate| rate.mean > 0.0)
    }

    pub fn rate_of(&self, operation: Operation, amount: fn(&Flow) -> u64) -> Option<Estimate> {
        self.rate(|phase| {
            phase.workers.iter().map(|worker| amount(operation.flow(&worker.work)) as f64).sum()
        })
    }

    /// One for each trial that timed such a call.
    pub fn latencies(&self, operation: Operation) -> Vec<Latency> {
        self.results.iter().filter_map(|(trial, phase)| latency(trial, phase, operation)).collect()
    }

    fn figures_of(&self, operation: Operation) -> Option<Figures> {
        let iops = self.rate_of(operation, |flow| flow.calls)?;
        let bytes_per_second = self.rate_of(operation, |flow| flow.bytes);
        Some(Figures { iops, bytes_per_second, latency: self.latency_figures(operation) })
    }

    fn latency_figures(&self, operation: Operation) -> Option<LatencyFigures> {
        let latencies = self.latencies(operation);
        let of = |ns: fn(&Latency) -> f64| {
            self.cell.estimate(&latencies.iter().map(ns).collect::<Vec<_>>())
        };
        Some(LatencyFigures {
            mean_ns: of(|it| it.mean_ns)?,
            p50_ns: of(|it| it.p50_ns as f64)?,
            p90_ns: of(|it| it.p90_ns as f64)?,
            p99_ns: of(|it| it.p99_ns as f64)?,
            p999_ns: of(|it| it.p999_ns as f64)?,
            max_ns: of(|it| it.max_ns as f64)?,
        })
    }

    fn depth(&self) -> Option<Depth> {
        let of_worker = |index: usize| {
            let asked = self.results[0].1.workers[index].depth?.asked;
            let reached = self.values(|phase| Some(phase.workers.get(index)?.depth?.reached));
            Some(Depth { asked, reached: stats::median(&reached)? })
        };
        let share = |depth: &Depth| depth.reached / f64::from(depth.asked);
        (0..self.results[0].1.workers.len())
            .filter_map(of_worker)
            .min_by(|a, b| share(a).total_cmp(&share(b)))
    }

    fn steady_state(&self) -> Option<SteadyTrials> {
        let judged = self
            .results
            .iter()
            .map(|(_, phase)| &phase.steady_states)
            .filter(|states| !states.is_empty());
        let reached =
            judged.clone().filter(|states| states.iter().all(|state| state.attained)).count();
        Some(SteadyTrials { reached, trials: judged.count() }).filter(|steady| steady.trials > 0)
    }

    /// `done` gives a time, and the requests and the bytes until then.
    fn pace(&self, done: fn(&PhaseResult) -> Option<(f64, u64, u64)>) -> Option<Pace> {
        let of = |figure: fn((f64, u64, u64)) -> f64| {
            let values = self.values(|phase| done(phase).filter(|done| done.0 > 0.0).map(figure));
            self.cell.estimate(&values).filter(|estimate| estimate.mean > 0.0)
        };
        Some(Pace {
            seconds: of(|(seconds, ..)| seconds)?,
            iops: of(|(seconds, requests, _)| requests as f64 / seconds)?,
            bytes_per_second: of(|(seconds, _, bytes)| bytes as f64 / seconds),
        })
    }

    pub fn figures(&self) -> PhaseFigures {
        let [read, write, sync, trim, file] =
            Operation::ALL.map(|operation| self.figures_of(operation));
        PhaseFigures {
            name: self.name().to_owned(),
            seconds: self.seconds(),
            read,
            write,
            sync,
            trim,
            file,
            depth: self.depth(),
            steady_state: self.steady_state(),
            first_done: self
                .pace(|phase| phase.first_done.map(|it| (it.seconds, it.requests, it.bytes))),
            last_done: self.pace(|phase| {
                let (requests, bytes) = phase.requests();
                phase.first_done.map(|_| (phase.seconds, requests, bytes))
            }),
        }
    }
}

fn latency(trial: &Trial, phase: &PhaseResult, operation: Operation) -> Option<Latency> {
    let Latencies { read, write, sync, trim, file } = &phase.latencies;
    if let Some(merged) = [read, write, sync, trim, file][operation as usize] {
        return Some(merged.clone());
    }
    // A result that was saved without those may hold the answer elsewhere.
    let parts: Vec<&Latency> = phase
        .workers
        .iter()
        .filter_map(|worker| operation.flow(&worker.work).latency.as_ref())
        .collect();
    match (&parts[..], operation, trial.phases.len()) {
        ([only], ..) => Some((*only).clone()),
        (_, Operation::Read, 1) => trial.read_latency.clone(),
        (_, Operation::Write, 1) => trial.write_latency.clone(),
        (_, Operation::Sync, 1) => trial.sync_latency.clone(),
        _ => None,
    }
}
