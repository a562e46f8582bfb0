//! After a deadline, tells each worker how far the furthest of its group came.

use super::cohort::Cohort;
use super::running_phase::RunningPhase;
use super::worker_state::{Mark, WorkerState};

pub struct CatchUp {
    is_due: bool,
}

impl CatchUp {
    pub fn new(running: &RunningPhase) -> Self {
        Self { is_due: members(running).next().is_some() }
    }

    /// Every process of the cohort sets the goals exactly once, even if its workers have failed.
    pub fn set_goals_if_due(&mut self, running: &RunningPhase, cohort: &dyn Cohort) {
        let has_halted =
            |state: &WorkerState| state.awaits_goal() || state.mark.has_reached(Mark::ENDED);
        if !self.is_due || !members(running).all(|(_, state)| has_halted(state)) {
            return;
        }
        self.is_due = false;
        let mut goals = vec![0; running.states.len()];
        for (group, state) in members(running) {
            goals[group] = goals[group].max(state.transfers().0 as i64);
        }
        let goals = cohort.largest(goals);
        members(running).for_each(|(group, state)| state.give_goal(goals[group] as u64));
    }
}

fn members<'a>(running: &'a RunningPhase) -> impl Iterator<Item = (usize, &'a WorkerState)> {
    let workers = running.phase.workers.iter().zip(&running.states);
    workers.filter_map(|(worker, state)| Some((worker.pacing.catch_up_group?, state)))
}
