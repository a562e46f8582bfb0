//! Moments in time, as users type them and as reports show them.

use iocause_core::text::printable;
use iocause_core::units::parse_duration;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

pub const SECOND_NS: u64 = 1_000_000_000;

#[derive(Debug, thiserror::Error)]
#[error(
    "'{}' is not a moment: give one such as 03:00, 2026-03-14T03:00:12, @1773457212 or '10m ago'",
    printable(.0)
)]
pub struct BadMoment(String);

pub fn now_unix_ns() -> u64 {
    u64::try_from(Timestamp::now().as_nanosecond()).unwrap_or(0)
}

/// Nanoseconds since 1970. A time with no zone is local, and one with no date is the latest such
/// time that is not in the future.
pub fn parse(text: &str) -> Result<u64, BadMoment> {
    parse_at(text, &ZonedDateTime::now()).ok_or_else(|| BadMoment(text.to_owned()))
}

fn parse_at(text: &str, now: &ZonedDateTime) -> Option<u64> {
    let unix_ns = |time: Timestamp| u64::try_from(time.as_nanosecond()).ok();
    let text = text.trim().to_lowercase();
    if let Some(seconds) = text.strip_prefix('@') {
        let is_number = seconds.trim().bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        return parse_duration(seconds).ok().filter(|_| is_number)?.as_nanos().try_into().ok();
    }
    if text == "now" {
        return unix_ns(now.timestamp());
    }
    if let Some(span) = text.strip_suffix("ago") {
        let span = parse_duration(span).ok().or_else(|| humantime::parse_duration(span).ok())?;
        return unix_ns(now.timestamp().checked_sub(span).ok()?);
    }
    let text = text.to_uppercase();
    let text = text.strip_suffix(" UTC").map_or(text.clone(), |time| format!("{time}Z"));
    if let Ok(time) = text.parse::<Timestamp>() {
        return unix_ns(time);
    }
    if let Ok(time) = text.parse::<DateTime>() {
        return unix_ns(time.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp());
    }
    // A bare number is a mistake for another form, and an offset here would be dropped unseen.
    let is_clock = text.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte));
    let padding = if text.find(':').filter(|_| is_clock)? == 1 { "0" } else { "" };
    let clock: Time = format!("{padding}{text}").parse().ok()?;
    let on = |date: jiff::civil::Date| {
        date.to_datetime(clock).to_zoned_datetime(now.time_zone().clone())
    };
    let today = on(now.date()).ok().filter(|time| time <= now);
    unix_ns(today.or_else(|| on(now.date().yesterday().ok()?).ok())?.timestamp())
}

/// The local time, in a format of `strftime`.
pub fn show(unix_seconds: f64, format: &str) -> String {
    match Timestamp::from_millisecond((unix_seconds * 1e3) as i64) {
        Ok(time) => time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string(),
        Err(_) => format!("@{unix_seconds:.0}"),
    }
}

/// `2026-03-14 03:00:12`.
pub fn show_unix_ns(unix_ns: u64) -> String {
    show(seconds(unix_ns), "%Y-%m-%d %H:%M:%S")
}

pub(crate) fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_reads_as_meant() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let now = "2026-03-14T10:00:00+02:00".parse::<Timestamp>().unwrap().to_zoned_datetime(zone);
        let seconds_ago = |text| {
            parse_at(text, &now).map(|ns| now.timestamp().as_second() - (ns / SECOND_NS) as i64)
        };
        for (text, expected) in [
            ("03:00", 7 * 3600),
            (" 3:00:12 ", 7 * 3600 - 12),
            ("23:00", 11 * 3600),
            ("2026-03-14T09:00:00", 3600),
            ("2026-03-14 09:59", 60),
            ("2026-03-14t07:00:00z", 3600),
            ("2026-03-14 07:00:00.250 UTC", 3600),
            ("2026-03-14T02:00:00-05:00", 3600),
            ("2026-03-14T02:00:00-0500", 3600),
            ("2026-03-14", 10 * 3600),
            ("@1773475190.5", 10),
            ("10m ago", 600),
            ("2d AGO", 2 * 86_400),
            ("1h 30min ago", 5400),
            ("10 minutes ago", 600),
            ("now", 0),
        ] {
            assert_eq!(seconds_ago(text), Some(expected), "{text}");
        }
        for bad in ["", "3", "0300", "25:00", "03:00+05", "@", "@5m", "@-1", "ago", "99999d ago"] {
            assert_eq!(seconds_ago(bad), None, "{bad}");
        }
    }
}
