//! Ends a group of workers once their throughput has settled.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq)]
pub struct SteadyState {
    /// Positions in the phase. Their throughput is summed, each second.
    pub workers: Vec<usize>,
    pub metric: Metric,
    /// Judge the least-squares slope, and not the largest distance from the mean.
    pub by_slope: bool,
    pub tolerance: Tolerance,
    pub window_seconds: u32,
    /// Seconds at the start that are not judged.
    pub ramp_seconds: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    Calls,
    Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tolerance {
    Absolute(f64),
    PercentOfMean(f64),
}

/// The last window that was judged.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SteadyStateResult {
    pub attained: bool,
    /// In the units of the tolerance.
    pub criterion: f64,
    pub max_deviation: f64,
    pub slope: f64,
    /// One for each second.
    pub calls: Vec<u64>,
    pub bytes: Vec<u64>,
}

impl SteadyState {
    /// Adds one second's totals to `result`, and judges the window if it is full.
    pub fn observe(&self, result: &mut SteadyStateResult, calls: u64, bytes: u64) {
        let window = self.window_seconds.max(1) as usize;
        for (series, value) in [(&mut result.calls, calls), (&mut result.bytes, bytes)] {
            series.push(value);
            series.drain(..series.len().saturating_sub(window));
        }
        let series = if self.metric == Metric::Calls { &result.calls } else { &result.bytes };
        if series.len() < window {
            return;
        }
        let mean = series.iter().sum::<u64>() as f64 / window as f64;
        let middle = (window - 1) as f64 / 2.0;
        let points = || (0..window).map(|at| (at as f64 - middle, series[at] as f64 - mean));
        let spread: f64 = points().map(|(x, _)| x * x).sum();
        result.slope = points().map(|(x, y)| x * y).sum::<f64>() / spread.max(f64::MIN_POSITIVE);
        result.max_deviation = points().map(|(_, y)| y.abs()).fold(0.0, f64::max);
        let measure = if self.by_slope { result.slope } else { result.max_deviation };
        let (criterion, limit) = match self.tolerance {
            Tolerance::Absolute(limit) => (measure, limit),
            Tolerance::PercentOfMean(limit) => (100.0 * measure / mean.max(1.0), limit),
        };
        result.criterion = criterion;
        result.attained = criterion.abs() <= limit;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_climb_is_unsteady_until_it_leaves_the_window() {
        let goal = SteadyState {
            workers: vec![0],
            metric: Metric::Calls,
            by_slope: true,
            tolerance: Tolerance::PercentOfMean(1.0),
            window_seconds: 3,
            ramp_seconds: 0,
        };
        let mut result = SteadyStateResult::default();
        let judged = [100, 200, 300, 300, 301].map(|calls| {
            goal.observe(&mut result, calls, 0);
            (result.attained, result.slope.round())
        });
        assert_eq!(judged[2..], [(false, 100.0), (false, 50.0), (true, 1.0)]);
        assert!(!judged[0].0 && !judged[1].0);
    }
}
