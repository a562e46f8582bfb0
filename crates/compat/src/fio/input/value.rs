//! The value of one option, read as a flag, a size, a time, a choice or a list of them.

use super::arithmetic::evaluate;
use super::job::Extent;
use super::syntax::Quirks;
use iocause_workload::did_you_mean;
use std::cell::RefCell;
use std::time::Duration;

/// Why a value cannot be used.
#[derive(Debug)]
pub enum Rejection {
    Invalid(String),
    /// fio accepts it, but iocause cannot do it.
    Lacking,
}

impl<T: Into<String>> From<T> for Rejection {
    fn from(problem: T) -> Self {
        Rejection::Invalid(problem.into())
    }
}

pub type Parsed<T> = Result<T, Rejection>;

/// Larger values could overflow a file offset when two are added.
const MAX_NUMBER: f64 = (1u64 << 61) as f64;

#[derive(Clone, Copy)]
pub struct Value<'a> {
    /// Empty for a bare option.
    pub text: &'a str,
    pub quirks: &'a Quirks,
    pub is_decimal_base: bool,
    /// Receives the places where fio would read something else.
    pub differences: &'a RefCell<Vec<String>>,
}

impl<'a> Value<'a> {
    pub fn part(self, text: &'a str) -> Self {
        Self { text: text.trim(), ..self }
    }

    /// The parts between `separator`s, empty ones included.
    pub fn split(self, separator: char) -> impl Iterator<Item = Self> {
        self.text.split(separator).map(move |text| self.part(text))
    }

    /// What stands before the first `separator`, and what follows it.
    pub fn split_once(self, separator: char) -> (Self, Option<Self>) {
        match self.text.split_once(separator) {
            Some((first, rest)) => (self.part(first), Some(self.part(rest))),
            None => (self, None),
        }
    }

    pub fn expected<T>(self, what: &str) -> Parsed<T> {
        Err(match self.text {
            "" => format!("it needs {what}").into(),
            text => format!("'{text}' is not {what}").into(),
        })
    }

    pub fn flag(self) -> Parsed<bool> {
        match self.text.to_lowercase().as_str() {
            "" | "1" | "true" | "yes" => Ok(true),
            "0" | "false" | "no" => Ok(false),
            _ => self.expected("0 or 1"),
        }
    }

    /// A name that must be taken byte for byte.
    pub fn name(self) -> Parsed<String> {
        if self.quirks.is_not_utf8 || self.text.contains('\0') {
            return Err("a name must be UTF-8 text".into());
        }
        if self.text.is_empty() { self.expected("a name") } else { Ok(self.text.to_owned()) }
    }

    /// Names joined by `:`, where `\:` is a colon inside a name.
    pub fn names(self) -> Parsed<Vec<String>> {
        let joined = self.name()?.replace(r"\:", "\0");
        let names = joined.split(':').map(str::trim).filter(|name| !name.is_empty());
        Ok(names.map(|name| name.replace('\0', ":")).collect())
    }

    /// One of `choices`. `lacking` are the further words, space-separated, that fio accepts.
    pub fn choice<T: Clone>(self, choices: &[(&str, T)], lacking: &str) -> Parsed<T> {
        let word = self.text.to_lowercase();
        if let Some((_, choice)) = choices.iter().find(|(name, _)| *name == word) {
            return Ok(choice.clone());
        }
        if lacking.split_whitespace().any(|name| name == word) {
            return Err(Rejection::Lacking);
        }
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        let hint = did_you_mean(&word, names.iter().copied());
        self.expected(&format!("one of {}{hint}", names.join(", ")))
    }

    /// A size or a count. `4k` is 4096 and `4kib` is 4000, unless `kb_base=1000` swaps them.
    pub fn number(self) -> Parsed<u64> {
        self.signed()?.try_into().or_else(|_| self.expected("zero or more"))
    }

    pub fn signed(self) -> Parsed<i64> {
        let number = evaluate(self.text, &|unit| size_scale(unit, self.is_decimal_base));
        match number.filter(|number| number.abs() <= MAX_NUMBER) {
            Some(number) => {
                self.note_if_fio_differs(&(number as i64).to_string());
                Ok(number as i64)
            }
            None => self.expected("a number, such as 8, 4k or 2g"),
        }
    }

    pub fn within(self, low: u64, high: u64) -> Parsed<u64> {
        let number = self.number()?;
        if (low..=high).contains(&number) {
            return Ok(number);
        }
        self.expected(&format!("between {low} and {high}"))
    }

    pub fn percent(self) -> Parsed<u64> {
        self.part(self.text.trim_end_matches('%')).within(0, 100)
    }

    /// For an option in which fio takes a `%` to mean a share of a file, and so gets a huge number.
    pub fn bare_percent(self) -> Parsed<u64> {
        let percent = self.percent()?;
        if self.text.ends_with('%') {
            let difference =
                format!("read as {percent}; fio differs, and misreads it unless the % is left out");
            self.differences.borrow_mut().push(difference);
        }
        Ok(percent)
    }

