//! When to look at the program as often as can be done.
//!
//! A read from a fast device is over in 50 µs, so only looks that come faster see each one.
//! That takes much of a CPU, which is to be had while the program waits for the device. Each burst of such
//! looks is paid for from a small purse, which is filled again whenever looking proves useful.

use rustix::thread::{current_timer_slack, set_current_timer_slack};
use std::num::NonZero;
use std::time::{Duration, Instant};

const BURSTS_IN_THE_PURSE: u32 = 16;
const REFILL_AFTER: Duration = Duration::from_secs(2);

pub struct Attention {
    /// The thread's timer slack as it was, which would triple the pause between two looks.
    usual_slack_ns: Option<u64>,
    until: Instant,
    bursts_left: u32,
    refilled: Instant,
}

impl Default for Attention {
    fn default() -> Self {
        let now = Instant::now();
        Self { usual_slack_ns: None, until: now, bursts_left: BURSTS_IN_THE_PURSE, refilled: now }
    }
}

impl Attention {
    pub fn refill(&mut self) {
        (self.bursts_left, self.refilled) = (BURSTS_IN_THE_PURSE, Instant::now());
    }

    /// Goes on looking for this long from now, if that can be afforded.
    pub fn spend(&mut self, burst: Duration) {
        if self.refilled.elapsed() >= REFILL_AFTER {
            self.refill();
        }
        if self.bursts_left > 0 {
            if self.usual_slack_ns.is_none() {
                self.usual_slack_ns = current_timer_slack().ok();
                let _ = set_current_timer_slack(NonZero::new(1));
            }
            self.bursts_left -= 1;
            self.until = Instant::now() + burst;
        }
    }

    /// A burst with no wait to show for it yet, which may use only half of the purse.
    pub fn venture(&mut self, burst: Duration) {
        let can_afford =
            self.bursts_left > BURSTS_IN_THE_PURSE / 2 || self.refilled.elapsed() >= REFILL_AFTER;
        if can_afford && !self.is_on() {
            self.spend(burst);
        }
    }

    pub fn stop(&mut self) {
        self.until = Instant::now();
    }

    pub fn is_on(&self) -> bool {
        Instant::now() < self.until
    }
}

impl Drop for Attention {
    /// A later command must not inherit it.
    fn drop(&mut self) {
        if let Some(slack_ns) = self.usual_slack_ns {
            let _ = set_current_timer_slack(NonZero::new(slack_ns));
        }
    }
}
