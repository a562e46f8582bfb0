//! The clock that times each op. Reading it is the largest cost of measuring.
//!
//! `clock_gettime` orders the CPU's instructions and retries around the kernel's updates, which is
//! much of the cost of a cached read. So where the kernel itself keeps time by the CPU's cycle
//! counter, the counter is read directly, and turned into time by a line through two points:
//!
//! 1. A point is a reading of the kernel's clock between two of the counter, and is placed at their
//!    midpoint. Of eight tries, the one whose counter readings are closest is kept.
//! 2. The first point is taken once in the process, and the second at the start of each phase, at
//!    least a millisecond later. So the slope is the more accurate the longer the process has run.
//! 3. A time is the second point's, plus the ticks since then times the slope. The slope is in fixed
//!    point, so that takes one multiplication and one shift.
//!
//! All the workers of a phase share one line, so their times can be compared.

use rustix::time::{ClockId, clock_gettime};
use std::sync::LazyLock;

/// Nanoseconds on the scale of `CLOCK_MONOTONIC`.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    counter: Option<Calibration>,
}

/// Turns the CPU's cycle counter into time.
#[derive(Debug, Clone, Copy)]
struct Calibration {
    origin: Reading,
    /// In 32.32 fixed point.
    ns_per_tick: u64,
}

#[derive(Debug, Clone, Copy)]
struct Reading {
    ticks: u64,
    ns: u64,
}

/// Readings are good to about 50 ns, so this long between two gives a rate within 0.01%.
const CALIBRATION_NS: u64 = 1_000_000;

/// The counter is used only where the kernel itself has found it steady and alike on every CPU.
static FIRST_READING: LazyLock<Option<Reading>> = LazyLock::new(|| {
    let source = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    let is_trusted = std::fs::read_to_string(source).is_ok_and(|name| name.trim() == "tsc");
    (cfg!(target_arch = "x86_64") && is_trusted).then(Reading::take)
});

impl Clock {
    pub fn calibrated() -> Self {
        let counter = FIRST_READING.and_then(|first| {
            let wait_ns = (first.ns + CALIBRATION_NS).saturating_sub(monotonic_ns());
            std::thread::sleep(std::time::Duration::from_nanos(wait_ns));
            let origin = Reading::take();
            let ticks = origin.ticks.checked_sub(first.ticks)?;
            let ns_per_tick = (u128::from(origin.ns - first.ns) << 32).checked_div(ticks.into())?;
            Some(Calibration { origin, ns_per_tick: ns_per_tick as u64 })
        });
        Self { counter }
    }

    pub fn of_kernel() -> Self {
        Self { counter: None }
    }

    #[inline]
    pub fn now_ns(&self) -> u64 {
        let Some(Calibration { origin, ns_per_tick }) = self.counter else { return monotonic_ns() };
        let elapsed_ticks = u128::from(ticks().saturating_sub(origin.ticks));
        origin.ns + ((elapsed_ticks * u128::from(ns_per_tick)) >> 32) as u64
    }
}

impl Reading {
    /// The tightest of several tries, since the thread may lose its CPU in the middle of one.
    fn take() -> Self {
        let attempt = |_| {
            let (before, ns, after) = (ticks(), monotonic_ns(), ticks());
            (after.wrapping_sub(before), Reading { ticks: before.midpoint(after), ns })
        };
        let attempts: [_; 8] = std::array::from_fn(attempt);
        attempts.iter().min_by_key(|(spread, _)| *spread).unwrap_or(&attempts[0]).1
    }
}

#[inline]
fn monotonic_ns() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn ticks() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
fn ticks() -> u64 {
    monotonic_ns()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_to_the_kernels_clock() {
        let start_ns = monotonic_ns();
        let clock = Clock::calibrated();
        std::thread::sleep(std::time::Duration::from_millis(50));
        let (before_ns, read_ns, after_ns) = (monotonic_ns(), clock.now_ns(), monotonic_ns());
        let slack_ns = (after_ns - start_ns) / 100;
        assert!((before_ns - slack_ns..=after_ns + slack_ns).contains(&read_ns));
    }
}