    pub fn real(self) -> Parsed<f64> {
        let number = self.text.parse().ok().filter(|number: &f64| number.is_finite());
        number.map_or_else(|| self.expected("a number"), Ok)
    }

    /// Bytes, or a share of a file.
    pub fn extent(self) -> Parsed<Extent> {
        if self.text.ends_with('%') {
            return self.percent().map(Extent::Percent);
        }
        self.number().map(Extent::Bytes)
    }

    pub fn seconds(self) -> Parsed<Duration> {
        self.time(1e6)
    }

    pub fn microseconds(self) -> Parsed<Duration> {
        self.time(1.0)
    }

    fn time(self, default_scale_us: f64) -> Parsed<Duration> {
        let has_unit = self.text.contains(char::is_alphabetic) && !self.text.starts_with("0x");
        let scale = if has_unit { 1.0 } else { default_scale_us };
        let micros = evaluate(self.text, &time_scale_us).map(|value| value * scale);
        // The bound keeps any sum of times within 64 bits of nanoseconds.
        match micros.filter(|micros| (0.0..1e15).contains(micros)) {
            Some(micros) => {
                let time = Duration::from_micros(micros.round() as u64);
                self.note_if_fio_differs(&format!("{time:?}"));
                self.note_long_unit(time);
                Ok(time)
            }
            None => self.expected("a time, such as 30, 500ms or 2m"),
        }
    }

    /// `low-high` or `low:high`, in either order, or one value for both.
    pub fn range<T: Ord + Copy>(self, read: fn(Self) -> Parsed<T>) -> Parsed<(T, T)> {
        let mut nesting = 0;
        let divider = self.text.find(|letter| {
            nesting += i32::from(letter == '(') - i32::from(letter == ')');
            nesting == 0 && matches!(letter, '-' | ':')
        });
        let (first, second) = match divider {
            Some(at) if at > 0 => {
                (read(self.part(&self.text[..at]))?, read(self.part(&self.text[at + 1..]))?)
            }
            _ => read(self).map(|only| (only, only))?,
        };
        Ok((first.min(second), first.max(second)))
    }

    /// Sets `both` from `read,write,trim`. One value serves both; an empty one changes nothing.
    pub fn per_direction<T>(self, both: &mut [T; 2], read: fn(Self) -> Parsed<T>) -> Parsed<()> {
        let parts: Vec<Self> = self.split(',').collect();
        let is_grouped_digits = |part: &Self| part.text.len() == 3 && part.text.starts_with('0');
        if parts.len() > 3 || parts[1..].iter().any(is_grouped_digits) {
            return self.expected("one value, or READ,WRITE");
        }
        for (direction, slot) in both.iter_mut().enumerate() {
            let part = parts[direction.min(parts.len() - 1)];
            if parts.len() == 1 || !part.text.is_empty() {
                *slot = read(part)?;
            }
        }
        Ok(())
    }

    /// fio knows `s` and `m`, and takes a unit that it does not know for microseconds.
    fn note_long_unit(self, meant: Duration) {
        let lower = self.text.to_lowercase();
        let unit = lower.trim_start_matches(|letter: char| letter.is_ascii_digit());
        if matches!(unit, "sec" | "min") {
            let digits = &lower[..lower.len() - unit.len()];
            self.differences.borrow_mut().push(format!("read as {meant:?}; fio differs, and reads {digits} microseconds, so write {digits}{}", &unit[..1]));
        }
    }

    /// fio stops at the first letter that it does not expect, and says nothing.
    fn note_if_fio_differs(self, meant: &str) {
        let text = self.text.trim_start_matches('-');
        let rest = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let is_plain = rest.chars().all(char::is_alphabetic) && !self.quirks.space_before_value;
        let is_evaluated = self.quirks.uses_keyword || text.starts_with('(');
        if rest.is_empty() || is_plain || is_evaluated || text.starts_with("0x") {
            return;
        }
        let digits = &text[..text.len() - rest.len()];
        let difference = format!("read as {meant}; fio differs, and takes only the '{digits}'");
        self.differences.borrow_mut().push(difference);
    }
}

fn size_scale(unit: &str, is_decimal_base: bool) -> Option<f64> {
    if matches!(unit, "" | "b") {
        return Some(1.0);
    }
    let power = "kmgtp".find(unit.chars().next()?)? as i32 + 1;
    let is_decimal = match &unit[1..] {
        "" | "b" | "i" => is_decimal_base,
        "ib" => !is_decimal_base,
        _ => return None,
    };
    Some(if is_decimal { 1000f64 } else { 1024f64 }.powi(power))
}

fn time_scale_us(unit: &str) -> Option<f64> {
    match unit {
        "" | "us" | "usec" => Some(1.0),
        "ms" | "msec" => Some(1e3),
        "s" | "sec" => Some(1e6),
        "m" | "min" => Some(60e6),
        "h" => Some(3600e6),
        "d" => Some(86_400e6),
        _ => None,
    }
}
