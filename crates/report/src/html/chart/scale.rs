//! Maps values to positions, and picks round values to label.

use iocause_core::units::show_count;

/// More labels than this would touch on a narrow screen.
const MAX_TICKS: usize = 5;
const LEAST_GAP_PERCENT: f64 = 18.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Bytes,
    BytesPerSecond,
    Percent,
    Iops,
}

#[derive(Debug)]
pub struct Scale {
    low: f64,
    high: f64,
    is_logarithmic: bool,
    pub ticks: Vec<(f64, String)>,
}

impl Scale {
    pub fn linear(low: f64, high: f64, unit: Unit) -> Self {
        let step = unit.round_up((high - low) / MAX_TICKS as f64);
        let steps = (0..=MAX_TICKS).map(|index| ((low / step).ceil() + index as f64) * step);
        let ticks = steps.filter(|value| value.is_finite() && *value <= high + step / 1e6);
        let ticks = ticks.map(|value| (value, unit.label(value, step, high))).collect();
        Self { low, high, is_logarithmic: false, ticks }
    }

    /// From 0 to the first round value that holds `peak`.
    pub fn up_to(peak: f64, unit: Unit) -> Self {
        let step = unit.round_up(peak / 3.0);
        let high = (peak / step).ceil() * step;
        let values = (0..=3).map(|index| f64::from(index) * step);
        let ticks = values.filter(|value| *value <= high + step / 1e6);
        let ticks = ticks.map(|value| (value, unit.label(value, step, high))).collect();
        Self { low: 0.0, high, is_logarithmic: false, ticks }
    }

    /// Logarithmic.
    pub fn seconds(low: f64, high: f64) -> Self {
        let mut scale = Self { low, high, is_logarithmic: true, ticks: Vec::new() };
        let round_ticks = |(digits, decades): (&[f64], usize)| -> Vec<(f64, String)> {
            let powers = (-9..=9).step_by(decades).map(|power| 10f64.powi(power));
            let values = powers.flat_map(|power| digits.iter().map(move |digit| digit * power));
            let values = values.filter(|value| scale.holds(*value));
            values.map(|value| (value, Unit::Seconds.label(value, value, value))).collect()
        };
        let has_room = |ticks: &Vec<(f64, String)>| {
            let gap = |[a, b]: &[(f64, String); 2]| scale.position(b.0) - scale.position(a.0);
            ticks.len() > 1 && ticks.array_windows().all(|pair| gap(pair) >= LEAST_GAP_PERCENT)
        };
        let choices: [(&[f64], usize); 5] =
            [(&[1.0, 2.0, 5.0], 1), (&[1.0, 3.0], 1), (&[1.0], 1), (&[1.0], 2), (&[1.0], 3)];
        // Over so short a range, evenly spaced values are nearly evenly placed.
        let even = (high < low * 5.0).then(|| Self::linear(low, high, Unit::Seconds).ticks);
        let mut choices = even.clone().into_iter().chain(choices.map(round_ticks));
        let ticks = choices.find(has_room);
        let sparser = || even.map(|ticks| ticks.into_iter().step_by(2).collect());
        scale.ticks = ticks.or_else(sparser).unwrap_or_default();
        scale
    }

    /// Logarithmic, and labelled alike on both sides of 1: a half is `2×`, as twice is.
    pub fn ratio(low: f64, high: f64) -> Self {
        let ticks = |factor: f64| {
            let size = |step: i32| match factor < 2.0 {
                true => 1.0 + f64::from(step) * (factor - 1.0),
                false => factor.powi(step),
            };
            let sizes = (1..=MAX_TICKS as i32 + 1).map(size);
            let label = |size: f64| format!("{}×", decimal(size, 2));
            let ticks = sizes.flat_map(|size| [(size.recip(), label(size)), (size, label(size))]);
            let ticks = ticks.filter(|(value, _)| (low..=high).contains(value));
            ticks.chain([(1.0, "same".to_owned())]).collect::<Vec<_>>()
        };
        let factors = [1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2.0, 4.0, 10.0, 100.0, 1e4];
        let ticks = factors.into_iter().map(ticks).find(|ticks| ticks.len() <= MAX_TICKS);
        Self { low, high, is_logarithmic: true, ticks: ticks.unwrap_or_default() }
    }

