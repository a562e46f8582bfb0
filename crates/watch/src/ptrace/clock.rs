//! The time that the program would have taken untraced.
//!
//! A stop costs tens of microseconds, and a cached call less than one, so the wall clock would
//! mostly measure the tracer. This clock is instead built up from what each task did between its
//! stops.
//!
//! **One task.** The kernel's counters give an [`Interval`]'s CPU time and its wait for a CPU, and
//! the rest of its length is sleep. Time spent stopped lies between intervals, so it is never
//! counted. Two errors remain, and both are in the CPU time:
//!
//! 1. Stopping and resuming run on the task's own CPU time. Now and then a task is stopped twice in
//!    a row, which gives an interval that holds nothing else. The mean of the latest such intervals
//!    is taken off every other one, by a [`StopCorrection`].
//! 2. The tracer leaves the processor's caches cold, which swells a tiny call even after that. Such
//!    a call is capped at what we measured the same call to cost untraced.
//!
//! **Several tasks.** Each has a [`TaskClock`], which moves on by its corrected intervals, and the
//! program's [`Clock`] is the furthest that any has come. A sleep in a file call is the device's
//! doing, and counts in full. Any other sleep may have been a wait for a task that we slowed down:
//! a shell can wait 10 s for a child whose corrected time is 1 s. So such a sleep ends at the
//! program's clock, plus the real time since any task was last resumed, during which we delayed
//! nobody. It never counts for more than it lasted. The shell is thus charged 1 s, and a lone
//! `sleep 10` all of its 10 s.

use super::meter::Interval;
use crate::inspect::sightings::{Share, Sightings};
use crate::inspect::waits::Waiting;
use iocause_core::event::{Activity, Direction, Span, TaskId, Timing};
use iocause_core::{Event, EventSink};
use rustix::fs::{MemfdFlags, memfd_create};
use std::os::fd::OwnedFd;
use std::time::Instant;

/// A task's clock is moved up rather than fall further behind the program's than this.
const MAX_LAG_NS: u64 = 20_000_000;
/// Short intervals of CPU time are joined into spans of about this length.
const SPAN_NS: u64 = 200_000;
/// The latest measurements of a stop that are averaged.
const STOP_SAMPLES: usize = 16;
/// A disk filesystem also reserves blocks and keeps times, which about doubles a tiny write.
const DISK_TO_MEMORY_WRITE: u64 = 2;

/// The whole program's clock.
pub struct Clock {
    now_ns: u64,
    /// No task has been held up since then.
    pub resumed_at: Instant,
    stop_samples_ns: Vec<u64>,
    stop_ns: u64,
    /// What a read and a write of one cached byte cost on this machine, untraced.
    tiny_read_ns: u64,
    tiny_write_ns: u64,
}

impl Clock {
    pub fn new() -> Self {
        Self {
            tiny_write_ns: time_in_memory(|file| rustix::io::pwrite(file, &[0], 0)),
            tiny_read_ns: time_in_memory(|file| rustix::io::pread(file, &mut [0], 0)),
            now_ns: 0,
            resumed_at: Instant::now(),
            stop_samples_ns: Vec::new(),
            stop_ns: 0,
        }
    }

    pub fn now_ns(&self) -> u64 {
        self.now_ns
    }

    pub fn is_calibrated(&self) -> bool {
        self.stop_samples_ns.len() == STOP_SAMPLES
    }

    /// Learns from an interval in which the task did nothing but resume and stop.
    pub fn calibrate(&mut self, empty: Interval) {
        if self.is_calibrated() {
            self.stop_samples_ns.remove(0);
        }
        self.stop_samples_ns.push(empty.cpu_ns);
        let mut sorted_ns = self.stop_samples_ns.clone();
        sorted_ns.sort_unstable();
        // An interrupt can make one sample a hundred times the others.
        let cap_ns = 3 * sorted_ns[sorted_ns.len() / 2];
        let sum_ns: u64 = sorted_ns.iter().map(|sample_ns| cap_ns.min(*sample_ns)).sum();
        self.stop_ns = sum_ns / sorted_ns.len() as u64;
    }
}

/// The time of one `call` on a file in memory.
fn time_in_memory(call: impl Fn(&OwnedFd) -> rustix::io::Result<usize>) -> u64 {
    const CALLS: u32 = 64;
    let Ok(file) = memfd_create(c"calibration", MemfdFlags::CLOEXEC) else { return 0 };
    let _ = rustix::io::write(&file, &[0]);
    let batch = |_| {
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call(&file).map(drop)).ok()?;
        Some((start.elapsed() / CALLS).as_nanos() as u64)
    };
    (0..4).filter_map(batch).min().unwrap_or(0)
}

/// Takes the cost of a stop off intervals of one kind. An interval is often shorter than that
/// cost's scatter, so what cannot be taken off one is taken off the next, which keeps the sum
/// unbiased.
#[derive(Debug, Default)]
struct StopCorrection {
    owed_ns: u64,
}

impl StopCorrection {
    fn apply(&mut self, cpu_ns: u64, stop_ns: u64, least_ns: u64) -> u64 {
        let due_ns = stop_ns + self.owed_ns;
        let left_ns = cpu_ns.saturating_sub(due_ns).max(least_ns);
        self.owed_ns = (due_ns + left_ns).saturating_sub(cpu_ns).min(64 * stop_ns);
        left_ns
    }
}

/// One task's place on the [`Clock`], and its spans.
pub struct TaskClock {
    task: TaskId,
    /// What its time on a CPU counts as.
    running: Activity,
    now_ns: u64,
    in_calls: StopCorrection,
    between_calls: StopCorrection,
    unreported_from_ns: u64,
    unreported_cpu_ns: u64,
    unreported_queued_ns: u64,
}

