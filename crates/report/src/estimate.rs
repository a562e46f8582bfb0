//! Estimates in words and figures.

use iocause_core::Estimate;
use iocause_core::units::{show_bytes, show_count, show_seconds, show_share, three_digits};

/// Beyond this an interval is too lopsided for a ±, which could also seem to reach below 0.
const WIDEST_MARGIN: f64 = 0.5;

/// `48.0 ms ±3%`.
pub(crate) fn seconds(estimate: Estimate) -> String {
    with_interval(estimate, show_seconds)
}

pub(crate) fn nanos(estimate: Estimate) -> String {
    with_interval(estimate, |ns| show_seconds(ns / 1e9))
}

/// `9,296 ±3%`.
pub(crate) fn per_second(estimate: Estimate) -> String {
    with_interval(estimate, |rate| {
        if rate < 100.0 { three_digits(rate) } else { show_count(rate.round() as u64) }
    })
}

pub(crate) fn bandwidth(estimate: Estimate) -> String {
    with_interval(estimate, |rate| format!("{}/s", show_bytes(rate as u64)))
}

fn with_interval(estimate: Estimate, show: fn(f64) -> String) -> String {
    let mean = show(estimate.mean);
    match (estimate.margin().filter(|margin| *margin > 0.0), estimate.high) {
        (Some(margin), _) if margin <= WIDEST_MARGIN => format!("{mean} ±{}", show_share(margin)),
        (Some(_), Some(high)) if high > 10.0 * estimate.mean => format!("{mean} ×/÷10+"),
        (Some(_), Some(high)) => format!("{mean} ×/÷{:.1}", high / estimate.mean),
        _ => mean,
    }
}

/// A sentence to add to `text`, if that has an interval in the less usual form.
pub(crate) fn key(text: &str) -> &'static str {
    if text.contains("×/÷") {
        " An interval such as ×/÷2 runs from half the mean to twice the mean."
    } else {
        ""
    }
}

/// As [`change`], but short enough for a matrix.
pub(crate) fn brief_change(ratio: Estimate) -> String {
    describe(ratio, "no difference", "–")
}

/// A ratio of times: `2.10× slower (1.95 to 2.26)`, or that no difference can be told.
pub(crate) fn change(ratio: Estimate) -> String {
    describe(ratio, "no measurable difference", " to ")
}

fn describe(ratio: Estimate, no_difference: &str, range_mark: &str) -> String {
    let interval = |estimate: Estimate| match estimate.low.zip(estimate.high) {
        Some((low, high)) if low < high => {
            format!(" ({}{range_mark}{})", three_digits(low), three_digits(high))
        }
        _ => String::new(),
    };
    let (word, size) =
        if ratio.mean < 1.0 { ("faster", ratio.inverse()) } else { ("slower", ratio) };
    match ratio.low {
        None => format!("{}× {word} (no interval)", three_digits(size.mean)),
        Some(_) if ratio.is_significant() => {
            format!("{}× {word}{}", three_digits(size.mean), interval(size))
        }
        Some(_) => format!("{no_difference}{}", interval(ratio)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_claimed_only_when_its_interval_leaves_out_one() {
        let between = |low, mean, high| Estimate { mean, low: Some(low), high: Some(high) };
        assert_eq!(change(between(0.4, 0.5, 0.625)), "2.00× faster (1.60 to 2.50)");
        assert_eq!(change(between(0.9, 1.5, 2.5)), "no measurable difference (0.90 to 2.50)");
        assert_eq!(change(Estimate::exact(3.0)), "3.00× slower");
        assert_eq!(
            change(Estimate { mean: 3.0, low: None, high: None }),
            "3.00× slower (no interval)"
        );
    }
}
