//! What one rank tells rank 0 of its part of a trial.

use super::job::Job;
use crate::trial::lockstep::Lockstep;
use iocause_core::Counts;
use iocause_core::wait::CallKind;
use iocause_workload::trial::{Flow, RankResult, Trial, Work};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RankReport {
    pub result: RankResult,
    /// Tells the ranks that share one kernel, and so one set of device counters.
    pub boot_id: String,
    /// Its phases have the times of all ranks together, and one worker for all of this rank's.
    pub trial: Trial,
}

impl RankReport {
    pub(super) fn new(job: &Job, mut trial: Trial, lockstep: &Lockstep) -> Self {
        let workers = trial.phases.iter().flat_map(|phase| &phase.workers);
        let longest_in = longest_in(&Work::sum(workers.map(|worker| &worker.work)));
        let host = job.hosts()[job.index() as usize].clone();
        let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
        let result = RankResult {
            rank: job.index(),
            seconds: lockstep.own_seconds,
            counts: Counts {
                device_read_requests: None,
                device_write_requests: None,
                device_write_bytes: None,
                ..trial.counts
            },
            requests: trial.phases.iter().map(|phase| phase.requests().0).sum(),
            cpu: trial.cpu,
            longest_in,
            waited_for: lockstep.waited_for(longest_in.unwrap_or(CallKind::Other)),
            host: host.clone(),
        };
        for phase in &mut trial.phases {
            phase.workers = vec![super::merge::as_one(phase.workers.iter())];
        }
        trial.timeline = None;
        Self { result, boot_id: boot_id.unwrap_or(host), trial }
    }
}

fn longest_in(work: &Work) -> Option<CallKind> {
    let ns = |flow: &Flow| flow.latency.as_ref().map_or(0.0, |it| it.mean_ns * it.count as f64);
    let times = [
        (CallKind::Read, ns(&work.read)),
        (CallKind::Write, ns(&work.write)),
        (CallKind::Flush, ns(&work.sync)),
        (CallKind::Other, ns(&work.file) + ns(&work.other) + ns(&work.trim)),
    ];
    let is_timed = |flow: &Flow| flow.is_empty() || flow.latency.is_some();
    let longest = times.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
    longest
        .filter(|(_, ns)| *ns > 0.0 && is_timed(&work.read) && is_timed(&work.write))
        .map(|it| it.0)
}
