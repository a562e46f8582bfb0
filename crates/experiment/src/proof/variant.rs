//! One arm of a proof as it runs, and what its trials add up to.

use super::arms::{self, Edit};
use iocause_core::{Estimate, stats};
use iocause_diagnose::finding::Arm;
use iocause_workload::Workload;
use iocause_workload::replay::{Pace, Script};
use iocause_workload::trial::Trial;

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
        let is_underneath = self.change.is_some_and(|change| change.is_underneath);
        let spared_calls =
            if is_underneath { 0 } else { baseline.calls.saturating_sub(self.calls) };
        let spared_seconds = rest.cpu_seconds.min(spared_calls as f64 * rest.empty_call_seconds);
        let seconds = |variant: &Self, rest_seconds: f64| -> Vec<f64> {
            variant.trials.iter().map(|trial| trial.seconds + rest_seconds).collect()
        };
        let (before, after) = (rest.seconds, rest.seconds - spared_seconds);
        stats::paired_ratio(&seconds(baseline, before), &seconds(self, after))
    }

    /// Counts that are not exact can only include too much, so the least are the truest.
    pub fn cleanest_trial(&self) -> Option<&Trial> {
        self.trials.iter().min_by_key(|trial| {
            trial.counts.device_read_bytes.unwrap_or(0)
                + trial.counts.device_write_bytes.unwrap_or(0)
        })
    }

    pub fn arm(&self, baseline: &Self, rest: OtherTime) -> Option<Arm> {
        Some(Arm {
            name: self.workload.name.clone(),
            speedup: self.speedup(baseline, rest)?,
            io_speedup: self.speedup(baseline, OtherTime::default()),
            seconds: stats::mean(
                &self.trials.iter().map(|trial| trial.seconds).collect::<Vec<_>>(),
            ),
            durability: self.change.map_or(arms::UNCHANGED, |change| change.durability).to_owned(),
            counts: self.cleanest_trial()?.counts,
        })
    }
}
