//! When the device read and wrote.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Device traffic in equal steps of the trial's time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub step_seconds: f64,
    pub device_read_bytes: Vec<u64>,
    pub device_write_bytes: Vec<u64>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { step_seconds: 0.001, device_read_bytes: vec![], device_write_bytes: vec![] }
    }
}

impl Timeline {
    /// Steps double in length to stay within this many.
    pub const MAX_STEPS: usize = 128;

    /// Shares traffic evenly among the steps of a stretch of time.
    pub fn spread(&mut self, seconds: Range<f64>, mut read_bytes: u64, mut write_bytes: u64) {
        self.add(seconds.end, 0, 0);
        let mut at = seconds.start;
        let first_edge = (seconds.start / self.step_seconds) as usize + 1;
        for edge in first_edge..self.device_read_bytes.len() {
            let edge_seconds = edge as f64 * self.step_seconds;
            let share = (edge_seconds - at) / (seconds.end - at);
            let part = |bytes: u64| ((bytes as f64 * share) as u64).min(bytes);
            if edge_seconds < seconds.end {
                self.add(at.midpoint(edge_seconds), part(read_bytes), part(write_bytes));
                (read_bytes, write_bytes) =
                    (read_bytes - part(read_bytes), write_bytes - part(write_bytes));
                at = edge_seconds;
            }
        }
        self.add(seconds.end, read_bytes, write_bytes);
    }

    /// Adds traffic, and lengthens the timeline to reach it.
    pub fn add(&mut self, at_seconds: f64, read_bytes: u64, write_bytes: u64) {
        while at_seconds >= self.step_seconds * Self::MAX_STEPS as f64 {
            self.step_seconds *= 2.0;
            for series in [&mut self.device_read_bytes, &mut self.device_write_bytes] {
                *series = series.chunks(2).map(|pair| pair.iter().sum()).collect();
            }
        }
        let step = (at_seconds / self.step_seconds) as usize;
        for (series, bytes) in
            [(&mut self.device_read_bytes, read_bytes), (&mut self.device_write_bytes, write_bytes)]
        {
            series.resize(series.len().max(step + 1), 0);
            series[step] += bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn no_byte_is_lost_and_the_length_is_bounded(
            stretches in prop::collection::vec((0.0..50.0, 0.0..3.0, 0..1u64 << 40), 1..30),
        ) {
            let mut timeline = Timeline::default();
            for (start, length, bytes) in &stretches {
                timeline.spread(*start..start + length, *bytes, 1);
            }
            let total: u64 = stretches.iter().map(|(.., bytes)| bytes).sum();
            prop_assert_eq!(timeline.device_read_bytes.iter().sum::<u64>(), total);
            prop_assert!(timeline.device_read_bytes.len() <= Timeline::MAX_STEPS);
        }
    }

    #[test]
    fn a_stretch_is_shared_among_its_steps() {
        let mut timeline = Timeline { step_seconds: 1.0, ..Timeline::default() };
        timeline.spread(0.5..2.5, 400, 0);
        assert_eq!(timeline.device_read_bytes, [100, 200, 100]);
    }
}
