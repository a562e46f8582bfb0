//! When a worker starts, waits and stops.
//!
//! A rate is kept by a schedule, and not by a sleep after each request. Reads and writes each have
//! a time when their next request is due. A request waits for that time, and then moves it on by its
//! own share of a second: its length over the rate in bytes, or one over the rate in calls. The step
//! is from the last due time and not from now, so a late wake-up or a slow request is made up for,
//! and the mean rate is the one that was asked for. For Poisson arrivals the step is multiplied by
//! an exponential variable whose mean is 1.
//!
//! Requests in flight are reaped before any sleep, or the sleep would count in their latency.
//!
//! The ends of the ramp and of the runtime are one alarm. The timed loop compares it with the time
//! of the last completion, which it has read anyway, so neither needs a timer or a signal.

use super::{Driver, Flow};
use crate::engine::Engine;
use crate::trial::usage::Usage;
use crate::trial::worker_state::{Mark, Order, POLL_INTERVAL};
use iocause_core::Op;
use iocause_core::event::Direction;
use iocause_workload::{Rate, Worker};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::time::Duration;

const NEVER: u64 = u64::MAX;

pub struct Pace {
    /// The last reading of the clock, which the loop compares with the alarm at no further cost.
    pub latest_ns: u64,
    /// The end of the ramp, and then of the runtime.
    pub alarm_ns: u64,
    pub began_ns: u64,
    pub is_ramping: bool,
    pub obeyed: Order,
    pub snapshot_ns: u64,
    pub goal_requests: Option<u64>,
    pub is_rated: bool,
    /// Whether there is more to a request than making it, such as a rate to keep.
    pub is_governed: bool,
    /// Whether anything needs the time at which a request completes.
    pub times_completions: bool,
    /// When the next read, and the next write, may start.
    due_ns: [f64; 2],
    random: Xoshiro256PlusPlus,
}

impl Pace {
    pub fn new(worker: &Worker, seed: u64) -> Self {
        let Worker { pacing, measuring, .. } = worker;
        // By default a sleep may run 50 µs over, which is longer than many a pause.
        let _ = rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1));
        let is_rated = pacing.read_rate.or(pacing.write_rate).is_some();
        Self {
            latest_ns: 0,
            alarm_ns: NEVER,
            began_ns: 0,
            is_ramping: false,
            obeyed: Order::Run,
            snapshot_ns: NEVER,
            goal_requests: None,
            is_rated,
            is_governed: is_rated
                || pacing.share.is_some()
                || worker.latency_target.is_some()
                || measuring.logs_ops,
            times_completions: measuring.latency
                || measuring.logs_each_io
                || measuring.sample_window.is_some()
                || pacing.runtime.is_some()
                || !pacing.ramp.is_zero(),
            due_ns: [0.0; 2],
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    pub fn forget_alarm(&mut self) {
        self.alarm_ns = NEVER;
    }

    pub fn note_time_up(&mut self) {
        (self.obeyed, self.alarm_ns) = (Order::TimeUp, NEVER);
    }
}

fn after(start_ns: u64, duration: Duration) -> u64 {
    start_ns.saturating_add(u64::try_from(duration.as_nanos()).unwrap_or(NEVER))
}

