//! When the device read and wrote.

use iocause_core::time_series::TimeSeries;
use serde::{Deserialize, Serialize};
use std::ops::Range;

const FIRST_STEP_SECONDS: f64 = 0.001;
/// A power of two, which makes a tick about a nanosecond.
const FIRST_STEP_TICKS: u64 = 1 << 20;
const READ: usize = 0;
const WRITTEN: usize = 1;

/// Device traffic in equal steps of the trial's time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub step_seconds: f64,
    pub device_read_bytes: Vec<u64>,
    pub device_write_bytes: Vec<u64>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            step_seconds: FIRST_STEP_SECONDS,
            device_read_bytes: vec![],
            device_write_bytes: vec![],
        }
    }
}

impl Timeline {
    /// Steps double in length to stay within this many.
    pub const MAX_STEPS: usize = 128;
}

/// Collects a [`Timeline`] while a trial runs.
#[derive(Debug, Clone)]
pub struct TimelineRecorder(TimeSeries<2>);

impl Default for TimelineRecorder {
    fn default() -> Self {
        Self(TimeSeries::new(FIRST_STEP_TICKS, Timeline::MAX_STEPS))
    }
}

impl TimelineRecorder {
    /// Shares traffic evenly among the steps of a stretch of time.
    pub fn spread(&mut self, seconds: Range<f64>, read_bytes: u64, write_bytes: u64) {
        let times = ticks(seconds.start)..ticks(seconds.end);
        self.0.spread(READ, times.clone(), read_bytes);
        self.0.spread(WRITTEN, times, write_bytes);
    }

    /// Adds traffic, and lengthens the timeline to reach it.
    pub fn add(&mut self, at_seconds: f64, read_bytes: u64, write_bytes: u64) {
        self.spread(at_seconds..at_seconds, read_bytes, write_bytes);
    }
}

impl From<TimelineRecorder> for Timeline {
    fn from(TimelineRecorder(series): TimelineRecorder) -> Self {
        let column = |column: usize| series.slices().iter().map(|step| step[column]).collect();
        Self {
            step_seconds: FIRST_STEP_SECONDS * (series.slice_ticks() / FIRST_STEP_TICKS) as f64,
            device_read_bytes: column(READ),
            device_write_bytes: column(WRITTEN),
        }
    }
}

fn ticks(seconds: f64) -> u64 {
    (seconds / FIRST_STEP_SECONDS * FIRST_STEP_TICKS as f64) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_start_at_a_millisecond_and_double() {
        let mut recorder = TimelineRecorder::default();
        recorder.spread(0.0005..0.0025, 400, 0);
        assert_eq!(Timeline::from(recorder.clone()).device_read_bytes, [100, 200, 100]);
        recorder.add(0.201, 0, 9);
        let timeline = Timeline::from(recorder);
        assert_eq!(timeline.step_seconds, 0.002);
        assert_eq!(timeline.device_read_bytes[..3], [300, 100, 0]);
        assert_eq!(timeline.device_write_bytes[99..], [0, 9]);
    }
}
