//! What `iocause run` found: a grid of cells, each with its trials, and what sets them apart.

use crate::figures::{PhaseFigures, PhaseSamples};
use crate::method::Method;
use crate::requirement::Check;
use crate::slow_ranks::SlowRanks;
use iocause_core::environment::Storage;
use iocause_core::units::{MIB, show_bytes, show_count, show_seconds};
use iocause_core::{Estimate, stats};
use iocause_diagnose::Cause;
use iocause_workload::trial::{DeviceSource, PhaseResult, RankResult, Trial};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunResult {
    pub workload: String,
    pub method: Method,
    pub basis: Basis,
    /// What differs between cells. If the target does, it is the first, with the key `on`.
    pub factors: Vec<Factor>,
    #[serde(flatten)]
    pub summary: Summary,
    pub warnings: Vec<Warning>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<Check>,
    pub cells: Vec<Cell>,
}

impl RunResult {
    /// The values that set a cell apart, such as `cache=cold feed=tcp`.
    pub fn label(&self, cell: &Cell) -> String {
        let settings = self.factors.iter().zip(&cell.levels);
        let named = settings.filter_map(|(factor, level)| factor.setting((*level)?));
        named.collect::<Vec<_>>().join(" ")
    }

    /// The value that a cell has of one factor, as typed.
    pub fn value(&self, cell: &Cell, factor: usize) -> Option<&str> {
        Some(self.factors.get(factor)?.values.get((*cell.levels.get(factor)?)?)?)
    }
}

/// What a ratio of two trials divides.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    #[default]
    Time,
    /// For a workload that runs for a set time, where a slower cell gets less done.
    TimePerByte,
}

impl Basis {
    /// Timed phases count alike, or one of large requests would hide one of small.
    pub fn cost(self, trial: &Trial) -> f64 {
        let costs: Vec<f64> = match self {
            Self::Time => return trial.seconds,
            Self::TimePerByte => trial.phases.iter().filter_map(Self::phase_cost).collect(),
        };
        match (&costs[..], trial.moved_bytes()) {
            ([], 0) => trial.seconds,
            ([], bytes) => trial.seconds / bytes as f64,
            _ => (costs.iter().map(|cost| cost.ln()).sum::<f64>() / costs.len() as f64).exp(),
        }
    }

    /// The time for each byte, or for each call where no data moves.
    pub(crate) fn phase_cost(phase: &PhaseResult) -> Option<f64> {
        let (calls, bytes) = phase.requests();
        (calls > 0).then(|| phase.seconds / if bytes > 0 { bytes } else { calls } as f64)
    }

    /// The figures of a trial that a report leads with, and so those that must be tight.
    pub(crate) fn headlines(self, trial: &Trial) -> Vec<f64> {
        let rates: Vec<f64> =
            trial.phases.iter().filter_map(Self::phase_cost).map(f64::recip).collect();
        if self == Self::Time || rates.is_empty() { vec![self.cost(trial)] } else { rates }
    }

