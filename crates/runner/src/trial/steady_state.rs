//! Feeds each steady state its workers' throughput, once a second.

use super::running_phase::RunningPhase;
use super::worker_state::{Mark, Order, WorkerState};
use iocause_workload::{Phase, SteadyStateResult};
use std::time::Duration;

pub struct SteadyStateMonitor {
    pub results: Vec<SteadyStateResult>,
    tracks: Vec<Track>,
    judged: Duration,
}

#[derive(Clone, Copy, Default)]
struct Track {
    calls: u64,
    bytes: u64,
    /// Ticks since all its workers began to be measured.
    ticks: u32,
}

impl SteadyStateMonitor {
    pub fn new(phase: &Phase) -> Self {
        let count = phase.steady_states.len();
        let (results, tracks) = (vec![Default::default(); count], vec![Track::default(); count]);
        Self { results, tracks, judged: Duration::ZERO }
    }

    pub fn until_due(&self, elapsed: Duration) -> Duration {
        (self.judged + Duration::from_secs(1)).saturating_sub(elapsed)
    }

    pub fn judge(&mut self, running: &RunningPhase, elapsed: Duration) {
        if !self.until_due(elapsed).is_zero() {
            return;
        }
        let seconds = (elapsed - std::mem::replace(&mut self.judged, elapsed)).as_secs_f64();
        let goals = running.phase.steady_states.iter().zip(&mut self.results).zip(&mut self.tracks);
        for ((goal, result), track) in goals {
            let states = || goal.workers.iter().filter_map(|index| running.states.get(*index));
            let is_running = states().all(WorkerState::is_measuring)
                && !states().all(|state| state.mark.has_reached(Mark::ENDED));
            let now = Track {
                calls: states().map(|state| state.transfers().0).sum(),
                bytes: states().map(|state| state.transfers().1).sum(),
                ticks: track.ticks + u32::from(is_running),
            };
            let before = std::mem::replace(track, now);
            if is_running && now.ticks > goal.ramp_seconds && !result.attained {
                let rate = |now: u64, before: u64| ((now - before) as f64 / seconds).round() as u64;
                goal.observe(result, rate(now.calls, before.calls), rate(now.bytes, before.bytes));
            }
            if result.attained {
                states().for_each(|state| state.give(Order::TimeUp));
            }
        }
    }
}