impl<E: Engine> Driver<'_, E> {
    pub(super) fn wait_for_turn(&mut self) {
        let pacing = &self.worker.pacing;
        for earlier in &pacing.after {
            self.wait_for(*earlier, Mark::ENDED);
        }
        self.sleep_until(after(self.running.clock.now_ns(), pacing.start_delay));
        self.meter.paced_ns = 0;
    }

    /// The first call sets the times, from the start of the phase. Any that were missed are skipped.
    pub(super) fn schedule_snapshot(&mut self) {
        let Some(interval) = self.worker.measuring.snapshot_interval else { return };
        let (now_ns, interval_ns) = (self.running.clock.now_ns(), after(0, interval).max(1));
        let due_ns = self.pace.snapshot_ns.min(now_ns);
        self.pace.snapshot_ns =
            due_ns.saturating_add((now_ns - due_ns + 1).next_multiple_of(interval_ns));
    }

    #[inline(never)]
    pub(super) fn before_request(&mut self, direction: Direction, op: Op, len: usize) -> Flow {
        self.keep_to_share()?;
        self.keep_to_rate(direction, len)?;
        self.log_op(op);
        Ok(())
    }

    #[inline(never)]
    pub(super) fn after_request(&mut self, direction: Direction) -> Flow {
        self.adjust_depth()?;
        self.stop_at_goal();
        if self.pace.is_rated { self.look_ahead(direction) } else { Ok(()) }
    }

    pub(super) fn begin(&mut self) {
        let ramp = self.worker.pacing.ramp;
        self.pace.is_ramping = !ramp.is_zero();
        if self.pace.is_ramping {
            self.restart_clock(Some(ramp));
        } else {
            self.begin_measuring();
        }
        self.pace.began_ns = self.pace.latest_ns;
    }

    pub(super) fn begin_measuring(&mut self) {
        let has_ramped = std::mem::take(&mut self.pace.is_ramping);
        self.restart_clock(self.worker.pacing.runtime);
        self.running.report_measuring(self.state, has_ramped);
    }

    fn restart_clock(&mut self, alarm: Option<Duration>) {
        self.usage = Usage::of_thread();
        let now_ns = self.running.clock.now_ns();
        self.meter.start(now_ns);
        self.pace.latest_ns = now_ns;
        self.pace.due_ns = [now_ns as f64; 2];
        self.pace.alarm_ns = alarm.map_or(NEVER, |alarm| after(now_ns, alarm));
    }

    /// Waits until the rate allows a request, and books it.
    fn keep_to_rate(&mut self, direction: Direction, len: usize) -> Flow {
        let pacing = &self.worker.pacing;
        let rate = if direction == Direction::Read { pacing.read_rate } else { pacing.write_rate };
        let mut gap_seconds = match rate {
            Some(Rate::Bytes(bytes)) if bytes > 0 => len as f64 / bytes as f64,
            Some(Rate::Calls(calls)) if calls > 0 => 1.0 / calls as f64,
            _ => return Ok(()),
        };
        if pacing.is_poisson {
            gap_seconds *= -(1.0 - self.pace.random.random::<f64>()).ln();
        }
        let due_ns = self.pace.due_ns[direction as usize];
        if due_ns as u64 > self.running.clock.now_ns() {
            self.drain()?;
            self.sleep_until(due_ns as u64);
        }
        self.pace.due_ns[direction as usize] = due_ns + gap_seconds * 1e9;
        Ok(())
    }

    /// After a request in `direction`, lets the stream go the way that is due sooner.
    fn look_ahead(&mut self, direction: Direction) -> Flow {
        let due_ns = |direction: Direction| self.pace.due_ns[direction as usize].ceil() as u64;
        let mut directions = [Direction::Read, Direction::Write];
        directions.sort_unstable_by_key(|direction| due_ns(*direction));
        let [sooner, later] = directions;
        let must_wait = due_ns(later) > self.running.clock.now_ns();
        let turns = self.stream.hold_back(must_wait.then_some(later));
        let next_due_ns = due_ns(if turns { sooner } else { direction });
        // Once taken from the stream a request must be made, so one that is due too late is not taken.
        if next_due_ns >= self.pace.alarm_ns {
            self.drain()?;
            self.sleep_until(next_due_ns);
        }
        Ok(())
    }

    /// Wakes early for the alarm or an order.
    pub(super) fn sleep_until(&mut self, wake_ns: u64) {
        let wake_ns = wake_ns.min(self.pace.alarm_ns);
        self.pause_while(|now_ns| {
            let left = Duration::from_nanos(wake_ns.saturating_sub(now_ns));
            std::thread::sleep(left.min(POLL_INTERVAL));
            !left.is_zero()
        });
    }

    pub(super) fn wait_for(&mut self, worker: usize, mark: u64) {
        let Some(other) = self.running.states.get(worker) else { return };
        if !other.mark.has_reached(mark) {
            self.pause_while(|_| !other.mark.wait(mark, POLL_INTERVAL));
        }
    }

    pub(super) fn pause_while(&mut self, mut sleep: impl FnMut(u64) -> bool) {
        let clock = &self.running.clock;
        let start_ns = clock.now_ns();
        while self.state.order() <= self.pace.obeyed && sleep(clock.now_ns()) {}
        self.pace.latest_ns = clock.now_ns();
        self.meter.paced_ns += self.pace.latest_ns.saturating_sub(start_ns);
    }
}
