//! One arm of a proof as it runs, and what its trials add up to.

use super::arms::{self, Edit};
use iocause_core::{Counts, Estimate, stats};
use iocause_diagnose::finding::Arm;
use iocause_runner::trial::Observe;
use iocause_workload::Workload;
use iocause_workload::replay::{Pace, Script};
use iocause_workload::trial::{DeviceSource, Trial};

/// A workload, and its trials so far. The first of an experiment has no change.
pub struct Variant {
    pub change: Option<Edit>,
    pub workload: Workload,
    calls: usize,
    pub trials: Vec<Trial>,
}

/// The program's time outside the replayed calls.
#[derive(Clone, Copy, Default)]
pub struct OtherTime {
    pub seconds: f64,
    /// The part of it that was spent on a CPU.
    pub cpu_seconds: f64,
    /// Entering and leaving the kernel is in that CPU time, and goes with each call that is spared.
    pub empty_call_seconds: f64,
}

impl Variant {
    pub fn new(change: Option<Edit>, script: &Script) -> Self {
        let mut workload =
            script.workload(change.map_or(arms::AS_RECORDED, |change| change.name), Pace::Full);
        // Reading the clock would be much of the cost of a tiny call.
        workload.phases[0].workers.iter_mut().for_each(|worker| worker.measuring.latency = false);
        Self { change, workload, calls: script.entries.len(), trials: Vec::new() }
    }

    /// How many times faster than `baseline` it is, with the `rest` of the program added to both.
    pub fn speedup(&self, baseline: &Self, rest: OtherTime) -> Option<Estimate> {
        let spared_seconds =
            rest.cpu_seconds.min(self.spared_calls(baseline) as f64 * rest.empty_call_seconds);
        let (before, after) = (rest.seconds, rest.seconds - spared_seconds);
        stats::paired_ratio(&baseline.seconds(before), &self.seconds(after))
    }

    /// A speedup of the calls alone, which the true one falls short of only with the chance `error_rate`.
    pub fn least_speedup(&self, baseline: &Self, error_rate: f64) -> Option<f64> {
        stats::least_paired_ratio(&baseline.seconds(0.0), &self.seconds(0.0), error_rate)
    }

    pub fn seconds(&self, rest_seconds: f64) -> Vec<f64> {
        self.trials.iter().map(|trial| trial.seconds + rest_seconds).collect()
    }

    /// The calls that the program itself would no longer make.
    fn spared_calls(&self, baseline: &Self) -> usize {
        let is_underneath = self.change.is_some_and(|change| change.is_underneath);
        if is_underneath { 0 } else { baseline.calls.saturating_sub(self.calls) }
    }

    /// Exact counts are the same each time, and loading their tracer costs more than a short trial.
    pub fn observation(&self) -> Observe {
        let is_counted = self.trials.iter().any(|it| it.device_source == Some(DeviceSource::Bpf));
        if is_counted { Observe::Nothing } else { Observe::Device }
    }

    /// Counts that are not exact can only include too much, so the least are the truest.
    pub fn cleanest_trial(&self) -> Option<&Trial> {
        self.trials.iter().min_by_key(|trial| {
            let Counts { device_read_bytes: read, device_write_bytes: written, .. } = trial.counts;
            (trial.device_source.is_none(), read.unwrap_or(0) + written.unwrap_or(0))
        })
    }

    pub fn arm(&self, baseline: &Self, rest: OtherTime) -> Option<Arm> {
        let speedup = self.speedup(baseline, rest)?;
        Some(Arm {
            name: self.workload.name.clone(),
            speedup,
            time_saved_share: Some(speedup.saved_share()),
            is_lower_bound: self.spared_calls(baseline) > 0,
            io_speedup: self.speedup(baseline, OtherTime::default()),
            seconds: stats::positive_mean(&self.seconds(0.0)),
            durability: self.change.map_or(arms::UNCHANGED, |change| change.durability).to_owned(),
            counts: self.cleanest_trial()?.counts,
        })
    }
}
