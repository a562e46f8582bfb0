//! Estimates with 95% intervals, and checks on the samples behind them. A trial is one sample.

use crate::Estimate;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// Drift and modes smaller than this ratio are not worth a warning.
const NOTABLE_RATIO: f64 = 1.15;

impl Estimate {
    /// A figure with no uncertainty, as a model gives.
    pub fn exact(value: f64) -> Self {
        Self::around(value, Some(0.0))
    }

    /// For a ratio: whether its interval leaves out 1.
    pub fn is_significant(&self) -> bool {
        self.is_above(1.0) || self.is_below(1.0)
    }

    /// Whether the whole interval lies above `bound`.
    pub fn is_above(&self, bound: f64) -> bool {
        self.low.is_some_and(|low| low > bound)
    }

    /// Whether the whole interval lies below `bound`.
    pub fn is_below(&self, bound: f64) -> bool {
        self.high.is_some_and(|high| high < bound)
    }

    /// Half the interval's width, as a share of the mean.
    pub fn margin(&self) -> Option<f64> {
        Some((self.high? - self.low?) / 2.0 / self.mean).filter(|margin| margin.is_finite())
    }

    /// The same ratio, taken the other way round.
    pub fn inverse(&self) -> Self {
        Self {
            mean: self.mean.recip(),
            low: self.high.map(f64::recip),
            high: self.low.map(f64::recip),
        }
    }

    /// For a speedup: the share of the time that it saves.
    pub fn saved_share(&self) -> Self {
        let saved = |speedup: f64| 1.0 - speedup.recip();
        Self { mean: saved(self.mean), low: self.low.map(saved), high: self.high.map(saved) }
    }

    fn around(mean: f64, half_width: Option<f64>) -> Self {
        Self {
            mean,
            low: half_width.map(|half| mean - half),
            high: half_width.map(|half| mean + half),
        }
    }

    fn exp(self) -> Option<Self> {
        let finite = |log: f64| Some(log.exp()).filter(|value| value.is_normal());
        let bounds = self.low.and_then(finite).zip(self.high.and_then(finite));
        let (low, high) = bounds.unzip();
        Some(Self { mean: finite(self.mean)?, low, high })
    }
}

/// The mean, with Student's t interval. `None` without samples.
pub fn mean(samples: &[f64]) -> Option<Estimate> {
    let moments = Moments::of(samples)?;
    let half_width = t_quantile(0.975, moments.count - 1.0).map(|t| t * moments.error().sqrt());
    Some(Estimate::around(moments.mean, half_width))
}

/// The mean of times or rates. Its interval is Student's, carried to the logarithm of the mean, so
/// that neither end is negative however wide it is. A narrow one is nearly that of [`mean`].
pub fn positive_mean(samples: &[f64]) -> Option<Estimate> {
    let plain = mean(samples)?;
    let factor = match plain.margin() {
        Some(margin) if plain.mean > 0.0 => margin.exp(),
        _ => return Some(plain),
    };
    Some(Estimate { low: Some(plain.mean / factor), high: Some(plain.mean * factor), ..plain })
}

/// The geometric mean of `numerators[i] / denominators[i]`, for samples taken in the same rounds.
/// Pairing cancels whatever slowed a whole round. `None` without a pair of positive samples.
pub fn paired_ratio(numerators: &[f64], denominators: &[f64]) -> Option<Estimate> {
    mean(&log_ratios(numerators, denominators))?.exp()
}

/// What [`paired_ratio`] surely exceeds: the true ratio is lower only with the chance `error_rate`.
pub fn least_paired_ratio(
    numerators: &[f64],
    denominators: &[f64],
    error_rate: f64,
) -> Option<f64> {
    let moments = Moments::of(&log_ratios(numerators, denominators))?;
    let margin = t_quantile(1.0 - error_rate, moments.count - 1.0)? * moments.error().sqrt();
    Some((moments.mean - margin).exp())
}

fn log_ratios(numerators: &[f64], denominators: &[f64]) -> Vec<f64> {
    logarithms(&numerators.iter().zip(denominators).map(|(a, b)| a / b).collect::<Vec<_>>())
}

