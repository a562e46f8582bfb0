//! Latency distributions, within 1% at any size.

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
    /// The middle of each bucket in use, and its count, rising. Only [`whole`] saves them.
    #[serde(skip)]
    pub buckets: Vec<(u64, u64)>,
    /// Saved only for a whole trial or a whole watch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub histogram: Option<Histogram>,
}

/// Enough of a distribution to draw it. Bin `n` starts at ten to the power `n / 10` nanoseconds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram {
    pub first_bin: u8,
    pub counts: Vec<u64>,
}

impl Histogram {
    const BINS_IN_A_DECADE: f64 = 10.0;

    pub fn start_ns(bin: usize) -> f64 {
        10f64.powf(bin as f64 / Self::BINS_IN_A_DECADE)
    }

    fn bin(ns: u64) -> u8 {
        ((ns.max(1) as f64).log10() * Self::BINS_IN_A_DECADE) as u8
    }
}

impl Latency {
    /// From the middle of each bucket and its count, rising. All its figures are as rough as they are.
    pub fn of_histogram(buckets: Vec<(u64, u64)>) -> Option<Self> {
        let sum_ns = buckets.iter().map(|(ns, count)| *ns as f64 * *count as f64).sum();
        let (min_ns, max_ns) = (buckets.first()?.0, buckets.last()?.0);
        Self::of_buckets(buckets, min_ns, max_ns, sum_ns)
    }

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

    pub fn with_histogram(self) -> Self {
        let first_bin = Histogram::bin(self.min_ns);
        let place =
            |ns: u64| usize::from(Histogram::bin(ns.clamp(self.min_ns, self.max_ns)) - first_bin);
        let mut counts = vec![0; place(self.max_ns) + 1];
        self.buckets.iter().for_each(|(ns, count)| counts[place(*ns)] += count);
        Self { histogram: Some(Histogram { first_bin, counts }), ..self }
    }

    /// `None` if there is nothing to merge, or a part has lost its buckets.
    pub fn merge<'a>(parts: impl IntoIterator<Item = &'a Latency>) -> Option<Self> {
        let mut buckets = BTreeMap::new();
        let (mut min_ns, mut max_ns, mut sum_ns) = (u64::MAX, 0, 0.0);
        for part in parts {
            if part.buckets.is_empty() && part.count > 0 {
                return None;
            }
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

/// Saves a latency with its buckets, so that it can be merged with others after it is read.
///
/// They are one string of `STEP:COUNT` pairs, since a list would take a line for each number. A
/// step is the nanoseconds from the bucket before.
pub mod whole {
    use super::Latency;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    struct Saved<L> {
        #[serde(flatten)]
        latency: L,
        buckets: String,
    }

    pub fn serialize<S: Serializer>(latency: &Option<Latency>, to: S) -> Result<S::Ok, S::Error> {
        let saved = latency.as_ref().map(|latency| {
            let mut last_ns = 0;
            let pair = |&(ns, count): &(u64, u64)| {
                format!("{}:{count}", ns - std::mem::replace(&mut last_ns, ns))
            };
            let pairs: Vec<String> = latency.buckets.iter().map(pair).collect();
            Saved { latency, buckets: pairs.join(" ") }
        });
        saved.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Latency>, D::Error> {
        let Some(Saved::<Latency> { latency, buckets }) = Option::deserialize(from)? else {
            return Ok(None);
        };
        let buckets = parse(&buckets, latency.count).filter(|_| latency.min_ns <= latency.max_ns);
        let buckets = buckets.ok_or(D::Error::custom("a latency's buckets are damaged"))?;
        Ok(Some(Latency { buckets, ..latency }))
    }

    fn parse(text: &str, mut left: u64) -> Option<Vec<(u64, u64)>> {
        let (mut buckets, mut ns) = (Vec::new(), 0u64);
        for pair in text.split_ascii_whitespace() {
            let (step_ns, count) = pair.split_once(':')?;
            let count = count.parse().ok()?;
            (ns, left) = (ns.checked_add(step_ns.parse().ok()?)?, left.checked_sub(count)?);
            buckets.push((ns, count));
        }
        (left == 0).then_some(buckets)
    }
}

/// Records latencies without allocating.
#[derive(Debug, Clone)]
pub struct LatencyRecorder {
    histogram: hdrhistogram::Histogram<u64>,
    min_ns: u64,
    max_ns: u64,
    sum_ns: u64,
}

impl Default for LatencyRecorder {
    fn default() -> Self {
        let histogram = hdrhistogram::Histogram::new_with_max(LONGEST_BUCKET_NS, 2)
            .expect("the bounds are valid");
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

    #[test]
    fn a_histogram_has_ten_bins_to_a_decade() {
        let histogram = summary(&[1100, 1200, 1300, 11_000]).unwrap().with_histogram().histogram;
        let counts = vec![2, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1];
        assert_eq!(histogram, Some(Histogram { first_bin: 30, counts }));
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Whole(#[serde(with = "whole")] Option<Latency>);

    #[test]
    fn lost_or_damaged_buckets_give_no_figures() {
        let saved = serde_json::to_string(&summary(&[5, 7])).unwrap();
        let bare: Latency = serde_json::from_str(&saved).unwrap();
        assert_eq!(Latency::merge([&bare, &summary(&[9]).unwrap()]), None);
        let saved = serde_json::to_string(&Whole(summary(&[5, 7]))).unwrap();
        assert!(saved.contains(r#""buckets":"5:1 2:1""#), "{saved}");
        for damage in ["5:1", "5:1 2", "5:1 2:2", "5:1 18446744073709551615:1"] {
            assert!(serde_json::from_str::<Whole>(&saved.replace("5:1 2:1", damage)).is_err());
        }
    }

    proptest! {
        #[test]
        fn buckets_survive_being_saved(times in prop::collection::vec(0..1u64 << 42, 0..200)) {
            let saved = serde_json::to_string(&Whole(summary(&times))).unwrap();
            prop_assert_eq!(serde_json::from_str::<Whole>(&saved).unwrap(), Whole(summary(&times)));
        }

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
