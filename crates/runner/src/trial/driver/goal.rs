//! Ends a worker at a number of requests: its phase's quota, or what it is to catch up with.

use super::{Driver, Flow};
use crate::engine::Engine;
use crate::trial::worker_state::{Order, POLL_INTERVAL};

impl<E: Engine> Driver<'_, E> {
    pub(super) fn aim_at(&mut self, requests: u64) {
        (self.pace.goal_requests, self.pace.is_governed) = (Some(requests), true);
        self.stop_at_goal();
    }

    pub(super) fn stop_at_goal(&mut self) {
        let made = || self.state.transfers().0 + self.slots.in_use() as u64;
        if self.pace.goal_requests.is_some_and(|goal| made() >= goal) {
            self.state.give(Order::TimeUp);
        }
    }

    /// At the end of its runtime, waits to hear how far the others came.
    pub(super) fn begin_catching_up(&mut self) -> Flow {
        self.drain()?;
        self.running.report_deadline(self.state);
        let (state, mut goal) = (self.state, None);
        self.pause_while(|_| {
            goal = state.goal(POLL_INTERVAL);
            goal.is_none()
        });
        self.pace.forget_alarm();
        self.aim_at(goal.unwrap_or(0));
        Ok(())
    }
}