impl TaskClock {
    pub fn new(task: TaskId, running: Activity, clock: &Clock) -> Self {
        Self {
            task,
            running,
            now_ns: clock.now_ns,
            in_calls: StopCorrection::default(),
            between_calls: StopCorrection::default(),
            unreported_from_ns: clock.now_ns,
            unreported_cpu_ns: 0,
            unreported_queued_ns: 0,
        }
    }

    /// Accounts for a file call that was followed to its exit, and returns its start and timing.
    pub fn call(
        &mut self,
        clock: &mut Clock,
        interval: Interval,
        tiny: Option<Direction>,
    ) -> (u64, Timing) {
        let most_ns = match tiny {
            Some(Direction::Read) => clock.tiny_read_ns,
            Some(Direction::Write) => clock.tiny_write_ns * DISK_TO_MEMORY_WRITE,
            None => u64::MAX,
        };
        let cpu_ns = self.in_calls.apply(interval.cpu_ns, clock.stop_ns, clock.tiny_read_ns);
        self.work(clock, 0, interval.queued_ns, 0);
        self.spend(clock, cpu_ns.min(most_ns), interval.asleep_ns)
    }

    /// Accounts for file I/O whose times are known, and returns its start and timing.
    pub fn spend(&mut self, clock: &mut Clock, cpu_ns: u64, asleep_ns: u64) -> (u64, Timing) {
        let timing =
            Timing { elapsed_ns: cpu_ns + asleep_ns, blocked_ns: Some(asleep_ns), throttled_ns: 0 };
        (self.work(clock, cpu_ns, 0, asleep_ns), timing)
    }

    /// Accounts for an interval between calls, but for its sleep and for `spent_ns` of its CPU
    /// time.
    pub fn run(&mut self, clock: &mut Clock, interval: Interval, spent_ns: u64) {
        let cpu_ns = self.between_calls.apply(interval.cpu_ns, clock.stop_ns + spent_ns, 0);
        self.work(clock, cpu_ns, interval.queued_ns, 0);
    }

    fn work(&mut self, clock: &mut Clock, cpu_ns: u64, queued_ns: u64, asleep_ns: u64) -> u64 {
        let start_ns = self.now_ns;
        self.unreported_cpu_ns += cpu_ns;
        self.unreported_queued_ns += queued_ns;
        self.now_ns += cpu_ns + queued_ns + asleep_ns;
        clock.now_ns = clock.now_ns.max(self.now_ns);
        start_ns
    }

    /// Accounts for a wait. It may have been for another task, and so as inflated as that task was.
    /// Only its last part, in which no task was held up, is sure to have been real.
    pub fn wait(
        &mut self,
        clock: &mut Clock,
        shares: &[Share<Waiting>],
        stopped_at: Instant,
        sightings: &mut Sightings,
        sink: &mut dyn EventSink,
    ) {
        let asleep_ns: u64 = shares.iter().map(|share| share.ns).sum();
        if asleep_ns == 0 {
            return;
        }
        self.report(sink);
        let quiet_ns = stopped_at.saturating_duration_since(clock.resumed_at).as_nanos() as u64;
        let end_ns = (clock.now_ns + quiet_ns.min(asleep_ns)).min(self.now_ns + asleep_ns);
        let counted_ns = u128::from(end_ns - self.now_ns);
        for share in shares {
            let ns = (u128::from(share.ns) * counted_ns / u128::from(asleep_ns)) as u64;
            match share.of {
                Waiting::Elsewhere(activity) => self.span(activity, self.now_ns, ns, sink),
                Waiting::Storage(_) if ns == 0 => {}
                Waiting::Storage(of) => {
                    let share = Share { of, ns, count: share.count };
                    sink.record(&Event::Wait(sightings.lone_wait(self.task, self.now_ns, share)));
                }
            }
            self.now_ns += ns;
        }
        (self.now_ns, self.unreported_from_ns) = (end_ns, end_ns);
        clock.now_ns = clock.now_ns.max(end_ns);
    }

    /// Call this before the task is resumed.
    pub fn catch_up(&mut self, clock: &Clock, sink: &mut dyn EventSink) {
        if self.now_ns + MAX_LAG_NS < clock.now_ns {
            self.report(sink);
            (self.now_ns, self.unreported_from_ns) = (clock.now_ns, clock.now_ns);
        } else if self.now_ns - self.unreported_from_ns >= SPAN_NS {
            self.report(sink);
        }
    }

    pub fn report(&mut self, sink: &mut dyn EventSink) {
        let start_ns = std::mem::replace(&mut self.unreported_from_ns, self.now_ns);
        let cpu_ns = std::mem::take(&mut self.unreported_cpu_ns);
        let queued_ns = std::mem::take(&mut self.unreported_queued_ns);
        self.span(self.running, start_ns, cpu_ns, sink);
        self.span(Activity::RunQueue, start_ns + cpu_ns, queued_ns, sink);
    }

    fn span(&self, activity: Activity, start_ns: u64, duration_ns: u64, sink: &mut dyn EventSink) {
        if duration_ns > 0 {
            sink.record(&Event::Span(Span { task: self.task, start_ns, duration_ns, activity }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scatter_in_the_cost_of_stops_does_not_add_up() {
        let mut correction = StopCorrection::default();
        let measured_ns = [3300, 7300, 4300, 6300].into_iter().cycle().take(1000);
        let total_ns: u64 = measured_ns.map(|cpu_ns| correction.apply(cpu_ns, 5000, 100)).sum();
        assert_eq!(total_ns, 1000 * 300);
    }
}
