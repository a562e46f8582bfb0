//! Spaces a recurring job out, so that it takes a bounded share of a CPU on a machine of any size.

use crate::inspect::cpu_time;
use std::time::{Duration, Instant};

pub struct Pace {
    rest_per_cost: u32,
    due: Instant,
}

impl Pace {
    /// The job is due at once, and then takes at most one part in `rest_per_cost` of a CPU.
    pub fn new(rest_per_cost: u32) -> Self {
        Self { rest_per_cost, due: Instant::now() }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.due
    }

    pub fn rest(&mut self, cost: Duration, at_least: Duration) {
        self.due = Instant::now() + at_least.max(cost * self.rest_per_cost);
    }
}

/// The CPU time that `job` takes. A wait for a CPU is no cost, and must not slow the pace.
pub fn cost_of(job: impl FnOnce()) -> Duration {
    let before = cpu_time();
    job();
    cpu_time().saturating_sub(before)
}
