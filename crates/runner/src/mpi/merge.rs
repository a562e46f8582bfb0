//! Sums the ranks' parts up into one trial. Latencies are merged bucket by bucket, so a percentile
//! is that of all the calls, and not a mean of the ranks' percentiles.

use super::report::RankReport;
use crate::trial::observer::with_device_counts;
use iocause_core::Counts;
use iocause_core::units::show_plural;
use iocause_workload::trial::{
    CacheCheck, Depth, DeviceSource, FirstDone, PhaseResult, RankResult, Stop, Trial, Work,
    WorkerResult,
};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// Remarks that differ from rank to rank would otherwise fill the report.
const MAX_REMARKS: usize = 16;

/// Takes the ranks' reports in batches, and keeps little of each.
#[derive(Default)]
pub struct Merger {
    sum: Trial,
    boot_ids: FxHashSet<String>,
    /// Each with the ranks that made it.
    remarks: BTreeMap<String, u64>,
}

impl Merger {
    pub fn add(&mut self, mut reports: Vec<RankReport>) {
        for report in &mut reports {
            if !self.boot_ids.insert(std::mem::take(&mut report.boot_id)) {
                leave_out_whole_device(&mut report.trial);
            }
            self.add_totals(&report.result, &report.trial);
            self.sum.ranks.push(std::mem::take(&mut report.result));
        }
        let earlier = std::mem::take(&mut self.sum.phases);
        let mut parts: Vec<_> = (reports.into_iter().map(|report| report.trial.phases))
            .chain(Some(earlier).filter(|phases| !phases.is_empty()))
            .map(Vec::into_iter)
            .collect();
        let next_phase = || merge_phase(parts.iter_mut().filter_map(Iterator::next).collect());
        self.sum.phases = std::iter::from_fn(next_phase).collect();
    }

    fn add_totals(&mut self, rank: &RankResult, part: &Trial) {
        let sum = &mut self.sum;
        if sum.ranks.is_empty() {
            (sum.counts, sum.whole_device_bytes) = (part.counts, part.whole_device_bytes);
            sum.device_source = part.device_source;
        } else {
            sum.counts = add_device_counts(sum.counts, part.counts);
            sum.whole_device_bytes = add(sum.whole_device_bytes, part.whole_device_bytes);
            let sources = sum.device_source.zip(part.device_source);
            sum.device_source = sources.map(|(a, b)| if a == b { a } else { DeviceSource::TaskIo });
        }
        sum.cache = sum.cache.into_iter().chain(part.cache).reduce(|a, b| CacheCheck {
            data_bytes: a.data_bytes + b.data_bytes,
            cached_bytes: a.cached_bytes + b.cached_bytes,
            as_asked: a.as_asked && b.as_asked,
        });
        if let (None, Some(stop)) = (&sum.stopped, &part.stopped) {
            let message = format!("rank {} on {}: {}", rank.rank, rank.host, stop.message);
            sum.stopped = Some(Stop { message, ..stop.clone() });
        }
        for remark in &part.remarks {
            if self.remarks.len() < MAX_REMARKS || self.remarks.contains_key(remark) {
                *self.remarks.entry(remark.clone()).or_default() += 1;
            }
        }
    }

    pub fn finish(self) -> Trial {
        let Trial {
            counts, device_source, whole_device_bytes, cache, stopped, phases, ranks, ..
        } = self.sum;
        let attribute = |(remark, count): (String, u64)| match count == ranks.len() as u64 {
            true => remark,
            false => format!("On {}: {remark}", show_plural(count, "rank")),
        };
        let remarks = self.remarks.into_iter().map(attribute).collect();
        let trial = Trial::of_phases(phases);
        let counts = with_device_counts(trial.counts, counts);
        Trial { counts, device_source, whole_device_bytes, cache, remarks, ranks, stopped, ..trial }
    }
}

/// Every rank on one kernel saw the same requests and writes, so only the first one's count.
fn leave_out_whole_device(trial: &mut Trial) {
    let phases = trial.phases.iter_mut().map(|phase| &mut phase.counts);
    let figures = phases.chain([&mut trial.counts]).flat_map(|counts| {
        [
            &mut counts.device_read_requests,
            &mut counts.device_write_requests,
            &mut counts.device_write_bytes,
        ]
    });
    figures.chain([&mut trial.whole_device_bytes]).flatten().for_each(|figure| *figure = 0);
}

/// A sum with an unknown part is unknown.
fn add(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    Some(one? + other?)
}

