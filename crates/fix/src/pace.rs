//! How often to look at the program: often while that helps it, and otherwise too rarely to matter.

use std::time::{Duration, Instant};

const EAGER_PAUSE: Duration = Duration::from_micros(200);
const SHORTEST_CALM_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_CALM_PAUSE: Duration = Duration::from_millis(16);
/// Calm looks may take this small a share of one CPU.
const PAUSE_PER_LOOK_COST: u32 = 100;
/// A scan shows itself in calls that are caught close together.
const LOOKS_IN_A_BURST: u32 = 12;
const LOOKS_AFTER_HELPING: u32 = 64;
const LONGEST_GAP_BETWEEN_BURSTS: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Seen {
    Nothing,
    /// The program waited in a call that read-ahead might have spared it.
    Wait,
    /// Advice made the kernel read.
    Help,
}

pub(super) struct Pace {
    last_help: Instant,
    last_burst: Instant,
    eager_looks_left: u32,
}

impl Default for Pace {
    fn default() -> Self {
        Self { last_help: Instant::now(), last_burst: Instant::now(), eager_looks_left: 0 }
    }
}

impl Pace {
    /// The pause after a look that took `cost` of CPU time.
    pub fn after(&mut self, seen: Seen, cost: Duration) -> Duration {
        let fruitless = self.last_help.elapsed();
        let is_burst_due =
            self.last_burst.elapsed() >= LONGEST_GAP_BETWEEN_BURSTS.min(fruitless / 4);
        match seen {
            Seen::Help => {
                (self.last_help, self.eager_looks_left) = (Instant::now(), LOOKS_AFTER_HELPING);
            }
            Seen::Wait if is_burst_due => {
                self.last_burst = Instant::now();
                self.eager_looks_left = self.eager_looks_left.max(LOOKS_IN_A_BURST);
            }
            Seen::Wait | Seen::Nothing => {}
        }
        if self.eager_looks_left > 0 {
            self.eager_looks_left -= 1;
            return EAGER_PAUSE;
        }
        let pause = (fruitless / 16).clamp(SHORTEST_CALM_PAUSE, LONGEST_CALM_PAUSE);
        pause.max((cost * PAUSE_PER_LOOK_COST).min(fruitless))
    }
}
