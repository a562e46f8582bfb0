//! The parts of one line: `[pid 7] 10:00:00.000123 read(3, "…", 5) = 5 <0.000020>`.
//!
//! A call's result is found from the right, so the data in between is never scanned.

use super::errno;
use crate::syscalls::{self, Syscall};
use std::borrow::Cow;

pub const SECOND_NS: u64 = 1_000_000_000;
/// The kernel's limit. A larger number at the start of a line is a time.
const MAX_PID: u64 = 1 << 22;
/// A time below this, a little over three years, is a step and not a date.
const EARLIEST_DATE_NS: u64 = 100_000_000 * SECOND_NS;

/// A time, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stamp {
    /// `-t`, `-tt`.
    OfDay(u64),
    /// `-ttt`.
    Date(u64),
    /// `-r`: since the line before.
    Step(u64),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Prefix {
    pub pid: Option<u32>,
    pub stamp: Option<Stamp>,
}

/// `line` without the escape sequences of `--color`. strace itself quotes an escape in data.
pub fn without_colors(line: &[u8]) -> Cow<'_, [u8]> {
    const ESCAPE: u8 = 0x1b;
    let Some(first) = memchr::memchr(ESCAPE, line) else { return Cow::Borrowed(line) };
    let mut plain = line[..first].to_vec();
    for part in line[first + 1..].split(|byte| *byte == ESCAPE) {
        let len = part.iter().take_while(|byte| matches!(byte, b'[' | b';' | b'0'..=b'9')).count();
        plain.extend(part[len..].strip_prefix(b"m").unwrap_or(part));
    }
    Cow::Owned(plain)
}

/// Takes off whatever `-f`, `-t`, `-r`, `-i`, `-n` and `-Y` put before a call.
pub fn split_prefix(mut text: &[u8]) -> (Prefix, &[u8]) {
    let mut prefix = Prefix::default();
    loop {
        let rest = match text {
            [b'0'..=b'9', ..] => take_numbers(text, &mut prefix),
            [b'[', b'p', b'i', b'd', b' ', rest @ ..] => {
                let (pid, rest) = take_digits(rest.trim_ascii_start());
                prefix.pid = pid.try_into().ok();
                after(skip_annotation(rest), b']')
            }
            [b'[', ..] => after(text, b']'),
            [b'(', b'+', ..] => after(text, b')'),
            _ => None,
        };
        match rest {
            Some(rest @ [b' ' | b'\t', ..]) => text = rest.trim_ascii_start(),
            _ => return (prefix, text),
        }
    }
}

fn take_numbers<'a>(text: &'a [u8], prefix: &mut Prefix) -> Option<&'a [u8]> {
    let (first, rest) = take_digits(text);
    let (stamp, rest) = match rest {
        [b':', rest @ ..] => {
            let (minutes, rest) = take_digits(rest);
            let (seconds_ns, rest) = take_seconds(rest.strip_prefix(b":")?);
            let whole_ns = (first % 24 * 60 + minutes % 60) * 60 * SECOND_NS;
            (Stamp::OfDay(whole_ns.saturating_add(seconds_ns)), rest)
        }
        _ if first <= MAX_PID && !rest.starts_with(b".") => {
            let rest = skip_annotation(rest);
            rest.first().filter(|byte| byte.is_ascii_whitespace())?;
            prefix.pid = prefix.pid.or(Some(first as u32));
            return Some(rest);
        }
        _ => match take_fraction(first, rest) {
            (ns @ EARLIEST_DATE_NS.., rest) => (Stamp::Date(ns), rest),
            (ns, rest) => (Stamp::Step(ns), rest),
        },
    };
    rest.first().filter(|byte| byte.is_ascii_whitespace())?;
    prefix.stamp = prefix.stamp.or(Some(stamp));
    Some(rest)
}

fn after(text: &[u8], end: u8) -> Option<&[u8]> {
    text.iter().position(|byte| *byte == end).map(|index| &text[index + 1..])
}

fn skip_annotation(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"<").and_then(|inner| after(inner, b'>')).unwrap_or(text)
}

pub fn take_digits(text: &[u8]) -> (u64, &[u8]) {
    let (mut value, mut rest) = (0u64, text);
    while let [digit @ b'0'..=b'9', more @ ..] = rest {
        (value, rest) = (value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0')), more);
    }
    (value, rest)
}

fn take_seconds(text: &[u8]) -> (u64, &[u8]) {
    let (whole, rest) = take_digits(text);
    take_fraction(whole, rest)
}

fn take_fraction(whole: u64, text: &[u8]) -> (u64, &[u8]) {
    let whole_ns = whole.saturating_mul(SECOND_NS);
    let Some(digits) = text.strip_prefix(b".") else { return (whole_ns, text) };
    let (fraction, rest) = take_digits(digits);
    let scale = 9usize.checked_sub(digits.len() - rest.len()).map_or(0, |n| 10u64.pow(n as u32));
    (whole_ns.saturating_add(fraction * scale), rest)
}

/// The name that a call starts with, and what follows its opening bracket.
pub fn split_name(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let len = text.iter().position(|byte| !is_name_byte(*byte))?;
    (len > 0 && text[len] == b'(').then(|| (&text[..len], &text[len + 1..]))
}

pub fn is_name_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')
}