/// The ratio of two geometric means, with Welch's interval, for samples taken apart.
pub fn unpaired_ratio(numerators: &[f64], denominators: &[f64]) -> Option<Estimate> {
    let (a, b) = (Moments::of(&logarithms(numerators))?, Moments::of(&logarithms(denominators))?);
    let error = a.error() + b.error();
    let freedom =
        error.powi(2) / (a.error().powi(2) / (a.count - 1.0) + b.error().powi(2) / (b.count - 1.0));
    let half_width =
        if error == 0.0 { Some(0.0) } else { t_quantile(0.975, freedom).map(|t| t * error.sqrt()) };
    Estimate::around(a.mean - b.mean, half_width).exp()
}

pub fn median(samples: &[f64]) -> Option<f64> {
    let sorted = sorted(samples.to_vec());
    let upper = *sorted.get(sorted.len() / 2)?;
    Some(upper.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// If samples, in the order taken, clearly rise or fall: the ratio of the trend's end to its start.
pub fn drift(samples: &[f64]) -> Option<f64> {
    let logs = logarithms(samples);
    let moments = Moments::of(&logs).filter(|moments| moments.count >= 5.0)?;
    let steps = (0..logs.len()).map(|index| index as f64 - (moments.count - 1.0) / 2.0);
    let step_squares: f64 = steps.clone().map(|step| step * step).sum();
    let slope = steps.zip(&logs).map(|(step, log)| step * log).sum::<f64>() / step_squares;
    let residual = (moments.squares - slope * slope * step_squares).max(0.0);
    let slope_error = (residual / (moments.count - 2.0) / step_squares).sqrt();
    let change = slope * (moments.count - 1.0);
    // 99%, because every cell of a grid is tested.
    let is_clear = slope.abs() > t_quantile(0.995, moments.count - 2.0)? * slope_error;
    (is_clear && change.abs() > NOTABLE_RATIO.ln()).then(|| change.exp())
}

/// If samples fall into two well separated groups: the typical value of each, smaller first.
pub fn two_modes(samples: &[f64]) -> Option<(f64, f64)> {
    /// Splitting one bell-shaped group in the middle gives about 2.7.
    const SEPARATION_DEVIATIONS: f64 = 7.0;
    let logs = sorted(logarithms(samples));
    let smallest_group = (logs.len() / 5).max(3);
    let split = (smallest_group..=logs.len().checked_sub(smallest_group)?)
        .max_by(|&a, &b| (logs[a] - logs[a - 1]).total_cmp(&(logs[b] - logs[b - 1])))?;
    let (low, high) = (Moments::of(&logs[..split])?, Moments::of(&logs[split..])?);
    let deviation = ((low.squares + high.squares) / (logs.len() - 2) as f64).sqrt();
    let is_apart =
        high.mean - low.mean > (SEPARATION_DEVIATIONS * deviation).max(NOTABLE_RATIO.ln());
    is_apart.then(|| (low.mean.exp(), high.mean.exp()))
}

struct Moments {
    count: f64,
    mean: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
}

impl Moments {
    fn of(samples: &[f64]) -> Option<Self> {
        // Measured from the first sample, so that equal samples give exactly no spread.
        let first = *samples.first()?;
        let count = samples.len() as f64;
        let mean = first + samples.iter().map(|sample| sample - first).sum::<f64>() / count;
        let squares = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
        Some(Self { count, mean, squares })
    }

    /// The variance of the mean.
    fn error(&self) -> f64 {
        self.squares / (self.count - 1.0) / self.count
    }
}

fn t_quantile(probability: f64, freedom: f64) -> Option<f64> {
    Some(StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(probability))
}

fn logarithms(samples: &[f64]) -> Vec<f64> {
    samples.iter().map(|sample| sample.ln()).filter(|log| log.is_finite()).collect()
}

fn sorted(mut samples: Vec<f64>) -> Vec<f64> {
    samples.sort_by(f64::total_cmp);
    samples
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::SeedableRng;
    use rand_distr::{Distribution, LogNormal};
    use rand_xoshiro::Xoshiro256PlusPlus;

    const SLOW: [f64; 7] = [1.92, 2.31, 2.05, 1.87, 2.44, 2.12, 1.99];
    const FAST: [f64; 7] = [1.01, 1.32, 0.97, 1.08, 1.21, 1.15, 0.93];

    #[track_caller]
    fn assert_equals(estimate: Option<Estimate>, expected: [f64; 3]) {
        let Estimate { mean, low, high } = estimate.unwrap();
        for (ours, theirs) in [mean, low.unwrap(), high.unwrap()].into_iter().zip(expected) {
            assert!((ours - theirs).abs() < 1e-9, "{ours} is not {theirs}");
        }
    }

    /// The figures are from SciPy 1.17.1: `confidence_interval()` of `ttest_1samp`, and of `ttest_rel`
    /// and `ttest_ind(equal_var=False)` on the logarithms.
    #[test]
    fn intervals_equal_scipys() {
        assert_equals(mean(&SLOW), [2.100000000000, 1.907478005098, 2.292521994902]);
        assert_equals(mean(&SLOW[..2]), [2.115000000000, -0.362709923554, 4.592709923554]);
        assert_equals(paired_ratio(&SLOW, &FAST), [1.921846250880, 1.774894084090, 2.080965306680]);
        assert_equals(
            unpaired_ratio(&SLOW, &FAST[..4]),
            [1.923837403771, 1.571438578458, 2.355262500798],
        );
    }

    /// The share of 2,000 simulated experiments in which `holds`. It can draw skewed times of a median.
    fn share(holds: impl Fn(&mut dyn FnMut(f64, usize) -> Vec<f64>) -> bool) -> f64 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(5);
        let mut draw = |median: f64, count| {
            let times = LogNormal::new(median.ln(), SPREAD).unwrap();
            times.sample_iter(&mut random).take(count).collect()
        };
        (0..2000).filter(|_| holds(&mut draw)).count() as f64 / 2000.0
    }

    const SPREAD: f64 = 0.15;

    #[test]
    fn intervals_cover_the_truth_95_times_in_100() {
        let covers = |estimate: Option<Estimate>, truth| {
            estimate.is_some_and(|estimate| !estimate.is_above(truth) && !estimate.is_below(truth))
        };
        let true_mean = (SPREAD * SPREAD / 2.0).exp();
        for count in [3, 6, 30] {
            let shares = [
                share(|draw| covers(mean(&draw(1.0, count)), true_mean)),
                share(|draw| covers(paired_ratio(&draw(3.0, count), &draw(2.0, count)), 1.5)),
                share(|draw| covers(unpaired_ratio(&draw(3.0, count + 2), &draw(2.0, count)), 1.5)),
            ];
            assert!(shares.iter().all(|share| (0.93..0.97).contains(share)), "{count}: {shares:?}");
        }
    }

    #[test]
    fn drift_and_modes_are_seen_where_planted_and_seldom_elsewhere() {
        let slowing: Vec<f64> =
            SLOW.iter().zip(0..).map(|(time, n)| time * 1.3f64.powi(n)).collect();
        assert!(drift(&slowing).unwrap() > 4.0);
        assert!(two_modes(&[SLOW, FAST.map(|time| time / 2.0)].concat()).is_some());
        for count in [6, 12, 40] {
            assert!(share(|draw| drift(&draw(1.0, count)).is_some()) < 0.02);
            assert!(share(|draw| two_modes(&draw(1.0, count)).is_some()) < 0.04);
        }
    }

    #[test]
    fn too_little_data_gives_no_interval_and_never_nan() {
        assert_eq!(mean(&[]), None);
        assert_eq!(mean(&[2.0]), Some(Estimate { mean: 2.0, low: None, high: None }));
        assert_eq!(paired_ratio(&[0.0, 1.0], &[1.0, 0.0]), None);
        assert_eq!(unpaired_ratio(&[2.0], &FAST).unwrap().low, None);
        assert!(!unpaired_ratio(&[0.1; 3], &[0.1; 7]).unwrap().is_significant());
        assert_eq!((drift(&[1.0; 9]), two_modes(&[1.0; 9]), two_modes(&[])), (None, None, None));
    }

    #[test]
    fn an_interval_of_times_has_no_negative_end() {
        let wide = [0.1, 0.2, 3.0];
        assert!(
            mean(&wide).unwrap().low < Some(0.0) && positive_mean(&wide).unwrap().is_above(0.0)
        );
        let [plain, positive] = [mean, positive_mean].map(|of| of(&[9.9, 10.0, 10.1]).unwrap());
        assert_eq!(plain.mean, positive.mean);
        assert!((plain.margin().unwrap() - positive.margin().unwrap()).abs() < 1e-4);
    }
}