fn add_device_counts(one: Counts, other: Counts) -> Counts {
    Counts {
        device_read_requests: add(one.device_read_requests, other.device_read_requests),
        device_read_bytes: add(one.device_read_bytes, other.device_read_bytes),
        device_write_requests: add(one.device_write_requests, other.device_write_requests),
        device_write_bytes: add(one.device_write_bytes, other.device_write_bytes),
        ..one
    }
}

/// `None` if there are no parts.
fn merge_phase(mut parts: Vec<PhaseResult>) -> Option<PhaseResult> {
    // Only the phase's latencies travel with their buckets.
    for PhaseResult { latencies, workers, .. } in &mut parts {
        let (work, whole) = (&mut workers.first_mut()?.work, std::mem::take(latencies));
        (work.read.latency, work.write.latency) = (whole.read, whole.write);
        (work.sync.latency, work.trim.latency, work.file.latency) =
            (whole.sync, whole.trim, whole.file);
    }
    let first = parts.first()?;
    let worker = as_one(parts.iter().flat_map(|part| &part.workers));
    let mut phase = PhaseResult::new(&first.name, first.seconds, vec![worker]);
    let device = parts.iter().map(|part| part.counts).reduce(add_device_counts)?;
    phase.counts = with_device_counts(phase.counts, device);
    phase.first_done = parts.iter().filter_map(|part| part.first_done).reduce(|a, b| FirstDone {
        seconds: a.seconds,
        requests: a.requests + b.requests,
        bytes: a.bytes + b.bytes,
    });
    // Each rank looks for its own steady state, and one that fell short speaks for the phase.
    let unsteady = parts.iter().find(|part| part.steady_states.iter().any(|it| !it.attained));
    phase.steady_states = unsteady.unwrap_or(first).steady_states.clone();
    Some(phase)
}

/// One worker that stands for many. Its depth is that of the one which fell furthest short.
pub(super) fn as_one<'a>(workers: impl Iterator<Item = &'a WorkerResult> + Clone) -> WorkerResult {
    let share = |depth: &Depth| depth.reached / f64::from(depth.asked);
    WorkerResult {
        name: "all".to_owned(),
        seconds: workers.clone().map(|worker| worker.seconds).fold(0.0, f64::max),
        work: Work::sum(workers.clone().map(|worker| &worker.work)),
        cpu: workers.clone().filter_map(|worker| worker.cpu).reduce(|sum, cpu| sum + cpu),
        depth: workers
            .filter_map(|worker| worker.depth)
            .min_by(|a, b| share(a).total_cmp(&share(b))),
        ..WorkerResult::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use iocause_core::latency::LatencyRecorder;
    use proptest::prelude::*;

    fn trial(times_ns: &[u64]) -> Trial {
        let (mut recorder, mut worker) = (LatencyRecorder::default(), WorkerResult::default());
        times_ns.iter().for_each(|ns| recorder.record(*ns));
        (worker.work.read.calls, worker.work.read.latency) =
            (times_ns.len() as u64, recorder.summary());
        Trial::of_phases(vec![PhaseResult::new("read", 1.0, vec![worker])])
    }

    proptest! {
        #[test]
        fn percentiles_are_those_of_all_the_calls_and_a_hosts_device_counts_once(
            ranks in prop::collection::vec(prop::collection::vec(1..1u64 << 32, 1..40), 1..12),
            batch in 1..5usize,
        ) {
            let report = |(rank, times_ns): (usize, &Vec<u64>)| {
                let mut trial = trial(times_ns);
                (trial.counts.device_read_bytes, trial.counts.device_write_bytes) = (Some(1), Some(10));
                let report = RankReport { result: RankResult::default(), boot_id: (rank % 3).to_string(), trial };
                serde_json::from_slice(&serde_json::to_vec(&report).unwrap()).unwrap()
            };
            let reports: Vec<RankReport> = ranks.iter().enumerate().map(report).collect();
            let mut merger = Merger::default();
            reports.chunks(batch).for_each(|reports| merger.add(reports.to_vec()));
            let (merged, alone) = (merger.finish(), trial(&ranks.concat()));
            let figures = |trial: &Trial| {
                let latency = trial.read_latency.clone().unwrap();
                (trial.counts.read_calls, latency.p50_ns, latency.p99_ns, latency.max_ns, latency.buckets)
            };
            prop_assert_eq!(figures(&merged), figures(&alone));
            let count = ranks.len() as u64;
            prop_assert_eq!(merged.counts.device_read_bytes, Some(count));
            prop_assert_eq!(merged.counts.device_write_bytes, Some(10 * count.min(3)));
        }
    }
}
