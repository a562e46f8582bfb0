//! Latency distributions, within 1% at any size.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Longer times share the last bucket. The maximum and the mean stay exact.
const LONGEST_BUCKET_NS: u64 = 1 << 40;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Latency {
    pub count: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    pub mean_ns: f64,
    pub stddev_ns: f64,
    pub p50_ns: u64,
    pub p90_ns: u64,
    pub p99_ns: u64,
    pub p999_ns: u64,
    /// The middle of each bucket in use, and its count, rising. Saved results leave them out.
    #[serde(skip)]
    pub buckets: Vec<(u64, u64)>,
}

impl Latency {
    fn of_buckets(buckets: Vec<(u64, u64)>, min_ns: u64, max_ns: u64, sum_ns: f64) -> Option<Self> {
        let count = buckets.iter().map(|(_, count)| count).sum::<u64>();
        if count == 0 {
            return None;
        }
        let mean_ns = sum_ns / count as f64;
        let square = |&(ns, count): &(u64, u64)| {
            (ns.clamp(min_ns, max_ns) as f64 - mean_ns).powi(2) * count as f64
        };
        let stddev_ns =
            (buckets.iter().map(square).sum::<f64>() / (count - 1).max(1) as f64).sqrt();
        let all = Self { count, min_ns, max_ns, mean_ns, stddev_ns, buckets, ..Self::default() };
        let [p50_ns, p90_ns, p99_ns, p999_ns] =
            [50.0, 90.0, 99.0, 99.9].map(|percent| all.percentile_ns(percent));
        Some(Self { p50_ns, p90_ns, p99_ns, p999_ns, ..all })
    }

    /// `None` if there is nothing to merge.
    pub fn merge<'a>(parts: impl IntoIterator<Item = &'a Latency>) -> Option<Self> {
        let mut buckets = BTreeMap::new();
        let (mut min_ns, mut max_ns, mut sum_ns) = (u64::MAX, 0, 0.0);
        for part in parts {
            (min_ns, max_ns) = (min_ns.min(part.min_ns), max_ns.max(part.max_ns));
            sum_ns += part.mean_ns * part.count as f64;
            for &(ns, count) in &part.buckets {
                *buckets.entry(ns).or_default() += count;
            }
        }
        Self::of_buckets(buckets.into_iter().collect(), min_ns, max_ns, sum_ns)
    }

    /// The time that `percent` of the calls did not exceed.
    pub fn percentile_ns(&self, percent: f64) -> u64 {
        let rank = (self.count as f64 * percent / 100.0).ceil() as u64;
        let mut seen = 0;
        let bucket = self.buckets.iter().find(|(_, count)| {
            seen += count;
            seen >= rank
        });
        bucket.map_or(self.max_ns, |(ns, _)| (*ns).clamp(self.min_ns, self.max_ns))
    }
}

/// Records latencies without allocating.
#[derive(Debug, Clone)]
pub struct LatencyRecorder {
    histogram: Histogram<u64>,
    min_ns: u64,
    max_ns: u64,
    sum_ns: u64,
}

impl Default for LatencyRecorder {
    fn default() -> Self {
        let histogram =
            Histogram::new_with_max(LONGEST_BUCKET_NS, 2).expect("the bounds are valid");
        Self { histogram, min_ns: u64::MAX, max_ns: 0, sum_ns: 0 }
    }
}

impl LatencyRecorder {
    #[inline]
    pub fn record(&mut self, ns: u64) {
        self.histogram.saturating_record(ns);
        self.min_ns = self.min_ns.min(ns);
        self.max_ns = self.max_ns.max(ns);
        self.sum_ns = self.sum_ns.wrapping_add(ns);
    }

    pub fn sum_ns(&self) -> u64 {
        self.sum_ns
    }

    /// `None` if nothing was recorded.
    pub fn summary(&self) -> Option<Latency> {
        let buckets = self.histogram.iter_recorded().map(|bucket| {
            (self.histogram.median_equivalent(bucket.value_iterated_to()), bucket.count_at_value())
        });
        Latency::of_buckets(buckets.collect(), self.min_ns, self.max_ns, self.sum_ns as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn summary(times: &[u64]) -> Option<Latency> {
        let mut recorder = LatencyRecorder::default();
        times.iter().for_each(|ns| recorder.record(*ns));
        recorder.summary()
    }

    proptest! {
        #[test]
        fn merged_percentiles_are_within_one_percent(
            mut times in prop::collection::vec(0..10_000_000_000u64, 1..200),
            cut in 0..200usize,
        ) {
            let (one, other) = times.split_at(cut % times.len());
            let merged = Latency::merge([summary(one), summary(other)].iter().flatten()).unwrap();
            times.sort_unstable();
            let median = times[times.len().div_ceil(2) - 1];
            prop_assert!(merged.p50_ns.abs_diff(median) <= median / 100);
            prop_assert_eq!((merged.min_ns, merged.max_ns), (times[0], times[times.len() - 1]));
        }
    }
}