/// Finds a call that follows the program's own output on one line, as in `50%read(3, …`.
pub fn find_call(line: &[u8]) -> Option<(Prefix, Syscall, &[u8])> {
    const LONGEST_NAME: usize = 22;
    memchr::memchr_iter(b'(', line).take(4).find_map(|bracket| {
        let (start, syscall) = (bracket.saturating_sub(LONGEST_NAME)..bracket)
            .find_map(|start| Some((start, syscalls::by_name(&line[start..bracket])?)))?;
        // `pidfd_open` is no `open`.
        if line[..start].ends_with(b"_") {
            return None;
        }
        let tag = memchr::memmem::rfind(&line[..start], b"[pid ");
        let prefix = tag.map_or_else(Prefix::default, |tag| split_prefix(&line[tag..]).0);
        Some((prefix, syscall, &line[bracket + 1..]))
    })
}

/// How a call ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Return<'a> {
    /// The value or the errno; `None` if it never returned, or is to be restarted.
    pub result: Option<Result<u64, u16>>,
    /// The result as printed, with the path that `-y` adds to a descriptor.
    pub text: &'a [u8],
    /// From `-T`.
    pub duration_ns: Option<u64>,
}

impl Return<'_> {
    pub fn value(&self) -> Option<u64> {
        self.result?.ok()
    }
}

/// Splits `3, "…", 5) = 5 <0.1>` into the arguments and what was returned.
pub fn split_return(text: &[u8]) -> Option<(&[u8], Return<'_>)> {
    let (text, duration_ns) = split_duration(text);
    // The result is short, so a plain loop beats setting up a vector search.
    let mut signs = (0..text.len()).rev().take(2 * 4096).filter(|index| text[*index] == b'=');
    signs.find_map(|sign| {
        let arguments = text[..sign].strip_suffix(b" ")?.trim_ascii_end().strip_suffix(b")")?;
        let text = text[sign + 1..].strip_prefix(b" ")?;
        Some((arguments, Return { result: parse_result(text)?, text, duration_ns }))
    })
}

fn split_duration(text: &[u8]) -> (&[u8], Option<u64>) {
    let split = || {
        let inner = text.strip_suffix(b">")?;
        let start = inner.iter().rposition(|byte| !matches!(byte, b'0'..=b'9' | b'.'))? + 1;
        let before = inner[..start].strip_suffix(b" <")?;
        Some((before, Some(take_seconds(&inner[start..]).0)))
    };
    split().unwrap_or((text, None))
}

fn parse_result(text: &[u8]) -> Option<Option<Result<u64, u16>>> {
    match text {
        [b'?'] | [b'?', b' ', ..] => Some(None),
        [b'-', b'1', b' ', rest @ ..] => {
            Some(Some(Err(errno::by_name(rest.split(|byte| *byte == b' ').next()?))))
        }
        _ => match take_number(text)? {
            (value, [] | [b' ', b'(' | b'/', ..] | [b'<', ..]) => Some(Some(Ok(value))),
            _ => None,
        },
    }
}

/// A decimal or hexadecimal number that is not negative, and what follows it.
pub fn take_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let Some(digits) = text.strip_prefix(b"0x") else {
        return text.first()?.is_ascii_digit().then(|| take_digits(text));
    };
    let len = digits.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    let value = u64::from_str_radix(std::str::from_utf8(&digits[..len]).ok()?, 16).ok()?;
    Some((value, &digits[len..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_prefix_comes_off() {
        let (of_day, date) = (Stamp::OfDay(3_723_500_000_000), 1_700_000_000 * SECOND_NS);
        for (line, pid, stamp) in [
            ("f()", None, None),
            ("12    f()", Some(12), None),
            ("[pid    12] 01:02:03.5 f()", Some(12), Some(of_day)),
            ("[pid 12<a] b>] 01:02:03.500000 (+     0.000117) f()", Some(12), Some(of_day)),
            (
                "12<dd>      0.000060 [   9] [00007f38c45160d3] f()",
                Some(12),
                Some(Stamp::Step(60_000)),
            ),
            ("1700000000.000001 f()", None, Some(Stamp::Date(date + 1000))),
            ("12 1700000000 f()", Some(12), Some(Stamp::Date(date))),
        ] {
            assert_eq!(
                split_prefix(line.as_bytes()),
                (Prefix { pid, stamp }, &b"f()"[..]),
                "{line}"
            );
        }
    }

    #[test]
    fn the_result_is_the_last_one_that_fits() {
        let returned = |text: &'static str| {
            split_return(text.as_bytes()).map(|(_, end)| (end.result, end.duration_ns))
        };
        assert_eq!(
            returned(r#"3, "x) = 9", 6)   = 6 <0.000020>"#),
            Some((Some(Ok(6)), Some(20_000)))
        );
        assert_eq!(
            returned("[{fd=3}], 1, 0) = 1 ([{fd=3, revents=POLLIN}])"),
            Some((Some(Ok(1)), None))
        );
        assert_eq!(returned("3) = -1 EINVAL (Invalid argument)"), Some((Some(Err(22)), None)));
        assert_eq!(returned("3) = ? ERESTARTSYS (To be restarted)"), Some((None, None)));
        assert_eq!(returned(r#"3, "x) = 9", 6"#), None);
    }
}
