//! Sizes, times and counts, as users type them and as reports show them.

use std::time::Duration;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("'{}' is not {expected}", crate::text::printable(.text))]
pub struct UnitError {
    text: String,
    expected: &'static str,
}

/// Reads `4096`, `4k`, `1.5 MiB` and the like. Units are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64, UnitError> {
    let expected = "a size: give a whole number of bytes, such as 1448, 4k, 1.5m or 2g";
    parse_scaled(text, expected, |unit| match unit {
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(KIB),
        "m" | "mb" | "mib" => Some(MIB),
        "g" | "gb" | "gib" => Some(GIB),
        "t" | "tb" | "tib" => Some(GIB * KIB),
        _ => None,
    })
}

/// A size that must lie in `range`. The error is ready for a user.
pub fn parse_size_in(text: &str, range: std::ops::RangeInclusive<u64>) -> Result<u64, String> {
    let bytes = parse_size(text).map_err(|error| error.to_string())?;
    let limits =
        || format!("give from {} to {}", show_bytes(*range.start()), show_bytes(*range.end()));
    range.contains(&bytes).then_some(bytes).ok_or_else(limits)
}

/// Reads `10s`, `1.5m`, `250ms` and the like. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    const SECOND_NS: u64 = 1_000_000_000;
    let expected = "a time: give one such as 250ms, 10s, 5m, 1h or 7d";
    let nanos = parse_scaled(text, expected, |unit| match unit {
        "ns" => Some(1),
        "us" | "µs" => Some(1_000),
        "ms" => Some(1_000_000),
        "" | "s" | "sec" => Some(SECOND_NS),
        "m" | "min" => Some(60 * SECOND_NS),
        "h" => Some(3600 * SECOND_NS),
        "d" => Some(86_400 * SECOND_NS),
        _ => None,
    })?;
    Ok(Duration::from_nanos(nanos))
}

fn parse_scaled(
    text: &str,
    expected: &'static str,
    scale_of: impl Fn(&str) -> Option<u64>,
) -> Result<u64, UnitError> {
    let lower = text.trim().to_lowercase();
    let unit = lower.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let number = &lower[..lower.len() - unit.len()];
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scaled = || -> Option<u64> {
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let divisor = 10u128.checked_pow(u32::try_from(fraction.len()).ok()?)?;
        let scale = scale_of(unit.trim_start())?;
        if scale == 1 && !digits.is_multiple_of(divisor) {
            return None;
        }
        u64::try_from(digits.checked_mul(scale.into())? / divisor).ok()
    };
    scaled().ok_or_else(|| UnitError { text: text.to_owned(), expected })
}

/// `5%` or `5`.
pub fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number
        .filter(|percent: &f64| percent.is_finite() && *percent >= 0.0)
        .ok_or("give a percentage, such as 5%")
}

/// `15,344`.
pub fn show_count(count: u64) -> String {
    let digits = count.to_string();
    let mut shown = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            shown.push(',');
        }
        shown.push(digit);
    }
    shown
}

/// `1 write`, `15,344 writes`.
pub fn show_plural(count: u64, noun: &str) -> String {
    let ending = match (count, noun.ends_with("sh") || noun.ends_with('s')) {
        (1, _) => "",
        (_, true) => "es",
        (_, false) => "s",
    };
    format!("{} {noun}{ending}", show_count(count))
}

/// `1,448 B`, `4 KiB`, `14.8 MiB`. Small sizes stay exact, since a byte can decide an alignment.
pub fn show_bytes(bytes: u64) -> String {
    if bytes < KIB || (bytes < 10 * KIB && !bytes.is_multiple_of(KIB)) {
        return format!("{} B", show_count(bytes));
    }
    let (scale, unit) = [(GIB * KIB, "TiB"), (GIB, "GiB"), (MIB, "MiB")]
        .into_iter()
        .find(|(scale, _)| bytes >= *scale)
        .unwrap_or((KIB, "KiB"));
    if bytes.is_multiple_of(scale) {
        return format!("{} {unit}", show_count(bytes / scale));
    }
    format!("{} {unit}", three_digits(bytes as f64 / scale as f64))
}

/// `2.13 s`, `48.0 ms`, `310 µs`.
pub fn show_seconds(seconds: f64) -> String {
    let (scale, unit) = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")]
        .into_iter()
        .find(|(scale, _)| seconds >= *scale)
        .unwrap_or((1e-9, "ns"));
    format!("{} {unit}", three_digits(seconds / scale))
}

pub fn show_nanos(nanos: u64) -> String {
    show_seconds(nanos as f64 / 1e9)
}

/// A share of 0.78 as `78%`.
pub fn show_share(share: f64) -> String {
    if share > 0.0 && share < 0.005 { "<1%".to_owned() } else { format!("{:.0}%", share * 100.0) }
}

/// A number to three significant digits, or more where its whole part has more.
pub fn three_digits(value: f64) -> String {
    match value.abs() {
        size if size >= 99.95 => format!("{value:.0}"),
        size if size >= 9.995 => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_times_read_as_typed() {
        assert_eq!(parse_size(" 1.5 MiB "), Ok(3 * MIB / 2));
        assert_eq!(parse_size("4K"), Ok(4096));
        assert_eq!(parse_duration("1.5m"), Ok(Duration::from_secs(90)));
        for bad in ["", "k", "-1", "1.5", "1,024", "1.2.3k", "4x", "99999999999t"] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn figures_show_briefly() {
        assert_eq!([1448, 4096, 15_518_925].map(show_bytes), ["1,448 B", "4 KiB", "14.8 MiB"]);
        assert_eq!(show_plural(1_000_000, "flush"), "1,000,000 flushes");
        assert_eq!(show_nanos(48_000_000), "48.0 ms");
    }
}