    /// From 0 to 100. A value outside the scale is put at its nearer end.
    pub fn position(&self, value: f64) -> f64 {
        let share = match self.is_logarithmic {
            true => (value / self.low).ln() / (self.high / self.low).ln(),
            false => (value - self.low) / (self.high - self.low),
        };
        if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) * 100.0 }
    }

    pub fn holds(&self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }
}

impl Unit {
    fn round_up(self, step: f64) -> f64 {
        if matches!(self, Self::Bytes | Self::BytesPerSecond) {
            return step.max(1.0).log2().ceil().exp2();
        }
        let power = 10f64.powf(step.log10().floor());
        let round = [1.0, 2.0, 5.0].into_iter().find(|digit| digit * power >= step);
        round.unwrap_or(10.0) * power
    }

    /// With enough digits to tell it from a value one `step` away.
    fn label(self, value: f64, step: f64, largest: f64) -> String {
        let (size, unit) = match self {
            _ if value == 0.0 => return "0".to_owned(),
            Self::Iops if step >= 1e3 => return format!("{}k", decimal(value / 1e3, 2)),
            Self::Iops => return decimal(value, 2),
            Self::Percent => return format!("{}%", decimal(value, 2)),
            Self::Seconds => [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")]
                .into_iter()
                .find(|(size, _)| largest >= size * 0.999)
                .unwrap_or((1e-9, "ns")),
            Self::Bytes | Self::BytesPerSecond => {
                [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")]
                    .into_iter()
                    .map(|(power, unit)| (2f64.powi(power), unit))
                    .find(|(size, _)| step * 4.0 >= *size && largest >= *size)
                    .unwrap_or((1.0, "B"))
            }
        };
        let rate = if self == Self::BytesPerSecond { "/s" } else { "" };
        format!("{} {unit}{rate}", decimal(value / size, 9))
    }
}

/// To at most `places`, with no zeros at the end.
fn decimal(value: f64, places: usize) -> String {
    let digits = format!("{value:.places$}");
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let whole = whole.parse().map_or_else(|_| whole.to_owned(), show_count);
    match fraction.trim_end_matches('0') {
        "" => whole,
        fraction => format!("{whole}.{fraction}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(mut scale: Scale) -> Vec<String> {
        scale.ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
        scale.ticks.into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn ticks_are_round_and_carry_their_unit() {
        assert_eq!(
            labels(Scale::linear(0.0, 0.7, Unit::Seconds)),
            ["0", "200 ms", "400 ms", "600 ms"]
        );
        assert_eq!(
            labels(Scale::up_to(5e7, Unit::BytesPerSecond))[1..],
            ["16 MiB/s", "32 MiB/s", "48 MiB/s"]
        );
        assert_eq!(labels(Scale::seconds(8e-7, 2e-3)), ["1 µs", "10 µs", "100 µs", "1 ms"]);
        assert_eq!(labels(Scale::ratio(0.2, 2.5)), ["4×", "2×", "same", "2×"]);
    }

    #[test]
    fn any_range_of_times_has_two_labels_with_room_between() {
        for (start, length) in (0..40).flat_map(|start| (1..130).map(move |length| (start, length)))
        {
            let low = 1e-6 * 1.07f64.powi(start);
            let scale = Scale::seconds(low, low * 1.13f64.powi(length));
            let places: Vec<f64> = scale.ticks.iter().map(|tick| scale.position(tick.0)).collect();
            assert!(places.len() >= 2, "{scale:?}");
            assert!(places.array_windows().all(|[a, b]| b - a > 17.0), "{scale:?}");
        }
    }

    #[test]
    fn a_narrow_window_far_from_zero_keeps_its_labels_apart() {
        let start = 10.0 * 2f64.powi(30);
        let offsets = labels(Scale::linear(start, start + 2f64.powi(21), Unit::Bytes));
        assert_eq!(offsets[..2], ["10,240 MiB", "10,240.5 MiB"]);
        assert_eq!(
            labels(Scale::linear(59.9995, 60.0035, Unit::Seconds))[..2],
            ["60 s", "60.001 s"]
        );
    }
}
