//! fio's `latency_target`: finds the deepest queue at which requests are quick enough.
//!
//! Each depth is tried for one window. It doubles from 1 until a window fails, and then the range
//! between the deepest that passed and the shallowest that failed is halved until it closes.

use super::{Driver, EarlyExit, Flow, io_failure};
use crate::engine::Engine;
use crate::trial::meter::Meter;
use crate::trial::usage::Usage;
use crate::trial::worker_state::Order;
use iocause_core::units::show_seconds;
use iocause_workload::LatencyTarget;
use rustix::io::Errno;

pub struct DepthSearch {
    target: LatencyTarget,
    most: u32,
    /// The deepest that passed, or 0, and the shallowest that failed, or one past the most.
    passed: u32,
    failed: u32,
    is_last_window: bool,
    /// `None` until the window's first request.
    window_end_ns: Option<u64>,
    requests: u64,
    slow_requests: u64,
}

/// What follows a window.
#[derive(Debug, PartialEq, Eq)]
enum Next {
    Try(u32),
    Measure(u32),
    End,
    GiveUp,
}

impl DepthSearch {
    pub fn new(target: LatencyTarget, most: u32) -> Self {
        Self {
            target,
            most,
            passed: 0,
            failed: most + 1,
            is_last_window: false,
            window_end_ns: None,
            requests: 0,
            slow_requests: 0,
        }
    }

    #[inline]
    pub fn record(&mut self, latency_ns: u64) {
        self.requests += 1;
        self.slow_requests += u64::from(u128::from(latency_ns) > self.target.latency.as_nanos());
    }

    fn is_window_over(&mut self, now_ns: u64) -> bool {
        now_ns
            >= *self
                .window_end_ns
                .get_or_insert(now_ns.saturating_add(self.target.window.as_nanos() as u64))
    }

    fn judge(&mut self, depth: u32) -> Next {
        let quick = (self.requests - self.slow_requests) as f64;
        let passes = 100.0 * quick >= self.target.percent * self.requests as f64;
        (self.window_end_ns, self.requests, self.slow_requests) = (None, 0, 0);
        if self.is_last_window {
            return Next::End;
        }
        if !passes && depth == 1 && self.target.percent >= 100.0 {
            return Next::GiveUp;
        }
        if self.passed + 1 >= self.failed {
            return Next::Try(if passes { depth + 1 } else { depth - 1 }.clamp(1, self.most));
        }
        *if passes { &mut self.passed } else { &mut self.failed } = depth;
        match self.passed + 1 >= self.failed {
            true if self.target.keeps_running => Next::Try(self.passed.max(1)),
            true => {
                self.is_last_window = true;
                Next::Measure(self.passed.max(1))
            }
            false if self.failed > self.most => Next::Try((2 * depth).min(self.most)),
            false => Next::Try(self.passed.midpoint(self.failed)),
        }
    }
}

impl<E: Engine> Driver<'_, E> {
    pub(super) fn adjust_depth(&mut self) -> Flow {
        let (now_ns, is_ramping) = (self.pace.latest_ns, self.pace.is_ramping);
        if is_ramping || !self.search.as_mut().is_some_and(|search| search.is_window_over(now_ns)) {
            return Ok(());
        }
        self.drain()?;
        let Some(search) = &mut self.search else { return Ok(()) };
        match search.judge(self.slots.limit as u32) {
            Next::Try(depth) => self.slots.limit = depth as usize,
            Next::Measure(depth) => {
                self.slots.limit = depth as usize;
                self.meter = Meter::new(self.worker.measuring, E::QUEUES);
                self.usage = Usage::of_thread();
                self.meter.start(self.running.clock.now_ns());
            }
            Next::End => self.state.give(Order::TimeUp),
            Next::GiveUp => return Err(unmet(search.target)),
        }
        Ok(())
    }
}

fn unmet(target: LatencyTarget) -> EarlyExit {
    let latency = show_seconds(target.latency.as_secs_f64());
    io_failure(
        Errno::TIMEDOUT,
        format!(
            "a request took longer than the latency_target of {latency} even at a depth of 1; raise it, or lower latency_percentile"
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    /// On a device whose latency is 1 ns for each request in flight.
    fn found(target_ns: u64, percent: f64, most: u32) -> Next {
        let target = LatencyTarget {
            latency: Duration::from_nanos(target_ns),
            percent,
            window: Duration::ZERO,
            keeps_running: false,
        };
        let (mut search, mut next) = (DepthSearch::new(target, most), Next::Try(1));
        while let Next::Try(depth) = next {
            search.record(depth.into());
            next = search.judge(depth);
        }
        next
    }

    #[test]
    fn it_finds_the_deepest_queue_that_keeps_the_target() {
        for target in 1..40 {
            assert_eq!(found(target, 100.0, 24), Next::Measure(target.min(24) as u32));
        }
        assert_eq!(
            [found(0, 100.0, 8), found(0, 99.0, 8), found(5, 99.0, 1)],
            [Next::GiveUp, Next::Measure(1), Next::Measure(1)]
        );
    }
}
