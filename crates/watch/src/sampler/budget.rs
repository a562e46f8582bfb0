//! Paces a repeated job so that it takes a fixed share of one CPU, however much there is to sample.
//!
//! This is a leaky bucket. Each turn's CPU time is measured, and adds [`PAUSE_PER_COST`] times as
//! much to a debt of rest, which the passing of real time pays off. The next turn is due once the
//! debt is within [`CREDIT`] and the shortest interval has passed. So a job starts at full speed,
//! which a short program needs, and settles at 1% of a CPU: a turn that costs 50 µs comes every 5
//! ms, and one that costs 5 ms twice a second. The sampler has two such jobs, samples and windows,
//! and so takes 2%.

use crate::inspect::cpu_time;
use std::time::{Duration, Instant};

/// The job rests this many times as long as it works.
const PAUSE_PER_COST: u32 = 100;
/// Rest that may be taken in advance, so that a short program is sampled well from its start.
const CREDIT: Duration = Duration::from_millis(200);

pub struct Budget {
    shortest_interval: Duration,
    /// When the work so far will have been rested for.
    rested_at: Instant,
    earliest: Instant,
    paid_until: Duration,
    has_begun: bool,
}

impl Budget {
    /// `cpu` was spent on this thread for something else than sampling.
    pub fn excuse(&mut self, cpu: Duration) {
        self.paid_until += cpu;
    }

    pub fn new(shortest_interval: Duration) -> Self {
        let now = Instant::now();
        Self {
            shortest_interval,
            rested_at: now,
            earliest: now,
            paid_until: cpu_time(),
            has_begun: false,
        }
    }

    pub fn time_left(&self) -> Duration {
        let now = Instant::now();
        let owed = self.rested_at.saturating_duration_since(now).saturating_sub(CREDIT);
        owed.max(self.earliest.saturating_duration_since(now))
    }

    /// If so, the job's next turn is set.
    pub fn is_due(&mut self) -> bool {
        let is_due = self.time_left().is_zero();
        if is_due {
            // The clock's last digits vary the interval, so that we do not keep step with a loop.
            let jitter = (self.paid_until.subsec_nanos() % 256) as f32 / 512.0;
            self.earliest = Instant::now() + self.shortest_interval.mul_f32(1.0 + jitter);
        }
        is_due
    }

    /// This thread's CPU time at the last payment.
    pub fn paid_until(&self) -> Duration {
        self.paid_until
    }

    pub fn pay_since(&mut self, cpu_before: Duration) {
        self.paid_until = cpu_time();
        // The first turn also finds the processes and describes their files, which is not repeated.
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let work =
            if is_first { Duration::ZERO } else { self.paid_until.saturating_sub(cpu_before) };
        self.rested_at = self.rested_at.max(Instant::now()) + work * PAUSE_PER_COST;
    }
}