    /// In the order in which they explain: counts repeat, and time follows from them.
    pub fn measures(self) -> [Measure; 4] {
        let time = if self == Self::Time { Measure::Time } else { Measure::TimePerMib };
        [Measure::DeviceReadBytes, Measure::DeviceWriteBytes, Measure::DeviceWriteRequests, time]
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Factor {
    pub key: String,
    /// As typed.
    pub values: Vec<String>,
}

impl Factor {
    pub const TARGET_KEY: &str = "on";

    /// `KEY=VALUE`, or the target's own name.
    pub fn setting(&self, level: usize) -> Option<String> {
        let value = self.values.get(level)?;
        Some(if self.key == Self::TARGET_KEY {
            value.clone()
        } else {
            format!("{}={value}", self.key)
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cell {
    pub target: String,
    /// Every key in force: as typed, or else the default.
    pub params: BTreeMap<String, String>,
    /// For each factor, which of its values this cell has. `None` where the target has no such key.
    pub levels: Vec<Option<usize>>,
    /// Where its files were. `None` on the model.
    pub storage: Option<Storage>,
    /// For a workload that names files on several filesystems.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_storage: Vec<Storage>,
    pub emulated: bool,
    pub modelled: bool,
    pub seconds: Option<Estimate>,
    /// Both are of all the phases and directions together.
    pub iops: Option<Estimate>,
    pub bytes_per_second: Option<Estimate>,
    /// Read it through [`Cell::figures`].
    pub phases: Vec<PhaseFigures>,
    /// How many times longer it took than the first cell, paired by round.
    pub ratio: Option<Estimate>,
    /// Under MPI, the slowest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slow_ranks: Vec<SlowRanks>,
    /// One for each round. Only the last can have been cut short.
    pub trials: Vec<Trial>,
}

impl Cell {
    /// `None` if it ran on real storage.
    pub fn provenance(&self) -> Option<Provenance> {
        self.modelled
            .then_some(Provenance::Modelled)
            .or(self.emulated.then_some(Provenance::Emulated))
    }

    /// The trials that ran to their end. No other enters an estimate.
    pub fn whole_trials(&self) -> impl Iterator<Item = &Trial> {
        self.trials.iter().filter(|trial| trial.stopped.is_none())
    }

    pub fn costs(&self, basis: Basis) -> Vec<f64> {
        self.whole_trials().map(|trial| basis.cost(trial)).collect()
    }

    /// The mean of one value from each trial. A model's has no uncertainty.
    pub(crate) fn estimate(&self, values: &[f64]) -> Option<Estimate> {
        let mean = stats::positive_mean(values)?;
        Some(if self.modelled { Estimate::exact(mean.mean) } else { mean })
    }

    /// IOPS and bytes a second, from the trials.
    pub fn rates(&self) -> [Option<Estimate>; 2] {
        [0, 1].map(|at| {
            let amount = |phase: &PhaseResult| <[u64; 2]>::from(phase.requests())[at] as f64;
            let trials = self.whole_trials().filter(|trial| trial.seconds > 0.0);
            let rates =
                trials.map(|trial| trial.phases.iter().map(amount).sum::<f64>() / trial.seconds);
            self.estimate(&rates.collect::<Vec<_>>()).filter(|rate| rate.mean > 0.0)
        })
    }

    /// Each phase's figures. A result that was saved without them has them worked out.
    pub fn figures(&self) -> Cow<'_, [PhaseFigures]> {
        if self.phases.is_empty() {
            PhaseSamples::each(self).map(|phase| phase.figures()).collect()
        } else {
            Cow::Borrowed(&self.phases)
        }
    }

    /// Empty unless it ran under MPI.
    pub fn ranks(&self) -> &[RankResult] {
        self.trials.first().map_or(&[], |trial| &trial.ranks)
    }

    pub fn has_several_phases(&self) -> bool {
        self.trials.first().is_some_and(|trial| trial.phases.len() > 1)
    }

    /// The median of a figure, over the trials that measured it.
    pub fn median(&self, figure: impl Fn(&Trial) -> Option<f64>) -> Option<f64> {
        stats::median(&self.whole_trials().filter_map(figure).collect::<Vec<_>>())
    }

    /// A measure's typical value. Where a count takes in other programs' traffic, the least is truest.
    pub fn typical(&self, measure: Measure) -> Option<f64> {
        let is_shared = |trial: &Trial| trial.device_source == Some(DeviceSource::Diskstats);
        if !matches!(measure, Measure::Time | Measure::TimePerMib)
            && self.whole_trials().any(is_shared)
        {
            return self.whole_trials().filter_map(|trial| measure.of(trial)).reduce(f64::min);
        }
        self.median(|trial| measure.of(trial))
    }

    pub fn causes(&self) -> BTreeSet<Cause> {
        let findings = self.trials.iter().filter_map(|trial| trial.findings.as_ref()).flatten();
        findings.map(|finding| finding.cause).collect()
    }
}

/// Where figures came from, if not from real storage.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Provenance {
    Modelled,
    Emulated,
}

impl Provenance {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A figure in which cells can differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    DeviceReadBytes,
    DeviceWriteBytes,
    DeviceWriteRequests,
    Time,
    /// In place of the time, where that is set.
    TimePerMib,
}

impl Measure {
    pub fn of(self, trial: &Trial) -> Option<f64> {
        let count = match self {
            Self::DeviceReadBytes => trial.counts.device_read_bytes,
            Self::DeviceWriteBytes => trial.counts.device_write_bytes,
            Self::DeviceWriteRequests => trial.counts.device_write_requests,
            Self::Time => return Some(trial.seconds),
            Self::TimePerMib => {
                let moves_data = trial.phases.iter().any(|phase| phase.requests().1 > 0);
                return moves_data.then(|| Basis::TimePerByte.cost(trial) * MIB as f64);
            }
        };
        count.map(|count| count as f64)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::DeviceReadBytes => "device reads",
            Self::DeviceWriteBytes => "device writes",
            Self::DeviceWriteRequests => "write requests",
            Self::Time => "time",
            Self::TimePerMib => "time for each MiB",
        }
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Self::DeviceReadBytes | Self::DeviceWriteBytes => show_bytes(value as u64),
            Self::DeviceWriteRequests => show_count(value as u64),
            Self::Time | Self::TimePerMib => show_seconds(value),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub effects: Vec<Effect>,
    pub contrasts: Vec<Contrast>,
    pub cliffs: Vec<Cliff>,
}

/// A measure that is high in just those cells where all of some conditions hold.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub measure: Measure,
    /// Each is a key and the values of it that allow the effect.
    pub needs: Vec<Factor>,
    /// The least among the cells that have the effect.
    pub least_with: f64,
    /// The most among the others.
    pub most_without: f64,
}

/// What one change does to the time, on average over the other factors.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Contrast {
    pub from: String,
    pub to: String,
    pub ratio: Estimate,
    /// It is taken over the cells that have the first effect, and not over all.
    pub within_effect: bool,
}

/// A large change in a measure between two nearly equal values of a key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cliff {
    pub key: String,
    pub values: [String; 2],
    pub measure: Measure,
    pub figures: [f64; 2],
    /// The other factors' values, where it is steepest.
    pub given: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub warning: WarningKind,
    /// Positions in `cells`; none if it is about the whole run.
    pub cells: Vec<usize>,
    pub text: String,
    pub remedy: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WarningKind {
    TooFewSamples,
    Drift,
    TwoModes,
    OtherTraffic,
    BusyCpu,
    MemoryOnly,
    CacheState,
    ShortQueue,
    NotSteady,
}
