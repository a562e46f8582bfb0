//! How far a running phase has come, and how fast it is going.

use super::options::{Milestone, Progress, Speed};
use super::running_phase::RunningPhase;
use super::worker_state::{Mark, POLL_INTERVAL, WorkerState};
use iocause_workload::Worker;
use iocause_workload::trial::PhaseResult;
use std::collections::VecDeque;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(100);
/// The speed is taken over this many intervals.
const SPEED_INTERVALS: usize = 10;

#[derive(Clone, Copy, Default)]
struct Totals {
    elapsed: Duration,
    calls: u64,
    bytes: u64,
}

pub struct ProgressReporter {
    /// At each of the latest reports, oldest first.
    recent: VecDeque<Totals>,
    snapshots: u32,
}

impl Default for ProgressReporter {
    fn default() -> Self {
        Self { recent: [Totals::default()].into(), snapshots: 0 }
    }
}

impl ProgressReporter {
    /// Calls `show`, if a report is due.
    pub fn report(&mut self, running: &RunningPhase, elapsed: Duration, show: &dyn Fn(&Progress)) {
        if self.recent.back().is_some_and(|last| elapsed < last.elapsed + INTERVAL) {
            return;
        }
        let (calls, bytes) = running.transfers();
        let oldest = self.recent[0];
        let per_second = |amount: u64| amount as f64 / (elapsed - oldest.elapsed).as_secs_f64();
        let speed = Speed {
            iops: per_second(calls - oldest.calls),
            bytes_per_second: per_second(bytes - oldest.bytes),
        };
        self.recent.push_back(Totals { elapsed, calls, bytes });
        if self.recent.len() > SPEED_INTERVALS {
            self.recent.pop_front();
        }
        let snapshot = self.snapshot(running, elapsed);
        show(&Progress {
            activity: &running.phase.name,
            elapsed,
            bytes,
            share_done: share_done(running, elapsed),
            speed: (calls > 0).then_some(speed),
            milestone: snapshot
                .as_ref()
                .map(|phase| Milestone::Snapshot(std::slice::from_ref(phase))),
        });
    }

    fn snapshot(&mut self, running: &RunningPhase, elapsed: Duration) -> Option<PhaseResult> {
        let interval =
            running.phase.workers.iter().find_map(|worker| worker.measuring.snapshot_interval)?;
        // Each worker publishes at its first completion after the interval, so it is given a moment.
        let due = elapsed.saturating_sub(POLL_INTERVAL).div_duration_f64(interval) as u32;
        let is_new = std::mem::replace(&mut self.snapshots, due) < due;
        let workers = || running.states.iter().map(WorkerState::snapshot).collect();
        is_new.then(|| PhaseResult::new(&running.phase.name, elapsed.as_secs_f64(), workers()))
    }
}

fn share_done(running: &RunningPhase, elapsed: Duration) -> Option<f64> {
    let share = |(worker, state): (&Worker, &WorkerState)| {
        let pacing = &worker.pacing;
        let allowed = |runtime: Duration| {
            runtime.saturating_add(pacing.ramp).saturating_add(pacing.start_delay)
        };
        let by_time = pacing.runtime.map(|runtime| elapsed.div_duration_f64(allowed(runtime)));
        let by_bytes = worker.expected_bytes.map(|bytes| state.transfers().1 as f64 / bytes as f64);
        let ended = state.mark.has_reached(Mark::ENDED).then_some(1.0);
        [by_time, by_bytes, ended]
            .into_iter()
            .flatten()
            .reduce(f64::max)
            .map(|share| share.min(1.0))
    };
    let shares: Option<f64> = running.phase.workers.iter().zip(&running.states).map(share).sum();
    shares.map(|sum| sum / running.states.len() as f64)
}
